"""Text files that each hold the powers of one slot."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers.cells import BLANKS
from beam_env.sources.readers.header import only_numbers
from beam_env.sources.readers.names import stated_by
from beam_env.sources.readers.options import Options
from beam_env.sources.readers.order import GAP_STEPS, long_gaps
from beam_env.sources.readers.recording import Passes, from_powers
from beam_env.sources.readers.text import TextFile
from beam_env.sources.readers.units import Stated, linear_powers
from beam_env.user_arrays import check_size


def numbered(files: list[Path]) -> list[Path]:
    """The most files whose names differ only in numbers, if they hold one row or one column of numbers."""
    patterns = [re.sub(r"\d+", "*", file.name) for file in files]
    [(usual, count)] = Counter(patterns).most_common(1)
    files = [file for file, pattern in zip(files, patterns, strict=True) if pattern == usual]
    rows = [cells for _, cells in TextFile(files[0]).head]
    flat = len(rows) == 1 or all(len(cells) == 1 for cells in rows)
    return files if count > 1 and flat and only_numbers([cell for cells in rows for cell in cells]) else []


def read_folder(path: Path, files: list[Path], options: Options) -> Recording:
    """One slot from each file, in the order of the files' numbers. A long gap in these starts a new pass."""
    options.allow(f"{path}, a folder of power files", "trace_unit")
    numbers = np.array([re.findall(r"\d+", file.name) for file in files], float)
    counters = numbers[:, np.ptp(numbers, axis=0) > 0]
    if counters.shape[1] != 1 or not np.diff(counters[:, 0]).all():
        raise InputError(
            f"{path}: the names of {files[0].name} to {files[-1].name} must differ in one number, which counts the "
            "slots; to tell passes apart too, put the powers in one table"
        )
    powers, reading = read_powers(path, files, stated_by([files[0].stem]) or Stated(), options.trace_unit)
    reading |= {"order": "the numbers in the files' names", "passes_from": f"gaps of over {GAP_STEPS} usual steps"}
    passes = long_gaps(np.zeros(len(files)), counters[:, 0]).cumsum()
    return from_powers(path, powers, Passes(passes), {"layout": "a file for each slot"} | reading)


def read_powers(path: Path, files: list[Path], stated: Stated, unit: str | None) -> tuple[np.ndarray, dict[str, Any]]:
    """The linear powers [files, beams], and a note of their unit."""
    beams = len(_numbers(files[0]))
    check_size(8.0 * len(files) * beams, path)
    values = np.empty((len(files), beams))
    for row, file in enumerate(files):
        if len(numbers := _numbers(file)) != beams or not beams:
            raise InputError(f"{file} has {len(numbers)} powers, where the first file has {beams}")
        values[row] = numbers
    return linear_powers(path, values, stated, unit, lambda row, column: f"{files[row]}, value {column + 1}")


def _numbers(file: Path) -> list[float]:
    text = file.read_text("utf-8-sig", errors="replace").strip()
    cells = text.split() if "\n" in text else re.split(r"\s*[,;]\s*|\s+", text)
    try:
        return [np.nan if cell.strip().lower() in BLANKS else float(cell) for cell in cells]
    except ValueError as error:
        raise InputError(f"{file} must hold one number on each line ({error})") from None
