"""The columns of a table that have a role, as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from beam_env.errors import InputError
from beam_env.sources.readers.cells import Labels, Numbers
from beam_env.sources.readers.clock import Clock
from beam_env.sources.readers.roles import Roles
from beam_env.sources.readers.table import Table
from beam_env.user_arrays import SPLIT_WORDS, check_size

NO_TIME = "; or set trace_columns to time=none to play the rows in the file's order"


@dataclass
class Rows:
    """One entry for each row of a table."""

    lines: np.ndarray  # where it stands in the file
    passes: np.ndarray  # counted from 0 in the order of first appearance
    time: np.ndarray | None
    beams: np.ndarray  # int [rows, beam columns]
    powers: np.ndarray  # [rows, power columns]
    names: list[str]  # of each pass
    split: np.ndarray | None  # as an index into SPLITS

    def take(self, rows: Any) -> None:
        """Keep these rows, in this order. The arrays are replaced one by one, so that few copies exist at a time."""
        for name in ("powers", "time", "beams", "passes", "lines", "split"):
            if getattr(self, name) is not None:
                setattr(self, name, getattr(self, name)[rows])


def load_rows(table: Table, roles: Roles) -> Rows:
    """Read the columns that have a role, in the file's order."""
    used = sorted({*roles.passes, *roles.time, *roles.beams, *roles.powers, *roles.split})
    size, count = table.most_rows, 0
    check_size(8.0 * size * max(len(used), 4), table.path)  # sorting takes room for a few columns
    lines, beams = np.empty(size, np.int32), np.empty((size, len(roles.beams)), np.int32)
    powers, numbers = np.empty((size, len(roles.powers))), Numbers(table)
    labels = {column: Labels() for column in (*roles.passes, *roles.split)}
    clock = Clock(table, roles.time, numbers, NO_TIME) if roles.time else None
    for batch in table.batches(used):
        rows = slice(count, count := count + len(batch.lines))
        lines[rows] = batch.lines
        if roles.powers:
            powers[rows] = numbers.read(batch, roles.powers)
        if roles.beams:
            beams[rows] = numbers.beams(batch, roles.beams)
        if clock:
            clock.add(batch)
        for column, label in labels.items():
            label.add(batch.cells[column])
    if not count:
        raise InputError(f"{table.path} has no rows below its header")
    lines = lines[:count]
    split = _stated_split(table, roles.split[0], labels.pop(roles.split[0]), lines) if roles.split else None
    passes, names = pass_numbers(table, labels, lines)
    return Rows(lines, passes, clock.finish() if clock else None, beams[:count], powers[:count], names, split)


def _stated_split(table: Table, column: int, labels: Labels, lines: np.ndarray) -> np.ndarray:
    numbers, names = labels.finish()
    splits = np.array([SPLIT_WORDS.get(name.lower(), -1) for name in names], np.int8)[numbers]
    if (splits < 0).any():
        row = splits.argmin()
        raise InputError(
            f"{table.place(lines[row], column)}: the split must be train, val, validation or test, not "
            f"{names[int(numbers[row])]!r}; or set trace_columns to split=none to ignore this column"
        )
    return splits


def pass_numbers(table: Table, labels: dict[int, Labels], lines: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The pass of each row, and the name of each pass: its cells in the pass columns, joined by +."""
    passes, columns = np.zeros(len(lines), np.int32), []
    for column, label in labels.items():
        numbers, names = label.finish()
        if (missing := names.str.to_lowercase().is_in(["", "nan", "n/a", "#n/a", "null"])).any():
            line = lines[missing.to_numpy()[numbers].argmax()]
            raise InputError(f"{table.place(line, column)}: the pass is missing")
        columns.append((numbers, names))
        if not passes.any():
            passes = numbers
        elif len(names) > 1:
            pairs = pl.Series(passes.astype(np.int64) * len(names) + numbers)
            distinct = pairs.unique(maintain_order=True)
            passes = pairs.replace_strict(distinct, np.arange(len(distinct), dtype=np.int32)).to_numpy()
    first_rows = pl.Series(passes).arg_unique().to_numpy()
    parts = [names.gather(numbers[first_rows]) for numbers, names in columns]
    return passes, ["+".join(cells) for cells in zip(*parts, strict=True)]
