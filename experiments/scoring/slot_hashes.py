"""Hashes of runs of recorded slots. A checkpoint keeps them to recognise its training data in another file.

A run's signature is a weighted mean of its slots' features. Its hash is that of the grid cell in which the signature
lies, so the data cannot be read back from it.
"""

import numpy as np

from beam_env.sources.copies import FEATURES, RUN_SLOTS, TOLERANCE, cell_hashes, fixed_weights, is_among, nearby_cells

CELL = 10 * TOLERANCE
# The kinds of run: consecutive slots; or slots that change, each with the time for which it lasts.
SLOTS, CHANGES = "slots", "changes"


def hashes_of(signatures: np.ndarray) -> np.ndarray:
    """The distinct hashes of signatures [runs, FEATURES], sorted."""
    ordered = np.sort(cell_hashes(signatures, CELL))  # np.unique is many times slower
    return ordered[np.diff(ordered, prepend=~ordered[:1]) != 0]


def is_known(signatures: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Flags of the signatures that have one of these hashes. One at the border of a cell is looked up on both sides."""
    tried, rows = nearby_cells(signatures, CELL)
    flags = np.zeros(len(signatures), bool)
    flags[rows[is_among(tried, hashes)]] = True
    return flags


def run_hashes(features: np.ndarray, lengths: np.ndarray, by_chance: bool, whole: bool) -> dict[str, np.ndarray]:
    """The hashes of some passes, under the keys KIND-LENGTH.

    Args:
        features: of the passes' slots, one pass after the other.
        lengths: of the passes.
        by_chance: whether slots repeat by chance, so that only slots that change count.
        whole: whether a pass that is shorter than a run counts as one.
    """
    kind = CHANGES if by_chance else SLOTS
    signatures, _ = _runs(features, lengths, kind, RUN_SLOTS)
    found = {f"{kind}-{RUN_SLOTS}": hashes_of(signatures)}
    for length in range(1 + by_chance, RUN_SLOTS if whole else 0):
        short = lengths == length
        signatures, _ = _runs(features[np.repeat(short, lengths)], lengths[short], kind, length)
        found[f"{kind}-{length}"] = hashes_of(signatures)
    return {key: hashes for key, hashes in found.items() if len(hashes)}


def rows_in_known_runs(features: np.ndarray, lengths: np.ndarray, key: str, hashes: np.ndarray) -> np.ndarray:
    """Flags of the slots that lie in a run with one of the hashes."""
    kind, length = key.split("-")
    signatures, spans = _runs(features, lengths, kind, int(length))
    first, last = spans[:, is_known(signatures, hashes)]
    size = len(features) + 1
    return np.cumsum(np.bincount(first, minlength=size) - np.bincount(last + 1, minlength=size))[:-1] > 0


def _runs(features: np.ndarray, lengths: np.ndarray, kind: str, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The signature of every run of this kind and length, and its first and last row [2, runs]."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    rows = np.arange(len(owner))
    if kind == CHANGES and len(owner):
        changes = (np.abs(np.diff(features, axis=0)) > TOLERANCE).any(-1) | (np.diff(owner) != 0)
        rows = np.flatnonzero(np.concatenate([[True], changes]))
    features, owner, durations = features[rows], owner[rows], np.diff(rows, append=len(owner))
    if length > 1:
        # Scaling a channel adds one number to all its features. A single slot keeps its scale, because two users
        # with one path each may differ in nothing else.
        features -= features.mean(-1, keepdims=True)
    first = np.arange(max(len(rows) - length + 1, 0))
    first = first[owner[first] == owner[first + length - 1]]
    weights, duration_weights = fixed_weights(length, 1), fixed_weights(length, 2)
    signatures = np.zeros((len(first), FEATURES))
    for place in range(length):
        signatures += features[first + place] * (weights[place] / np.abs(weights).sum(0))
        if 0 < place < length - 1:  # a copy may be cut within the first or the last slot's duration
            signatures += (durations[first + place, None] - 1) * duration_weights[place]
    last = first + length - 1
    return signatures, np.stack([rows[first], rows[last] + durations[last] - 1])
