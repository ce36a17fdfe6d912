"""A user's own codebook, as the value of a setting: checked, scaled to unit norm, and known by its content."""

import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.array import MOST_BEAMS
from beam_env.errors import InputError
from beam_env.matlab_files import read_variables, refuse_lfs_pointer, variable_shapes
from beam_env.user_arrays import to_numpy


class OwnBeams:
    """Beams from an array [antennas, beams], or from a .npy or .mat file of one. `np.asarray` gives them back."""

    def __init__(self, setting: str, beams: Any) -> None:
        is_file = isinstance(beams, str | os.PathLike)
        if is_file:
            setting, beams = f"{setting} {beams}", _read(setting, Path(beams).expanduser())
        weights = to_numpy(setting, beams)
        if weights.ndim != 2 or weights.dtype.kind not in "cfiu" or not 0 < weights.shape[1] <= MOST_BEAMS:
            raise InputError(
                f"{setting} must be a complex array [antennas, beams] of 1 to {MOST_BEAMS:,} beams, "
                f"not {weights.dtype} of shape {weights.shape}"
            )
        if not (finite := np.isfinite(weights).all(0)).all():
            raise InputError(f"{setting}: beam {finite.argmin()} has a NaN or an infinite weight")
        if not (used := weights.any(0)).all():
            raise InputError(f"{setting}: beam {used.argmin()} has only zeros")
        if is_file and _is_gain_pattern(weights):
            raise InputError(
                f"{setting} has only real values that are not negative, so it looks like gains over angle, not like "
                "the weights of antennas: every beam would point straight ahead. Give the complex weights "
                "[antennas, beams]. If these are the weights, give them as an array in Python"
            )
        weights = weights.astype(complex)
        weights /= np.abs(weights).max(0)
        self.weights = weights / np.linalg.norm(weights, axis=0)
        self.weights.flags.writeable = False
        # A few rounded projections, so that the same beams in another scale or precision have the same checksum.
        stream = np.random.PCG64(0)
        turns = (stream.random_raw(weights.size) / 2.0**64 for _ in range(4))
        projections = np.array([(np.exp(2j * np.pi * row) * self.weights.ravel()).sum() for row in turns]).view(float)
        self.checksum = f"{zlib.crc32(np.rint(projections * 500).astype('<i8').tobytes()):08x}"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.weights, dtype)

    def __repr__(self) -> str:
        return f"{self.weights.shape[1]} own beams {self.checksum}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OwnBeams) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


def _is_gain_pattern(weights: np.ndarray) -> bool:
    """Whether no value has a phase, and they do more than switch elements on and off."""
    if weights.imag.any() or (weights.real < 0).any():
        return False
    selects = (weights.real == 0) | (weights.real == weights.real.max(0))
    return not selects.all()


def _read(setting: str, path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{setting}: there is no file {path}")
    refuse_lfs_pointer(path)
    if path.suffix.lower() == ".npy":
        try:
            return np.load(path, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise InputError(f"{setting}: {path} is cut short or not a .npy file of numbers ({error})") from None
    variables = read_variables(path, list(variable_shapes(path)))
    numeric = [array for array in variables.values() if array.ndim == 2 and array.dtype.kind in "cfiu"]
    matrices = [array for array in numeric if min(array.shape) > 1]
    single_beams = [array.reshape(-1, 1) for array in numeric if array.size > 1]
    found = matrices or single_beams
    if len(found) != 1:
        raise InputError(f"{setting}: {path} must hold one matrix [antennas, beams], and has: {', '.join(variables)}")
    return found[0]
