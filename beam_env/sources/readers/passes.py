"""The order of slots, where passes start, and the step from rows that name their pass to a `Recording`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.recording import Recording
from beam_env.user_arrays import fixed_beams

GAP_STEPS = 20
BY_GAPS = f"gaps of over {GAP_STEPS} usual steps"


def changes(values: np.ndarray) -> np.ndarray:
    """Flags of the first entry, and of each that differs from the one before."""
    return np.concatenate([[True], values[1:] != values[:-1]])


def long_gaps(passes: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Flags of the slots that come over `GAP_STEPS` usual steps after the one before them in their pass."""
    steps, inside = np.diff(time, prepend=time[0]), ~changes(passes)
    if not inside.any():
        return inside
    return inside & (steps > (GAP_STEPS + 1e-3) * np.median(steps[inside], overwrite_input=True))


def by_appearance(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each entry, which counts the distinct values as they appear; and the first place of each number."""
    _, first, which = np.unique(values, return_index=True, return_inverse=True)
    return first.argsort().argsort().astype(np.int32)[which], np.sort(first)


def from_passes(
    path: Path,
    values: np.ndarray,
    beams: int,
    passes: np.ndarray,
    names: Sequence[str] = (),
    user_beams: int = 1,
    **parts: Any,
) -> Recording:
    """A recording of linear powers [slots, beams], or of best beams [slots] with -1 where nothing was heard.

    `passes` has the number of each slot's pass, which is also its name unless `names` has one for that number.
    The slots of a pass follow each other. With `user_beams`, the values are those of pairs, and `beams` counts them.
    """
    starts = np.flatnonzero(changes(passes))
    parts["names"] = [names[number] if names else f"{number:.15g}" for number in passes[starts].tolist()]
    parts |= {"path": path, "fixed": fixed_beams(path, beams // user_beams, user_beams)}
    lengths = np.diff(starts, append=len(passes))
    if values.ndim == 1:
        return Recording.from_rows("indices", values[:, None].astype(np.int16), lengths, **parts)
    return Recording.from_rows("powers", values, lengths, **parts)
