"""Recorded data as a channel source. docs/data.md describes the files."""

from beam_env.traces.opening import open_recording
from beam_env.traces.source import RecordedSource

__all__ = ["RecordedSource", "open_recording"]
