"""Ray-traced channels: .npz files with `channels`, complex [episodes, slots, antennas] or [..., rows, columns]."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.sources.readers.options import Options
from beam_env.sources.readers.recording import Recording, check_size

FORMAT = 1


def read(path: Path, files: list[Path], options: Options) -> Recording:
    """The episodes of all files, in the files' order. A planar array's element is row * columns + column."""
    options.allow(f"{path}, which holds ray-traced channels")
    parts, size = [], 0
    for file in files:
        parts.append(_read_file(file))
        check_size(size := size + parts[-1].nbytes, path)
        first, last = ("x".join(map(str, part.shape[2:])) for part in (parts[0], parts[-1]))
        if first != last:
            raise InputError(f"{file} has {last} antennas, but {files[0].name} has {first}")
    shape = parts[0].shape[2:]
    passes = np.concatenate([np.full(len(part), part.shape[1]) for part in parts])
    channels = np.concatenate([part.reshape(-1, math.prod(shape)) for part in parts])
    facts = {"antennas": shape if len(shape) == 2 else shape[0]}
    reading = {"layout": "ray-traced channels", "passes_from": "episode"}
    lengths, names = passes if len(passes) > 1 else None, list(map(str, range(len(passes))))
    return Recording(str(path), "rays", channels, lengths, facts, None, _codebooks(shape), reading, names)


def _codebooks(shape: tuple[int, ...]) -> dict[str, Any] | None:
    """The numbers of beams that suit an array of this shape."""
    if len(shape) == 2:
        halves = tuple(max(part for part in range(1, max(size // 2, 1) + 1) if size % part == 0) for size in shape)
        return {"narrow_beams": (shape[0], 2 * shape[1]), "wide_beams": halves}
    return {"narrow_beams": shape[0], "wide_beams": shape[0] // 4} if shape[0] % 4 == 0 and shape[0] >= 8 else None


def _read_file(file: Path) -> np.ndarray:
    try:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_size(size, file)
        with np.load(file) as content:
            arrays = {name: content[name] for name in ("format", "channels") if name in content}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise InputError(f"{file} is cut short or not an .npz file of plain arrays ({error})") from None
    if not np.array_equal(arrays.get("format", FORMAT), FORMAT):
        raise InputError(f"{file} has format {arrays['format']}, and this release reads format {FORMAT}")
    if "channels" not in arrays:
        raise InputError(f"{file} has no array named channels")
    channels = arrays["channels"]
    if channels.ndim not in (3, 4) or channels.dtype.kind != "c" or not channels.size:
        raise InputError(
            f"{file}: channels must be complex [episodes, slots, antennas] or [episodes, slots, rows, columns], "
            f"not {channels.dtype} {channels.shape}"
        )
    channels = channels.astype(np.complex64, copy=False)
    flat = channels.reshape(*channels.shape[:2], -1)
    for problem, bad in (("a value that is not finite", ~np.isfinite(flat).all(-1)), ("only zeros", ~flat.any(-1))):
        if bad.any():
            episode, slot = np.argwhere(bad)[0]
            raise InputError(
                f"{file}: channels[{episode}, {slot}] (episode {episode}, slot {slot}, counted from 0) has {problem}, "
                f"so no beam is the best; remove the episodes with such slots ({bad.any(-1).sum()} in all)"
            )
    return channels
