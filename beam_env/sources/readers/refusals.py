"""Tables that can be read in two ways. Each error names the setting that decides; a role that is set is not checked."""

from typing import Any

import numpy as np

from beam_env.sources.readers import names
from beam_env.sources.readers.cells import SAMPLE_ROWS, Labels, Table
from beam_env.sources.readers.clock import DAY_S, NO_TIME, cell_kind
from beam_env.sources.readers.names import families, says, words
from beam_env.sources.readers.options import LayoutError
from beam_env.sources.readers.passes import GAP_STEPS, by_appearance, changes
from beam_env.sources.readers.roles import Roles
from beam_env.sources.readers.sweeps import turn_starts

Rows = dict[Any, np.ndarray]  # with an entry for each row: lines, pass and, if there are such, time, beam, power, ...
FEWEST_SLOTS = 20  # fewer show no pattern


def repeated(table: Table, roles: Roles, lines: np.ndarray, problem: str) -> LayoutError:
    """The error for two rows that cannot both be in one pass."""
    own = "".join(f"{table.names[column]}+" for column in roles.passes)
    return LayoutError(
        f"{table.place(lines.min())} and {table.place(lines.max())} {problem}. Set trace_columns to pass={own}NAME for "
        "a column that tells their users apart, to power=NAME if they are beams of one sweep, to ue_beam=NAME if "
        f"they are the user's beams, or to time=NAME for a finer time{NO_TIME}. "
        f"Unused columns: {table.spell(roles.ignored) or 'none'}"
    )


def check_wide(table: Table, roles: Roles, rows: Rows, powers: np.ndarray) -> None:
    """Refuse numbered columns that may be receivers, ranks or losses."""
    if "power" in roles.named or roles.user_beams > 1 or not any(table.names):
        return
    pattern = next(family.pattern for family in families(table.names) if family.columns == roles.powers)
    of_beams = bool(words(pattern) & names.BEAM)
    seen, places = _in_sample(table, rows)
    powers, count = powers[seen], powers.shape[1]
    for column in roles.ignored:
        name = table.names[column]
        best = table.sample_numbers([column])[places, 0] if names.is_beam(name) else np.zeros(0)
        if not (best >= 0).any() or _agrees(best, powers.argmax(-1)):
            continue
        weakest = len(best) >= FEWEST_SLOTS and _agrees(best, np.where(powers > 0, powers, np.inf).argmin(-1))
        if weakest or (best > count).mean() > 0.05 or (count <= 8 and not of_beams):
            raise LayoutError(
                f"{table.path}: {name} does not name the strongest of {pattern}, which could be beams, or receivers, "
                f"or losses; set trace_columns to power={pattern} if they are the beams' powers, or to beam={name} to "
                "play the best beams. Losses need the word loss in their names"
            )
    if not of_beams and len(powers) >= FEWEST_SLOTS and words(pattern) and (np.diff(powers) <= 0).all():
        raise LayoutError(
            f"{table.path}: {pattern} fall from the first to the last in every row, so their numbers could be ranks, "
            f"or beams; set trace_columns to power={pattern} for beams, and add beam=NAME_* for the beam of each rank"
        )


def _agrees(best: np.ndarray, places: np.ndarray) -> bool:
    """Whether a beam's number, from 0 or from 1, is the given place in most rows."""
    return any((best - first == places)[best >= 0].mean() > 0.8 for first in (0, 1))


def check_best_beams(table: Table, roles: Roles, rows: Rows) -> None:
    """Refuse to play a column as best beams if it lists every beam in turn."""
    name = table.spell(roles.beams)
    numeric = [column for column in roles.ignored if cell_kind(table, column) == "number"]
    may_be_sweeps = numeric and "power" not in roles.named and not words(name) & names.BEST
    if may_be_sweeps and turn_starts(changes(rows["pass"][:SAMPLE_ROWS]), rows["beam"][:SAMPLE_ROWS, 0]):
        raise LayoutError(
            f"{table.path}: {name} goes through the beams in turn, so a row could be one beam of a sweep, or a slot's "
            f"best beam; set trace_columns to power=NAME for sweeps (one of {table.spell(numeric)}), or to power=none"
        )


def check_wrapping(table: Table, roles: Roles, rows: Rows) -> None:
    """Refuse a frame counter or a time of day that seems to start again from 0. The rows are in the file's order."""
    if len(roles.time) != 1 or "time" in roles.named:
        return
    name, time = table.spell(roles.time), rows["time"]
    if cell_kind(table, roles.time[0]) == "time of day":
        period = DAY_S
    elif says(name, names.COUNTER, names.ID | {"count", "system"}) and time.max() > 200:
        period = 2 ** int(time.max()).bit_length()
    else:
        return
    order = rows["pass"].argsort(kind="stable")
    steps = np.diff(time[order]) * ~changes(rows["pass"][order])[1:]
    forward = steps[steps > 0]
    if len(forward) >= 4 * np.count_nonzero(steps < 0) > 0 and steps.min() + period <= GAP_STEPS * np.median(forward):
        raise LayoutError(
            f"{table.place(rows['lines'][order[steps.argmin() + 1]])}: the time could start again from 0 here, or the "
            f"rows could be out of order; set trace_columns to time={name} to sort by it{NO_TIME}"
        )


