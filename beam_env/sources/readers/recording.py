"""From rows that each name their pass to a `Recording`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Kind, Recording


class Passes(NamedTuple):
    """What a file says about the pass of each row."""

    numbers: np.ndarray | None = None  # [rows]; None for one long series
    names: Sequence[str] | None = None  # of each number; without them, the number is the name
    split: np.ndarray | None = None  # [rows]


def from_powers(path: object, powers: np.ndarray, passes: Passes, reading: dict[str, Any] | None = None) -> Recording:
    """A recording of linear powers [rows, beams], with 0 for an unheard beam."""
    check_matrix(path, powers)
    return _by_pass(path, "powers", np.ascontiguousarray(powers, np.float32), passes, powers.shape[1], reading)


def from_indices(
    path: object, indices: np.ndarray, passes: Passes, beams: int, reading: dict[str, Any] | None = None
) -> Recording:
    """A recording of best beams [rows], counted from 0. A negative one says that nothing was heard."""
    return _by_pass(path, "indices", indices[:, None].astype(np.int16), passes, beams, reading)


def check_matrix(path: object, powers: np.ndarray) -> None:
    """Refuse an array that cannot be powers [slots, beams]."""
    if powers.ndim != 2 or not len(powers) or powers.shape[1] < 2:
        raise InputError(f"{path} must hold a row for each slot and a column for each beam, not shape {powers.shape}")


def _by_pass(
    path: object, kind: Kind, values: np.ndarray, passes: Passes, beams: int, reading: dict[str, Any] | None
) -> Recording:
    """The passes follow each other in the order of their first rows."""
    numbers, split = np.zeros(len(values), np.int8) if passes.numbers is None else passes.numbers, passes.split
    if (numbers[1:] < numbers[:-1]).any():
        _, first, which = np.unique(numbers, return_index=True, return_inverse=True)
        order = first[which].argsort(kind="stable")
        values, numbers, split = values[order], numbers[order], None if split is None else split[order]
    starts = np.flatnonzero(np.concatenate([[True], numbers[1:] != numbers[:-1]]))
    names = [passes.names[number] if passes.names else f"{number:.15g}" for number in numbers[starts].tolist()]
    lengths, fixed = np.diff(starts, append=len(numbers)), {"narrow_beams": beams}
    return Recording.from_rows(kind, values, lengths, path=path, names=names, split=split, fixed=fixed, reading=reading)
