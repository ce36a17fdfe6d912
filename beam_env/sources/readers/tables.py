"""CSV files, Parquet files and arrays as a `Table`. pyarrow parses them, and works in forked processes too."""

import csv
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median_low, mode
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from beam_env.errors import InputError
from beam_env.sources.readers.cells import BLANKS, Batch, Table, is_number
from beam_env.sources.readers.names import DB, LINEAR, columns_named, families, is_beam, power_rank
from beam_env.sources.readers.options import LayoutError, Options
from beam_env.user_arrays import check_size

BLOCK_BYTES = 2**20
MOST_COLUMNS = 20_000
_LIST_OF_NUMBERS = r"\w*list<\w+: (u?int|float|double)[^<]*"  # as pyarrow spells the type
_OTHER_UNITS = {"", "-", "s", "ms"}
_COMMENT = r"^\s*#(\s|$)"
_SUMMARY = r"^\s*(?i:(grand|sub)?[ _-]?(totals?|sum|mean|average)):? *$"


class Head(NamedTuple):
    """The start of a text file."""

    path: Path
    separator: str
    rows: dict[int, list[str]]  # the cells of the first rows that are not empty, by their line


def read_head(path: Path) -> Head:
    """The first rows, split at the first of the usual separators that most lines with numbers have."""
    rows = {}
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = [line.strip(" \n") for line in islice(filter(str.strip, stream), 200)]
        if any("\0" in line for line in lines):
            raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
        lines = [line for line in lines if re.search(r"\d", line)]
        separator = next((mark for mark in "\t;|, " if 2 * sum(mark in line for line in lines) > len(lines)), ",")
        stream.seek(0)
        text = map(str.strip, stream) if separator == " " else stream
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        filled = (cells for cells in reader if "".join(cells).strip())
        try:
            for cells in islice(filled, 50):
                rows[reader.line_num] = [cell.strip() for cell in cells]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    if not rows:
        raise InputError(f"{path} is empty")
    if max(map(len, rows.values())) > MOST_COLUMNS:
        raise LayoutError(f"{path} has over {MOST_COLUMNS:,} columns; it must have a row for each slot, not a column")
    return Head(path, separator, rows)


def only_numbers(cells: list[str]) -> bool:
    """Whether a row has a number, and nothing else but blanks."""
    return any(map(is_number, cells)) and all(is_number(cell) or cell.lower() in (*BLANKS, "-inf") for cell in cells)


def find_header(head: Head, options: Options) -> tuple[int, list[str]]:
    """The line and the names of the last header above the data. A table of nothing but numbers gets empty names."""
    found, widest = None, 0
    usual_width = median_low(map(len, head.rows.values()))
    for line, cells in head.rows.items():
        filled = sum(map(bool, cells))
        if found and any(map(is_number, cells)) and len(cells) >= usual_width:
            break
        if _is_header(cells, options):
            found = line, cells[1:] if head.separator == " " and cells[0] == "#" else cells
        elif not found and only_numbers(cells):
            if 1 < filled <= widest:  # a row above may be a header whose names are unknown
                break
            below = [row for number, row in head.rows.items() if number >= line]
            if 2 * sum(map(only_numbers, below)) >= len(below):
                width = max(place for row in below for place, cell in enumerate(row[: len(cells)]) if cell) + 1
                return line - 1, [""] * width
        widest = max(widest, filled)
    # Where no row names a beam, the first full row is the header, and the message about its columns follows.
    header = found or next(row for row in head.rows.items() if sum(map(bool, row[1])) >= min(widest, usual_width))
    if not found and any(map(is_number, header[1])):
        raise LayoutError(f"{head.path} has no header that names the beams, and holds more than numbers; add a header")
    return header


def _is_header(cells: list[str], options: Options) -> bool:
    numbered = [family for family in families(cells) if power_rank(family.pattern, numbered=True) is not None]
    if numbers := list(filter(is_number, cells)):  # data, unless the numbers count the beams
        counts = all(map(str.isdecimal, numbers)) and (np.diff(np.array(numbers, float)) == 1).all()
        return bool(counts) and len(numbers) > 2 and int(numbers[0]) <= 1
    named = any(columns_named(cells, name) for name in options.trace_columns.values())
    return named or bool(numbered) or any(map(is_beam, cells))


