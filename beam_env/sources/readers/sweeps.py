"""Long tables, which have a row for each beam: which rows are one sweep, and the matrix that they fill.

The rows are sorted by pass and by time. A sweep is one slot, and lists no beam twice.
"""

import numpy as np

from beam_env.sources.readers.cells import NO_BEAM
from beam_env.sources.readers.passes import changes

SAMPLE_ROWS = 500_000  # these decide how the sweeps are told apart
BLOCK_ROWS = 2**20
SEVERAL = 1.5  # rows in a slot, on average


def sweep_starts(passes: np.ndarray, time: np.ndarray | None, beams: np.ndarray) -> tuple[np.ndarray, str] | None:
    """Flags of the rows that start a sweep, and what shows it. None if the rows do not fall into sweeps."""
    new_pass, first = changes(passes), slice(SAMPLE_ROWS)
    if time is None:
        return turn_starts(new_pass, beams)
    exact = new_pass | changes(time)
    several = exact[first].mean() <= 1 / SEVERAL
    same_time = exact, "rows with the same time"
    if first_repeat(exact[first].cumsum(), beams[first, None]) is not None:
        return same_time if several else None
    if (pause := _pause(passes[first], time[first], beams[first])) is not None:
        starts = new_pass | np.concatenate([[True], time[1:] - time[:-1] > pause])
        return same_time if (starts == exact).all() else (starts, f"rows with no pause over {pause:.3g} between them")
    # Parts of one sweep have no beam in common, while successive sweeps mostly do.
    slots = exact[first].cumsum()
    earlier, later = _revisits(passes[first], beams[first])
    followed = np.unique(slots[earlier][slots[later] - slots[earlier] == 1])
    if not exact[first].all() and 2 * len(followed) >= slots[-1] - new_pass[first].sum():
        return same_time
    if turns := turn_starts(new_pass, beams):
        return turns
    steps = np.diff(time[first])[(exact & ~new_pass)[first][1:]]
    return same_time if several and steps.min() > np.median(steps) / 2 else None


def turn_starts(new_pass: np.ndarray, beams: np.ndarray) -> tuple[np.ndarray, str] | None:
    """The sweeps of rows that go through the beams again and again: in rising order, or through all in any order."""
    first, reason = slice(SAMPLE_ROWS), "turns through the beams"
    count, passes = len(np.unique(beams[first])), new_pass[first].sum()
    if count < 2 or len(beams[first]) < 2 * count * passes:
        return None
    starts = new_pass | np.concatenate([[True], beams[1:] <= beams[:-1]])
    if starts[first].mean() <= 1 / max(0.75 * count, SEVERAL):
        return starts, reason
    places = np.arange(len(beams), dtype=np.int32)
    starts = (places - np.maximum.accumulate(places * new_pass)) % count == 0
    return (starts, reason) if first_repeat(starts[first].cumsum(), beams[first, None]) is None else None


def like_best_beams(passes: np.ndarray, time: np.ndarray | None, beams: np.ndarray) -> bool:
    """Whether the rows follow one user's best beam. That often stays for the next row, and a sweep's returns later."""
    passes, beams = passes[:SAMPLE_ROWS], beams[:SAMPLE_ROWS]
    starts = np.flatnonzero(changes(passes) | changes(beams))
    in_blocks = len(starts) > 2 * (passes[-1] + 1) and np.ptp(np.diff(starts, append=len(beams))) == 0
    if time is None and in_blocks:  # as in a table that is sorted by beam
        return False
    same = [(beams[lag:] == beams[:-lag])[passes[lag:] == passes[:-lag]] for lag in range(1, 5)]
    shares = [flags.mean() if len(flags) else 0 for flags in same]
    return shares[0] >= max(0.1, 0.9 * max(shares))


def _revisits(passes: np.ndarray, beams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All pairs of rows in which the later is the next of its pass to name the earlier one's beam."""
    order = np.lexsort((beams, passes))
    again = ~(changes(passes[order]) | changes(beams[order]))[1:] & (beams[order][1:] != NO_BEAM)
    return order[:-1][again], order[1:][again]


def _pause(passes: np.ndarray, time: np.ndarray, beams: np.ndarray) -> float | None:
    """The length of the pause that clearly parts the sweeps, if there is one."""
    earlier, later = _revisits(passes, beams)
    if not len(earlier):
        return None
    period = float(np.quantile(time[later] - time[earlier], 0.02))  # about the time from one sweep to the next
    steps, inside = np.diff(time, prepend=time[0]), ~changes(passes)
    for pause in (period / 2, period / 4, period / 8):
        starts = ~inside | (steps > pause)
        if starts.mean() > 1 / SEVERAL or not (starts & inside).any():
            continue
        spans = time[np.roll(starts, -1)] - time[starts]
        between, within = steps[starts & inside].min(), steps[~starts].max()
        whole = np.median(np.diff(time[starts])[inside[starts][1:]]) >= 0.75 * period
        clear = spans.max() < between or 2 * within < between
        if whole and clear and first_repeat(starts.cumsum(), beams[:, None]) is None:
            return pause
    return None


def first_repeat(slots: np.ndarray, beams: np.ndarray) -> tuple[int, int] | None:
    """The first two rows that list one beam in one slot, if any do. `beams` is [rows, columns]."""
    keys = ((slots.astype(np.int64)[:, None] << 32) + beams).ravel()
    order = keys.argsort(kind="stable")
    repeats = ~changes(keys[order]) & (beams.ravel()[order] != NO_BEAM)
    if not repeats.any():
        return None
    place = repeats.argmax()
    return order[place - 1] // beams.shape[1], order[place] // beams.shape[1]


def spread(slots: np.ndarray, beams: np.ndarray, powers: np.ndarray, first: int, count: int) -> np.ndarray | None:
    """The powers [slots, count], with 0 where a slot does not list a beam. None if one lists a beam twice."""
    matrix, listed = np.full((slots[-1] + 1, count), -1, np.float32), 0
    for start in range(0, len(slots), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        named = beams[block] != NO_BEAM
        cells = slots[block, None].astype(np.int64) * count + beams[block] - first
        matrix.ravel()[cells[named]] = powers[block][named]
        listed += int(named.sum())
    return np.maximum(matrix, 0, out=matrix) if np.count_nonzero(matrix >= 0) == listed else None
