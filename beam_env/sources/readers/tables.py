"""From text or Parquet files to the reader of their layout."""

from pathlib import Path

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers import deepsense, log, milan, power_files
from beam_env.sources.readers.frames import open_parquet
from beam_env.sources.readers.header import find_header
from beam_env.sources.readers.options import Options
from beam_env.sources.readers.text import TextFile, TextTable


def read_parquet(path: Path, files: list[Path], options: Options) -> Recording:
    """The log in one Parquet file."""
    return log.read(open_parquet(_only(path, files)), options)


def read_text(path: Path, files: list[Path], options: Options) -> Recording:
    """Milan's traffic, a DeepSense scenario, a folder of power files, or a user's own log."""
    if milan.find_header(TextFile(files[0])):
        return milan.read(path, files, options)
    if slots := power_files.numbered(files):
        recording = power_files.read_folder(path, slots, options)
        recording.reading["ignored_files"] = sorted(file.name for file in set(files) - set(slots))
        return recording
    official = [file for file in files if deepsense.find_header(TextFile(file))]
    text = TextFile(_only(path, official or files))
    if header := deepsense.find_header(text):
        return deepsense.read(TextTable(text, header), options)
    return log.read(TextTable(text, find_header(text, options)), options)


def _only(path: Path, files: list[Path]) -> Path:
    if len(files) > 1:
        raise InputError(f"{path} holds several tables ({files[0].name}, {files[1].name}, ...); name one of them")
    return files[0]
