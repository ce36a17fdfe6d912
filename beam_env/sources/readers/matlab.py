"""MATLAB files: wide-beam sweeps in the layout of Ma et al. and Dou et al., or one array of powers."""

import math
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np

from beam_env import codebook
from beam_env.errors import InputError
from beam_env.matlab_files import read_variables, variable_shapes
from beam_env.recording import Recording
from beam_env.settings import Settings
from beam_env.sources.readers.options import LayoutError, Options
from beam_env.sources.readers.units import IMPOSSIBLE_DB, check_only_powers
from beam_env.user_arrays import check_size

SWEEPS = ("channel", "channel_data2")
AMPLITUDES = "rsrp_sery_no_noise_m"
BEST = "max_id_sery_no_noise_m"


def read(path: Path, files: list[Path], options: Options) -> Recording:
    """The trajectories of all files, in the files' order; or the matrix of powers in one file."""
    variables = variable_shapes(files[0])
    if not variables.keys() & {AMPLITUDES, BEST} and all(len(variables.get(name, ())) <= 2 for name in SWEEPS):
        if len(files) > 1:
            raise LayoutError(f"{path} holds several matrices ({files[0].name}, {files[1].name}, ...); name one")
        return _read_matrix(files[0], variables, options)
    options.allow(f"{path}, which holds wide-beam sweeps")
    parts, size = [], 0
    for file in files:
        parts.append(_read_file(file))
        size += sum(array.nbytes for array in parts[-1])
        check_size(size, path)
        shapes = [(*sweeps.shape[1:], powers.shape[2]) for sweeps, powers in (parts[0], parts[-1])]
        if shapes[0] != shapes[1]:
            raise LayoutError(f"{file} has (slots, wide, narrow) = {shapes[1]}, but {files[0].name} has {shapes[0]}")
    sweeps, powers = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    wide, narrow = sweeps.shape[2], powers.shape[2]
    lengths = np.full(len(powers), powers.shape[1])
    sweeps, powers = sweeps.reshape(-1, wide), np.ascontiguousarray(powers.reshape(-1, narrow))
    sample = np.flatnonzero(powers.any(-1))[:4096]
    return Recording.from_rows(
        "sweeps",
        powers,
        lengths,
        path=path,
        sweeps=sweeps,
        fixed={"wide_beams": wide, "narrow_beams": narrow},
        defaults={"antennas": narrow, "beam_spacing": _likelier_spacing(sweeps[sample], powers[sample])},
        reading={"layout": "MATLAB sweeps", "passes_from": "trajectory"},
    )


def _likelier_spacing(sweeps: np.ndarray, powers: np.ndarray) -> str:
    """The files do not say how their beams are spaced, but only the right codebook explains their sweeps."""

    def fit(spacing: str) -> float:
        narrow = powers.shape[1]
        settings = Settings(antennas=narrow, narrow_beams=narrow, wide_beams=sweeps.shape[1], beam_spacing=spacing)  # type: ignore[arg-type]
        expected = np.abs(codebook.patterns(settings, codebook.beam_sines(narrow, spacing)))[powers.argmax(-1)]
        return float(((expected * np.abs(sweeps)).sum(-1) / np.linalg.norm(expected, axis=-1)).sum())

    return max(("angle", "sine"), key=fit)


def _read_file(file: Path) -> tuple[np.ndarray, np.ndarray]:
    variables = _variables(file, [*SWEEPS, AMPLITUDES, BEST])
    name = next((name for name in SWEEPS if name in variables), " or ".join(SWEEPS))
    for wanted in (name, AMPLITUDES, BEST):
        if wanted not in variables or variables[wanted].dtype.kind not in "fiu":
            raise LayoutError(f"{file} has no variable {wanted} of real numbers")
    parts, amplitudes = variables[name], variables[AMPLITUDES]
    if parts.ndim != 4 or len(parts) != 2 or not parts.size:
        raise LayoutError(f"{file}: {name} has shape {parts.shape}, not (2, trajectories, slots, wide beams)")
    count, slots = parts.shape[1:3]
    if amplitudes.ndim != 3 or amplitudes.shape[:2] != (count, slots):
        raise LayoutError(f"{file}: {AMPLITUDES} has shape {amplitudes.shape}, not ({count}, {slots}, narrow beams)")
    if variables[BEST].shape != (count, slots):
        raise LayoutError(f"{file}: {BEST} has shape {variables[BEST].shape}, not ({count}, {slots})")
    if not np.isfinite(parts).all():
        raise InputError(f"{file}: {name} has a value that is not finite")
    amplitudes = np.where(amplitudes > -IMPOSSIBLE_DB, amplitudes, 0)  # NaN and codes such as -999 are unheard
    if (bad := (amplitudes < 0) | np.isinf(amplitudes)).any():
        place = ", ".join(map(str, np.argwhere(bad)[0] + 1))
        raise InputError(f"{file}: {AMPLITUDES}({place}) is negative or not finite")
    strongest = amplitudes.max(-1, keepdims=True)
    powers = (amplitudes / np.where(strongest > 0, strongest, 1)) ** 2
    return (parts[0] + 1j * parts[1]).astype(np.complex64), powers.astype(np.float32)


