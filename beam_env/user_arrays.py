"""From the arrays that a user gives to a `Recording`, in any order of axes, to one row for each slot."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from beam_env.array import ORDERS, Array, Shape, shape_of, size_of, turned
from beam_env.errors import InputError, shown
from beam_env.positions import LARGEST_CONTEXT

SIZE_LIMIT_BYTES = 2 * 2**30
MOST_ANTENNAS, MOST_USER_ANTENNAS, MOST_USER_BEAMS = 1_024, 256, 1_024
MOST_RECORDED_PAIRS = 32_768  # more than can be served, because each beam may be heard through its best pair
SPLIT_WORDS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
# The axes that each kind of data may have, in the order in which they are put.
AXES = {
    "channels": ("episode", "slot", "path", "tap", "subcarrier", "ue", "row", "column", "antenna"),
    "powers": ("episode", "slot", "tap", "subcarrier", "beam", "ue"),
    "best_beams": ("episode", "slot"),
}
_USUAL_AXES = {"channels": "episode slot antenna", "powers": "episode slot beam", "best_beams": "episode slot"}
_NUMBERS = {"channels": ("c", "complex"), "powers": ("fiu", "real"), "best_beams": ("iuf", "whole")}


def check_size(size: float, name: object) -> None:
    """Refuse data that is too large, before its memory is taken."""
    if size > SIZE_LIMIT_BYTES:
        raise InputError(f"{name} holds {size / 2**30:,.1f} GiB, past the limit of {SIZE_LIMIT_BYTES >> 30} GiB")


def to_numpy(name: str, value: Any) -> np.ndarray:
    """A NumPy array, a torch tensor or nested lists as an array. Masked entries become NaN."""
    try:
        if hasattr(value, "requires_grad"):
            is_bfloat16 = "bfloat16" in str(value.dtype)  # which NumPy lacks
            return (value.float() if is_bfloat16 else value).numpy(force=True)
        return np.where(value.mask, np.nan, value.data) if np.ma.is_masked(value) else np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of one shape: {error}") from None


def blocks_of(name: str, value: Any, axes: str | Sequence[str] | None) -> list[np.ndarray]:
    """Views of the data with all the axes in `AXES[name]`: one view of an array, or one for each item of a list."""
    names = _axis_names(name, _USUAL_AXES[name] if axes is None else axes)
    of_item = names[1:] if names[0] == "episode" else names
    is_list = isinstance(value, list | tuple) and len(value) > 0 and "episode" not in of_item
    if is_list and to_numpy(f"{name}[0]", value[0]).ndim == len(of_item):
        blocks = [_arranged(name, f"{name}[{number}]", item, of_item) for number, item in enumerate(value)]
        for number, block in enumerate(blocks):
            if block.shape[2:] != blocks[0].shape[2:]:
                raise InputError(f"{name}[{number}] and {name}[0] may differ in their number of slots only")
        return blocks
    array = to_numpy(name, value)
    is_series = axes is None and name == "best_beams" and array.ndim == 1
    return [_arranged(name, name, array, ["slot"] if is_series else names)]


def lengths_of(blocks: list[np.ndarray]) -> np.ndarray:
    """The number of slots in each episode."""
    return np.repeat([block.shape[1] for block in blocks], [len(block) for block in blocks])


def _allowed_axes(name: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*AXES[name], "ue", "_")))


def _axis_names(name: str, axes: str | Sequence[str]) -> list[str]:
    is_list = isinstance(axes, list | tuple) and all(isinstance(axis, str) for axis in axes)
    names = axes.replace(",", " ").split() if isinstance(axes, str) else list(axes) if is_list else []
    allowed = _allowed_axes(name)
    if not names or not set(names) <= set(allowed):
        raise InputError(f"axes must name each axis of {name} with one of {', '.join(allowed)}; not {shown(axes)}")
    for axis, count in Counter(names).items():
        if count > 1 and axis != "_":
            raise InputError(f"axes names {axis} twice")
    of_beams = {"antenna", "row", "column", "beam"}.intersection(names)
    if name == "channels" and of_beams not in ({"antenna"}, {"row", "column"}):
        raise InputError(f"axes must name either antenna, or row and column; not {shown(axes)}")
    if name == "powers" and not of_beams:
        raise InputError(f"axes must name the axis beam; not {shown(axes)}")
    return names


def _arranged(name: str, label: str, value: Any, names: list[str]) -> np.ndarray:
    array = to_numpy(label, value)
    kinds, numbers = _NUMBERS[name]
    if array.dtype.kind not in kinds:
        raise InputError(f"{label} must hold {numbers} numbers, not values of type {array.dtype}")
    if array.ndim != len(names) or not array.size:
        raise InputError(
            f"{label} has shape {array.shape}, which does not fit the axes {' '.join(names)!r}. Name each of its "
            f"axes with axes=, from: {', '.join(_allowed_axes(name))}"
        )
    for axis, length in zip(names, array.shape, strict=True):
        if axis not in AXES[name] and length > 1:
            raise InputError(f"axes: {axis} stands for an axis of length 1, but {label} has length {length} there")
    kept = [axis for axis in names if axis in AXES[name]]
    missing = [axis for axis in AXES[name] if axis not in kept]
    array = array.squeeze(tuple(place for place, axis in enumerate(names) if axis not in kept))
    array = array.reshape(*array.shape, *[1] * len(missing))
    return array.transpose([(kept + missing).index(axis) for axis in AXES[name]])


def grid_of(name: str, value: Any, most: int) -> Shape:
    """A number of antennas or beams, or their (rows, columns). A single row is a number."""
    sides = to_numpy(name, value)
    if sides.dtype.kind not in "iu" or sides.shape not in ((), (2,)) or sides.min() < 1 or not 1 < sides.prod() <= most:
        raise InputError(f"{name} must be a number or (rows, columns), 2 to {most:,} in all, not {shown(value)}")
    rows, columns = (1, int(sides)) if sides.ndim == 0 else sides.tolist()
    return columns if rows == 1 else (rows, columns)


def fixed_beams(label: object, beams: int, user_beams: int) -> dict[str, int]:
    """The settings that a recording of so many beams at each end fixes."""
    if user_beams == 1:
        return {"narrow_beams": beams}
    if user_beams > MOST_USER_BEAMS or beams * user_beams > MOST_RECORDED_PAIRS:
        raise InputError(
            f"{label} has {beams:,} x {user_beams:,} beam pairs, past the limit of {MOST_RECORDED_PAIRS:,}, or of "
            f"{MOST_USER_BEAMS:,} beams at the user"
        )
    return {"narrow_beams": beams, "ue_beams": user_beams}


def channel_rows(
    blocks: list[np.ndarray], antennas: Any, ue_antennas: Any, order: str
) -> tuple[np.ndarray, Shape, Shape]:
    """Channels as `Recording.values` holds them, and the shapes of the base station's array and of the user's."""
    if not isinstance(order, str) or order not in ORDERS:
        raise InputError(f"order must be one of {', '.join(ORDERS)}, not {shown(order)}")
    taps, subcarriers, receivers, rows, columns, listed = blocks[0].shape[3:]
    found = grid_of("the antennas of channels", (rows, columns * listed), MOST_ANTENNAS)
    shape = found if antennas is None else grid_of("antennas", antennas, MOST_ANTENNAS)
    if size_of(shape) != size_of(found) or (listed == 1 and shape != found):
        raise InputError(f"antennas is {shape}, but channels has {found} antennas")
    user = _user_shape(receivers, ue_antennas)
    user_order = Array(*shape_of(user)).from_order(np.arange(receivers), order).ravel()
    count = int(lengths_of(blocks).sum())
    check_size(8.0 * count * taps * subcarriers * receivers * size_of(shape), "channels")
    values = np.empty((count, taps, subcarriers, receivers, *shape_of(shape)), np.complex64)
    start = 0
    for block in blocks:
        summed = block[:, :, 0] if block.shape[2] == 1 else block.sum(2)  # the paths' amplitudes add
        if listed == 1:
            grid = turned(summed[..., 0], order)
        else:
            grid = Array(*shape_of(shape)).from_order(summed[..., 0, 0, :], order)
        stop = start + prod(block.shape[:2])
        with np.errstate(over="ignore"):  # it is refused as not finite
            for ours, theirs in enumerate(user_order):
                values[start:stop].reshape(grid.shape)[..., ours, :, :] = grid[..., theirs, :, :]
        start = stop
    if subcarriers > 1:
        values /= np.float32(subcarriers**0.5)  # so that their powers, added as those of taps are, give the mean
    if receivers > 1:
        return values.reshape(count, taps * subcarriers, receivers, -1), shape, user
    wideband = (taps * subcarriers,) if taps * subcarriers > 1 else ()
    return values.reshape(count, *wideband, -1), shape, user


def _user_shape(found: int, stated: Any) -> Shape:
    """The user's array, whose elements are the `found` entries of the axis ue."""
    if found == 1 and (stated is None or np.prod(to_numpy("ue_antennas", stated)) == 1):
        return 1
    shape = grid_of("ue_antennas", found if stated is None else stated, MOST_USER_ANTENNAS)
    if size_of(shape) != found:
        raise InputError(f"ue_antennas is {shape}, but channels has {found} on its axis ue")
    return shape


