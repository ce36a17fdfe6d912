"""From the numbers of a file to linear powers: their unit, and which of them only say "not heard"."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from beam_env.array import MOST_BEAMS
from beam_env.errors import InputError
from beam_env.sources.readers.options import LayoutError

FAINT_DB = 2.0  # no beam sweep in dB stays within this of 0 dB
IMPOSSIBLE_DB = 200.0  # nor does one go beyond this
FAR_DB = 20.0  # 0 is no measurement if all other values lie this far below it
HIGH_CODES = (255, 999, 999.9, 9999, 9999.9, 32767, 65535, 99999, 999999, 2**31 - 1, 2**32 - 1)
DBM_CODES = (99, 127)  # these are codes only among negative values
BLOCK_CELLS = 2**18

Place = Callable[[int, int], str]  # names the cell at a row and a column, for a message


class Stated(NamedTuple):
    """What the header or the format of a file says about its powers."""

    unit: str | None = None  # "db" or "linear"
    absolute: bool = False  # dBm or dBW, where 0 would be a very strong signal
    loss: bool = False  # path losses: the lowest is the best
    unnamed: bool = False  # nothing says that the numbers are powers at all


def check_only_powers(path: object, values: np.ndarray, advice: str, is_table: bool = True) -> None:
    """Refuse columns without names if one holds whole numbers among fractions or, in a table, dates or a counter."""
    values = values[:20_000]
    high, low = np.fmax.reduce(values), np.fmin.reduce(values)
    whole = ~(values > np.floor(values)).any(0)
    odd = whole & (high > low) & (whole.mean() <= 0.5)
    if is_table:
        dated = low >= 1e9  # as any Unix time since 2001 is
        odd |= dated & (dated.mean() <= 0.5)
        steps = np.diff(values[:, 0])
        rises = high[0] > low[0] and (steps >= 0).all()
        counts = rises and (whole[0] or (len(steps) > 2 and np.allclose(steps, steps[0], rtol=0.05)))
        odd[0] |= counts or np.isnan(high[0])
    else:
        odd &= np.isfinite(values).sum(0) >= 8  # a few powers may be whole by chance
    if odd.any():
        raise LayoutError(
            f"{path}: column {odd.argmax() + 1} could be a time, a pass or a label, not a power; {advice}"
        )


def linear_powers(
    path: object,
    values: np.ndarray,
    stated: Stated,
    given: str | None,
    place: Place | None = None,
    slots: np.ndarray | None = None,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Linear float32 powers with 0 for every unheard beam, and a note of the unit and the codes that were found.

    `values` is float64 [rows, columns] with NaN for a blank, and is overwritten. `given` is the setting `trace_unit`.
    Each row is a slot, unless `slots` gives the slot of each.
    """
    place = place or (lambda row, column: f"{path}, row {row + 1}, column {column + 1}")
    if stated.unit and given and stated.unit != given:
        raise InputError(f"{path} says that its powers are {stated.unit}, but trace_unit is {given!r}")
    if stated.loss:
        values[np.isinf(values)] = np.nan
    _refuse(values == np.inf, values, place, "is not finite; leave the cell of an unheard beam blank")
    if stated.unit or given:
        unit, reason = stated.unit or given, "the file says so" if stated.unit else "trace_unit says so"
    else:
        unit, reason = _only_unit(path, values, stated)
    if stated.loss:
        if unit != "db" or ((values < 0) & (values > -IMPOSSIBLE_DB)).sum() > (values > 0).sum():
            raise LayoutError(f"{path}: losses must be positive and in dB; if higher is better, name them as gains")
        np.negative(values, out=values)
    unheard = _db_codes(path, values, stated, place, slots) if unit == "db" else _linear_codes(values, place)
    codes = np.unique(values[unheard][:BLOCK_CELLS])[:8] * (-1 if stated.loss else 1) + 0.0
    values[unheard] = np.nan
    powers = np.empty(values.shape, np.float32)
    step = max(BLOCK_CELLS // values.shape[1], 1)
    for start in range(0, len(values), step):
        block = values[start : start + step]
        block = 10 ** (np.minimum(block, 2 * IMPOSSIBLE_DB) / 10) if unit == "db" else block
        powers[start : start + step] = np.minimum(np.fmax(block, 0), 1e30)  # fmax turns NaN into 0
    return powers, {"unit": unit, "unit_reason": reason, "unheard_codes": [f"{code:.10g}" for code in codes]}


def _only_unit(path: object, values: np.ndarray, stated: Stated) -> tuple[str, str]:
    """The one unit that the values can have, and why. No single value decides, however often it appears."""
    usual = (values > -IMPOSSIBLE_DB) & ~_among(values, HIGH_CODES)
    low, high = values.min(where=usual, initial=np.inf), values.max(where=usual, initial=-np.inf)
    if low > high:
        raise InputError(f"{path}: no beam is heard in any slot, or all powers lie beyond 190 dB from 0 dB")
    if low < -FAINT_DB and (high <= 0 or (usual & (values > low) & (values < 0)).any()):
        return "db", f"values lie below -{FAINT_DB:g}"
    largest = np.fmax.reduce(values, axis=None)
    if stated.unnamed and low >= -1 and 1 < largest <= MOST_BEAMS and not (values > np.floor(values)).any():
        raise LayoutError(
            f"{path}: whole numbers from {low:g} to {largest:g} with no unit could be powers, or the indices of best "
            "beams; for powers set trace_unit to 'db' or 'linear', and for indices give one column of them, in time "
            "order, with trace_columns beam=NAME"
        )
    second = values.max(where=usual & (values < high), initial=-np.inf)
    negative = usual & (values < 0)
    # A lone negative value is left to be refused by its cell, unless it is too common to be a slip.
    if not (negative & (values > low)).any() and 2 * np.count_nonzero(negative) < np.count_nonzero(usual):
        if high <= FAINT_DB:
            return "linear", f"values lie between 0 and {FAINT_DB:g}"
        if second > IMPOSSIBLE_DB or (high > IMPOSSIBLE_DB and second <= FAINT_DB):
            return "linear", f"values lie above {IMPOSSIBLE_DB:g}"
    raise LayoutError(
        f"{path}: powers from {low:g} to {high:g} could be in dB or linear; set trace_unit to 'db' or 'linear'"
    )


def _linear_codes(values: np.ndarray, place: Place) -> np.ndarray:
    """Flags of the codes among linear powers: far below 0, or a usual code far above all else."""
    codes, high = values <= -IMPOSSIBLE_DB, _among(values, HIGH_CODES)
    _refuse((values < 0) & ~codes, values, place, "is a negative linear power; blank it, or check trace_unit")
    if high.any() and (top := values.max(where=~high & (values > 0), initial=0)):
        codes |= high & (values > 100 * top)
    return codes


def _db_codes(path: object, values: np.ndarray, stated: Stated, place: Place, slots: np.ndarray | None) -> np.ndarray:
    """Flags of the codes among powers in dB. A floor such as -140 is flagged only where it fills a slot."""
    codes = (values <= -2.5 * IMPOSSIBLE_DB) | _among(values, HIGH_CODES)
    lowest = values.min(where=~codes & ~np.isnan(values), initial=np.inf)
    floor = values == lowest
    silent = _in_each_slot(floor, slots) >= (1 if lowest <= -IMPOSSIBLE_DB else 4)
    if silent.any():
        silent &= _in_each_slot((values > lowest) & ~codes, slots) == 0
        codes |= floor & (silent if slots is None else silent[slots])[:, None]
    top = values.max(where=(values < 0) & ~codes, initial=-np.inf)
    if top == -np.inf or not (values >= 0).any():
        return codes
    if top <= -FAR_DB:
        codes |= _among(values, DBM_CODES)
    if (positive := (values > 0) & ~codes).any():
        is_rare = (_in_each_slot(positive, slots) > 0).mean() <= 0.1
        if is_rare and top <= -2 * FAR_DB:
            _refuse(positive, values, place, f"stands among powers of at most {top:g} dB; blank or correct it")
        return codes
    zeros = values == 0
    counts = _in_each_slot(zeros, slots)
    if top > -FAR_DB and not (stated.absolute and top < -FAINT_DB and counts.max() > 1):
        return codes
    # Powers relative to the best beam have a 0 in every slot, too.
    if counts.min() == np.median(counts) == 1 and not stated.absolute and not stated.loss:
        if top > -2 * FAR_DB:
            return codes
        raise LayoutError(
            f"{path}: the 0 in every slot could be its best beam, or an unheard one, since all else is at most "
            f"{top:g} dB; for unheard beams blank it or write dBm in the header, and for best beams add 1 to all values"
        )
    return codes | zeros


def _among(values: np.ndarray, codes: tuple[float, ...]) -> np.ndarray:
    flags = values >= min(codes)
    flags[flags] = np.isin(values[flags], codes)
    return flags


def _in_each_slot(flags: np.ndarray, slots: np.ndarray | None) -> np.ndarray:
    """The number of flagged cells in each slot."""
    return flags.sum(-1) if slots is None else np.bincount(slots[flags[:, 0]], minlength=slots[-1] + 1)


def _refuse(bad: np.ndarray, values: np.ndarray, place: Place, problem: str) -> None:
    if bad.any():
        row, column = divmod(int(bad.argmax()), bad.shape[1])
        raise InputError(f"{place(row, column)}: {values[row, column]:g} {problem}")
