"""Beam design: the base station makes up the vectors that it measures and serves."""

from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces

from beam_env import codebook
from beam_env.kernels.design import design_reset, design_step, first_not_finite
from beam_env.kernels.layout import SLOT
from beam_env.kernels.mrt import mrt_powers
from beam_env.observation import design_action
from beam_env.settings import Settings
from beam_env.sources.base import Episodes
from beam_env.tasks.align import Align, observation_space
from beam_env.tasks.base import Task

COMMON_PHASES = 8
SWITCHED_OFF_BELOW = (0, 0.2, 0.35, 0.5, 0.65, 0.8)  # of the mean magnitude


class Design(Align):
    """The task of BeamDesign-v0. Its slots, rounds and observations are those of beam alignment."""

    columns = ("mrt_gain", "gain", "probes", "loss_db")
    own_info = ("mrt_gain",)

    def __init__(self, settings: Settings, episodes: Episodes) -> None:
        Task.__init__(self, settings, episodes)
        self._mrt = np.zeros(episodes.best.shape)
        self._first_inputs = (*self.inputs, np.flatnonzero(codebook.first_probes(settings)))
        scoring = episodes.slots, episodes.channels, episodes.best, self._mrt
        self._later_inputs = (*self._first_inputs, *scoring, np.zeros((2, settings.num_antennas)))
        self._vectors_shape = len(episodes.key), settings.max_probes + 1, 2, settings.num_antennas

    def reset(self, rows: np.ndarray, obs: np.ndarray) -> None:
        mrt_powers(self.episodes.channels, rows, self._mrt)
        design_reset(*self._first_inputs, rows, 0, obs)

    def step(self, actions: np.ndarray, obs: np.ndarray, outcome: np.ndarray) -> int:
        values = np.ascontiguousarray(actions, np.float32)
        invalid = first_not_finite(values.ravel())
        if invalid < 0:
            design_step(*self._later_inputs, values.reshape(self._vectors_shape), obs, outcome)
        return invalid

    def requirement(self, entry: int) -> str:
        return "is a weight, and must be a finite number"

    def sweep(self, rows: np.ndarray, obs: np.ndarray) -> None:
        for slot in range(obs.shape[1]):
            design_reset(*self._first_inputs, rows, slot, obs[:, slot])

    @staticmethod
    def spaces(settings: Settings) -> tuple[spaces.Box, Any]:
        return observation_space(settings), spaces.Box(-1, 1, (2 * (settings.max_probes + 1) * settings.num_antennas,))

    @staticmethod
    def actions_to_serve(settings: Settings, beams: np.ndarray) -> np.ndarray:
        return _serving(settings, codebook.book(settings, "narrow").weights.T[beams])

    def best_actions(self) -> np.ndarray:
        """They serve the best possible vector, which is the channel's first right singular vector.

        With `constant_modulus`, they serve the best that a search finds near that vector.
        """
        slots = self.cursor[:, SLOT] + self.settings.delay_slots
        channels = self.episodes.channels[np.arange(len(slots)), slots]
        best = channels[:, 0] if channels.shape[1] == 1 else np.linalg.svd(channels, full_matrices=False).Vh[:, 0]
        vectors = best.conj()
        return _serving(
            self.settings, _analogue(self.settings, vectors, channels) if self.settings.constant_modulus else vectors
        )

    def typical_actions(self, rng: np.random.Generator, steps: int, rows: int) -> np.ndarray:
        """Random vectors, all of which are measured."""
        return rng.uniform(-1, 1, (steps, rows, *self.action_space.shape)).astype(np.float32)


def _analogue(settings: Settings, vectors: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """The strongest form of each vector [rows, antennas] that an analogue array can set.

    It tries switching the weakest elements off and, before the phases are rounded, turning them all alike.
    """
    magnitudes = np.abs(vectors) / np.abs(vectors).mean(-1, keepdims=True)
    turns = np.arange(COMMON_PHASES) / COMMON_PHASES / 2**settings.phase_bits if settings.phase_bits else [0]
    best, highest = vectors.copy(), np.zeros(len(vectors))
    for least, turn in product(SWITCHED_OFF_BELOW, turns):
        tried = vectors * (magnitudes >= least) * np.exp(2j * np.pi * turn)
        if settings.phase_bits:  # an element whose phase rounds badly adds little
            error = np.angle(codebook.applied(tried, settings) * tried.conj())
            tried = tried * (magnitudes * np.cos(error) >= least)
        weights = codebook.applied(tried, settings)
        power = (np.abs(channels @ weights[..., None]) ** 2).sum((1, 2))
        best[power > highest] = weights[power > highest]
        highest = np.maximum(power, highest)
    return best


def _serving(settings: Settings, vectors: np.ndarray) -> np.ndarray:
    return design_action(np.zeros((settings.max_probes, settings.num_antennas), np.float32), vectors)
