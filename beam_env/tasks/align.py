"""Beam alignment: the base station picks the beams to measure, and the beam to serve."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from beam_env import codebook
from beam_env.kernels.align import align_reset, align_step, align_sweep
from beam_env.kernels.layout import LEVEL_LIMIT, SERVED
from beam_env.observation import align_action
from beam_env.settings import Settings
from beam_env.sources.base import Episodes
from beam_env.tasks.base import Task, box

FIRST_SWEEP = 16  # the probes that slot 1 may always take; with beam pairs, on each of the user's beams


def observation_space(settings: Settings) -> spaces.Box:
    """The observations: the real parts, the imaginary parts, the flags, and three scalars."""
    beams = codebook.observed_beams(settings)
    return box([-1.0] * 2 * beams + [0.0] * beams + [-LEVEL_LIMIT, 0, 0], settings)


class Align(Task):
    """The task of BeamAlign-v0 and BeamAlign3GPP-v0."""

    action_roles = ("a probe flag", "the beam to serve")
    differential = True
    converged = "2nd half"
    columns: ClassVar[tuple[str, ...]] = ("gain", "gain_converged", "probes", "loss_db", "top1")

    def __init__(self, settings: Settings, episodes: Episodes) -> None:
        super().__init__(settings, episodes)
        first_probes, listed = codebook.first_probes(settings), np.empty((3, settings.probe_beams), np.int64)
        self._reset_inputs = (*self.inputs, first_probes.astype(np.float64), listed)
        self._step_inputs = (
            *self._reset_inputs,
            episodes.slots,
            episodes.gains,
            self.action_space.nvec,
        )

    def reset(self, rows: np.ndarray, obs: np.ndarray) -> None:
        align_reset(*self._reset_inputs, rows, obs)

    def step(self, actions: np.ndarray, obs: np.ndarray, outcome: np.ndarray) -> int:
        return align_step(*self._step_inputs, actions.astype(np.float64, order="C"), obs, outcome)

    def sweep(self, rows: np.ndarray, obs: np.ndarray) -> None:
        *_, first_probes, listed = self._reset_inputs
        align_sweep(*self.inputs, first_probes, np.empty_like(listed), rows, obs)  # several threads may sweep at once

    @staticmethod
    def spaces(settings: Settings) -> tuple[spaces.Box, Any]:
        return observation_space(settings), spaces.MultiDiscrete([2] * settings.probe_beams + [settings.num_narrow])

    def served(self) -> np.ndarray:
        return self.cursor[:, SERVED]

    @staticmethod
    def actions_to_serve(settings: Settings, beams: np.ndarray) -> np.ndarray:
        return align_action(np.zeros(settings.probe_beams, bool), beams)

    def typical_actions(self, rng: np.random.Generator, steps: int, rows: int) -> np.ndarray:
        """The first probes, and a random beam."""
        beams = rng.integers(self.settings.num_narrow, size=steps * rows)
        return align_action(codebook.first_probes(self.settings), beams).reshape(steps, rows, -1)

    @staticmethod
    def first_slot_allowance(settings: Settings) -> int:
        if not settings.source.has_array:
            return settings.probe_beams
        return max(FIRST_SWEEP, settings.num_wide) * settings.pairs_per_beam

    @staticmethod
    def first_slots(settings: Mapping[str, Any], lengths: np.ndarray) -> dict[str, Any]:
        return {"ranked": 0, "converged": lengths // 2}