def from_text(head: Head, line: int, names: list[str]) -> Table:
    """The rows below a header, and below the row of units that may follow it."""
    below = [(number, cells) for number, cells in head.rows.items() if number > line]
    units = [cell.strip("()[]").lower() for cell in below[0][1]] if below else ["no row"]
    has_units = set(units) <= _OTHER_UNITS or (set(units) & (DB | LINEAR) and not re.search(r"\d", "".join(units)))
    # Rows may end in a separator where the header does not, or the other way round.
    named = max((place + 1 for place, name in enumerate(names) if name), default=len(names))
    width = max(named, mode([len(cells) for _, cells in below] or [0]))
    names = names[:width]
    batches = partial(_text_batches, head, below[0][0] if has_units else line, names, width)
    table = Table(head.path, names, {head.path: batches})
    if has_units:
        table.units = [unit if unit in DB | LINEAR else "" for unit in units] + [""] * len(names)
    return table


def _text_batches(head: Head, line: int, names: list[str], width: int, _used: object) -> Iterator[Batch]:
    """The rows after `line`, as text. Empty rows, comments and repeats of the header are left out."""
    path, separator = head.path, head.separator
    skipped: list[int] = []
    misfit: list[str] = []

    def on_other_width(row: Any) -> str:
        if not row.text.strip(separator + " \t") or re.match(_COMMENT, row.text.split(separator)[0]):
            skipped.append(row.number)
            return "skip"
        misfit.append(f"line {row.number}: {row.actual_columns} cells in a table of {width} columns")
        return "error"

    keys = [str(column) for column in range(width)]
    reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, skip_rows=line, column_names=keys)
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False)
    parsing.invalid_row_handler = on_other_width
    converting = pyarrow.csv.ConvertOptions(null_values=[""], strings_can_be_null=True)
    converting.column_types = dict.fromkeys(keys, pa.string())
    if line >= max(head.rows):
        return
    try:
        for batch in filter(len, pyarrow.csv.open_csv(_source(head), reading, parsing, converting)):
            lines = np.arange(line + 1, line + 1 + len(batch) + len(skipped))
            lines = lines[~np.isin(lines, skipped)][: len(batch)]
            line, last_cell = lines[-1], batch[-1][-1].as_py() or ""
            if "\n" in last_cell and last_cell.count(separator) >= width - 1:
                raise InputError(f"{path}, line {line}: a quote is not closed")
            kept = ~_is_clutter(path, batch, lines, names)
            if not kept.all():
                lines, batch = lines[kept], batch.filter(kept)
            if any(column.null_count < len(column) for column in batch.columns[len(names) :]):
                raise InputError(f"{path} has rows of {width} cells under a header of {len(names)} columns")
            if len(lines):
                yield Batch(lines, batch.columns[: len(names)])
    except pa.ArrowInvalid as error:
        cause = misfit[0] if misfit else f"which must be a table in UTF-8 text: {error}"
        raise InputError(f"{path}, {cause}") from None


def _source(head: Head) -> Any:
    """The file's path; or a tidy copy of its text, as pyarrow takes no aligned columns or broken characters."""
    if head.separator != " " and "\ufffd" not in str(head.rows):
        return str(head.path)
    copy = pa.BufferOutputStream()
    with head.path.open(encoding="utf-8-sig", errors="replace") as stream:
        while text := stream.read(BLOCK_BYTES) + stream.readline():
            if head.separator == " ":
                text = re.sub("  +", " ", text).replace(" \n", "\n").replace("\n ", "\n").strip(" ")
            copy.write(text.encode())
    return pa.BufferReader(copy.getvalue())