def _read_matrix(path: Path, shapes: dict[str, tuple[int, ...]], options: Options) -> Recording:
    """The only real matrix, or the one named as the power. Vectors with an entry for each slot are further columns.

    With `ue_beams`, it is the only array of three axes.
    """
    from beam_env.sources.readers import log, tables  # pyarrow takes time to load

    user_beams = options.ue_beams or 1
    axes = 2 if user_beams == 1 else 3
    arrays = _variables(path, [name for name, shape in shapes.items() if len(shape) <= axes])
    real = {name: array for name, array in arrays.items() if array.dtype.kind in "fiu"}
    matrices = [name for name, array in real.items() if array.ndim == axes and min(array.shape) > 1]
    chosen = [name for name in matrices if options.trace_columns.get("power", name) == name]
    if len(chosen) != 1:
        every = ", ".join(f"{name} ({'x'.join(map(str, shape))})" for name, shape in shapes.items()) or "none"
        advice = "; choose one with trace_columns power=NAME" if matrices else ""
        if axes == 2 and any(len(shape) > 2 for shape in shapes.values()):
            advice += ". A third axis may count episodes. If it counts the user's beams, set narrow_beams and ue_beams"
        wanted = "matrix of powers [slots, beams]" if axes == 2 else "array of powers by slot, beam and the user's beam"
        raise LayoutError(f"{path} must hold one real {wanted}, and has: {every}{advice}")
    name = chosen[0]
    matrix = (_by_slot if axes == 2 else _pairs_by_slot)(f"{path}: {name}", real[name], options)
    if "power" not in options.trace_columns:
        check_only_powers(f"{path}, {name}", matrix, f"remove it, or set trace_columns to power={name} if it is one")
    vectors = {key: array.ravel() for key, array in real.items() if array.size == len(matrix) in array.shape}
    table = tables.from_arrays(path, vectors | {f"{name}[{beam}]": powers for beam, powers in enumerate(matrix.T)})
    recording = log.read(
        table, replace(options, trace_columns=options.trace_columns | {"power": name}), None, user_beams
    )
    recording.reading["ignored_columns"] += [other for other in shapes if other not in (*vectors, name)]
    return recording


def _by_slot(label: str, matrix: np.ndarray, options: Options) -> np.ndarray:
    """The matrix with a row for each slot."""
    rows, columns = matrix.shape
    if options.narrow_beams is None and columns > rows:
        readings = f"{rows} slots of {columns} beams, or {columns} slots of {rows} beams"
        raise LayoutError(f"{label} could be {readings}; set narrow_beams")
    return matrix.T if options.narrow_beams == rows != columns else matrix


def _pairs_by_slot(label: str, cube: np.ndarray, options: Options) -> np.ndarray:
    """[slots, pairs] from three axes in any order, which `narrow_beams` and `ue_beams` tell apart by their lengths."""
    wanted, shape = (options.narrow_beams, options.ue_beams), "x".join(map(str, cube.shape))
    orders = [order for order in permutations(range(3)) if cube.transpose(order).shape[1:] == wanted]
    if len(orders) > 1:
        raise LayoutError(f"{label} is {shape}, so the lengths do not say which axis is which")
    if not orders:
        raise LayoutError(f"{label} is {shape}; set narrow_beams and ue_beams to the lengths of two of its axes")
    return cube.transpose(orders[0]).reshape(-1, math.prod(cube.transpose(orders[0]).shape[1:]))


def _variables(file: Path, names: list[str]) -> dict[str, np.ndarray]:
    """Those of these variables that the file has."""
    shapes = {name: shape for name, shape in variable_shapes(file).items() if name in names}
    check_size(sum(8.0 * math.prod(shape) for shape in shapes.values()), file)
    return read_variables(file, list(shapes))
