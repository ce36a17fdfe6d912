"""Ray-traced channels: .npz files with `channels`, complex [episodes, slots, antennas]."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from beam_env.errors import InputError
from beam_env.traces.recording import Recording, check_powers, check_size

FORMAT = 1


def read(path: Path, files: list[Path]) -> Recording:
    """The episodes of all files, in the files' order."""
    parts, size = [], 0
    for file in files:
        parts.append(_read_file(file))
        check_size(size := size + parts[-1].nbytes, path)
        if parts[-1].shape[2] != parts[0].shape[2]:
            raise InputError(f"{file} has {parts[-1].shape[2]} antennas, but {files[0].name} has {parts[0].shape[2]}")
    passes = np.concatenate([np.full(len(part), part.shape[1]) for part in parts])
    channels = np.concatenate([part.reshape(-1, part.shape[2]) for part in parts])
    antennas = channels.shape[1]
    defaults = {"narrow_beams": antennas, "wide_beams": antennas // 4} if antennas % 4 == 0 and antennas >= 8 else None
    return Recording(
        str(path), "rays", channels, passes if len(passes) > 1 else None, {"antennas": antennas}, None, defaults
    )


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
    if channels.ndim != 3 or channels.dtype.kind != "c" or not channels.size:
        raise InputError(
            f"{file}: channels must be complex [episodes, slots, antennas], not {channels.dtype} {channels.shape}"
        )
    channels = channels.astype(np.complex64)
    check_powers(f"{file}: channels", np.abs(channels).reshape(-1, channels.shape[2]))
    return channels
