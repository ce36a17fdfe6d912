"""Cutting a recording into episodes, and splitting those into training, validation and test.

A split that the user states wins. Otherwise passes are split by a hash of their names, and passes that overlap stay
together. One long series, and windows that slide over one, are split in time.
"""

from hashlib import blake2b
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.copies import Overlaps, find_overlaps

TRAIN, VALIDATION, TEST, LEFT_OUT = range(4)
TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1
IN_TIME = "time"  # stands in place of a checksum for the split of one long series


class Stretches(NamedTuple):
    """Parts of a recording that each lie in one split."""

    starts: np.ndarray  # the first row of each
    lengths: np.ndarray
    splits: np.ndarray
    groups: np.ndarray  # stretches that are not independent of each other share a number
    in_time: bool = False  # whether the numbers are instead an order in time, in which neighbours are alike


def split(recording: Recording, seed: int) -> Stretches:
    """The split of a recording for this `split_seed`. It is worked out once."""
    key = ("split", seed)
    if key not in recording.cache:
        recording.cache[key] = _split(recording, seed)
    return recording.cache[key]


def episodes(recording: Recording, seed: int, slots: int, delay: int) -> Stretches:
    """The episodes. A pass is one episode, and a series is cut into episodes of at most `slots`.

    Each pass, and each part of a series, loses its last `delay` slots, which are only scored.
    """
    parts = split(recording, seed)
    lengths = np.maximum(parts.lengths - delay, 0)
    if recording.passes is not None:
        return parts._replace(lengths=lengths, splits=np.where(lengths > 0, parts.splits, LEFT_OUT))
    pieces = []
    for start, length, name in zip(parts.starts, lengths, parts.splits, strict=True):
        count = ceil(length / slots)
        cuts = np.linspace(start, start + length, count + 1).astype(np.int64)
        pieces.append(np.stack([cuts[:-1], np.diff(cuts), np.full(count, name)]))
    starts, lengths, splits = np.hstack(pieces)
    return Stretches(starts, lengths, splits, np.arange(len(starts)), in_time=True)


def split_checksum(recording: Recording, seed: int) -> str:
    """A checksum of which rows lie in which split."""
    parts = split(recording, seed)
    if recording.passes is None and recording.split is None:
        return IN_TIME
    return blake2b(np.stack(parts[:3]).astype("<i8").tobytes(), digest_size=8).hexdigest()


