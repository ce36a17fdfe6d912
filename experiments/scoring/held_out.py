"""Keeping an agent's training data out of its scores.

A checkpoint keeps *training checksums*, named DATA-SPLIT.PART after the checksums of a recording and of its split.
The part `rows` lists the rows that were trained on, `single` has hashes of their slots, and the other parts have
hashes of runs of slots.
"""

from functools import cache

import numpy as np

from beam_align.experiments import migrations
from beam_align.experiments.scoring import slot_hashes
from beam_env import Settings
from beam_env.sources import copies, splits
from beam_env.sources.recorded import Recorded, rows_of

ROWS, SINGLE = "rows", "single"
FEWEST_VALUES = 8  # a single slot with fewer could be guessed from its hash, or be equal to another by chance


def training_checksums(settings: Settings) -> dict[str, np.ndarray]:
    """The checksums of the training split. A simulator needs none, because its splits never meet."""
    if (recording := settings.source.recording) is None:
        return {}
    parts = splits.split(recording, settings.split_seed)
    trained = parts.splits == splits.TRAIN
    starts, lengths = parts.starts[trained], parts.lengths[trained]
    rows = rows_of(starts, lengths)
    features = copies.slot_features(recording.values, relative=True)[rows]
    by_chance = copies.repeats_by_chance(recording.values)
    found = slot_hashes.run_hashes(features, lengths, by_chance, whole=settings.source.has_gains)
    if not by_chance:
        values = recording.values.reshape(len(recording.values), -1)
        heard = np.concatenate([np.count_nonzero(part, -1) for part in np.array_split(values, 64)])[rows]
        found[SINGLE] = slot_hashes.hashes_of(features[heard >= FEWEST_VALUES])
    found[ROWS] = np.column_stack([starts, lengths])
    name = f"{recording.checksum}-{splits.split_checksum(recording, settings.split_seed)}"
    return {f"{name}.{part}": array for part, array in found.items()}


def trained_on(source: Recorded, checksums: dict[str, np.ndarray]) -> np.ndarray:
    """Flags of the source's episodes that hold training data.

    On the recording that was trained on, the rows say it exactly. On another one, the hashes do.
    """
    recording = source.recording
    features = cache(lambda: copies.slot_features(recording.values, relative=True))
    is_trained = migrations.trained_rows(source.settings, checksums)
    is_known_alone = np.zeros_like(is_trained)
    for key, array in checksums.items():
        name, _, part = key.partition(".")
        if migrations.is_old_checksum(key):
            continue
        if name.startswith(recording.checksum):
            if part == ROWS:
                is_trained[rows_of(*array.T)] = True
        elif part == SINGLE:
            is_known_alone |= slot_hashes.is_known(features(), array)
        elif part != ROWS:
            is_trained |= slot_hashes.rows_in_known_runs(features(), recording.lengths, part, array)
    lengths = source.lengths + source.settings.delay_slots
    rows, starts = rows_of(source.starts, lengths), np.cumsum(lengths) - lengths
    return np.logical_or.reduceat(is_trained[rows], starts) | np.logical_and.reduceat(is_known_alone[rows], starts)
