"""Beam powers in a .npy file, as DeepSense 6G's scenarios are often packed."""

from pathlib import Path
from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers.context import from_degrees
from beam_env.sources.readers.options import LayoutError, Options
from beam_env.sources.readers.passes import by_appearance, from_passes
from beam_env.sources.readers.units import Stated, check_only_powers, linear_powers
from beam_env.user_arrays import check_size

POWERS, PASSES = "unit1_pwr_60ghz", "seq_index"  # DeepSense's names, for files and for columns
POSITIONS = ("unit2_loc_cal", "unit2_loc")  # of the vehicle; the first is corrected, and not every scenario has it


def read(path: Path, files: list[Path], options: Options) -> Recording:
    """One array of powers [slots, beams], with the passes and the positions from DeepSense's files beside it."""
    options.allow(f"{path}, a .npy array of powers", "trace_unit")
    named = [file for file in files if POWERS in file.name]
    files = named or [file for file in files if PASSES not in file.name]
    if len(files) != 1:
        names = ", ".join(file.name for file in files) or "none"
        raise LayoutError(f"traces must name one file of powers, or a folder with one scenario; {path} has: {names}")
    file, values = files[0], _load(files[0])
    if values.ndim != 2 or not len(values) or values.shape[1] < 2:
        raise LayoutError(f"{file} must hold a row for each slot and a column for each beam, not shape {values.shape}")
    check_only_powers(file, values, "remove it", is_table=False)
    stated = Stated("linear" if named else None)
    powers, reading = linear_powers(file, values, stated, options.trace_unit)
    reading = {"layout": "an array with a row for each slot, and a column for each beam"} | reading
    parts: dict[str, Any] = {"reading": reading}
    if options.context and (positions := positions_file(file)):
        degrees = _load(positions)
        if degrees.shape != (len(powers), 2):
            raise InputError(
                f"{positions} must hold a latitude and a longitude for each of the {len(powers)} rows of {file.name}, "
                f"not shape {degrees.shape}"
            )
        parts |= from_degrees(degrees, lambda row: f"{positions}, row {row} (counted from 0)")
        reading["context_from"] = positions.name
    if not (partner := passes_file(file)):
        return from_passes(file, powers, powers.shape[1], np.zeros(len(powers)), **parts)
    passes = _load(partner).ravel()
    if len(passes) != len(powers) or np.isnan(passes).any():
        raise InputError(f"{partner} must hold the number of a pass for each of the {len(powers)} rows of {file.name}")
    order = by_appearance(passes)[0].argsort(kind="stable")
    reading["passes_from"] = partner.name
    if "context" in parts:
        parts["context"] = parts["context"][order]
    return from_passes(file, powers[order], powers.shape[1], passes[order], **parts)


def passes_file(file: Path) -> Path | None:
    """The file that numbers the passes of a DeepSense array of powers, if there is one."""
    return _partner(file, PASSES)


def positions_file(file: Path) -> Path | None:
    """The file of the vehicle's positions that belongs to a DeepSense array of powers, if there is one."""
    return next(filter(None, (_partner(file, name) for name in POSITIONS)), None)


def _partner(file: Path, content: str) -> Path | None:
    partner = file.with_name(file.name.replace(POWERS, content))
    return partner if partner != file and partner.is_file() else None


def _load(file: Path) -> np.ndarray:
    try:
        array = np.load(file, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{file} is cut short or not a .npy file of numbers ({error})") from None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiuc":
        raise LayoutError(f"{file} must hold one array of numbers")
    check_size(8.0 * array.size, file)
    if array.dtype.kind == "c" and array.imag.any():
        raise LayoutError(f"{file} holds complex numbers, which are no powers; give channels as channels=x")
    return np.array(array.real, float)
