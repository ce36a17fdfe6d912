"""Signs in a table's values that it may mean something else than its header suggests.

Each check refuses the table with both readings, and the setting that decides. A role that the user has named is not
doubted.
"""

from typing import NamedTuple

import numpy as np

from beam_env.errors import InputError
from beam_env.sources.readers import names
from beam_env.sources.readers.cells import Labels, sample_numbers
from beam_env.sources.readers.clock import DAY_S, cell_kind
from beam_env.sources.readers.names import families, says, words
from beam_env.sources.readers.order import GAP_STEPS, changes, time_order
from beam_env.sources.readers.roles import Roles
from beam_env.sources.readers.rows import NO_TIME, Rows
from beam_env.sources.readers.sweeps import turn_starts
from beam_env.sources.readers.table import SAMPLE_ROWS, Table

EPOCH_SECONDS = 1e9  # any Unix time since 2001 is larger
FEWEST_SLOTS = 20  # fewer show no pattern


def check_bare_matrix(path: object, values: np.ndarray, advice: str) -> None:
    """Refuse columns with no names if one holds dates, whole numbers among fractions, or is the first and counts up."""
    values = values[:SAMPLE_ROWS]
    high, low = np.fmax.reduce(values), np.fmin.reduce(values)
    whole, dated = ~(values > np.floor(values)).any(0), low >= EPOCH_SECONDS
    doubtful = (dated & (dated.mean() <= 0.5)) | (whole & (high > low) & (whole.mean() <= 0.5))
    steps = np.diff(values[:, 0])
    if high[0] > low[0] and (steps >= 0).all():
        doubtful[0] |= whole[0] or (len(steps) > 2 and np.allclose(steps, steps[0], rtol=0.05))
    if doubtful.any() or np.isnan(high[0]):
        raise InputError(
            f"{path}: column {doubtful.argmax() + 1} could be a time, a pass or a label, or a beam's power; {advice}"
        )


def check_wide(table: Table, roles: Roles, powers: np.ndarray) -> None:
    """Refuse numbered columns that may be receivers, ranks or losses. `powers` are linear, in the file's order."""
    if "power" in roles.named or not any(table.names):
        return
    powers, count = powers[: len(table.sample.lines)], powers.shape[1]
    pattern = next(family.pattern for family in families(table.names) if family.columns == roles.powers)
    of_beams = bool(words(pattern) & names.BEAM)
    for column in roles.ignored(table):
        if not names.is_beam(name := table.names[column]):
            continue
        best = sample_numbers(table, [column])[:, 0]
        if not (best >= 0).any() or _agreement(best, powers.argmax(-1)) > 0.8:
            continue
        if (best > count).mean() > 0.05 or (count <= 8 and not of_beams):
            raise InputError(
                f"{table.path}: {name} does not name the strongest of the {count} columns {pattern}, which could be "
                f"beams, or receivers; set trace_columns to power={pattern} if they are the beams, to beam={name} to "
                f"play the best beams, or to beam={name},power={table.names[roles.powers[0]]} if each beam has a row"
            )
        if len(best) >= FEWEST_SLOTS and _agreement(best, np.where(powers > 0, powers, np.inf).argmin(-1)) > 0.8:
            raise InputError(
                f"{table.path}: {name} names the weakest of {pattern}, which could be losses; write loss in their "
                f"names if they are, or set trace_columns to power={pattern} if they are powers"
            )
    if not of_beams and len(powers) >= FEWEST_SLOTS and words(pattern) and (np.diff(powers) <= 0).all():
        raise InputError(
            f"{table.path}: {pattern} fall from the first to the last in every row, so their numbers could be ranks, "
            f"or beams; set trace_columns to power={pattern} for beams, and add beam=NAME_* for the beam of each rank"
        )


def check_best_beams(table: Table, roles: Roles, rows: Rows) -> None:
    """Refuse to play a column as best beams if the table seems to hold their powers, or to list every beam in turn."""
    if "power" in roles.named:
        return
    name, ignored, beams = table.names[roles.beams[0]], roles.ignored(table), rows.beams[:SAMPLE_ROWS, 0]
    best = sample_numbers(table, roles.beams)[:, 0]
    for family in families(table.names) if "beam" not in roles.named else []:
        values = sample_numbers(table, family.columns)
        values = np.where(
            np.isnan(values) | (values == 0), np.nanmedian([*values[np.isfinite(values)][:999], 0]), values
        )
        if len(family.columns) > 2 and max(_agreement(best, side.argmax(-1)) for side in (values, -values)) > 0.8:
            raise InputError(
                f"{table.path}: the columns {family.pattern} could be the beams' powers; set trace_columns to "
                f"power={family.pattern} to play them (with loss in their names, if they are losses), or to "
                f"beam={name} to play the best beams alone"
            )
    numeric = [column for column in ignored if cell_kind(table, column) == "number"]
    if numeric and not words(name) & names.BEST and turn_starts(changes(rows.passes[:SAMPLE_ROWS]), beams):
        raise InputError(
            f"{table.path}: {name} goes through the beams in turn, so a row could be one beam of a sweep, or a slot's "
            f"best beam; set trace_columns to power=NAME for sweeps (one of {table.spell(numeric)}), or to power=none"
        )


