"""A table of any file format: named columns, and rows that are read in batches so that memory stays small."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from beam_env.errors import InputError

SAMPLE_ROWS = 20_000
MOST_COLUMNS = 20_000


class Batch(NamedTuple):
    """Some rows of a table."""

    lines: np.ndarray  # where each row stands in the file, counted from 1
    cells: dict[int, pl.Series]  # by the column's place in the table


class Table(ABC):
    """The columns' names, and a way to go through the rows."""

    row_word = "line"
    ragged: frozenset[int] = frozenset()  # columns that come from lists of differing lengths
    instants: frozenset[int] = frozenset()  # columns that the format itself marks as dates with times

    def __init__(self, path: Path, names: list[str], most_rows: int) -> None:
        if len(names) > MOST_COLUMNS:
            raise InputError(f"{path} has {len(names):,} columns; it must have a row for each slot, not a column")
        self.path, self.names, self.most_rows = path, names, most_rows

    @abstractmethod
    def batches(self, columns: Sequence[int], pad: bool = False) -> Iterator[Batch]:
        """These columns of all rows. A row that ends before one of them is refused, unless `pad` is set."""

    @cached_property
    def sample(self) -> Batch:
        """Every column of the first rows, to tell what the columns are."""
        for lines, cells in self.batches(range(len(self.names)), pad=True):
            return Batch(lines[:SAMPLE_ROWS], {column: series[:SAMPLE_ROWS] for column, series in cells.items()})
        raise InputError(f"{self.path} has no rows below its header")

    def place(self, line: int, column: int) -> str:
        """Where a cell is, for a message."""
        name = f" ({self.names[column]})" if self.names[column] else ""
        return f"{self.path}, {self.row_word} {line}, column {column + 1}{name}"

    def spell(self, columns: Sequence[int]) -> str:
        """The names of some columns, for a message."""
        names = [self.names[column] or f"column {column + 1}" for column in columns]
        return ", ".join(names if len(names) <= 8 else [*names[:5], "...", *names[-2:]])
