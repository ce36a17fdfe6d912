"""A recording's identity, its episodes, and their fixed split into training, validation and test."""

from collections.abc import Callable
from functools import wraps
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from beam_env.sources import overlap
from beam_env.sources.readers.recording import Recording

TRAIN, VALIDATION, TEST, LEFT_OUT = range(4)
TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1


class Trajectories(NamedTuple):
    """The episodes of a recording."""

    starts: np.ndarray  # first row of each
    lengths: np.ndarray  # the slots that are played
    splits: np.ndarray
    groups: np.ndarray  # episodes that share slots share a number
    in_time: bool = False  # whether, instead, the numbers are an order in time, in which neighbours are alike


def _once[Found](find: Callable[[Recording], Found]) -> Callable[[Recording], Found]:
    """Keep what is found with the recording, for as long as that lives."""

    @wraps(find)
    def cached(recording: Recording) -> Any:
        if find.__name__ not in vars(recording):
            vars(recording)[find.__name__] = find(recording)
        return vars(recording)[find.__name__]

    return cached


@_once
def checksum(recording: Recording) -> str:
    """Of all that was read, whatever the file's name or layout."""
    digest = blake2b(f"{recording.kind} {recording.values.shape}".encode(), digest_size=8)
    for array in (recording.values, recording.sweeps, recording.passes is not None and recording.passes.astype("<i8")):
        if isinstance(array, np.ndarray):
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@_once
def sketch(recording: Recording) -> overlap.Sketch:
    """Its slots, in the form in which they are known again."""
    passes = recording.passes
    return overlap.sketch(recording.values, np.array([len(recording.values)]) if passes is None else passes)


def fingerprints(recording: Recording, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A number for each stretch of rows, which is the same for a copy of the whole stretch."""
    prints = np.empty(len(starts), np.int64)
    for number, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        rows = recording.values[start : start + length]
        if rows.dtype.kind == "f":
            rows = np.rint(rows / rows.max(-1, keepdims=True) * 255).astype(np.uint8)
        prints[number] = int.from_bytes(blake2b(rows.tobytes(), digest_size=8).digest(), signed=True)
    return prints


def split(recording: Recording, slots: int, delay: int) -> Trajectories:
    """The passes, split once and for all; or one series, split in time and cut to at most `slots`.

    Each pass, and each part of a series, loses its last `delay` slots, which are only scored.
    """
    if recording.passes is not None:
        passes = _split_passes(recording)
        splits = np.where(passes.lengths > delay, passes.splits, LEFT_OUT)
        return passes._replace(lengths=passes.lengths - delay, splits=splits)
    pieces, borders = [], _borders(len(recording.values))
    for part in (TRAIN, VALIDATION, TEST):
        first, last = borders[part], max(borders[part + 1] - delay, borders[part])
        cuts = np.linspace(first, last, -((first - last) // slots) + 1).astype(np.int64)
        pieces.append(np.stack([cuts[:-1], np.diff(cuts), np.full(len(cuts) - 1, part)]))
    starts, lengths, splits = np.hstack(pieces)
    return Trajectories(starts, lengths, splits, np.arange(len(starts)), True)


def _borders(count: int) -> list[int]:
    return [0, int(count * (1 - TEST_SHARE - VALIDATION_SHARE)), int(count * (1 - TEST_SHARE)), count]


@_once
def _split_passes(recording: Recording) -> Trajectories:
    from scipy.sparse import csgraph

    assert recording.passes is not None
    lengths, count = recording.passes, len(recording.passes)
    starts = np.cumsum(lengths) - lengths
    prints = fingerprints(recording, starts, lengths)
    evidence = [(prints, np.arange(count)), *overlap.shared(sketch(recording))]
    graph = _graph(evidence, count)
    groups_count, groups = csgraph.connected_components(graph, directed=False)
    largest = groups == np.bincount(groups).argmax()
    if 2 * largest.sum() > count and len(np.unique(prints[largest])) > 2:
        # Windows that slide over one series: they are split along their chain, less those that cross a border.
        place = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)[::-1].argsort()
        splits = np.searchsorted(_borders(count), place, "right") - 1
        for later in (TEST, VALIDATION):
            for numbers, owner in evidence:
                crossing = (splits[owner] == later) & np.isin(numbers, numbers[splits[owner] < later])
                splits[owner[crossing]] = LEFT_OUT
        return Trajectories(starts, lengths, splits, place, True)
    groups = np.unique(groups, return_index=True)[1].argsort().argsort()[groups]  # in the order of first appearance
    tests = max(round(TEST_SHARE * groups_count), 1)
    validations = max(round(VALIDATION_SHARE * groups_count), groups_count > 2)
    # A bit generator's raw stream is the same in every release of NumPy.
    place = np.random.PCG64(0).random_raw(groups_count).argsort().argsort()
    splits = np.select([place < tests, place < tests + validations], [TEST, VALIDATION], TRAIN)
    return Trajectories(starts, lengths, splits[groups], groups)


def _graph(evidence: list[tuple[np.ndarray, np.ndarray]], count: int) -> Any:
    """Links each pass to the first that holds one of its slots."""
    from scipy.sparse import coo_array

    links = []
    for numbers, owner in evidence:
        _, first, which = np.unique(numbers, return_index=True, return_inverse=True)
        links.append(np.stack([owner, owner[first][which]])[:, owner != owner[first][which]])
    one, other = np.hstack(links).astype(np.int32)
    graph = coo_array((np.ones(len(one)), (one, other)), (count, count))
    return (graph + graph.T).tocsr()