def _agreement(best: np.ndarray, places: np.ndarray) -> float:
    """The share of rows in which a beam's number, from 0 or from 1, is the given place."""
    named = best >= 0
    return max(float((best - first == places)[named].mean()) for first in (0, 1)) if named.any() else 0.0


def check_wrapping(table: Table, roles: Roles, rows: Rows) -> None:
    """Refuse a frame counter or a time of day that seems to start again from 0. The rows are in the file's order."""
    if rows.time is None or "time" in roles.named or len(roles.time) > 1:
        return
    if cell_kind(table, roles.time[0]) == "time of day":
        period = DAY_S
    elif says(table.names[roles.time[0]], names.COUNTER, names.ID | {"count", "system"}) and rows.time.max() > 200:
        period = 2 ** int(rows.time.max()).bit_length()
    else:
        return
    order = time_order(rows.passes, None)
    steps = np.diff(rows.time[order]) * ~changes(rows.passes[order])[1:]
    forward = steps[steps > 0]
    if len(forward) >= 4 * np.count_nonzero(steps < 0) > 0 and steps.min() + period <= GAP_STEPS * np.median(forward):
        place = table.place(rows.lines[order][steps.argmin() + 1], roles.time[0])
        name = table.spell(roles.time)
        raise InputError(
            f"{place}: the time could start again from 0 here, or the rows could be out of order; set trace_columns to "
            f"time={name} to sort by it{NO_TIME}"
        )


def check_one_cell(table: Table, roles: Roles, rows: Rows) -> None:
    """Refuse a pass that lists the beams of several cells, which share nothing but their numbers."""
    for column in roles.ignored(table):
        if "pass" in roles.named or not says(table.names[column], names.CELL, names.ID | names.RADIO | {"physical"}):
            continue
        labels = Labels()
        for batch in table.batches([column], pad=True):
            labels.add(batch.cells[column])
        numbers, cells = labels.finish()
        numbers = numbers[rows.lines.argsort().argsort()] if len(cells) > 1 else numbers
        filled = ~cells.is_in([""]).to_numpy()[numbers]
        if filled.any() and (mixed := changes(numbers[filled]) & ~changes(rows.passes[filled])).any():
            own = "+".join(table.names[column] for column in roles.passes)
            raise InputError(
                f"{table.place(rows.lines[filled][mixed.argmax()], column)}: the cell changes within a pass, and each "
                f"cell has beams of its own; keep the rows of one cell, or set trace_columns to "
                f"pass={own}{'+' * bool(own)}{table.names[column]} to play each cell apart, or to pass={own or 'none'} "
                "to take them as one"
            )


def check_one_user(table: Table, roles: Roles, rows: Rows, slots: np.ndarray) -> None:
    """Refuse slots that may join the strongest beams of several users, who take turns in one of the other columns."""
    seen = np.flatnonzero(rows.lines <= table.sample.lines[-1])
    slots = slots[seen].astype(np.int64)
    count = len(np.unique(slots))
    if "pass" in roles.named or count < FEWEST_SLOTS or len(seen) >= 0.9 * count * len(np.unique(rows.beams[seen])):
        return
    for column in roles.ignored(table):
        numbers = _sample_labels(table, column, rows.lines[seen])
        values, pairs = len(np.unique(numbers)), len(np.unique(slots * len(seen) + numbers))
        if values > 1 and pairs >= 0.8 * count * values and not words(table.names[column]) & names.RANK:
            raise _could_name_passes(table, roles, column, "each slot has rows with every value of {}")


def check_running_number(table: Table, roles: Roles, slots: Rows) -> None:
    """Refuse passes of one slot each, if a column that seemed to name them may count the slots."""
    running = [column for column in roles.passes if words(table.names[column]) & names.RUNNING]
    single = len(slots.lines) > 2 and changes(slots.passes).all()
    if "pass" not in roles.named and single and (running or len(roles.passes) > 1):
        raise InputError(
            f"{table.path}: by {table.spell(roles.passes)}, every slot would be a pass of its own, so "
            f"{table.spell(running or roles.passes[-1:])} could count the slots instead; set trace_columns to "
            "time=NAME if it does, or name the column of the passes with pass=NAME"
        )


