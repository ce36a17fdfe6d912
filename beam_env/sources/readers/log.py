"""A user's own table of beam powers or of best beams, wide or long."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers import context, names, refusals, sweeps
from beam_env.sources.readers.cells import NO_BEAM, Labels, Table
from beam_env.sources.readers.clock import Clock
from beam_env.sources.readers.options import USUAL_BEAMS, LayoutError, Options
from beam_env.sources.readers.passes import BY_GAPS, by_appearance, changes, from_passes, long_gaps
from beam_env.sources.readers.refusals import Rows
from beam_env.sources.readers.roles import Roles, find_roles
from beam_env.sources.readers.units import check_only_powers, linear_powers
from beam_env.user_arrays import SPLIT_WORDS, check_size, fixed_beams


def read(table: Table, options: Options, positions: np.ndarray | None = None, user_beams: int = 1) -> Recording:
    """The powers if the table has them, and otherwise the best beams: pass by pass, in the order of time.

    `positions` is the latitude and the longitude [rows, 2] of each row, if they come from other files. With
    `user_beams`, the columns of powers are those of beam pairs.
    """
    roles = find_roles(table, options)
    rows, labels = _load(table, roles)
    context_names = [table.names[column] for column in roles.context]
    if positions is not None and not roles.context:
        rows["context"], context_names = positions, ["latitude", "longitude"]
    refusals.check_wrapping(table, roles, rows)
    if not any(table.names) and roles.powers:
        check_only_powers(table.path, rows["power"], "add a header")
    _sort(rows, rows.get("time"))
    reading: dict[str, Any] = {"layout": "a row for each slot, and a column for each beam", "notes": []}
    user_beams *= roles.user_beams
    if roles.ue_beam:
        options, user_beams = _number_pairs(table, roles, rows, options)
    elif "ue_beam" not in roles.named:
        ignored = [table.names[column] for column in roles.ignored if len(set(table.sample_texts(column))) > 1]
        for name in filter(names.is_receive_beam, ignored):
            reading["notes"].append(f"{name} is ignored (for beam pairs, set trace_columns to ue_beam={name})")
    starts = _slot_starts(table, roles, rows, reading)
    if not roles.powers:
        refusals.check_best_beams(table, roles, rows)
        options.allow(f"{table.path}, which is read as best beams", "trace_first_index", "trace_columns")
        first, count = _numbering(table, rows["beam"], options.narrow_beams or USUAL_BEAMS, options.trace_first_index)
        reading |= {"layout": "a row for each slot, with its best beam", "first_index": first}
        values = rows["beam"][:, 0] - first
    else:
        refusals.check_one_cell(table, roles, rows)
        slots = starts.cumsum(dtype=np.int32) - 1
        values = _linear(
            table, roles, rows, slots if len(roles.powers) == len(roles.beams) == 1 else None, options, reading
        )
        if "beam" in rows:
            values = _by_beam(table, roles, rows, slots, values, options, reading)
        else:
            options.allow(f"{table.path}, which has a column for each beam", "trace_unit", "trace_columns")
            refusals.check_wide(table, roles, rows, values)
        count = values.shape[1]
    if "split" in rows and (mixed := changes(rows["split"]) & ~starts).any():
        place = table.place(rows["lines"][mixed.argmax()], roles.split[0])
        raise InputError(f"{place}: the split changes within a slot; give all rows of a slot the same split")
    if "context" in rows:
        rows["context"] = _first_known(rows["context"], starts)
    rows = {key: column[starts] for key, column in rows.items()}
    passes, labels = _passes(table, roles, rows, labels, reading)
    reading |= {"order": table.spell(roles.time) or "the file's rows"} | table.describe(roles.columns)
    parts = {"split": rows.get("split"), "reading": reading}
    if "context" in rows:
        parts |= context.from_columns(rows["context"], context_names, lambda row: table.place(rows["lines"][row]))
    return from_passes(table.path, values, count, passes, labels, user_beams, **parts)


def _number_pairs(table: Table, roles: Roles, rows: Rows, options: Options) -> tuple[Options, int]:
    """Put the numbers of pairs in the place of the rows' beams. Returns the options for those numbers, and U."""
    if len(roles.ue_beam) > 1:  # such as a panel and a beam on it: their combinations are numbered in rising order
        is_known, numbers = (rows["ue_beam"] != NO_BEAM).all(-1), np.full((len(rows["lines"]), 1), NO_BEAM)
        numbers[is_known, 0] = np.unique(rows["ue_beam"][is_known], axis=0, return_inverse=True)[1]
        rows["ue_beam"] = np.where(numbers == NO_BEAM, NO_BEAM, numbers + (options.trace_first_index or 0))
    user_beam, is_wide = rows["ue_beam"], not roles.beams
    beams = np.arange(len(roles.powers))[None] if is_wide else rows["beam"]
    if (unnamed := (user_beam[:, 0] == NO_BEAM) & (beams != NO_BEAM).any(-1) & _has_power(rows)).any():
        raise InputError(
            f"{table.place(rows['lines'][unnamed.argmax()], roles.ue_beam[0])}: the user's beam is missing"
        )
    count = options.narrow_beams or (None if roles.powers else USUAL_BEAMS)
    stated = options.trace_first_index
    first, count = (0, beams.shape[1]) if is_wide else _numbering(table, beams, count, stated, len(np.unique(beams)))
    user_first, user_count = _numbering(
        table, user_beam, options.ue_beams, stated, len(np.unique(user_beam)), "ue_beams"
    )
    fixed_beams(table.path, count, user_count)  # which refuses too many
    is_named = (beams != NO_BEAM) & (user_beam != NO_BEAM)
    rows["beam"] = np.where(is_named, (beams - first) * user_count + user_beam - user_first, NO_BEAM).astype(np.int32)
    return replace(options, narrow_beams=count * user_count, trace_first_index=0), user_count


