"""How a table numbers its beams: from 0 or from 1, and how many there are.

In the arrays of beam numbers here, `NO_BEAM` stands where a row names no beam.
"""

import numpy as np

from beam_env.errors import InputError
from beam_env.sources.readers.options import Options

NO_BEAM = -1
USUAL_BEAMS = 64  # the size of a codebook of which a file holds only the best beams, unless `narrow_beams` is set


def first_index(path: object, numbers: np.ndarray, beams: int, given: int | None) -> int:
    """The number of the first of `beams` beams: the setting `trace_first_index`, or the only one that fits."""
    low, high = _span(path, numbers)
    possible = [first for first in ((0, 1) if given is None else (given,)) if first <= low and high < first + beams]
    if not possible:
        raise InputError(
            f"{path}: beams from {low} to {high} do not fit {beams} beams; check narrow_beams and trace_first_index"
        )
    if len(possible) > 1:
        raise _either(path, low, high)
    return possible[0]


def listed_beams(path: object, numbers: np.ndarray, longest: int, options: Options) -> tuple[int, int]:
    """The first number and the count of the beams of a table that lists at most `longest` of them in one slot.

    Unless `narrow_beams` is set, the highest number is taken to be the last beam.
    """
    first, beams = options.trace_first_index, options.narrow_beams
    if beams is None:
        low, high = _span(path, numbers)
        if first is None and low > 0 and not (low == 1 and (longest == high or high.bit_count() == 1)):
            raise _either(path, low, high, ", and narrow_beams to the number of beams")
        first = low if first is None else first
        beams = high + 1 - first
        if 2 * (seen := np.count_nonzero(np.unique(numbers) != NO_BEAM)) < beams:
            raise InputError(
                f"{path} lists only {seen} beams, with numbers up to {high}; set narrow_beams if the others exist "
                "and were never heard, or number the beams without holes"
            )
    return first_index(path, numbers, beams, first), beams


def _span(path: object, numbers: np.ndarray) -> tuple[int, int]:
    if (high := int(numbers.max())) == NO_BEAM:
        raise InputError(f"{path}: no row names a beam")
    return int(numbers.min(where=numbers != NO_BEAM, initial=high)), high


def _either(path: object, low: int, high: int, more: str = "") -> InputError:
    return InputError(
        f"{path}: beams from {low} to {high} could be counted from 0 or from 1; set trace_first_index to 0 or 1{more}"
    )
