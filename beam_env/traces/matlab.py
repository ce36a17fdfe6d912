"""MATLAB files of wide-beam sweeps and narrow-beam amplitudes, in the layout of Ma et al. and Dou et al."""

import zlib
from pathlib import Path

import numpy as np

from beam_env import codebook
from beam_env.errors import InputError
from beam_env.settings import Settings
from beam_env.traces.recording import Recording, check_powers, check_size

SWEEPS = ("channel", "channel_data2")
AMPLITUDES = "rsrp_sery_no_noise_m"
BEST = "max_id_sery_no_noise_m"


def read(path: Path, files: list[Path]) -> Recording:
    """The trajectories of all files, in the files' order."""
    parts, size = [], 0
    for file in files:
        parts.append(_read_file(file))
        check_size(size := size + sum(array.nbytes for array in parts[-1]), path)
        shapes = [(*sweeps.shape[1:], powers.shape[2]) for sweeps, powers in (parts[0], parts[-1])]
        if shapes[0] != shapes[1]:
            raise InputError(f"{file} has (slots, wide, narrow) = {shapes[1]}, but {files[0].name} has {shapes[0]}")
    sweeps, powers = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    (count, slots, wide), narrow = sweeps.shape, powers.shape[2]
    sweeps, powers = sweeps.reshape(-1, wide), powers.reshape(-1, narrow)
    facts = {"wide_beams": wide, "narrow_beams": narrow}
    defaults = {"antennas": narrow, "beam_spacing": _likelier_spacing(sweeps[:4096], powers[:4096])}
    return Recording(str(path), "sweeps", powers, np.full(count, slots), facts, sweeps, defaults)


def _likelier_spacing(sweeps: np.ndarray, powers: np.ndarray) -> str:
    """The files do not say how their beams are spaced, but only the right codebook explains their sweeps."""

    def fit(spacing: str) -> float:
        narrow = powers.shape[1]
        settings = Settings(antennas=narrow, narrow_beams=narrow, wide_beams=sweeps.shape[1], beam_spacing=spacing)  # type: ignore[arg-type]
        expected = np.abs(codebook.patterns(settings, codebook.beam_sines(narrow, spacing)))[powers.argmax(-1)]
        return float(((expected * np.abs(sweeps)).sum(-1) / np.linalg.norm(expected, axis=-1)).sum())

    return max(("angle", "sine"), key=fit)


def _read_file(file: Path) -> tuple[np.ndarray, np.ndarray]:
    variables = _variables(file)
    name = next((name for name in SWEEPS if name in variables), " or ".join(SWEEPS))
    for wanted in (name, AMPLITUDES, BEST):
        if wanted not in variables:
            raise InputError(f"{file} has no variable {wanted}")
        if variables[wanted].dtype.kind not in "fiu":
            raise InputError(f"{file}: {wanted} must hold real numbers, not {variables[wanted].dtype}")
    parts, amplitudes = variables[name], variables[AMPLITUDES]
    if parts.ndim != 4 or len(parts) != 2 or not parts.size:
        raise InputError(f"{file}: {name} has shape {parts.shape}, not (2, trajectories, slots, wide beams)")
    count, slots = parts.shape[1:3]
    if amplitudes.ndim != 3 or amplitudes.shape[:2] != (count, slots):
        raise InputError(f"{file}: {AMPLITUDES} has shape {amplitudes.shape}, not ({count}, {slots}, narrow beams)")
    if variables[BEST].shape != (count, slots):
        raise InputError(f"{file}: {BEST} has shape {variables[BEST].shape}, not ({count}, {slots})")
    if not np.isfinite(parts).all():
        raise InputError(f"{file}: {name} has a value that is not finite")
    check_powers(f"{file}: {AMPLITUDES}", amplitudes.reshape(count * slots, -1))
    powers = (amplitudes / amplitudes.max(-1, keepdims=True)) ** 2
    return (parts[0] + 1j * parts[1]).astype(np.complex64), powers.astype(np.float32)


def _variables(file: Path) -> dict[str, np.ndarray]:
    import h5py
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    names = (*SWEEPS, AMPLITUDES, BEST)
    try:
        if h5py.is_hdf5(file):  # version 7.3, which stores the axes in reverse
            with h5py.File(file) as content:
                found = {name: content[name] for name in names if isinstance(content.get(name), h5py.Dataset)}
                check_size(sum(array.nbytes for array in found.values()), file)
                return {name: np.asarray(array).T for name, array in found.items()}
        check_size(sum(8 * np.prod(shape, dtype=float) for name, shape, _ in whosmat(file) if name in names), file)
        return {name: np.asarray(array) for name, array in loadmat(file, variable_names=names).items() if name in names}
    except InputError:
        raise
    except (OSError, ValueError, TypeError, IndexError, MatReadError, zlib.error) as error:
        raise InputError(f"{file} is cut short or not a MATLAB file ({error})") from None
