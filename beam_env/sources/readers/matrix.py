"""Named arrays with one matrix of powers among them. Vectors with an entry for each slot are its other columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers import log
from beam_env.sources.readers.doubts import check_bare_matrix
from beam_env.sources.readers.frames import FrameTable
from beam_env.sources.readers.options import Options


def read(path: Path, arrays: dict[str, np.ndarray], shapes: dict[str, tuple[int, ...]], options: Options) -> Recording:
    """The only real matrix, or the one that `trace_columns` names as the power. `shapes` lists every variable."""
    real = {name: array for name, array in arrays.items() if array.dtype.kind in "fiu"}
    matrices = [name for name, array in real.items() if array.ndim == 2 and min(array.shape) > 1]
    named = dict(options.trace_columns)
    chosen = [name for name in matrices if named.get("power", name) == name]
    if len(chosen) != 1:
        every = ", ".join(f"{name} ({'x'.join(map(str, shape))})" for name, shape in shapes.items()) or "none"
        advice = "; choose one with trace_columns power=NAME" if matrices else ""
        raise InputError(
            f"{path} must hold one real matrix of powers [slots, beams], or the variable channel of wide-beam sweeps; "
            f"its variables are: {every}{advice}"
        )
    name, matrix = chosen[0], real[chosen[0]]
    rows, columns = matrix.shape
    if options.narrow_beams is None and columns > rows:
        raise InputError(
            f"{path}: {name} could be {rows} slots of {columns} beams, or {columns} slots of {rows} beams; "
            "set narrow_beams"
        )
    if options.narrow_beams == rows != columns:
        matrix = matrix.T
    if "power" not in named:
        check_bare_matrix(
            f"{path}, {name}", matrix, f"remove it, or set trace_columns to power={name} if it is a power"
        )
    vectors = {
        other: array.ravel()
        for other, array in real.items()
        if array.size == max(array.shape, default=1) == len(matrix)
    }
    frame = pl.DataFrame(vectors | {name: np.ascontiguousarray(matrix, float)})
    options = replace(options, trace_columns=tuple((named | {"power": name}).items()))
    recording = log.read(FrameTable(path, frame.lazy()), options)
    recording.reading["ignored_columns"] += [other for other in shapes if other not in frame.columns]
    return recording
