"""The two things that a table of numbers may leave open: the unit of its powers, and its first beam's number."""

import numpy as np

from beam_env.errors import InputError

FAINT_DB = 2.0  # no beam sweep in dB stays within this of 0 dB
IMPOSSIBLE_DB = 200.0


def linear_powers(path: object, values: np.ndarray, stated: str | None, given: str | None) -> np.ndarray:
    """Linear powers, by the unit that the file states, the setting `trace_unit`, or the only unit that can be."""
    if stated and given and stated != given:
        raise InputError(f"{path} says that its powers are {stated}, but trace_unit is {given!r}")
    unit = stated or given
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    if unit is None and low < -FAINT_DB:
        unit = "db"
    elif unit is None and low >= 0 and not FAINT_DB < high <= IMPOSSIBLE_DB:
        unit = "linear"
    elif unit is None and np.isfinite(values).all():
        raise InputError(
            f"{path}: powers from {low:g} to {high:g} could be in dB or linear; set trace_unit to 'db' or 'linear'"
        )
    return 10 ** (np.minimum(values, 2 * IMPOSSIBLE_DB) / 10) if unit == "db" else values


def beams_from_zero(path: object, values: np.ndarray, beams: int, given: int | None) -> np.ndarray:
    """Beam numbers counted from 0, by the setting `trace_first_index` or the only count that can be."""
    if (broken := ~np.isfinite(values) | (values != np.floor(values))).any():
        raise InputError(f"{path}: slot {broken.argmax() + 1} has beam {values[broken][0]:g}, which is no whole number")
    low, high = int(values.min()), int(values.max())
    possible = [first for first in ((0, 1) if given is None else (given,)) if first <= low and high < first + beams]
    if not possible:
        raise InputError(
            f"{path}: beams from {low} to {high} do not fit {beams} beams; check narrow_beams and trace_first_index"
        )
    if len(possible) > 1:
        raise InputError(
            f"{path}: beams from {low} to {high} could be counted from 0 or from 1; set trace_first_index to 0 or 1"
        )
    return values.astype(np.int64) - possible[0]