def power_rows(blocks: list[np.ndarray], unit: Any) -> np.ndarray:
    """Linear powers, float32 [rows, beams * U], with 0 for an unheard beam."""
    if not isinstance(unit, str) or unit.lower() not in ("db", "linear"):
        raise InputError(f"unit must say whether the powers are 'db' or 'linear', not {shown(unit)}")
    beams = prod(blocks[0].shape[-2:])
    count = int(lengths_of(blocks).sum())
    check_size(4.0 * count * beams, "powers")
    values = np.empty((count, beams), np.float32)
    start = 0
    for block in blocks:
        axis = 0 if len(block) > 1 else 1  # along which it is converted, a small part at a time
        for part in np.array_split(block, min(block.size // 2**18 + 1, block.shape[axis]), axis):
            linear = part.astype(float)
            with np.errstate(over="ignore"):  # it is refused as too large
                if unit.lower() == "db":
                    linear = 10 ** (linear / 10)
                elif (linear < 0).any():
                    raise InputError(f"powers holds {np.nanmin(linear):g}, which is no linear power; check unit")
                stop = start + prod(part.shape[:2])
                linear = np.fmax(linear, 0).reshape(stop - start, -1, beams)  # fmax turns NaN into 0
                values[start:stop] = linear[:, 0] if linear.shape[1] == 1 else linear.sum(1) / part.shape[3]
            start = stop
    return values


def index_rows(blocks: list[np.ndarray], beams: int) -> np.ndarray:
    """Best beams, int16 [rows, 1]."""
    values = np.concatenate([block.ravel() for block in blocks])
    is_beam = (values >= 0) & (values < beams) & (values == np.floor(values))
    if not is_beam.all():
        raise InputError(f"best_beams must be whole numbers from 0 to {beams - 1}, not {values[is_beam.argmin()]:g}")
    return values.astype(np.int16)[:, None]


def context_rows(context: Any, lengths: np.ndarray) -> np.ndarray:
    """Side information, float32 [rows, values]. An axis of episodes or slots may be left out where it has length 1."""
    if isinstance(context, list | tuple) and len(context) == len(lengths) and np.ptp(lengths):
        parts = [context_rows(item, length[None]) for item, length in zip(context, lengths, strict=True)]
        if len({part.shape[1] for part in parts}) > 1:
            raise InputError("context must have the same number of values in every episode")
        return np.concatenate(parts)
    array = to_numpy("context", context)
    wanted = [len(lengths), int(lengths.max())]
    fits = array.ndim > 1 and [size for size in array.shape[:-1] if size != 1] == [size for size in wanted if size != 1]
    if not fits or not array.size or np.ptp(lengths):
        raise InputError(
            f"context must have shape [{wanted[0]} episodes, {wanted[1]} slots, values], or be a list with an array "
            f"[slots, values] for each episode; it has shape {array.shape}"
        )
    if array.dtype.kind not in "fiub" or not (np.abs(array) <= LARGEST_CONTEXT).all():
        raise InputError(f"context must hold real numbers within {LARGEST_CONTEXT:,.0f} of 0, and no NaN")
    return array.reshape(-1, array.shape[-1]).astype(np.float32)


def episode_names(names: Any, episodes: int) -> list[str]:
    """A different name for each episode."""
    texts = [unicodedata.normalize("NFC", text) for text in _texts("names", names, episodes)]
    name, count = Counter(texts).most_common(1)[0]
    if count > 1:
        raise InputError(f"names must differ, but {name!r} names {count} episodes. To keep them together, give split")
    return texts


def episode_splits(split: Any, episodes: int) -> np.ndarray:
    """The split of each episode, as an index into SPLITS. One word stands for all episodes."""
    words = [split] * episodes if isinstance(split, str) else _texts("split", split, episodes)
    splits = np.array([SPLIT_WORDS.get(word.lower(), -1) for word in words], np.int8)
    if (splits < 0).any():
        raise InputError(f"split must be train, validation or test for each episode, not {words[splits.argmin()]!r}")
    return splits


def _texts(name: str, value: Any, episodes: int) -> list[str]:
    array = to_numpy(name, value)
    if array.shape != (episodes,):
        raise InputError(f"{name} must have one entry for each of the {episodes:,} episodes, not shape {array.shape}")
    if array.dtype.kind == "f":
        return [f"{number:.15g}" for number in array.tolist()]
    return [item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item) for item in array.tolist()]
