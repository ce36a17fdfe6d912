"""A table of any file format, and its cells as numbers and as names. It is read in batches, to save memory."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_env.errors import InputError
from beam_env.user_arrays import check_size

NO_BEAM = -1
BLANKS = ("", "nan", "n/a", "#n/a", "na", "<na>", "null", "none", "-", "--")  # in lower case
NUMBER = "[-+\u2212]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?"
SAMPLE_ROWS = 20_000


class Batch(NamedTuple):
    """Some rows of a table."""

    lines: np.ndarray  # where each row stands in the file, counted from 1
    cells: list[pa.Array]  # for each column: text, numbers or timestamps


Source = Callable[[Collection[int]], Iterator[Batch]]  # a file's batches, with at least the given columns


class Table:
    """Named columns in one file, or in several files whose lines are counted through."""

    def __init__(self, path: Path, names: list[str], files: dict[Path, Source]) -> None:
        self.path, self.names, self.files = path, names, files
        self.units = [""] * len(names)  # from a row of units under the header
        self.ragged: set[int] = set()  # the columns that come from lists of differing lengths
        self.lines_before = [0]  # of each file that has been read
        self._decimal_marks: set[str] = set()

    @cached_property
    def sample(self) -> Batch:
        """The first rows, which show what the columns hold."""
        file, source = next(iter(self.files.items()))
        if not (batches := list(islice(source(range(len(self.names))), 4))):
            raise InputError(f"{file} has no rows below its header")
        lines = np.concatenate([batch.lines for batch in batches])[:SAMPLE_ROWS]
        columns = zip(*(batch.cells for batch in batches), strict=True)
        return Batch(lines, [pa.concat_arrays(parts)[:SAMPLE_ROWS] for parts in columns])

    def sample_texts(self, column: int) -> list[str]:
        """The distinct cells of a column in the sample that are not blank."""
        texts = [str(cell).strip(' \t"') for cell in self.sample.cells[column].drop_null().unique().to_pylist()]
        return [text for text in texts if text.lower() not in BLANKS]

    def sample_numbers(self, columns: Sequence[int]) -> np.ndarray:
        """The numbers [rows, columns] in the sample, with NaN for whatever is none."""
        return np.column_stack([_parse(self.sample.cells[column], set())[0] for column in columns])

    def load(self, used: Collection[int], parsers: dict[Any, Callable[[Batch], np.ndarray]]) -> dict[Any, np.ndarray]:
        """Go through all rows once, and collect their `lines` and what each parser makes of the used columns."""
        parsers = parsers | {"lines": lambda batch: batch.lines.astype(np.int32)}
        self.lines_before = [0]
        buffers = {key: bytearray() for key in parsers}  # these grow without a second copy
        for file, batches in self.files.items():
            last_line = 0
            for lines, cells in batches(used):
                parts = {key: parse(Batch(lines + self.lines_before[-1], cells)) for key, parse in parsers.items()}
                for key, part in parts.items():
                    buffers[key] += part.tobytes()
                check_size(max(sum(map(len, buffers.values())), 8 * len(buffers["lines"])), self.path)
                last_line = lines[-1]
            if not last_line:
                raise InputError(f"{file} has no rows below its header")
            self.lines_before.append(self.lines_before[-1] + last_line)
        pa.default_memory_pool().release_unused()
        return {
            key: np.frombuffer(buffers[key], part.dtype).reshape(-1, *part.shape[1:]) for key, part in parts.items()
        }

    def numbers(self, batch: Batch, columns: Sequence[int], advice: str = "") -> np.ndarray:
        """The numbers [rows, columns], with NaN for a blank. `advice` ends the message about a cell that is neither."""
        cells = [batch.cells[column] for column in columns]
        is_text = all(pa.types.is_string(column.type) for column in cells)
        parsed = [_parse(part, self._decimal_marks) for part in ([pa.concat_arrays(cells)] if is_text else cells)]
        values, wrong = (np.concatenate(parts).reshape(len(columns), -1).T for parts in zip(*parsed, strict=True))
        self.refuse(wrong, batch, columns, f"is no number{advice}")
        if len(self._decimal_marks) > 1:
            raise InputError(f"{self.path}: numbers have both commas and points; use one decimal mark")
        return values

    def beams(self, batch: Batch, columns: Sequence[int]) -> np.ndarray:
        """Beam numbers [rows, columns], such as 3 or SSB3. A blank, -1 or a code such as -999 is `NO_BEAM`."""
        cells = list(batch.cells)
        for column in columns:
            if any(text[0].isalpha() for text in self.sample_texts(column)[:1]):
                cells[column] = pc.replace_substring_regex(
                    cells[column], r"(?i)^\s*(?:beam|ssb|tx|rx|b)[ _#-]*(\d+)\D*$", r"\1"
                )
        values = self.numbers(Batch(batch.lines, cells), columns)
        values = np.where(values > -99, values, NO_BEAM)
        wrong = (values != np.floor(values)) | (values < NO_BEAM) | (values >= 2**31)
        self.refuse(wrong, batch, columns, "is no whole number from 0 up")
        return values.astype(np.int32)

    def refuse(self, wrong: np.ndarray, batch: Batch, columns: Sequence[int], problem: str) -> None:
        """Raise an error that names the first of the flagged cells [rows, columns], if there is one."""
        if wrong.any():
            row, place = np.argwhere(wrong)[0]
            cell = batch.cells[columns[place]][row].as_py() or ""
            raise InputError(f"{self.place(batch.lines[row], columns[place])}: {str(cell).strip()!r} {problem}")

    def place(self, line: int, column: int | None = None) -> str:
        """Where a row or a cell is, for a message."""
        number = bisect_left(self.lines_before, line) - 1
        place = f"{list(self.files)[number]}, line {line - self.lines_before[number]}"
        return place if column is None else f"{place}, column {column + 1} ({self.names[column] or 'no name'})"

    def describe(self, roles: dict[str, list[int]]) -> dict[str, Any]:
        """The columns of each role and the other columns, by name, for `inspect`."""
        used = {column for columns in roles.values() for column in columns}
        ignored = [name for column, name in enumerate(self.names) if name and column not in used]
        return {
            "columns": {role: self.spell(found) for role, found in roles.items() if found},
            "ignored_columns": ignored,
        }

    def spell(self, columns: Sequence[int]) -> str:
        """The names of some columns, for a message."""
        names = [self.names[column] or f"column {column + 1}" for column in columns]
        return ", ".join(names if len(names) <= 8 else [*names[:5], "...", *names[-2:]])


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, with a decimal point or comma."""
    return re.fullmatch(NUMBER, cell) is not None


