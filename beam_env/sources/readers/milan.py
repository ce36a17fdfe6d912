"""Telecom Italia's Milan traffic files. They hold no beams: the beam series is our own construction.

Each square is one pass. Its activity in a step of time is the sum of the five columns over all country codes.
The range from the square's lowest to its highest activity is cut into N equal parts, and the part is the beam.
"""

from pathlib import Path

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers.cells import Numbers
from beam_env.sources.readers.clock import Clock, cell_kind
from beam_env.sources.readers.names import plain
from beam_env.sources.readers.numbering import USUAL_BEAMS
from beam_env.sources.readers.options import Options
from beam_env.sources.readers.order import GAP_STEPS
from beam_env.sources.readers.recording import Passes, from_indices
from beam_env.sources.readers.text import Row, TextFile, TextTable
from beam_env.user_arrays import check_size

COLUMNS = ["cellid", "datetime", "countrycode", "smsin", "smsout", "callin", "callout", "internet"]
TICK_MS = 600_000  # the step of the original files; copies have a multiple of it
RECORDED_MS = range(1_383_000_000_000, 1_389_000_000_000, TICK_MS)  # November and December 2013, and a few days more


def find_header(file: TextFile) -> Row | None:
    """The header of the CSV copy, or a stand-in for the original files, which have none. None for other files."""
    for line, cells in file.head:
        if set(COLUMNS) <= {plain(cell).replace("_", "") for cell in cells}:
            return line, cells
        if len(cells) > 3 and sum(map(bool, cells)) > 2:
            # The first row that is no title decides: a table with a header of its own is the user's.
            timed = cells[0].isdecimal() and cells[1].isdecimal() and int(cells[1]) in RECORDED_MS
            return (line - 1, COLUMNS) if timed and not any(cells[8:]) else None
    return None


def read(path: Path, files: list[Path], options: Options) -> Recording:
    """The beam series of every square, over all the files."""
    options.allow("the Milan files, which hold no beams")
    beams = options.narrow_beams or USUAL_BEAMS
    squares, ticks, activities = map(np.concatenate, zip(*map(_read_file, files), strict=True))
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
    indices = np.minimum(share * beams, beams - 1).ravel().astype(int)
    return from_indices(path, indices, Passes(names.repeat(grid.shape[1])), beams, reading)


def _read_file(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The square, the tick and the activity of each row."""
    if (header := find_header(file := TextFile(path))) is None:
        raise InputError(f"{path} lies among Milan traffic files, but is not one")
    table = TextTable(file, header)
    square, time, _, *traffic = map([plain(name).replace("_", "") for name in table.names].index, COLUMNS)
    numbers, squares, activities = Numbers(table), [], []
    clock = Clock(table, [time], numbers)
    for batch in table.batches([square, time, *traffic], pad=True):
        values = numbers.read(batch, [square, *traffic])
        squares.append(values[:, 0].copy())
        activities.append(np.nansum(values[:, 1:], axis=-1))
        if not (finite := np.isfinite(squares[-1] + activities[-1])).all():
            raise InputError(f"{path}, line {batch.lines[finite.argmin()]}: expected a square, and finite numbers")
        clock.add(batch)
    milliseconds = clock.finish() * (1 if cell_kind(table, time) == "number" else 1000)
    return np.concatenate(squares), (milliseconds // TICK_MS).astype(np.int64), np.concatenate(activities)
