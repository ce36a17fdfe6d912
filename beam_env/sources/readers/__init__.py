"""Readers: from the files that users have to a `Recording`. docs/data.md describes the files."""
