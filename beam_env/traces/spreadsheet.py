"""A user's own table of beam powers or of beam indices."""

import re
from typing import NamedTuple

import numpy as np

from beam_env.errors import InputError
from beam_env.traces.recording import Recording, from_indices, from_powers
from beam_env.traces.table import Row, Table, is_number, plain
from beam_env.traces.units import beams_from_zero, linear_powers

_PASS = re.compile(r"(pass|seq|sequence|episode|trajectory|track|run|drive)(_?(id|index|no|number))?")
_INDEX = re.compile(r"((best|optimal|unit_1)_?)?beam(_?(id|idx|index|no|number))?|best(_?index)?")
_UNITS = {"db": "db", "dbm": "db", "dbw": "db", "mw": "linear", "w": "linear", "lin": "linear", "linear": "linear"}
_POWER_WORDS = {"beam", "b", "power", "pwr", "p", "rsrp", "rssi", "rx", "snr", "gain", "narrow", *_UNITS}
_SUMMARY = re.compile(r"(grand_|sub_?)?(totals?|sum|mean|average)")
_EPOCH_SECONDS = 1e9  # any Unix time since 2001 is larger


class _Columns(NamedTuple):
    powers: list[int]  # in the order of the beams
    unit: str | None
    indices: list[int]
    passes: list[int]


def _columns(table: Table, header: Row) -> _Columns | None:
    """What the columns are, if this row is a header."""
    line, cells = header
    names = [plain(cell) for cell in cells]
    numbered = []
    for column, name in enumerate(names):
        numbers, words = re.findall(r"\d+", name), re.findall(r"[^\d_]+", name)
        if len(numbers) == 1 and set(words) <= _POWER_WORDS and (words or cells[column].isdecimal()):
            numbered.append((int(numbers[0]), column, words))
    numbers = sorted(number for number, _, _ in numbered)
    in_order = len(numbers) > 1 and numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    if any(is_number(cell) for cell in cells):  # a header of bare numbers, or data
        in_order = in_order and sum(map(is_number, cells)) == len(numbers) > 2 and numbered == sorted(numbered)
    elif len(numbers) > 1 and not in_order:
        raise InputError(f"{table.path}, line {line}: the beams' columns must be numbered from 0 or 1, each once")
    index = [column for column, name in enumerate(names) if _INDEX.fullmatch(name)]
    if not (in_order or index):
        return None
    units = {_UNITS[word] for _, _, words in numbered for word in words if word in _UNITS}
    if len(units) > 1:
        raise InputError(f"{table.path}, line {line}: some powers are in dB and some are linear")
    powers = [column for _, column, _ in sorted(numbered)] if in_order else []
    return _Columns(
        powers, next(iter(units), None), index, [c for c, name in enumerate(names) if _PASS.fullmatch(name)]
    )


def _find_header(table: Table) -> tuple[Row, _Columns]:
    """The last header above the data; or, for a table of nothing but numbers, a stand-in for one."""
    found = None
    for row in table.head:
        line, cells = row
        if found and any(map(is_number, cells)):
            break
        if columns := _columns(table, row):
            found = row, columns
        elif not found and all(map(is_number, cells := [cell for cell in cells if cell])):
            above = [names for number, names in table.head if number < line and sum(map(bool, names)) >= len(cells)]
            if len(cells) > 1 and above:
                break
            every = list(range(len(cells)))
            return (line - 1, [""] * len(cells)), _Columns(every if len(cells) > 1 else [], None, every[:1], [])
    if not found:
        raise InputError(
            f"{table.path} has no header that names the beams: expected columns beam_0, beam_1, ... of powers, "
            "or one column beam of indices"
        )
    return found


def read(table: Table, unit: str | None, first_index: int | None, beams: int) -> Recording:
    """The powers if the table has them, and otherwise the indices."""
    header, columns = _find_header(table)
    rows = list(table.body(header))
    if not rows:
        raise InputError(f"{table.path} has no rows below its header")
    for line, cells in rows:
        if cells[0][:1].isalpha() and _SUMMARY.fullmatch(plain(cells[0])):
            raise InputError(f"{table.path}, line {line}: {cells[0]!r} is a summary and no slot; remove that row")
    for kind, found in (("pass", columns.passes), ("beam index", [] if columns.powers else columns.indices)):
        if len(found) > 1:
            raise InputError(f"{table.path}: columns {found[0] + 1} and {found[1] + 1} could both be the {kind}")
    passes = pass_names(table, rows, columns.passes[0]) if columns.passes else None
    if not columns.powers:
        indices = beams_from_zero(table.path, table.numbers(rows, columns.indices)[:, 0], beams, first_index)
        return from_indices(table.path, indices, passes, beams)
    values = table.numbers(rows, columns.powers)
    if not any(header[1]) and np.isfinite(values).all() and (doubtful := _unlike_powers(values)).any():
        raise InputError(
            f"{table.path}: column {doubtful.argmax() + 1} could be a time, a pass or a label, or a beam's power; "
            "add a header"
        )
    return from_powers(table.path, linear_powers(table.path, values, columns.unit, unit), passes)


def _unlike_powers(values: np.ndarray) -> np.ndarray:
    """Flags of the columns that hold dates, or whole numbers among fractions; and of the first if it counts up."""
    steps, whole = np.diff(values, axis=0), (values == np.floor(values)).all(0)
    dated, varies = values.min(0) >= _EPOCH_SECONDS, np.ptp(values, axis=0) > 0
    doubtful = (dated & (dated.mean() <= 0.5)) | (whole & varies & (whole.mean() <= 0.5))
    if varies[0] and (steps[:, 0] >= 0).all():
        doubtful[0] |= whole[0] or (len(steps) > 2 and np.allclose(steps[:, 0], steps[0, 0], rtol=0.05))
    return doubtful


def pass_names(table: Table, rows: list[Row], column: int) -> np.ndarray:
    """The pass of each row. Letter case, spaces and the spelling of a number do not tell two passes apart."""
    names = []
    for line, cells in rows:
        if not (name := cells[column]):
            raise InputError(f"{table.path}, line {line}: the pass is missing")
        names.append(re.sub(r"^(\d+)[.,]0*$", r"\1", " ".join(name.split())).casefold())
    return np.array(names)
