"""Which of a text file's first rows is its header."""

from statistics import median_low

from beam_env.errors import InputError
from beam_env.sources.readers.cells import BLANKS, is_number
from beam_env.sources.readers.names import DB, families, is_beam, power_rank
from beam_env.sources.readers.options import Options
from beam_env.sources.readers.roles import columns_named
from beam_env.sources.readers.text import Row, TextFile


def find_header(file: TextFile, options: Options) -> Row:
    """The last header above the data. A table of nothing but numbers gets a stand-in whose names are empty."""
    found = None
    usual_width = median_low(len(cells) for _, cells in file.head)
    for line, cells in file.head:
        if found and any(map(is_number, cells)) and len(cells) >= usual_width:
            break
        if _is_header(cells, options):
            found = line, cells[1:] if file.separator == " " and cells[0] == "#" else cells
        elif (
            found
            and any(cell.strip("()[]").lower() in DB | {"mw"} for cell in cells)
            and not any(map(is_number, cells))
        ):
            raise InputError(f"{file.path}, line {line} is a row of units; move them into the names, as in rsrp_dbm")
        elif not found and only_numbers(cells):
            filled = sum(map(bool, cells))
            if filled > 1 and any(number < line and sum(map(bool, names)) >= filled for number, names in file.head):
                break
            below = [cells for number, cells in file.head if number >= line]
            if not sum(map(only_numbers, below)) * 2 >= len(below):
                continue
            width = max(place for row in below for place, cell in enumerate(row[: len(cells)]) if cell) + 1
            return line - 1, [""] * width
    # Where no row names a beam, the first full row is the header, and the message about its columns follows.
    widest = max(sum(map(bool, cells)) for _, cells in file.head)
    header = found or next(row for row in file.head if sum(map(bool, row[1])) >= min(widest, usual_width))
    if not found and any(map(is_number, header[1])):
        raise InputError(f"{file.path} has no header that names the beams, and holds more than numbers; add a header")
    return header


def only_numbers(cells: list[str]) -> bool:
    """Whether a row has a number, and nothing else but blanks."""
    return any(map(is_number, cells)) and all(is_number(cell) or cell.lower() in (*BLANKS, "-inf") for cell in cells)


def _is_header(cells: list[str], options: Options) -> bool:
    numbered = [family for family in families(cells) if power_rank(family.pattern, numbered=True) is not None]
    if count := sum(map(is_number, cells)):  # data, unless the numbers count the beams
        return any(
            family.numbers in (list(range(count)), list(range(1, count + 1)))
            and family.pattern == "*"
            and family.columns == sorted(family.columns)
            and count > 2
            for family in numbered
        )
    named = any(columns_named(cells, name) for _, name in options.trace_columns)
    return named or bool(numbered) or any(map(is_beam, cells))
