"""The numeric arrays in a MATLAB file. SciPy reads versions up to 7, and h5py reads version 7.3, which is HDF5."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.errors import InputError

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HDF5_OFFSETS = (0, 512)  # MATLAB writes a header of its own before the signature


def variable_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of every variable, without reading its values."""
    from scipy.io import whosmat

    with _readable(path):
        if not _is_version_73(path):
            return {name: shape for name, shape, _ in whosmat(path)}
        with _open_hdf5(path) as content:
            return {name: array.shape[::-1] for name, array in content.items() if _holds_numbers(array)}


def read_variables(path: Path, names: list[str]) -> dict[str, np.ndarray]:
    """The values of these variables, with their axes in MATLAB's order."""
    from scipy.io import loadmat

    with _readable(path):
        if not _is_version_73(path):
            content = loadmat(path, variable_names=names)
            return {name: np.asarray(content[name]) for name in names}
        with _open_hdf5(path) as content:
            return {name: _from_hdf5(np.asarray(content[name])) for name in names}


def _is_version_73(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1024)
    return any(start.startswith(_HDF5_SIGNATURE, offset) for offset in _HDF5_OFFSETS)


def _open_hdf5(path: Path) -> Any:
    try:
        import h5py
    except ImportError:
        raise InputError(
            f"{path} is a MATLAB v7.3 file, which needs h5py. Save it again in MATLAB with save(..., '-v7'), or run "
            "`pip install h5py`. If h5py has no build for your Python yet, use Python 3.14"
        ) from None
    return h5py.File(path)


def _holds_numbers(entry: Any) -> bool:
    """Whether an HDF5 entry is an array of numbers. Version 7.3 stores text as numbers too, and marks it."""
    return hasattr(entry, "shape") and entry.attrs.get("MATLAB_class") not in (b"char", b"string", b"cell")


def _from_hdf5(array: np.ndarray) -> np.ndarray:
    """Version 7.3 reverses the axes, and stores a complex number as a record of its two parts."""
    if array.dtype.names == ("real", "imag"):
        array = array["real"] + 1j * array["imag"]
    return array.T


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    from scipy.io.matlab import MatReadError

    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, TypeError, IndexError, MatReadError, zlib.error) as error:
        raise InputError(f"{path} is cut short or not a MATLAB file ({error})") from None
