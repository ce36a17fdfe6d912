"""Measured beam powers of DeepSense 6G: the official folder, or .npy arrays."""

from pathlib import Path

import numpy as np

from beam_env.errors import InputError
from beam_env.traces.recording import Recording, from_powers
from beam_env.traces.spreadsheet import pass_names
from beam_env.traces.table import Row, Table, plain
from beam_env.traces.units import linear_powers

POWERS, PASSES = "unit1_pwr_60ghz", "seq_index"


def _load(file: Path) -> np.ndarray:
    try:
        array = np.load(file, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{file} is cut short or not a .npy file of numbers ({error})") from None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiu":
        raise InputError(f"{file} must hold one array of real numbers")
    return np.array(array, float)


def read_arrays(path: Path, files: list[Path], unit: str | None) -> Recording:
    """One array of powers [rows, beams], with the passes from the `seq_index` file beside it."""
    named = [file for file in files if POWERS in file.name]
    files = named or [file for file in files if PASSES not in file.name]
    if len(files) != 1:
        names = ", ".join(file.name for file in files) or "none"
        raise InputError(f"traces must name one file of powers, or a folder with one scenario; {path} has: {names}")
    powers = linear_powers(files[0], _load(files[0]), "linear" if named else None, unit)
    partner, passes = files[0].with_name(files[0].name.replace(POWERS, PASSES)), None
    if named and partner.exists():
        passes = _load(partner).ravel()
        if passes.shape != powers.shape[:1]:
            raise InputError(f"{partner} has {len(passes)} rows, and {files[0].name} has shape {powers.shape}")
    return from_powers(files[0], powers, passes)


def _header(table: Table) -> Row | None:
    return next((row for row in table.head if plain(POWERS) in map(plain, row[1])), None)


def is_official(table: Table) -> bool:
    """Whether this is the scenarioN.csv of an official download."""
    return _header(table) is not None


def read_official(table: Table, unit: str | None) -> Recording:
    """The power files that the table lists. Its beam indices are not read: in one copy they run backwards."""
    header, folder = _header(table), table.path.parent.resolve()
    assert header is not None
    names, rows = [plain(name) for name in header[1]], list(table.body(header))
    if PASSES not in names:
        raise InputError(f"{table.path} has no column {PASSES}")
    column, powers = names.index(plain(POWERS)), []
    for line, cells in rows:
        file = (folder / cells[column].replace("\\", "/")).resolve()
        if not (file.is_relative_to(folder) and file.is_file()):
            raise InputError(f"{table.path}, line {line}: {cells[column]!r} is no file in that folder")
        try:
            powers.append(np.array(file.read_text("utf-8-sig").split(), float))
        except ValueError as error:
            raise InputError(f"{file} must hold one number on each line ({error})") from None
        if len(powers[-1]) != len(powers[0]):
            raise InputError(f"{file} has {len(powers[-1])} powers, where the first file has {len(powers[0])}")
    values = linear_powers(table.path, np.array(powers), "linear", unit)
    return from_powers(table.path, values, pass_names(table, rows, names.index(PASSES)))
