"""Ray-traced channels: .npz files with `channels`, complex [episodes, slots, antennas] or [..., rows, columns]."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from beam_env.array import ORDERS, Array, cells_of, direction, shape_of, size_of
from beam_env.errors import InputError
from beam_env.recording import FORMAT, Recording
from beam_env.settings import Settings
from beam_env.sources.readers import saved
from beam_env.sources.readers.options import LayoutError, Options
from beam_env.user_arrays import MOST_ANTENNAS, check_size, grid_of


def read(path: Path, files: list[Path], options: Options) -> Recording:
    """The episodes of all files, in the files' order. A planar array's element is row * columns + column."""
    options.allow(f"{path}, which says itself what it holds")
    parts, size = [], 0
    for file in files:
        try:
            with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as content:
                size += sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
                check_size(size, path)
                version = content.get("format", 1)
                if np.array_equal(version, FORMAT) and len(files) == 1:
                    return saved.read(file, content)
                channels = content.get("channels", np.zeros(0))
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
            raise InputError(f"{file} is cut short or not an .npz file of plain arrays ({error})") from None
        if np.array_equal(version, FORMAT):
            raise InputError(f"{path} holds several files, and {file.name} is a whole recording; name one")
        if not np.array_equal(version, 1):
            raise InputError(f"{file} has format {version}, and this release reads up to format {FORMAT}")
        if channels.ndim not in (3, 4) or channels.dtype.kind != "c" or not channels.size:
            raise LayoutError(
                f"{file} must have an array named channels, complex [episodes, slots, antennas] or "
                "[episodes, slots, rows, columns]"
            )
        parts.append(channels)
        if channels.shape[2:] != parts[0].shape[2:]:
            raise LayoutError(f"{file} has {channels.shape[2:]} antennas, but {files[0].name} has {parts[0].shape[2:]}")
    antennas = grid_of(f"the antennas of {path}", (1, *parts[0].shape[2:])[-2:], MOST_ANTENNAS)
    if parts[0].ndim == 4:  # the beams of a plane cover a sector, even if it has one row
        antennas = shape_of(antennas)
    lengths = np.concatenate([np.full(len(part), part.shape[1]) for part in parts])
    values = np.concatenate([part.reshape(-1, size_of(antennas)) for part in parts], dtype=np.complex64)
    reading = {"layout": "ray-traced channels", "passes_from": "episode"}
    recording = Recording.from_rows("rays", values, lengths, path=path, fixed={"antennas": antennas}, reading=reading)
    if isinstance(antennas, tuple):
        _check_order(path, Array(*antennas), recording.values, options, one_slot=lengths.max() == 1)
    return recording


def _check_order(path: Path, array: Array, channels: np.ndarray, options: Options, one_slot: bool) -> None:
    """Refuse channels whose best beam is over 3 dB stronger if their elements are taken in another tool's order."""
    grid = array.rows, 2 * array.columns
    directions = []
    for sector in {options.sector, (Settings.zenith_deg, Settings.azimuth_deg)}:
        low, high = np.radians(sector).T
        directions.append(direction(*(low + (high - low) * (cells_of(grid) + 0.5) / grid).T))
    beams = array.beams(np.concatenate(directions), array.shape)
    sample = channels[:: len(channels) // 512 + 1]
    best_db = {}
    for order in ORDERS:
        amplitudes = np.abs(array.from_order(sample, order).reshape(sample.shape) @ beams)
        best_db[order] = 20 * np.log10(amplitudes.max(-1) + 1e-30)
    order = max(ORDERS, key=lambda order: best_db[order].mean())
    if (gain_db := (best_db[order] - best_db["rows"]).mean()) > 3:
        raise LayoutError(
            f"{path} does not state the order of its elements, and the best beam is {gain_db:.1f} dB stronger in the "
            f"order {order!r} than row by row. Check that its last two axes are the array's rows and columns, and "
            f"state the order: Recording(channels=x.reshape(*x.shape[:2], -1), antennas={array.shape}, order=...)"
        )
    # DeepMIMO's arrays look like episodes of one slot. No single order fits them, so each user takes its best one.
    if one_slot and (gain_db := (np.max(list(best_db.values()), axis=0) - best_db["rows"]).mean()) > 3:
        raise LayoutError(
            f"{path} does not state its axes, and the users' best beams are {gain_db:.1f} dB stronger with the "
            "elements in other orders. If it is DeepMIMO's [users, 1, antennas, subcarriers], state that: "
            'Recording(channels=x, axes="episode ue antenna subcarrier", order="deepmimo"). If its last two axes are '
            "rows and columns, give the users' sector as zenith_deg and azimuth_deg"
        )