def check_times(table: Table, roles: Roles, slots: Rows, gaps: np.ndarray) -> None:
    """Refuse a time that runs through the same span again and again, or that steps from 090059 to 090100."""
    if "time" in roles.named:
        return
    if not roles.time:
        _check_unnamed_time(table, roles, slots)
        return
    name, time = table.spell(roles.time), slots["time"]
    as_written = np.lexsort((slots["lines"], slots["pass"]))
    steps = np.diff(as_written)[~changes(slots["pass"])[1:]]
    most_mixed = 0.75 if roles.beams and roles.powers else 0.3  # a long table may be sorted by beam
    if len(steps) >= FEWEST_SLOTS and (steps > 0).mean() > 0.85 and (steps > 1).mean() > most_mixed:
        raise LayoutError(
            f"{table.path}: {name} starts again within a pass, and sorting by it would mix what could be several "
            f"passes; name their column with trace_columns pass=NAME, or set time={name} to sort by it{NO_TIME}"
        )
    jumps = np.diff(time, prepend=time[0])[gaps]
    like_clock = cell_kind(table, roles.time[0]) == "number" and time.max() < 240_000 and (time % 100 < 60).all()
    if like_clock and ((jumps > 40) & (jumps < 42)).any():
        raise LayoutError(
            f"{table.path}: {name} could be hours, minutes and seconds, or a plain number with gaps; write it as "
            f"09:00:59, or set trace_columns to time={name} for a plain number{NO_TIME}"
        )


def _check_unnamed_time(table: Table, roles: Roles, slots: Rows) -> None:
    """Refuse slots without a time, if an unused column would put them in another order, in even steps."""
    seen, places = _in_sample(table, slots)
    passes = slots["pass"][seen]
    inside = ~changes(passes)[1:]
    for column in roles.ignored if inside.sum() >= FEWEST_SLOTS else []:
        values = table.sample_numbers([column])[places, 0]
        steps = np.diff(values[np.lexsort((values, passes))])[inside]
        is_even = steps.min() > 0 and np.isclose(steps, steps.min(), rtol=0.05).mean() > 0.8
        if is_even and 0.15 < (np.diff(values)[inside] < 0).mean() < 0.85:
            name = table.spell([column])
            raise LayoutError(
                f"{table.path}: {name} could be the time; set trace_columns to time={name} if so{NO_TIME}"
            )


def check_one_cell(table: Table, roles: Roles, rows: Rows) -> None:
    """Refuse a pass that lists the beams of several cells, which share nothing but their numbers."""
    for column in roles.cells:
        filled = rows[column] >= 0
        if filled.any() and (mixed := changes(rows[column][filled]) & ~changes(rows["pass"][filled])).any():
            sign = f"{table.place(rows['lines'][filled][mixed.argmax()])}: the cell changes within a pass"
            raise _could_name_passes(table, roles, column, f"{sign}, and each cell has beams of its own")


def check_passes(table: Table, roles: Roles, slots: Rows, has_gaps: bool) -> None:
    """Refuse passes of one slot each, and passes within which an unused column seems to name users or drives."""
    if "pass" in roles.named:
        return
    running = [column for column in roles.passes if words(table.names[column]) & names.RUNNING]
    if len(slots["pass"]) > 2 and changes(slots["pass"]).all() and (running or len(roles.passes) > 1):
        raise LayoutError(
            f"{table.path}: every slot would be a pass of its own, so {table.spell(running or roles.passes[-1:])} "
            "could count the slots; set trace_columns to time=NAME if it does, or name the passes with pass=NAME"
        )
    seen, places = _in_sample(table, slots)
    most_values = len(seen) / changes(slots["pass"][seen]).sum() / 5  # names are far fewer than slots
    has_passes = has_gaps or slots["pass"].any()
    for column in roles.ignored if len(seen) >= FEWEST_SLOTS else []:
        name, kind = table.names[column], cell_kind(table, column)
        values = table.sample_numbers([column])[places, 0]
        spellings = Labels(column)(table.sample)
        count = spellings.max() + 1
        if words(name) & names.NO_PASS or (values % 1 > 0).any() or not 2 <= count <= most_values:
            continue
        numbers = by_appearance(spellings[places])[0]
        in_turn = (numbers == np.arange(len(numbers)) % count).all()
        like_names = kind is None or (values[0] in (0, 1) and (values == numbers + values[0]).all())
        in_blocks = like_names and numbers.max() > 1 and (np.diff(numbers) >= 0).all()
        if in_turn or (not has_passes and (in_blocks or words(name) & names.TAG)):
            raise _could_name_passes(table, roles, column, f"{table.path}: {name} has {count} values within a pass")


def _in_sample(table: Table, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Which of the rows are in the table's sample, and their places there."""
    seen = np.flatnonzero(rows["lines"] <= table.sample.lines[-1])
    return seen, np.searchsorted(table.sample.lines, rows["lines"][seen])


def _could_name_passes(table: Table, roles: Roles, column: int, sign: str) -> LayoutError:
    own, name = [table.names[other] for other in roles.passes], table.spell([column])
    return LayoutError(
        f"{sign}; set trace_columns to pass={'+'.join([*own, name])} if {name} tells passes apart, or to "
        f"pass={'+'.join(own) or 'none'} if it does not"
    )
