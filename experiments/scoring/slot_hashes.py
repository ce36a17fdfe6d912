"""Hashes of runs of recorded slots. A checkpoint keeps them to recognise its training data in another file.

A run's signature is a weighted mean of its slots' features. Its hash is that of the grid cell in which the signature
lies, so the data cannot be read back from it.
"""

import numpy as np

from beam_env.sources.copies import FEATURES, RUN_SLOTS, TOLERANCE, cell_hashes, fixed_weights, mixed

CELL = 10 * TOLERANCE
# The kinds of run: consecutive slots; slots that change, each with the time for which it lasts; and single slots.
SLOTS, CHANGES, SINGLE = "slots", "changes", "single"


def hashes_of(signatures: np.ndarray) -> np.ndarray:
    """The distinct hashes of signatures [runs, FEATURES]."""
    return np.unique(cell_hashes(signatures, CELL))


def is_known(signatures: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Flags of the signatures that have one of these hashes. One at the border of a cell is looked up on both sides."""
    rows = np.arange(len(signatures))
    tried = np.zeros(len(rows), np.uint64)
    for column in signatures.T:
        low, high = (np.floor((column[rows] + side) / CELL).astype(np.int64) for side in (-TOLERANCE, TOLERANCE))
        both = low != high
        cells = np.concatenate([low, high[both]]).view(np.uint64)
        tried = mixed(np.concatenate([tried, tried[both]]) ^ cells)
        rows = np.concatenate([rows, rows[both]])
    flags = np.zeros(len(signatures), bool)
    flags[rows[np.isin(tried, hashes)]] = True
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


def holds_known_run(features: np.ndarray, lengths: np.ndarray, key: str, hashes: np.ndarray) -> np.ndarray:
    """Flags of the passes that hold a run with one of the hashes. With single slots, all of a pass must be known."""
    if key == SINGLE:
        return np.logical_and.reduceat(is_known(features, hashes), np.cumsum(lengths) - lengths)
    kind, length = key.split("-")
    signatures, owner = _runs(features, lengths, kind, int(length))
    flags = np.zeros(len(lengths), bool)
    flags[owner[is_known(signatures, hashes)]] = True
    return flags


def _runs(features: np.ndarray, lengths: np.ndarray, kind: str, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The signature of every run of this kind and length, and the pass that holds it."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    durations = np.ones(len(owner))
    if kind == CHANGES and len(owner):
        changes = (np.abs(np.diff(features, axis=0)) > TOLERANCE).any(-1) | (np.diff(owner) != 0)
        kept = np.flatnonzero(np.concatenate([[True], changes]))
        features, owner, durations = features[kept], owner[kept], np.diff(kept, append=len(owner))
    first = np.arange(max(len(owner) - length + 1, 0))
    first = first[owner[first] == owner[first + length - 1]]
    weights, duration_weights = fixed_weights(length, 1), fixed_weights(length, 2)
    signatures = np.zeros((len(first), FEATURES))
    for place in range(length):
        signatures += features[first + place] * (weights[place] / np.abs(weights).sum(0))
        if 0 < place < length - 1:  # a copy may be cut within the first or the last slot's duration
            signatures += (durations[first + place, None] - 1) * duration_weights[place]
    return signatures, owner[first]
