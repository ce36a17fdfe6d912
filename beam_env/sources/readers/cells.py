"""The cells of a table as numbers and as names."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from beam_env.errors import InputError
from beam_env.sources.readers.numbering import NO_BEAM
from beam_env.sources.readers.table import Batch, Table

BLANKS = ("", "nan", "n/a", "#n/a", "na", "<na>", "null", "none", "-", "--")  # in lower case
_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, with a decimal point or comma."""
    return _NUMBER.fullmatch(cell) is not None


def sample_numbers(table: Table, columns: Sequence[int]) -> np.ndarray:
    """The numbers [rows, columns] in a table's sample, with NaN for whatever is none."""
    cells = [table.sample.cells[column] for column in columns]
    return np.column_stack([(_parsed(series) if series.dtype == pl.String else series).cast(float) for series in cells])


def sample_texts(table: Table, column: int) -> pl.Series:
    """The cells of a column in the table's sample that are not blank."""
    texts = table.sample.cells[column].cast(pl.String).str.strip_chars()
    return texts.filter(~texts.str.to_lowercase().is_in(BLANKS))


def _parsed(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars().str.replace_many([",", "\u2212"], [".", "-"]).cast(pl.Float64, strict=False)


class Numbers:
    """Turns the cells of one table into numbers. A comma is a decimal comma, unless there are decimal points too."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._comma_line: int | None = None
        self._points = False

    def read(self, batch: Batch, columns: Sequence[int], advice: str = "") -> np.ndarray:
        """The numbers [rows, columns], with NaN for a blank. `advice` ends the message about a cell that is neither."""
        cells = [batch.cells[column] for column in columns]
        if all(series.dtype != pl.String for series in cells):
            return np.column_stack([series.cast(pl.Float64) for series in cells])
        texts = pl.concat([series.cast(pl.String) for series in cells])
        self._points = self._points or texts.str.contains(".", literal=True).any()
        numbers = texts.cast(pl.Float64, strict=False)
        values = numbers.to_numpy(writable=True)
        if len(odd := (numbers.is_null() & (texts != "")).arg_true()):
            texts, rows = texts.gather(odd), len(batch.lines)
            values[odd.to_numpy()] = numbers = _parsed(texts)
            wrong = numbers.is_null()
            wrong = odd.filter(wrong).filter(~texts.filter(wrong).str.strip_chars().str.to_lowercase().is_in(BLANKS))
            if len(wrong):
                column, row = divmod(wrong[(wrong % rows).arg_min() or 0], rows)
                place = self._table.place(batch.lines[row], columns[column])
                raise InputError(f"{place}: {cells[column][row].strip()!r} is no number{advice}")
            if self._comma_line is None and len(commas := odd.filter(texts.str.contains(",", literal=True))):
                self._comma_line = batch.lines[commas[0] % rows]
        if self._points and self._comma_line:
            place = f"{self._table.path}, line {self._comma_line}"
            raise InputError(f"{place}: numbers have both commas and points; use one decimal mark")
        return values.reshape(len(columns), -1).T

    def beams(self, batch: Batch, columns: Sequence[int]) -> np.ndarray:
        """Beam numbers [rows, columns], such as 3 or SSB3. A blank, -1 or a code such as -999 is `NO_BEAM`."""
        cells = {column: batch.cells[column] for column in columns}
        for column, texts in cells.items():
            if texts.dtype == pl.String and sample_texts(self._table, column).head(1).str.contains("^[a-zA-Z]").any():
                cells[column] = texts.str.replace(r"^\s*(?i:beam|ssb|tx|b)[ _#-]*(\d+)\D*$", "$1")
        values = self.read(Batch(batch.lines, cells), columns)
        values = np.where(values > -99, values, NO_BEAM)
        if (wrong := (values != np.floor(values)) | (values < NO_BEAM) | (values >= 2**31)).any():
            row, column = np.argwhere(wrong)[0]
            place = self._table.place(batch.lines[row], columns[column])
            raise InputError(f"{place}: beam {values[row, column]:g} is no whole number from 0 up")
        return values.astype(np.int32)


class Labels:
    """Numbers the names in a column by their first appearance. Case, spaces and "1.0" for "1" make no new name."""

    def __init__(self) -> None:
        self._parts: list[pl.Series] = []

    def add(self, cells: pl.Series) -> None:
        """Take the next cells."""
        self._parts.append(cells.cast(pl.String).fill_null("").cast(pl.Categorical))

    def finish(self) -> tuple[np.ndarray, pl.Series]:
        """The number of each cell, and the name of each number as it is most often spelled."""
        cells, self._parts = pl.concat(self._parts), []
        spellings = cells.unique(maintain_order=True)
        keys, codes = spellings.to_physical().to_numpy(), cells.to_physical().to_numpy()
        tidy = spellings.cast(pl.String).str.replace_all(r"\s+", " ").str.strip_chars().str.normalize("NFC")
        tidy = tidy.str.replace(r"^(\d+)[.,]0*$", "$1")
        found = pl.DataFrame({"name": tidy, "folded": tidy.str.to_lowercase(), "count": np.bincount(codes)[keys]})
        commonest = pl.col("name").sort_by("count", "name", descending=[True, False]).first()
        names = found.group_by("folded", maintain_order=True).agg(commonest)
        numbers = np.zeros(keys.max() + 1, np.int32)
        numbers[keys] = found["folded"].replace_strict(names["folded"], pl.int_range(len(names), eager=True))
        return numbers[codes], names["name"]
