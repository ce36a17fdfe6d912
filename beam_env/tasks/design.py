"""Beam design: the base station makes up the vectors that it measures and serves."""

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
        """They serve the best possible vector, which is the channel's first right singular vector."""
        slots = self.cursor[:, SLOT] + self.settings.delay_slots
        channels = self.episodes.channels[np.arange(len(slots)), slots]
        best = channels[:, 0] if channels.shape[1] == 1 else np.linalg.svd(channels, full_matrices=False).Vh[:, 0]
        return _serving(self.settings, best.conj())

    def typical_actions(self, rng: np.random.Generator, steps: int, rows: int) -> np.ndarray:
        """Random vectors, all of which are measured."""
        return rng.uniform(-1, 1, (steps, rows, *self.action_space.shape)).astype(np.float32)


def _serving(settings: Settings, vectors: np.ndarray) -> np.ndarray:
    return design_action(np.zeros((settings.max_probes, settings.num_antennas), np.float32), vectors)
