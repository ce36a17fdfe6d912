"""The numeric arrays in a MATLAB file. SciPy reads versions up to 7, and h5py reads version 7.3, which is HDF5."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.errors import InputError

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HDF5_OFFSETS = (0, 512)  # MATLAB writes a header of its own before the signature
_LFS_POINTER = b"version https://git-lfs"
_OBJECTS = "__function_workspace__"  # the variable in which MATLAB keeps the content of all objects


def variable_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of every variable, without reading its values."""
    refuse_lfs_pointer(path)
    with _readable(path):
        if not _is_version_73(path):
            return {name: shape for name, shape, _ in _old_variables(path) if name != _OBJECTS}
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


def refuse_lfs_pointer(path: Path) -> None:
    """Refuse the small text that Git leaves in place of a large file, of any format."""
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(f"{path} is a Git LFS pointer, not the data; fetch the data with `git lfs pull`")


def _old_variables(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    """The name, the shape and the class of each variable that is no object, such as a string or a table."""
    from scipy.io.matlab import varmats_from_mat, whosmat

    with suppress(TypeError):  # SciPy cannot list an object
        return whosmat(path)
    variables = []
    with path.open("rb") as file:
        for _, variable in varmats_from_mat(file):
            with suppress(TypeError):
                variables += whosmat(variable)
    return variables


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
    """Whether an HDF5 entry is an array of numbers. Text and objects are stored as numbers too, and are marked."""
    if not hasattr(entry, "shape") or "MATLAB_object_decode" in entry.attrs:
        return False
    return entry.attrs.get("MATLAB_class") not in (b"char", b"string", b"cell")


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
