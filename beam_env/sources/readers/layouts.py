"""Text and Parquet files: Milan's traffic, a DeepSense scenario, a folder of power files, or else a user's log."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers import log, tables
from beam_env.sources.readers.arrays import PASSES, POSITIONS, POWERS
from beam_env.sources.readers.cells import BLANKS, Labels, Table
from beam_env.sources.readers.clock import Clock, cell_kind
from beam_env.sources.readers.context import from_degrees
from beam_env.sources.readers.names import columns_named, is_beam, plain, stated_by
from beam_env.sources.readers.options import NONE, USUAL_BEAMS, LayoutError, Options
from beam_env.sources.readers.passes import BY_GAPS, GAP_STEPS, from_passes, long_gaps
from beam_env.sources.readers.units import Stated, linear_powers
from beam_env.user_arrays import check_size

MILAN_COLUMNS = ["cellid", "datetime", "countrycode", "smsin", "smsout", "callin", "callout", "internet"]
TICK_MS = 600_000  # the step of Milan's original files; copies have a multiple of it
MILAN_MS = range(1_383_000_000_000, 1_389_000_000_000, TICK_MS)  # November and December 2013, and a few days more


def read(path: Path, files: list[Path], options: Options) -> Recording:
    """The recording in these files, by the layout that their first rows show."""
    if files[0].suffix.lower() in (".parquet", ".pq"):
        return log.read(tables.joined(path, [tables.from_parquet(file) for file in files]), options)
    if _milan_table(files[0]):
        return _read_milan(path, files, options)
    if slot_files := _power_files(files):
        recording = _read_power_folder(path, slot_files, options)
        recording.reading["ignored_files"] = sorted(file.name for file in set(files) - set(slot_files))
        return recording
    heads = [tables.read_head(file) for file in files]
    rows = [(head, line, cells) for head in heads for line, cells in head.rows.items()]
    official = [(head, line, cells) for head, line, cells in rows if plain(POWERS) in map(plain, cells)]
    if len({head.path for head, _, _ in official}) > 1:
        raise LayoutError(f"{path} holds several of DeepSense's scenarios; name one")
    if official:
        return _read_deepsense(tables.from_text(*official[0]), options)
    parts = [tables.from_text(head, *tables.find_header(head, options)) for head in heads]
    return log.read(tables.joined(path, parts), options)


def _power_files(files: list[Path]) -> list[Path]:
    """The most files whose names differ only in numbers, if they hold one row or one column of numbers."""
    patterns = [re.sub(r"\d+", "*", file.name) for file in files]
    [(usual, count)] = Counter(patterns).most_common(1)
    files = [file for file, pattern in zip(files, patterns, strict=True) if pattern == usual]
    rows = list(tables.read_head(files[0]).rows.values())
    flat = len(rows) == 1 or all(len(cells) == 1 for cells in rows)
    return files if count > 1 and flat and tables.only_numbers([cell for cells in rows for cell in cells]) else []


def _read_power_folder(path: Path, files: list[Path], options: Options) -> Recording:
    """One slot from each file, in the order of the files' numbers. A long gap in these starts a new pass."""
    options.allow(f"{path}, a folder of power files", "trace_unit")
    numbers = np.array([re.findall(r"\d+", file.name) for file in files], float)
    counters = numbers[:, np.ptp(numbers, axis=0) > 0]
    if counters.shape[1] != 1 or not np.diff(counters[:, 0]).all():
        raise LayoutError(f"{path}: the names {files[0].name} to {files[-1].name} must differ in one number, the slot")
    powers, reading = _powers_in(path, files, stated_by([files[0].stem]) or Stated(), options)
    reading |= {"order": "the numbers in the files' names", "passes_from": BY_GAPS}
    passes = long_gaps(np.zeros(len(files)), counters[:, 0]).cumsum()
    return from_passes(path, powers, powers.shape[1], passes, reading={"layout": "a file for each slot"} | reading)


def _powers_in(path: Path, files: list[Path], stated: Stated, options: Options) -> tuple[np.ndarray, dict[str, Any]]:
    """The linear powers [files, beams], and a note of their unit."""
    return linear_powers(path, _numbers_in(path, files), stated, options.trace_unit, lambda row, _: str(files[row]))


def _numbers_in(path: Path, files: list[Path]) -> np.ndarray:
    """The numbers [files, values] in files that each hold one row or one column of them."""
    rows = []
    for file in files:
        text = file.read_text("utf-8-sig", errors="replace").strip()
        cells = text.split() if "\n" in text else re.split(r"\s*[,;]\s*|\s+", text)
        try:
            rows.append(np.array([np.nan if cell.lower() in BLANKS else float(cell) for cell in cells]))
        except ValueError as error:
            raise InputError(f"{file} must hold one number on each line ({error})") from None
        if len(cells) != len(rows[0]) or len(cells) < 2:
            raise LayoutError(f"{file} has {len(cells)} values; each file must have the same number, 2 or more")
        check_size(8.0 * len(files) * len(cells), path)
    return np.array(rows)


