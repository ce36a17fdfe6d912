"""Delimited text as people save it: any common separator, titles, comments and empty rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from beam_env.errors import InputError
from beam_env.sources.readers.table import Batch, Table

Row = tuple[int, list[str]]  # the line's number, and its cells
HEAD_ROWS = 50
CHUNK_CHARACTERS = 2**22
_OWN_SEPARATOR = "\x1f"  # between cells that have been taken out of their quotes


class TextFile:
    """The separator and the first rows of a text file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self.open() as stream:
            sample = list(islice((line for line in stream if line.strip()), 4 * HEAD_ROWS))
            if any("\0" in line for line in sample):
                raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
            lines = [line.strip(" \n") for line in sample if re.search(r"\d", line)]
            self.separator = next(
                (mark for mark in "\t;|, " if 2 * sum(mark in line for line in lines) > len(lines)), ","
            )
            stream.seek(0)
            self.head = list(islice((row for row in self.rows(stream) if any(row[1])), HEAD_ROWS))
        if not self.head:
            raise InputError(f"{path} is empty")

    def open(self) -> TextIO:
        """The file's text."""
        return self.path.open(encoding="utf-8-sig", errors="replace")

    def rows(self, lines: Iterable[str], before: int = 0) -> Iterator[Row]:
        """The rows in some lines, which come after `before` others. A quoted cell may hold anything."""
        lines = map(str.strip, lines) if self.separator == " " else lines
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield before + reader.line_num, [cell.strip() for cell in cells]
        except csv.Error as error:
            raise InputError(f"{self.path}, line {before + reader.line_num}: {error}") from None


class TextTable(Table):
    """The rows below a header. Empty rows, comments and repeats of the header are left out."""

    def __init__(self, file: TextFile, header: Row) -> None:
        self.file, self.header_line = file, header[0]
        with file.open() as stream:
            breaks = sum(text.count("\n") for text in iter(lambda: stream.read(CHUNK_CHARACTERS), ""))
        super().__init__(file.path, header[1], breaks + 1 - self.header_line)

    def batches(self, columns: Sequence[int], pad: bool = False) -> Iterator[Batch]:
        """These columns of all rows, as text."""
        width = len(self.names)
        for lines, texts, separator in self._chunks():
            lines, texts = self._without_clutter(lines, texts, separator)
            if not len(lines):
                continue
            *cells, rest = texts.str.splitn(separator, width + 1).struct.unnest()
            wrong = (rest.str.strip_chars(separator + " \t") != "").fill_null(False)
            if not pad:
                wrong |= cells[max(columns)].is_null()
            if wrong.any():
                row = wrong.arg_true()[0]
                cells = texts[row].split(separator)
                raise InputError(
                    f"{self.path}, line {lines[row]}: {len(cells)} cells in a table of {width} columns, "
                    f"starting with {cells[0][:20]!r}"
                )
            yield Batch(lines, {column: cells[column] for column in columns})

    def _chunks(self) -> Iterator[tuple[np.ndarray, pl.Series, str]]:
        """The line numbers, the rows without quotes and their separator, for a few megabytes at a time."""
        separator, done = self.file.separator, self.header_line
        bare = f'[^"{separator}]*'
        cell = f'(?: *"{bare}"|{bare})'
        with self.file.open() as stream:
            for _ in range(done):
                stream.readline()
            while text := stream.read(CHUNK_CHARACTERS) + stream.readline():
                texts = pl.Series([text.removesuffix("\n")]).str.split("\n").explode()
                last = done + len(texts)
                if '"' in text and not texts.str.contains(f"^{cell}(?:[{separator}]{cell})*$").all():
                    rows = []
                    for row in self.file.rows(chain(texts + "\n", stream), done):
                        rows.append(row)
                        if row[0] >= last:
                            break
                    lines = np.array([line for line, _ in rows])
                    yield lines, pl.Series([_OWN_SEPARATOR.join(cells) for _, cells in rows]), _OWN_SEPARATOR
                else:
                    if separator == " ":
                        texts = texts.str.strip_chars().str.replace_all("  +", " ")
                    lines = np.arange(done, last) + 1
                    yield lines, texts.str.replace_all('"', "", literal=True) if '"' in text else texts, separator
                done = int(lines[-1])

    def _without_clutter(self, lines: np.ndarray, texts: pl.Series, separator: str) -> tuple[np.ndarray, pl.Series]:
        end = f"(?:[{separator}]|$)"
        clutter = rf"^[\s{separator}]*$|^\s*#(?:\s|{end})"
        summary = rf"^\s*(?i:(?:grand|sub)?[ _-]?(?:totals?|sum|mean|average)):? *{end}"
        odd = texts.str.contains(f"{clutter}|{summary}")
        if (summaries := texts.filter(odd).str.contains(summary)).any():
            row = odd.arg_true().filter(summaries)[0]
            name = texts[row].split(separator)[0].strip()
            raise InputError(f"{self.path}, line {lines[row]}: {name!r} is a summary and no slot; remove that row")
        if any(self.names):
            repeats = texts.str.contains(max(self.names, key=len), literal=True).arg_true()
            bare = texts.gather(repeats).str.replace_all("[ \ufeff]", "")
            odd.scatter(repeats.filter(bare == separator.join(self.names).replace(" ", "")), True)
        return (lines[~odd.to_numpy()], texts.filter(~odd)) if odd.any() else (lines, texts)