def _parse(cells: pa.Array, marks: set[str]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in cells, and flags of those that are neither a number nor blank. Decimal marks go into `marks`."""
    if pa.types.is_timestamp(cells.type):
        cells = pc.divide(cells.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    with suppress(pa.ArrowInvalid):
        cells[:100].cast(pa.float64(), safe=False)  # a cast that fails is slow, so try a few cells first
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if (values > np.floor(values)).any():
            marks.add(".")
        return values, np.zeros(len(values), bool)
    encoded = cells.fill_null("").dictionary_encode()
    texts = pc.utf8_lower(pc.utf8_trim(pc.utf8_trim_whitespace(encoded.dictionary), ' "'))
    valid = pc.match_substring_regex(texts, f"^({NUMBER}|[-+]?(inf|infinity|nan))$")
    wrong = ~np.asarray(pc.or_(valid, pc.is_in(texts, pa.array(BLANKS))))
    texts = pc.if_else(valid, texts, "nan")
    marks.update(mark for mark in ".," if pc.any(pc.match_substring(texts, mark)).as_py())
    values = pc.replace_substring(pc.replace_substring(texts, ",", "."), "\u2212", "-").cast(pa.float64())
    return values.to_numpy()[encoded.indices], wrong[encoded.indices]


class Labels:
    """Numbers the names in a column as they appear. Case, spaces and "1.0" for "1" make no new name."""

    def __init__(self, column: int) -> None:
        self.column = column
        self.spellings: dict[str, int] = {}

    def __call__(self, batch: Batch) -> np.ndarray:
        """The number of each cell's spelling."""
        encoded = batch.cells[self.column].dictionary_encode(null_encoding="encode")
        texts = ["" if cell is None else str(cell) for cell in encoded.dictionary.to_pylist()]
        numbers = [self.spellings.setdefault(text, len(self.spellings)) for text in texts]
        return np.array(numbers, np.int32)[encoded.indices]

    def finish(self, spellings: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """The number of each cell's name, from that of its spelling; and each name as it is most often spelled."""
        tidy = [unicodedata.normalize("NFC", " ".join(text.split())) for text in self.spellings]
        tidy = [re.sub(r'^(\d+)[.,]0*$|^"(.*)"$', r"\1\2", text) for text in tidy]
        numbers: dict[str, int] = {}
        of_spelling = [numbers.setdefault(text.lower(), len(numbers)) for text in tidy]
        names: dict[int, str] = {}
        for _, text, number in sorted(zip((-np.bincount(spellings)).tolist(), tidy, of_spelling, strict=True)):
            names.setdefault(number, text)
        return np.array(of_spelling, np.int32)[spellings], [names[number] for number in range(len(names))]