def _read_deepsense(table: Table, options: Options) -> Recording:
    """The power files that the table lists. Its best beams are read only on request: in one copy they run backwards."""
    if "beam" in options.trace_columns:
        columns = columns_named(table.names, options.trace_columns["beam"])
        if options.trace_first_index is None and columns and not (table.sample_numbers(columns) == 0).any():
            options = replace(options, trace_first_index=1)
        options = replace(options, trace_columns={"time": NONE, "power": NONE} | options.trace_columns)
        return log.read(table, options, _vehicle_positions(table, options))
    options.allow(f"{table.path} of DeepSense, unless it names a column of best beams as beam=NAME", "trace_unit")
    if not columns_named(table.names, PASSES):
        raise LayoutError(f"{table.path} has no column {PASSES}")
    pass_column, file_column = (columns_named(table.names, name)[0] for name in (PASSES, POWERS))
    labels = Labels(pass_column)
    loaded = table.load([pass_column], {"pass": labels})
    beam = next(filter(is_beam, table.names), None)
    advice = f"; to play the best beams alone, set trace_columns to beam={beam}" if beam else ""
    files = _listed_files(table, file_column, advice)
    powers, reading = _powers_in(table.path, files, Stated("linear"), options)
    reading = {"layout": "a DeepSense table, which lists a file for each slot"} | reading | {"passes_from": PASSES}
    reading |= table.describe({"pass": [pass_column], "power": [file_column]})
    passes, names = log.pass_names(table, labels, loaded["pass"], loaded["lines"])
    order = passes.argsort(kind="stable")
    parts: dict[str, Any] = {"reading": reading}
    if (degrees := _vehicle_positions(table, options)) is not None:
        parts |= from_degrees(degrees[order], lambda row: table.place(loaded["lines"][order[row]]))
    return from_passes(table.path, powers[order], powers.shape[1], passes[order], names, **parts)


def _listed_files(table: Table, column: int, advice: str = "") -> list[Path]:
    """The file that each row of a DeepSense table names in this column."""
    listed = Labels(column)
    loaded = table.load([column], {"file": listed})
    folder = table.path.parent.resolve()
    paths = [(folder / cell.strip().replace("\\", "/")).resolve() for cell in listed.spellings]
    files = [paths[number] for number in loaded["file"]]
    for line, file in zip(loaded["lines"], files, strict=True):
        if not (file.is_relative_to(folder) and file.is_file()):
            raise InputError(f"{table.place(line, column)}: {file} is no file in that folder{advice}")
    return files


def _vehicle_positions(table: Table, options: Options) -> np.ndarray | None:
    """The latitude and the longitude [rows, 2] in the files that a DeepSense table lists, if they are wanted."""
    columns = [column for name in POSITIONS for column in columns_named(table.names, name)]
    if not (options.context and columns):
        return None
    files = _listed_files(table, columns[0])
    degrees = _numbers_in(table.path, files)
    if degrees.shape[1] != 2:
        raise InputError(f"{files[0]} must hold a latitude and a longitude, not {degrees.shape[1]} numbers")
    return degrees


def _milan_table(file: Path) -> Table | None:
    """The table in one of Milan's original files, which have no header, or in their CSV copy. None for other files."""
    head = tables.read_head(file)
    for line, cells in head.rows.items():
        if set(MILAN_COLUMNS) <= {plain(cell).replace("_", "") for cell in cells}:
            return tables.from_text(head, line, cells)
        if len(cells) > 3 and sum(map(bool, cells)) > 2:  # the first row that is no title decides
            timed = cells[0].isdecimal() and cells[1].isdecimal() and int(cells[1]) in MILAN_MS
            return tables.from_text(head, line - 1, MILAN_COLUMNS) if timed and not any(cells[8:]) else None
    return None


def _read_milan(path: Path, files: list[Path], options: Options) -> Recording:
    """Each square is a pass. The range of its activity is cut into N equal parts, and the part is the beam."""
    options.allow("the Milan files, which hold no beams")
    beams = options.narrow_beams or USUAL_BEAMS
    squares, ticks, activities = map(np.concatenate, zip(*map(_milan_rows, files), strict=True))
    names, rows = np.unique(squares, return_inverse=True)
    times, columns = np.unique(ticks, return_inverse=True)
    step = max(int(np.gcd.reduce(np.diff(times))), 1)
    # A step with no row had no activity, but a long gap is a file that is not there.
    steps = np.diff(times, prepend=times[0]) // step
    places = np.where(steps > GAP_STEPS, 1, steps).cumsum()
    check_size(8.0 * len(names) * (places[-1] + 1), path)
    grid = np.zeros((len(names), places[-1] + 1))
    np.add.at(grid, (rows, places[columns]), activities)
    share = (grid - grid.min(1, keepdims=True)) / np.maximum(np.ptp(grid, axis=1, keepdims=True), 1e-12)
    notes = [f"levels of Milan traffic in steps of {step * TICK_MS // 60_000} minutes, not real beams"]
    if gaps := np.count_nonzero(steps > GAP_STEPS):
        notes.append(f"long gaps played across: {gaps:,}")
    reading = {"layout": "Milan traffic", "passes_from": "square", "notes": notes}
    indices = np.minimum(share * beams, beams - 1).ravel()
    return from_passes(path, indices, beams, names.repeat(grid.shape[1]), reading=reading)


def _milan_rows(file: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The square, the tick and the activity of each row. The activity is the sum of the five kinds of traffic."""
    if (table := _milan_table(file)) is None:
        raise LayoutError(f"{file} lies among Milan traffic files, but is not one")
    square, time, _, *traffic = map([plain(name).replace("_", "") for name in table.names].index, MILAN_COLUMNS)
    clock = Clock(table, [time])
    numbers = partial(table.numbers, columns=[square, *traffic])
    loaded = table.load([square, time, *traffic], {"time": clock, "numbers": numbers})
    squares, activities = loaded["numbers"][:, 0].copy(), np.nansum(loaded["numbers"][:, 1:], axis=-1)
    if not (finite := np.isfinite(squares + activities)).all():
        raise InputError(f"{table.place(loaded['lines'][finite.argmin()])}: expected a square, and finite numbers")
    milliseconds = clock.finish(loaded["time"]) * (1 if cell_kind(table, time) == "number" else 1000)
    return squares, (milliseconds // TICK_MS).astype(np.int64), activities
