"""From a path to the reader of its format."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from beam_env.errors import InputError
from beam_env.settings import Settings
from beam_env.traces import deepsense, matlab, milan, rays, spreadsheet
from beam_env.traces.recording import Recording, check_size
from beam_env.traces.table import Table

TEXT = (".csv", ".tsv", ".txt")


def open_recording(given: dict[str, Any]) -> Recording:
    """The recording that the settings name. It is read once, for as long as its files stay the same."""
    path = Path(given["traces"]).expanduser()
    if not path.exists():
        raise InputError(f"traces: there is no file or folder {path}")
    files = [file for file in path.iterdir() if file.is_file() and file.name[0] != "."] if path.is_dir() else [path]
    stamps = tuple(
        (file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files, key=_natural)
    )
    beams = given.get("narrow_beams", Settings.narrow_beams)
    return _read(path, stamps, given.get("trace_unit"), given.get("trace_first_index"), beams)


def _natural(file: Path) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.name.lower())]


@lru_cache(maxsize=4)
def _read(path: Path, stamps: tuple[Any, ...], unit: str | None, first_index: int | None, beams: int) -> Recording:
    def having(*suffixes: str) -> list[Path]:
        files = [file for file, _, _ in stamps if file.suffix.lower() in suffixes]
        check_size(sum(file.stat().st_size for file in files), path)
        return files

    if files := having(".mat"):
        return matlab.read(path, files)
    if files := having(".npz"):
        return rays.read(path, files)
    if files := having(".npy"):
        return deepsense.read_arrays(path, files, unit)
    files = having(".csv", ".tsv") or having(".txt")
    if not files:
        raise InputError(f"traces: {path} is not, and does not hold, a .mat, .npz, .npy, {', '.join(TEXT)} file")
    table = Table(files[0])
    if milan.recognises(table):
        if first_index is not None:
            raise InputError("trace_first_index does not apply to the Milan files, which hold no beam indices")
        return milan.read(path, files, beams)
    if official := [table for table in map(Table, files) if deepsense.is_official(table)]:
        files, table = [table.path for table in official], official[0]
    if len(files) > 1:
        raise InputError(f"{path} holds several tables ({files[0].name}, {files[1].name}, ...); name one of them")
    return deepsense.read_official(table, unit) if official else spreadsheet.read(table, unit, first_index, beams)
