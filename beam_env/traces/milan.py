"""Telecom Italia's Milan traffic files. They hold no beams: the beam series is our own construction.

Each square is one pass. Its activity in a 10-minute step is the sum of the five columns over all country codes.
The range from the square's lowest to its highest activity is cut into N equal parts, and the part is the beam.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from beam_env.errors import InputError
from beam_env.traces.recording import Recording, check_size, from_indices
from beam_env.traces.table import Row, Table, plain

COLUMNS = ["cellid", "datetime", "countrycode", "smsin", "smsout", "callin", "callout", "internet"]
STEP_MS = 600_000
RECORDED_MS = range(1_383_000_000_000, 1_389_000_000_000, STEP_MS)  # November and December 2013, and a few days more
CHUNK_ROWS = 100_000


def _header(table: Table) -> Row | None:
    """The header of the CSV copy, or a stand-in for the original files, which have none."""
    for line, cells in table.head:
        if set(COLUMNS) <= {plain(cell).replace("_", "") for cell in cells}:
            return line, cells
        if len(cells) > 3 and sum(map(bool, cells)) > 2:
            # The first row that is no title decides: a table with a header of its own is the user's.
            timed = cells[0].isdecimal() and cells[1].isdecimal() and int(cells[1]) in RECORDED_MS
            return (line - 1, COLUMNS) if timed and not any(cells[8:]) else None
    return None


def recognises(table: Table) -> bool:
    """Whether this is one of the Milan files."""
    return _header(table) is not None


@cache
def _step(time: str) -> int:
    milliseconds = (
        int(time) if time.isdecimal() else datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp() * 1000
    )
    return int(milliseconds // STEP_MS)


def _activities(table: Table) -> Iterator[tuple[int, int, float]]:
    """The square, the step and the activity of each row."""
    if (header := _header(table)) is None:
        raise InputError(f"{table.path} lies among Milan traffic files, but is not one")
    names = [plain(name).replace("_", "") for name in header[1]]
    square, time, _, *traffic = map(names.index, COLUMNS)
    body = table.body(header)
    while rows := [(line, [cell or "0" for cell in cells]) for line, cells in islice(body, CHUNK_ROWS)]:
        values = table.numbers(rows, [square, *traffic])
        for (line, cells), number, activity in zip(rows, values[:, 0], values[:, 1:].sum(-1), strict=True):
            try:
                step = _step(cells[time])
            except ValueError:
                step = 0
            if step <= 0 or not np.isfinite(number + activity):
                raise InputError(
                    f"{table.path}, line {line}: expected finite numbers, and a time in ms or as 2013-11-01 00:10"
                )
            yield int(number), step, activity


def read(path: Path, files: list[Path], beams: int) -> Recording:
    """The beam series of every square, over all the files."""
    totals: dict[tuple[int, int], float] = defaultdict(float)
    for file in files:
        for square, step, activity in _activities(Table(file)):
            totals[square, step] += activity
    if not totals:
        raise InputError(f"{path} has no rows below its header")
    squares, steps = np.array(list(totals)).T
    names, rows = np.unique(squares, return_inverse=True)
    check_size(8.0 * len(names) * (np.ptp(steps) + 1), path)
    grid = np.zeros((len(names), np.ptp(steps) + 1))
    grid[rows, steps - steps.min()] = list(totals.values())
    share = (grid - grid.min(1, keepdims=True)) / np.maximum(np.ptp(grid, axis=1, keepdims=True), 1e-12)
    return from_indices(
        path, np.minimum(share * beams, beams - 1).ravel().astype(int), names.repeat(grid.shape[1]), beams
    )
