"""Beam powers in a .npy file, as DeepSense 6G's scenarios are often packed."""

from pathlib import Path

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers.options import Options
from beam_env.sources.readers.recording import Passes, check_matrix, from_powers
from beam_env.sources.readers.units import Stated, linear_powers
from beam_env.user_arrays import check_size

POWERS, PASSES = "unit1_pwr_60ghz", "seq_index"  # DeepSense's names, for files and for columns


def read(path: Path, files: list[Path], options: Options) -> Recording:
    """One array of powers [rows, beams], with the passes from the `seq_index` file beside it."""
    options.allow(f"{path}, a .npy array of powers", "trace_unit")
    named = [file for file in files if POWERS in file.name]
    files = named or [file for file in files if PASSES not in file.name]
    if len(files) != 1:
        names = ", ".join(file.name for file in files) or "none"
        raise InputError(f"traces must name one file of powers, or a folder with one scenario; {path} has: {names}")
    file, values = files[0], _load(files[0])
    check_matrix(file, values)
    powers, reading = linear_powers(
        file,
        values,
        Stated("linear" if named else None),
        options.trace_unit,
        lambda row, column: f"{file}, row {row + 1}, column {column + 1}",
    )
    reading = {"layout": "an array with a row for each slot, and a column for each beam"} | reading
    if not (partner := passes_file(file)):
        return from_powers(file, powers, Passes(), reading)
    passes = _load(partner).ravel()
    if passes.shape != powers.shape[:1]:
        raise InputError(f"{partner} has {len(passes)} rows, and {file.name} has shape {powers.shape}")
    if np.isnan(passes).any():
        raise InputError(f"{partner}, row {np.isnan(passes).argmax() + 1}: the pass is missing")
    return from_powers(file, powers, Passes(passes), reading | {"passes_from": partner.name})


def passes_file(file: Path) -> Path | None:
    """The file that numbers the passes of a DeepSense array of powers, if there is one."""
    partner = file.with_name(file.name.replace(POWERS, PASSES))
    return partner if partner != file and partner.is_file() else None


def _load(file: Path) -> np.ndarray:
    try:
        array = np.load(file, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{file} is cut short or not a .npy file of numbers ({error})") from None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiu":
        raise InputError(f"{file} must hold one array of real numbers")
    check_size(8.0 * array.size, file)
    return np.array(array, float)