def _is_clutter(path: Path, batch: pa.RecordBatch, lines: np.ndarray, names: list[str]) -> np.ndarray:
    """Flags of comments, empty rows and repeats of the header. A row of totals is refused."""
    first = batch[0].fill_null("").dictionary_encode()

    def starts_with(pattern: str) -> np.ndarray:
        return np.asarray(pc.match_substring_regex(first.dictionary, pattern))[first.indices]

    clutter = starts_with(rf"^[\s\x{{feff}}]*(\Q{names[0]}\E)?\s*$|{_COMMENT}|{_SUMMARY}")
    if not clutter.any():
        return clutter
    if (summaries := starts_with(_SUMMARY)).any():
        raise InputError(f"{path}, line {lines[summaries.argmax()]} is a summary and no slot; remove that row")
    rows = pc.binary_join_element_wise(*batch.filter(clutter).columns, "", null_handling="replace")
    rows = pc.replace_substring_regex(rows, r"[\s\x{feff}]", "")
    clutter[clutter] = pc.is_in(rows, pa.array(["", "".join("".join(names).split())]))
    return clutter | starts_with(_COMMENT)


def from_parquet(path: Path) -> Table:
    """The table in a Parquet file. A column `rsrp` of lists stands as the columns `rsrp[0]`, `rsrp[1]`, ..."""
    if (first := next(_stored_batches(path, None, 1), None)) is None:
        raise InputError(f"{path} has no rows")
    names: list[str] = []
    places: dict[str, range] = {}  # of the columns that each field gives
    ragged: set[int] = set()
    for field in first.schema:
        start = len(names)
        if re.fullmatch(_LIST_OF_NUMBERS, str(field.type)):
            batches = _stored_batches(path, [field.name], 1_024)
            lengths = pa.chunked_array(pc.list_value_length(batch[0]) for batch in batches)
            longest = pc.max(lengths).as_py() or 0
            check_size(8.0 * len(lengths) * longest, path)
            names += [f"{field.name}[{item}]" for item in range(longest)]
            if pc.min(lengths).as_py() != longest:
                ragged.update(range(start, len(names)))
        else:
            names.append(field.name)
        places[field.name] = range(start, len(names))

    def batches_of(used: Collection[int]) -> Iterator[Batch]:
        fields = [name for name, columns in places.items() if any(column in used for column in columns)]
        done = 0
        for batch in _stored_batches(path, fields, 2**19 // len(names) + 1):
            cells = [None] * len(names)
            for name in fields:
                cells[places[name].start : places[name].stop] = _plain(batch[name], len(places[name]))
            yield Batch(np.arange(len(batch)) + done + 1, cells)
            done += len(batch)

    table = Table(path, names, {path: batches_of})
    table.ragged = ragged
    return table


def _stored_batches(path: Path, fields: list[str] | None, rows: int) -> Iterator[pa.RecordBatch]:
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path, pre_buffer=False) as file:
            yield from file.iter_batches(rows, columns=fields, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is cut short or not a Parquet file ({error})") from None


def _plain(column: pa.Array, width: int) -> list[pa.Array]:
    """A Parquet column as numbers, timestamps in microseconds or text; one of lists as `width` columns of numbers."""
    kind = column.type
    if re.fullmatch(_LIST_OF_NUMBERS, str(kind)):
        matrix = np.full((len(column), width), np.nan)
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        matrix[np.arange(width) < lengths[:, None]] = column.flatten().to_numpy(zero_copy_only=False)
        return [pa.array(items) for items in matrix.T]
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return [column]
    if pa.types.is_timestamp(kind):
        return [column.cast(pa.timestamp("us"), safe=False)]
    if pa.types.is_duration(kind):
        return [pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))]
    if pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        cells = [f"0x{cell.hex()}" if isinstance(cell, bytes) else cell for cell in column.to_pylist()]
        return [pa.array(["" if cell is None else str(cell) for cell in cells])]
    return [column.cast(pa.string())]


def from_arrays(path: Path, columns: dict[str, np.ndarray]) -> Table:
    """A table of vectors of numbers."""
    cells = [pa.array(np.asarray(vector, float if vector.dtype.kind == "f" else int)) for vector in columns.values()]
    return Table(path, list(columns), {path: lambda _used: iter([Batch(np.arange(len(cells[0])) + 1, cells)])})


def joined(path: Path, parts: list[Table]) -> Table:
    """One table of a folder's files."""
    first = parts[0]
    for part in parts[1:]:
        if (part.names, part.units) != (first.names, first.units):
            raise LayoutError(f"{path}: {first.path.name} and {part.path.name} have different columns; name one file")
        first.files |= part.files
        first.ragged |= part.ragged
    first.path = path if len(parts) > 1 else first.path
    return first