def _has_power(rows: Rows) -> Any:
    return "power" not in rows or ~np.isnan(rows["power"]).all(-1)


def _first_known(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The values [rows, columns], with the first one that is not blank among each slot's rows in its first row."""
    rows = np.where(np.isnan(values), len(values), np.arange(len(values))[:, None])
    first = np.minimum.reduceat(rows, np.flatnonzero(starts))
    padded = np.vstack([values, np.full(values.shape[1], np.nan)])
    padded[:-1][starts] = np.take_along_axis(padded, first, 0)
    return padded[:-1]


def _load(table: Table, roles: Roles) -> tuple[Rows, list[str]]:
    """The columns that have a role, in the file's order, and the name of each pass."""
    labels = {column: Labels(column) for column in (*roles.passes, *roles.split, *roles.cells)}
    parsers: dict[Any, Any] = dict(labels)
    if roles.powers:
        parsers["power"] = partial(table.numbers, columns=roles.powers)
    if roles.beams:
        parsers["beam"] = partial(table.beams, columns=roles.beams)
    if roles.ue_beam:
        parsers["ue_beam"] = partial(table.beams, columns=roles.ue_beam)
    if roles.context:
        parsers["context"] = partial(table.numbers, columns=roles.context)
    if roles.time:
        parsers["time"] = Clock(table, roles.time)
    rows = table.load({*labels, *roles.powers, *roles.beams, *roles.ue_beam, *roles.time, *roles.context}, parsers)
    lines = rows["lines"]
    if roles.time:
        rows["time"] = parsers["time"].finish(rows["time"])
    for column in roles.cells:
        numbers, cells = labels[column].finish(rows[column])
        rows[column] = np.where(np.array(cells) == "", -1, np.arange(len(cells), dtype=np.int32))[numbers]
    for column in roles.split:
        numbers, words = labels[column].finish(rows.pop(column))
        rows["split"] = np.array([SPLIT_WORDS.get(word.lower(), -1) for word in words], np.int8)[numbers]
        row = rows["split"].argmin()
        if rows["split"][row] < 0:
            raise InputError(
                f"{table.place(lines[row], column)}: the split must be train, val, validation or test, not "
                f"{words[numbers[row]]!r}; or set trace_columns to split=none to ignore this column"
            )
    passes, texts = _combined([pass_names(table, labels[column], rows.pop(column), lines) for column in roles.passes])
    if len(table.files) > 1:
        files = np.searchsorted(table.lines_before, lines).astype(np.int32) - 1
        of_files = files, _file_names(table)
        both = _combined([of_files, (passes, texts)] if len(texts) > 1 else [of_files])
        if len(both[1]) > len(texts):  # the columns alone do not tell the files apart
            passes, texts = both
    rows["pass"] = passes if texts else np.zeros(len(lines), np.int32)
    return rows, texts


def pass_names(table: Table, labels: Labels, spellings: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The number of each row's name in a column of passes, and the names."""
    numbers, texts = labels.finish(spellings)
    for number, text in enumerate(texts):
        if text.lower() in ("", "nan", "n/a", "#n/a", "null"):
            raise InputError(f"{table.place(lines[(numbers == number).argmax()], labels.column)}: the pass is missing")
    return numbers, texts


def _combined(columns: list[tuple[np.ndarray, list[str]]]) -> tuple[np.ndarray, list[str]]:
    """One pass for each combination of names in several columns. Its name is theirs, joined by +."""
    passes, texts = columns[0] if columns else (np.zeros(0), [])
    for numbers, more in columns[1:]:
        runs = np.flatnonzero(changes(passes) | changes(numbers))
        pairs, first = by_appearance(passes[runs].astype(np.int64) * len(more) + numbers[runs])
        texts = [f"{texts[passes[row]]}+{more[numbers[row]]}" for row in runs[first]]
        passes = pairs.repeat(np.diff(runs, append=len(passes)))
    return passes, texts


def _file_names(table: Table) -> list[str]:
    """The one number in which the files' names differ, if there is one; or else their stems."""
    stems = [file.stem for file in table.files]
    if len({re.sub(r"\d+", "*", stem) for stem in stems}) == 1:
        numbers = zip(*(re.findall(r"\d+", stem) for stem in stems), strict=True)
        differing = [[str(int(text)) for text in texts] for texts in numbers if len(set(texts)) > 1]
        if len(differing) == 1 and len(set(differing[0])) == len(stems):
            return differing[0]
    return stems


def _sort(rows: Rows, time: np.ndarray | None) -> None:
    """Sort the rows by pass, and then by time. The arrays are replaced one by one, so that few copies exist."""
    passes = rows["pass"]
    if (passes[1:] >= passes[:-1]).all() and (time is None or (changes(passes)[1:] | (time[1:] >= time[:-1])).all()):
        return
    order = (np.arange(len(passes)) if time is None else time.argsort(kind="stable")).astype(np.int32)
    order = order[passes[order].astype(np.min_scalar_type(passes.max())).argsort(kind="stable")]
    for key in rows:
        rows[key] = rows[key][order]


def _slot_starts(table: Table, roles: Roles, rows: Rows, reading: dict[str, Any]) -> np.ndarray:
    """Flags of the rows that start a slot. Rows with a best beam and its power lose the power."""
    if len(roles.beams) == len(roles.powers) == 1:
        columns = rows["pass"], rows.get("time"), rows["beam"][:, 0]
        if found := sweeps.sweep_starts(*columns):
            starts, reading["sweeps_from"] = found
            return starts
        if not sweeps.like_best_beams(*columns):
            raise LayoutError(
                f"{table.path}: each row could be one beam of a sweep, or a slot with its best beam, and nothing shows "
                "where a sweep starts; set trace_columns to time=NAME for a column that is the same throughout a "
                "sweep, or to power=none for best beams"
            )
        if "power" not in roles.named:
            roles.ignored += roles.powers
            roles.powers = []
    has_row_for_each_user_beam = roles.ue_beam and len(roles.powers) > 1
    if has_row_for_each_user_beam and (
        found := sweeps.sweep_starts(rows["pass"], rows.get("time"), rows["ue_beam"][:, 0])
    ):
        starts, reading["sweeps_from"] = found
        return starts
    inside = ~changes(rows["pass"])
    if "time" in rows and (repeats := inside & ~changes(rows["time"])).any():
        if "time" in roles.named or not rows["pass"].any() or (repeats != inside).any():
            row = repeats.argmax()
            raise refusals.repeated(table, roles, rows["lines"][[row - 1, row]], "have the same time")
        roles.time = []  # it only says when each pass began
        del rows["time"]
    return np.ones(len(inside), bool)


def _linear(
    table: Table, roles: Roles, rows: Rows, slots: np.ndarray | None, options: Options, reading: dict[str, Any]
) -> np.ndarray:
    """The linear powers [rows, power columns]."""
    header = [f"{table.names[column]} {table.units[column]}".strip() for column in roles.powers]
    if (stated := names.stated_by(header)) is None:
        raise LayoutError(f"{table.path}: some powers are in dB and some are linear")
    powers, found = linear_powers(
        table.path,
        rows.pop("power"),
        stated._replace(unnamed=stated.unnamed and not roles.beams),
        options.trace_unit,
        lambda row, column: table.place(rows["lines"][row], roles.powers[column]),
        slots,
    )
    if found["unit"] == "linear" and names.words(header[0]) & names.AMPLITUDE:
        raise LayoutError(f"{table.path}: {header[0]} holds amplitudes; square them, and name them as powers")
    if stated.loss:
        reading["notes"].append("the values are losses")
    reading |= found
    return powers


def _by_beam(
    table: Table, roles: Roles, rows: Rows, slots: np.ndarray, powers: np.ndarray, options: Options, reading: dict
) -> np.ndarray:
    """The powers [slots, beams] of a table that names the beam of each power."""
    beams = rows["beam"]
    if (stray := ((beams == NO_BEAM) & (powers > 0)).any(-1)).any():
        raise InputError(f"{table.place(rows['lines'][stray.argmax()])}: a power has no beam")
    longest = np.diff(np.flatnonzero(changes(slots)), append=len(slots)).max() * beams.shape[1]
    first, count = _numbering(table, beams, options.narrow_beams, options.trace_first_index, longest)
    check_size(4.0 * (slots[-1] + 1) * count, f"{table.path}, as {slots[-1] + 1:,} slots of {count:,} beams,")
    if (matrix := sweeps.spread(slots, beams, powers, first, count)) is None:
        lines = rows["lines"][list(sweeps.first_repeat(slots, beams) or ())]
        raise refusals.repeated(table, roles, lines, "list one beam twice in one slot")
    if options.narrow_beams is None and longest < count:
        reading["notes"].append("the highest beam listed is taken as the last (narrow_beams)")
    layout = "slot and beam" if beams.shape[1] == 1 else "slot, with pairs of a beam and a power"
    if roles.ue_beam:
        layout = "slot and beam pair" if beams.shape[1] == 1 else "slot and beam of the user"
    reading |= {"layout": f"a row for each {layout}", "first_index": first}
    return matrix


def _numbering(
    table: Table, beams: np.ndarray, count: int | None, first: int | None, most: int = 0, setting: str = "narrow_beams"
) -> tuple[int, int]:
    """The first beam's number, and the count of beams. Unless it is given, the highest number is the last beam.

    `most` is the most beams that one slot lists, and `setting` is the one that gives the count.
    """
    high = int(beams.max())
    low = int(beams.min(where=beams != NO_BEAM, initial=high))
    if high == NO_BEAM:
        raise InputError(f"{table.path}: no row names a beam")
    if first is None and count is None and (low == 0 or (low == 1 and (most == high or high.bit_count() == 1))):
        first = low
    counts = {start: count or high + 1 - start for start in ((0, 1) if first is None else (first,))}
    fitting = [start for start in counts if start <= low and high < start + counts[start]]
    span = f"{table.path}: beams from {low} to {high}"
    if not fitting:
        raise LayoutError(f"{span} do not fit {count or high} beams; check {setting} and trace_first_index")
    if len(fitting) > 1:
        raise LayoutError(f"{span} could be counted from 0 or from 1; set trace_first_index, and check {setting}")
    first = fitting[0]
    if count is None and 2 * (seen := np.count_nonzero(np.unique(beams) != NO_BEAM)) < counts[first]:
        raise LayoutError(
            f"{table.path} lists only {seen} beams, with numbers up to {high}; set {setting} if the others exist "
            "and were never heard, or number the beams without holes"
        )
    return first, counts[first]


def _passes(
    table: Table, roles: Roles, slots: Rows, labels: list[str], reading: dict[str, Any]
) -> tuple[np.ndarray, list[str]]:
    """The pass of each slot, and their names: by the columns and files or, where none names the passes, by gaps."""
    passes = slots["pass"]
    gaps = long_gaps(passes, slots["time"]) if "time" in slots else np.zeros(0, bool)
    refusals.check_times(table, roles, slots, gaps)
    refusals.check_passes(table, roles, slots, bool(gaps.any()))
    one_user = not passes.any() and all(names.words(table.names[column]) & names.USER for column in roles.passes)
    if gaps.any() and one_user and "pass" not in roles.named:
        reading["passes_from"] = BY_GAPS
        return gaps.cumsum(), []
    sources = ["file"] if len(table.files) > 1 else []
    if sources := sources + [table.names[column] for column in roles.passes]:
        reading["passes_from"] = ", ".join(sources)
    if gaps.any():
        reading["notes"].append(f"long gaps played across: {np.count_nonzero(gaps):,}")
    return passes, labels
