"""Playing a recording."""

from typing import Any

import numpy as np

from beam_env import codebook
from beam_env.blas import product
from beam_env.errors import InputError
from beam_env.kernels.draws import CARRIER, derive, draw_uniforms
from beam_env.settings import SPLITS, Settings
from beam_env.source import Episodes
from beam_env.traces.opening import open_recording


class RecordedSource:
    """The trajectories of one split. A seed's episodes go through all of them in turn, from a start of its own."""

    count: int | None

    def __init__(self, settings: Settings) -> None:
        self.settings, self.recording = settings, open_recording(settings.keywords())
        starts, lengths, splits = self.recording.trajectories(settings.slots)
        chosen = splits == SPLITS.index(settings.split)
        if not chosen.any():
            raise InputError(
                f"{settings.traces} is too short to have a {settings.split} split: it needs 3 passes, or 10 rows"
            )
        self._starts, self._lengths = starts[chosen], lengths[chosen]
        self.count = len(self._starts)
        if self.recording.kind == "rays":
            self._probe_weights, self._narrow_weights = codebook.weights(settings), codebook.weights(settings, "narrow")

    def _trajectory(self, seeds: Any, numbers: np.ndarray) -> np.ndarray:
        return (np.array([derive(seed, 0) for seed in seeds]) % len(self._starts) + numbers) % len(self._starts)

    def fingerprints(self, seed: int) -> np.ndarray:
        """The fingerprints of this seed's first episodes, which are all the split's trajectories."""
        order = self._trajectory([seed], np.arange(len(self._starts)))
        spans = zip(self._starts[order], self._lengths[order], strict=True)
        return np.array([self.recording.fingerprint(*span) for span in spans], np.int64)

    def fill(self, episodes: Episodes, rows: np.ndarray) -> None:
        s, recording = self.settings, self.recording
        chosen = self._trajectory(episodes.seed[rows].tolist(), episodes.number[rows])
        lengths = episodes.slots[rows] = self._lengths[chosen]
        slots = self._starts[chosen, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        labels = recording.labels[slots]
        if recording.kind == "rays":
            turns = np.empty(slots.shape)
            draw_uniforms(episodes.key[rows], CARRIER, turns)
            scale = 10 ** ((s.tx_power_dbm - s.noise_dbm - s.implementation_loss_db) / 20)
            channel = labels * scale * np.exp(2j * np.pi * turns)[..., None]
            response, powers = (
                product(channel, self._probe_weights),
                np.abs(product(channel, self._narrow_weights)) ** 2,
            )
        else:
            powers = (labels == np.arange(s.narrow_beams)).astype(np.float32) if recording.kind == "indices" else labels
            response = np.sqrt(powers) if recording.sweeps is None else recording.sweeps[slots]
        episodes.response[rows, : lengths.max()] = response
        episodes.gains[rows, : lengths.max()] = powers / powers.max(-1, keepdims=True)