def check_minutes(table: Table, roles: Roles, slots: Rows, gaps: np.ndarray) -> None:
    """Refuse gaps that may be nothing but the step from 090059 to 090100."""
    time = slots.time
    if time is None or "time" in roles.named or not gaps.any() or cell_kind(table, roles.time[0]) != "number":
        return
    steps = np.diff(time, prepend=time[0])
    if time.max() < 240_000 and (time % 100 < 60).all() and (gaps & (steps > 40) & (steps < 42)).any():
        name = table.spell(roles.time)
        raise InputError(
            f"{table.path}: {name} could be hours, minutes and seconds, or a plain number with gaps; write it as "
            f"09:00:59, or set trace_columns to time={name} for a plain number{NO_TIME}"
        )


def check_order(table: Table, roles: Roles, slots: Rows, best: np.ndarray) -> None:
    """Refuse an order of the slots if the best beam moves far less in the file's order, or in another column's.

    `slots` has one entry for each slot, in the order of play, and `best` has its best beam.
    """
    if "time" in roles.named or not (course := _Course.of(table, slots, best)):
        return
    if roles.time:
        as_written, name = np.lexsort((course.lines, course.passes)), table.spell(roles.time)
        if (np.diff(as_written) > 0).mean() > 0.85 and course.steadier(course.passes, as_written):
            raise InputError(
                f"{table.path}: {name} starts again within a pass, and sorting by it would mix what could be several "
                f"passes; name their column with trace_columns pass=NAME, or set time={name} to sort by it{NO_TIME}"
            )
        return
    for column in roles.ignored(table):
        values = sample_numbers(table, [column])[np.searchsorted(table.sample.lines, course.lines), 0]
        order = np.lexsort((values, course.passes))
        if np.isfinite(values).all() and changes(values[order]).all() and course.steadier(course.passes, order):
            name = table.spell([column])
            raise InputError(
                f"{table.path}: the best beam jumps about from row to row, but not in the order of {name}, which "
                f"could be the time; set trace_columns to time={name} if it is{NO_TIME}"
            )


def check_passes(table: Table, roles: Roles, slots: Rows, best: np.ndarray, gaps: bool) -> None:
    """Refuse passes in which the best beam jumps where another column changes, as if from one user to the next."""
    if "pass" in roles.named or not (course := _Course.of(table, slots, best)):
        return
    for column in roles.ignored(table):
        numbers = _sample_labels(table, column, course.lines)
        count, borders = len(np.unique(numbers)), changes(numbers)[1:]
        if not 2 <= count <= len(numbers) / 5 or names.is_beam(table.names[column]):
            continue
        groups = course.passes.astype(np.int64) * len(table.sample.lines) + numbers
        order = groups.argsort(kind="stable")
        mixed = borders.mean() > 0.3 and course.steadier(groups, order)
        joined = not (gaps or course.passes.any()) and borders.sum() == count - 1 > 1
        if mixed or (joined and np.median(np.abs(np.diff(course.best))[borders]) > 4 * course.jump(groups, order) + 1):
            raise _could_name_passes(table, roles, column, "the best beam jumps where {} changes")


class _Course(NamedTuple):
    """The best beams of the slots in a table's sample. Those of one user, in time order, move little."""

    lines: np.ndarray
    passes: np.ndarray
    best: np.ndarray

    @staticmethod
    def of(table: Table, slots: Rows, best: np.ndarray) -> _Course | None:
        seen = np.flatnonzero((slots.lines <= table.sample.lines[-1]) & (best >= 0))
        return _Course(slots.lines[seen], slots.passes[seen], best[seen]) if len(seen) >= FEWEST_SLOTS else None

    def jump(self, groups: np.ndarray, order: np.ndarray) -> float:
        """The mean distance from one best beam to the next of its group, in this order."""
        distances = np.abs(np.diff(self.best[order]))[~changes(groups[order])[1:]]
        return float(distances.mean()) if len(distances) else 0.0

    def steadier(self, groups: np.ndarray, order: np.ndarray) -> bool:
        """Whether the best beam moves far less in these groups and this order than as it would be played."""
        return 0 < 4 * self.jump(groups, order) < self.jump(self.passes, np.arange(len(self.best)))


def _sample_labels(table: Table, column: int, lines: np.ndarray) -> np.ndarray:
    """A number for each distinct cell of a column, at some lines of the table's sample."""
    labels = Labels()
    labels.add(table.sample.cells[column])
    return labels.finish()[0][np.searchsorted(table.sample.lines, lines)]


def _could_name_passes(table: Table, roles: Roles, column: int, sign: str) -> InputError:
    own, name = [table.names[other] for other in roles.passes], table.spell([column])
    return InputError(
        f"{table.path}: {sign.format(name)}, so that column could name the passes; set trace_columns to "
        f"pass={'+'.join([*own, name])} if it does, or to pass={'+'.join(own) or 'none'} if it does not"
    )
