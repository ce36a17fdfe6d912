"""From a path to the reader of its format."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers import arrays, matlab, rays
from beam_env.sources.readers.forks import with_working_polars
from beam_env.sources.readers.options import Options
from beam_env.user_arrays import check_size

# Of the files in a folder, those of the first kind that it has are read.
KINDS = ((".mat",), (".npz",), (".npy",), (".csv", ".tsv"), (".parquet", ".pq"), (".txt",))

_recent: deque[tuple[Any, int | None, Recording]] = deque(maxlen=4)  # what was asked, with which beams, and the answer


def open_recording(given: Mapping[str, Any]) -> Recording:
    """The recording that the settings name. It is read once, for as long as its files stay the same.

    `given` holds `traces`, and may hold `trace_unit`, `trace_first_index`, `trace_columns` and `narrow_beams`.
    """
    path = Path(given["traces"]).expanduser()
    if not path.exists():
        raise InputError(f"traces: there is no file or folder {path}")
    files = files_of(path)
    beams = None if given.get("narrow_beams") is None else int(np.prod(given["narrow_beams"]))
    options = Options(given.get("trace_unit"), given.get("trace_first_index"), tuple(given.get("trace_columns") or ()))
    watched = files + [partner for partner in map(arrays.passes_file, files) if partner]
    key = path, [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in watched], options
    for asked, asked_beams, recording in tuple(_recent):
        same_beams = beams == asked_beams or (asked_beams is None and beams == recording.fixed.get("narrow_beams"))
        if asked == key and (same_beams or recording.kind in ("rays", "sweeps")):
            return recording
    recording = with_working_polars(_read, path, files, replace(options, narrow_beams=beams))
    _recent.append((key, beams, recording))
    return recording


def files_of(path: str | Path) -> list[Path]:
    """The file itself, or a folder's files that are not hidden, with the numbers in their names in rising order."""
    path = Path(path).expanduser()
    files = [file for file in path.iterdir() if file.is_file() and file.name[0] != "."] if path.is_dir() else [path]
    return sorted(files, key=_natural)


def _natural(file: Path) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.name.lower())]


def _read(path: Path, files: list[Path], options: Options) -> Recording:
    for kind in KINDS:
        if chosen := [file for file in files if file.suffix.lower() in kind]:
            break
    else:
        suffixes = ", ".join(suffix for kind in KINDS for suffix in kind)
        raise InputError(f"traces: {path} is not, and does not hold, a {suffixes} file")
    check_size(sum(file.stat().st_size for file in chosen), path)
    if reader := {".mat": matlab, ".npz": rays, ".npy": arrays}.get(kind[0]):
        return reader.read(path, chosen, options)
    from beam_env.sources.readers import tables  # polars is slow to import

    return (tables.read_parquet if ".parquet" in kind else tables.read_text)(path, chosen, options)
