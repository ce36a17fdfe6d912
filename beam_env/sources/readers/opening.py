"""From a path to the reader of its format."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.matlab_files import refuse_lfs_pointer
from beam_env.recording import Recording
from beam_env.settings import Settings
from beam_env.sources.readers.arrays import passes_file, positions_file
from beam_env.sources.readers.options import LayoutError, Options
from beam_env.user_arrays import check_size

_POWERS = 'powers=x, unit=DB_OR_LINEAR, axes="slot beam"'
_CHANNELS = 'channels=x, axes="episode slot antenna", antennas=(ROWS, COLUMNS), order=ORDER'
# For each format: its reader, and an example of how to load it by hand and of the Recording's arguments.
# Of the files in a folder, those of the first format that it has are read.
FORMATS = {
    (".mat",): ("matlab", 'scipy.io.loadmat(FILE)["NAME"]', _POWERS),
    (".npz",): ("rays", 'numpy.load(FILE)["NAME"]', _CHANNELS),
    (".npy",): ("arrays", "numpy.load(FILE)", _POWERS),
    (".csv", ".tsv"): ("layouts", "pandas.read_csv(FILE)[POWER_COLUMNS].to_numpy()", _POWERS),
    (".parquet", ".pq"): ("layouts", "pandas.read_parquet(FILE)[POWER_COLUMNS].to_numpy()", _POWERS),
    (".txt",): ("layouts", "numpy.loadtxt(FILE)", _POWERS),
}

_recent: deque[tuple[Any, int | None, Recording]] = deque(maxlen=4)  # the files and options, narrow_beams, the result


def open_recording(given: Mapping[str, Any]) -> Recording:
    """The recording that the settings name. It is read once, for as long as its files stay the same."""
    path = Path(given["traces"]).expanduser()
    if not path.exists():
        raise InputError(f"traces: there is no file or folder {path}")
    files = files_of(path)
    beams, ue_beams = (given.get(name) and int(np.prod(given[name])) for name in ("narrow_beams", "ue_beams"))
    sector = tuple(given.get(name, getattr(Settings, name)) for name in ("zenith_deg", "azimuth_deg"))
    columns = dict(given.get("trace_columns") or ())
    context = bool(given.get("context"))
    options = Options(given.get("trace_unit"), given.get("trace_first_index"), columns, sector, context, ue_beams)
    watched = files + [partner for file in files for partner in (passes_file(file), positions_file(file)) if partner]
    key = path, [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in watched], options
    for old_key, old_beams, recording in tuple(_recent):
        same_beams = beams == old_beams or (old_beams is None and beams == recording.fixed.get("narrow_beams"))
        if old_key == key and (same_beams or recording.kind in ("rays", "sweeps")):
            return recording
    recording = _read(path, files, replace(options, narrow_beams=beams))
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
    present = {file.suffix.lower() for file in files}
    suffixes = next((suffixes for suffixes in FORMATS if present.intersection(suffixes)), ())
    reader, load, arguments = FORMATS.get(suffixes, ("", "YOUR_ARRAY", _POWERS))
    files = [file for file in files if file.suffix.lower() in suffixes]
    check_size(sum(file.stat().st_size for file in files), path)
    for file in files:
        refuse_lfs_pointer(file)
    try:
        if not files:
            raise LayoutError(f"traces: {path} is not, and does not hold, a {', '.join(sum(FORMATS, ()))} file")
        # A reader is imported only when it is needed, since its library takes time to load.
        return import_module(f"{__package__}.{reader}").read(path, files, options)
    except LayoutError as error:
        raise InputError(
            f"{error}.\nYou can also build the Recording by hand, with the arguments that fit your data "
            "(axes may also name episode, and ue for the user's end):\n"
            f"x = {load};\ndata = beam_env.Recording({arguments});\n"
            'data.save("mine.npz")  # then set traces=mine.npz, or traces=data in Python'
        ) from None
