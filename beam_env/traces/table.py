"""Delimited text as people save it: any common separator, decimal commas, titles and empty rows."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from beam_env.errors import InputError

Row = tuple[int, list[str]]  # the line's number, and its cells
HEAD_ROWS = 50


def plain(name: str) -> str:
    """A column's name in lower case, with its words and numbers joined by underscores."""
    return "_".join(re.findall(r"[^\W\d_]+|\d+", name.lower()))


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, with a decimal point or comma."""
    return re.fullmatch(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", cell) is not None


class Table:
    """A text file of rows. It is read as it is iterated."""

    def __init__(self, path: Path) -> None:
        self.path = path
        sample = list(islice((line for line in self._lines() if line.strip()), 4 * HEAD_ROWS))
        if any("\0" in line for line in sample):
            raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
        lines = [line for line in sample if re.search(r"\d", line)]
        self.separator = next(
            (mark for mark in "\t;|, " if 2 * sum(mark in line.strip() for line in lines) > len(lines)), ","
        )
        self.head = list(islice(self, HEAD_ROWS))
        if not self.head:
            raise InputError(f"{path} is empty")

    def _lines(self) -> Iterator[str]:
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            yield from file

    def __iter__(self) -> Iterator[Row]:
        lines = map(str.strip, self._lines()) if self.separator == " " else self._lines()
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{self.path}, line {reader.line_num}: {error}") from None

    def body(self, header: Row) -> Iterator[Row]:
        """The rows below a header, each as wide as it. Comments and repeats of the header are left out."""
        first, names = header
        for line, cells in self:
            if line > first and cells != names and not f"{cells[0]} ".startswith("# "):
                if any(cells[len(names) :]):
                    raise InputError(f"{self.path}, line {line}: {len(cells)} cells in a table of {len(names)} columns")
                yield line, cells + [""] * (len(names) - len(cells))

    def numbers(self, rows: list[Row], columns: list[int]) -> np.ndarray:
        """The numbers [rows, columns]. A comma is a decimal comma, unless the table has decimal points too."""
        texts = ["\t".join([cells[column] for column in columns]) for _, cells in rows]
        commas = [line for (line, _), text in zip(rows, texts, strict=True) if "," in text]
        if commas and any("." in text for text in texts):
            raise InputError(
                f"{self.path}, line {commas[0]}: numbers have both commas and points; use one decimal mark"
            )
        values = np.empty((len(rows), len(columns)))
        for row, ((line, cells), text) in enumerate(zip(rows, texts, strict=True)):
            try:
                values[row] = text.replace(",", ".").replace("\u2212", "-").split("\t")
            except ValueError:
                column = next(column for column in columns if not is_number(cells[column]))
                raise InputError(
                    f"{self.path}, line {line}, column {column + 1}: {cells[column]!r} is no number"
                ) from None
        return values