def fingerprints(recording: Recording, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A number for each stretch of rows. Stored results say by these which episodes they were played on."""
    prints = np.empty(len(starts), np.int64)
    for number, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        rows = recording.values[start : start + length]
        if rows.dtype.kind == "f":
            rows = np.rint(rows / rows.max(-1, keepdims=True) * 255).astype(np.uint8)
        prints[number] = int.from_bytes(blake2b(rows.tobytes(), digest_size=8).digest(), signed=True)
    return prints


def held_out_counts(groups: int) -> tuple[int, int]:
    """How many of so many groups of passes are for validation, and how many for the test."""
    return max(round(VALIDATION_SHARE * groups), int(groups > 2)), max(round(TEST_SHARE * groups), 1)


def borders_in_time(count: int) -> np.ndarray:
    """Where each split starts among so many slots or windows, and where the last one ends."""
    return np.array([0, int(count * (1 - TEST_SHARE - VALIDATION_SHARE)), int(count * (1 - TEST_SHARE)), count])


def _split(recording: Recording, seed: int) -> Stretches:
    if recording.split is not None:
        _refuse_seed(recording, seed, "it states its own split")
        return _as_stated(recording, recording.split)
    if recording.passes is None:
        _refuse_seed(recording, seed, "one long series is split in time")
        borders = borders_in_time(len(recording.values))
        return Stretches(borders[:-1], np.diff(borders), np.arange(3), np.arange(3), in_time=True)
    lengths = recording.passes
    starts = np.cumsum(lengths) - lengths
    overlaps, shifts, groups = _linked_passes(recording)
    place = _place_by_name(recording, seed)
    largest = groups == np.bincount(groups).argmax()
    if 2 * largest.sum() > len(lengths):
        times = _start_times(shifts, np.flatnonzero(largest)[place[largest].argmin()])
        if len(np.unique(times[largest])) > 2:
            _refuse_seed(recording, seed, "windows that slide over one series are split in time")
            order = np.lexsort((place, times, largest))
            splits = _split_windows(order, overlaps, np.where(largest, times, np.nan), lengths)
            return Stretches(starts[order], lengths[order], splits[order], np.arange(len(order)), in_time=True)
    lowest = np.full(groups.max() + 1, len(place))
    np.minimum.at(lowest, groups, place)
    groups = lowest.argsort().argsort()[groups]  # now counted in the order of their lowest hashes
    validations, tests = held_out_counts(len(lowest))
    splits = np.searchsorted([len(lowest) - tests - validations, len(lowest) - tests], groups, "right")
    order = np.lexsort((place, groups))
    return Stretches(starts[order], lengths[order], splits[order], groups[order])


def _refuse_seed(recording: Recording, seed: int, cause: str) -> None:
    if seed:
        raise InputError(f"split_seed does not apply to {recording.name}, because {cause}")


def _as_stated(recording: Recording, stated: np.ndarray) -> Stretches:
    """The user's split of each row. A pass is cut where its split changes."""
    owner = np.repeat(np.arange(len(recording)), recording.lengths)
    starts = np.flatnonzero(np.diff(owner, prepend=-1) | np.diff(stated, prepend=stated[0]))
    groups = owner if recording.passes is None else _linked_passes(recording)[2][owner]
    return Stretches(starts, np.diff(starts, append=len(stated)), stated[starts], groups[starts])


def _place_by_name(recording: Recording, seed: int) -> np.ndarray:
    """The place of each pass, when they are ordered by the BLAKE2b hash of "SEED:NAME"."""
    digests = [blake2b(f"{seed}:{name}".encode()).digest() for name in recording.names]
    return np.array(digests).argsort(kind="stable").argsort()


def _linked_passes(recording: Recording) -> tuple[Overlaps, Any, np.ndarray]:
    """The overlaps, a sparse matrix of the links between passes, and the group of each pass.

    Entry [a, b] of the matrix is the number of slots by which pass b starts after pass a, plus a half so that it
    is never zero.
    """
    from scipy.sparse import coo_array, csgraph

    if "links" not in recording.cache:
        count = len(recording)
        stretch, owner, offset = overlaps = find_overlaps(recording.values, recording.lengths)
        _, first, which = np.unique(stretch, return_index=True, return_inverse=True)
        first_owner, shift = owner[first][which], offset[first][which] - offset
        one, other = np.concatenate([[first_owner, owner], [owner, first_owner]], axis=1)
        _, once = np.unique(one * count + other, return_index=True)
        weights = np.concatenate([shift, -shift])[once] + 0.5
        shifts = coo_array((weights, (one[once].astype(np.int32), other[once].astype(np.int32))), (count, count))
        groups = csgraph.connected_components(shifts, directed=False)[1]
        recording.cache["links"] = overlaps, shifts.tocsr(), groups
    return recording.cache["links"]


def _start_times(shifts: Any, first: int) -> np.ndarray:
    """The slot at which each pass of one group starts, counted from the start of its pass `first`."""
    from scipy.sparse import csgraph

    order, parents = csgraph.breadth_first_order(shifts, first)
    times, later = np.zeros(shifts.shape[0]), order[1:]
    if len(later):
        for node, shift in zip(later, shifts[parents[later], later] - 0.5, strict=True):
            times[node] = times[parents[node]] + shift
    return times


def _split_windows(order: np.ndarray, overlaps: Overlaps, times: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The split of each window, along `order`. A window that shares a slot with an earlier split is left out."""
    splits = np.searchsorted(borders_in_time(len(order)), order.argsort(), "right") - 1
    for later in (TEST, VALIDATION):
        earlier = splits < later
        crosses = times < np.nanmax((times + lengths)[earlier], initial=-np.inf)
        shared = np.isin(overlaps.stretch, overlaps.stretch[earlier[overlaps.owner]])
        crosses[overlaps.owner[shared]] = True
        splits[crosses & (splits == later)] = LEFT_OUT
    return splits
