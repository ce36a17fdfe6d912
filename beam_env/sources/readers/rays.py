"""Ray-traced channels: .npz files with `channels`, complex [episodes, slots, antennas] or [..., rows, columns]."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.array import shape_of, size_of
from beam_env.errors import InputError
from beam_env.recording import FORMAT, Recording
from beam_env.sources.readers import saved
from beam_env.sources.readers.options import Options
from beam_env.user_arrays import MOST_ANTENNAS, check_size, grid_of


def read(path: Path, files: list[Path], options: Options) -> Recording:
    """The episodes of all files, in the files' order. A planar array's element is row * columns + column."""
    options.allow(f"{path}, which says itself what it holds")
    parts, size = [], 0
    for file in files:
        with _opened(file) as content:
            check_size(size := size + sum(member.file_size for member in content.zip.infolist()), path)
            version = content.get("format", 1)
            if np.array_equal(version, FORMAT):
                if len(files) > 1:
                    raise InputError(f"{path} holds several files, and {file.name} is a whole recording; name one")
                return saved.read(file, content)
            if not np.array_equal(version, 1):
                raise InputError(f"{file} has format {version}, and this release reads up to format {FORMAT}")
            parts.append(_channels(file, content))
        first, last = ("x".join(map(str, part.shape[2:])) for part in (parts[0], parts[-1]))
        if first != last:
            raise InputError(f"{file} has {last} antennas, but {files[0].name} has {first}")
    antennas = grid_of(f"the antennas of {path}", (1, *parts[0].shape[2:])[-2:], MOST_ANTENNAS)
    if parts[0].ndim == 4:  # the beams of a plane cover a sector, even if it has one row
        antennas = shape_of(antennas)
    lengths = np.concatenate([np.full(len(part), part.shape[1]) for part in parts])
    values = np.concatenate([part.reshape(-1, size_of(antennas)) for part in parts], dtype=np.complex64)
    reading = {"layout": "ray-traced channels", "passes_from": "episode"}
    return Recording.from_rows("rays", values, lengths, path=path, fixed={"antennas": antennas}, reading=reading)


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as content:
            yield content
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise InputError(f"{file} is cut short or not an .npz file of plain arrays ({error})") from None


def _channels(file: Path, content: Any) -> np.ndarray:
    if "channels" not in content:
        raise InputError(f"{file} has no array named channels")
    channels = content["channels"]
    if channels.ndim not in (3, 4) or channels.dtype.kind != "c" or not channels.size:
        raise InputError(
            f"{file}: channels must be complex [episodes, slots, antennas] or [episodes, slots, rows, columns], "
            f"not {channels.dtype} {channels.shape}"
        )
    return channels
