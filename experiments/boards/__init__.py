"""Leaderboards: which rows they have, and how those are ranked."""
