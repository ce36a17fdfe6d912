"""Which passes of a recording hold the same measured slots.

Two passes overlap if they are equal, if one lies inside the other, or if the end of one is the start of the other.
Slots are compared value for value. Best beams and powers in whole dB repeat by chance, so there the shared part
needs `RUN_SLOTS` slots that change.
"""

from typing import NamedTuple

import numpy as np

from beam_env.blas import product

RUN_SLOTS = 8
FEATURES = 6
TOLERANCE = 2e-5  # slots whose values differ by 1e-5 of their size have features this close
_CHUNK_VALUES = 2**17
_HASH_BASE = 0x9E3779B97F4A7C15


class Overlaps(NamedTuple):
    """Stretches of slots that stand in several passes. There is one entry for each place where one stands."""

    stretch: np.ndarray  # a number that is the same for equal stretches
    owner: np.ndarray  # the pass that holds it
    offset: np.ndarray  # the slot of that pass at which it starts


def fixed_weights(rows: int, seed: int) -> np.ndarray:
    """Numbers [rows, FEATURES] between -1 and 1. A bit generator's raw stream is the same in every release of NumPy."""
    return np.random.PCG64(seed).random_raw((rows, FEATURES)) / 2.0**63 - 1


def slot_features(values: np.ndarray, relative: bool = False) -> np.ndarray:
    """A few numbers [rows, FEATURES] for each slot, which stand in for its channel, its powers or its best beam.

    Equal slots have equal features, whatever their carrier phase. Different slots almost never do. With `relative`,
    powers count relative to their slot's strongest, so that their unit does not matter.
    """
    if values.dtype.kind == "i":
        return fixed_weights(int(values.max()) + 1, 0)[values[:, 0]]
    values = values.reshape(len(values), -1)
    weights = fixed_weights(values.shape[1], 0)
    features = np.empty((len(values), FEATURES))
    step = max(_CHUNK_VALUES // values.shape[1], 1)
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        if values.dtype.kind == "c":
            channels = values[rows].astype(complex)
            beam_powers = np.abs(product(channels, np.exp(1j * np.pi * weights))) ** 2
            total_power = np.vecdot(channels, channels).real[:, None]
            features[rows] = np.log(beam_powers + total_power + 1e-300) / 2
        else:
            powers = values[rows] / values[rows].max(-1, keepdims=True) if relative else values[rows]
            log_powers = np.log(np.maximum(powers, 1e-30)).astype(float)
            features[rows] = product(log_powers, weights / np.sqrt(len(weights)))
    return features


def repeats_by_chance(values: np.ndarray) -> bool:
    """Whether the values are best beams, or powers in steps of whole or half dB."""
    if values.dtype.kind != "f":
        return values.dtype.kind == "i"
    sample = values[:: len(values) // 4_096 + 1]
    heard = sample[sample > 0].astype(float)
    steps = 20 * np.log10(heard / heard.max())
    return bool(np.abs(steps - np.rint(steps)).mean() < 0.05)


def mixed(numbers: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each whole number (the last step of SplitMix64)."""
    bits = numbers.astype(np.uint64) + np.uint64(_HASH_BASE)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def cell_hashes(features: np.ndarray, size: float) -> np.ndarray:
    """A hash of the cell in which each row of features lies, on a grid of this size."""
    hashes = np.zeros(len(features), np.uint64)
    for column in features.T:
        hashes = mixed(hashes ^ np.floor(column / size).astype(np.int64).view(np.uint64))
    return hashes


def nearby_cells(features: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """The hashes of all cells within `TOLERANCE` of each row of features, and the row that each belongs to."""
    rows = np.arange(len(features))
    hashes = np.zeros(len(rows), np.uint64)
    for column in features.T:
        values = column[rows]
        low, high = (np.floor((values + side) / size).astype(np.int64) for side in (-TOLERANCE, TOLERANCE))
        at_border = low != high
        cells = np.concatenate([low, high[at_border]]).view(np.uint64)
        hashes = mixed(np.concatenate([hashes, hashes[at_border]]) ^ cells)
        rows = np.concatenate([rows, rows[at_border]])
    return hashes, rows


def slot_numbers(values: np.ndarray) -> np.ndarray:
    """A number for each slot. Slots whose features agree within `TOLERANCE` share one."""
    if values.dtype.kind == "i":
        return values[:, 0].astype(np.int64)
    # Most slots are far from all others. A coarse grid finds the few that need a closer look.
    features, step = slot_features(values), _CHUNK_VALUES // FEATURES
    starts = range(0, len(features), step)
    parts = [nearby_cells(features[start : start + step], 200 * TOLERANCE) for start in starts]
    ordered = np.concatenate([hashes for hashes, _ in parts])
    ordered.sort()
    shared = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    numbers = np.arange(len(features))
    if len(shared):
        is_close = np.zeros(len(features), bool)
        for start, (hashes, rows) in zip(starts, parts, strict=True):
            is_close[start + rows[is_among(hashes, shared)]] = True
        numbers[is_close] = len(features) + _clusters(features[is_close])
    return numbers


def is_among(hashes: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """`np.isin` for known hashes that are sorted already."""
    if not len(ordered):
        return np.zeros(len(hashes), bool)
    return ordered.take(np.searchsorted(ordered, hashes), mode="clip") == hashes


def _clusters(features: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    # Slots in one small cell are equal. Merging them first keeps the search quick when a user stands still.
    _, first, cell = np.unique(cell_hashes(features, TOLERANCE / 2), return_index=True, return_inverse=True)
    tree = KDTree(features[first, :3], balanced_tree=False, compact_nodes=False)
    pairs = tree.query_pairs(TOLERANCE, p=np.inf, output_type="ndarray")
    distance = np.abs(features[first[pairs[:, 0]]] - features[first[pairs[:, 1]]]).max(-1)
    pairs = pairs[distance <= TOLERANCE]
    graph = coo_array((np.ones(len(pairs)), pairs.T), (len(first), len(first)))
    return csgraph.connected_components(graph, directed=False)[1][cell]


class _Stretches:
    """Compares stretches of a sequence of slots in constant time, by a polynomial hash."""

    def __init__(self, slots: np.ndarray) -> None:
        count = len(slots)
        powers = np.cumprod(np.full(count, _HASH_BASE, np.uint64))
        self._inverses = np.cumprod(np.full(count, pow(_HASH_BASE, -1, 2**64), np.uint64))
        self._sums = np.cumulative_sum(mixed(slots) * powers, include_initial=True)
        self._changes = np.cumulative_sum(slots[1:] != slots[:-1], include_initial=True)

    def hashes(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return (self._sums[stops] - self._sums[starts]) * self._inverses[starts]

    def changing_slots(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """The first slot counts, and each later one that differs from the one before."""
        return 1 + self._changes[stops - 1] - self._changes[starts]


def find_overlaps(values: np.ndarray, lengths: np.ndarray) -> Overlaps:
    """The overlaps among passes of these lengths, whose slots stand one after the other in `values`."""
    slots = slot_numbers(values)
    is_repeated = (np.bincount(slots) > 1)[slots]
    if not is_repeated.any():
        return Overlaps(*np.zeros((3, 0), np.int64))
    stretches = _Stretches(slots)
    needed = RUN_SLOTS if repeats_by_chance(values) else 1
    stops = np.cumsum(lengths)
    starts = stops - lengths
    owner = np.repeat(np.arange(len(lengths)), lengths)

    def entries(first: np.ndarray, stop: np.ndarray, fewest: int = needed) -> Overlaps:
        counts = stretches.changing_slots(first, stop) >= fewest
        first, stop = first[counts], stop[counts]
        return Overlaps(stretches.hashes(first, stop), owner[first], first - starts[owner[first]])

    # The end of one pass is the start of another. That includes equal passes.
    rows = np.flatnonzero(is_repeated)
    beginnings = entries(starts[owner[rows]], rows + 1)
    endings = entries(rows, stops[owner[rows]])
    found = [_among(beginnings, endings), _among(endings, beginnings)]

    # One pass lies inside another. Only a pass whose every slot is repeated can.
    may_lie_inside = np.logical_and.reduceat(is_repeated, starts)
    for length in np.unique(lengths[may_lie_inside]):
        inner = starts[may_lie_inside & (lengths == length)]
        places = np.flatnonzero(np.isin(slots, slots[inner], kind="table"))
        places = places[places + length <= stops[owner[places]]]
        found.append(_among(entries(places, places + length), entries(inner, inner + length)))
        if values.dtype.kind == "f" and 1 < length < needed:
            # A short pass in whole dB cannot have enough slots. It is a copy if all of them change and are equal.
            found.append(entries(inner, inner + length, length))
    return Overlaps(*map(np.concatenate, zip(*found, strict=True)))


def _among(entries: Overlaps, others: Overlaps) -> Overlaps:
    """Those entries whose stretch the others have too."""
    kept = np.isin(entries.stretch, others.stretch)
    return Overlaps(*(part[kept] for part in entries))
