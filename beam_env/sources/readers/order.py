"""The order of a log's rows, and where its passes start. Nothing here knows about files."""

from typing import Any

import numpy as np

GAP_STEPS = 20


def time_order(passes: np.ndarray, time: np.ndarray | None) -> Any:
    """The index that sorts rows by their pass's number, and then by time."""
    in_order = passes[1:] >= passes[:-1]
    if time is not None:
        in_order &= (time[1:] >= time[:-1]) | (passes[1:] != passes[:-1])
    if in_order.all():
        return slice(None)
    rising = time is None or (time[1:] >= time[:-1]).all()
    order = np.arange(len(passes), dtype=np.int32) if time is None or rising else time.argsort().astype(np.int32)
    # Sorting the pass and the place as one number keeps the order in time, and is far faster than a stable sort.
    keys = passes[order].astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    keys &= 2**32 - 1
    return order[keys]


def changes(values: np.ndarray) -> np.ndarray:
    """Flags of the first entry, and of each that differs from the one before."""
    return np.concatenate([[True], values[1:] != values[:-1]])


def long_gaps(passes: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Flags of the slots that come over `GAP_STEPS` usual steps after the one before them in their pass."""
    steps, inside = np.diff(time, prepend=time[0]), ~changes(passes)
    if not inside.any():
        return inside
    return inside & (steps > (GAP_STEPS + 1e-3) * np.median(steps[inside], overwrite_input=True))
