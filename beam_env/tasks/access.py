"""Initial access: a mobile that has just woken up tries its own beams until it settles on one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from beam_env.array import size_of
from beam_env.kernels.access import access_reset, access_step, access_sweep
from beam_env.kernels.layout import LEVEL_LIMIT, SERVED
from beam_env.settings import Settings
from beam_env.sources.base import Episodes
from beam_env.tasks.base import Task, box
from beam_env.tasks.energy import TRY_MS, energy_uj


class Access(Task):
    """The task of BeamAccess-v0."""

    action_roles = ("the beam", "the settle flag")
    differential = False
    columns = ("access_time_ms", "loss_db", "energy_uj")
    own_metrics = ("access_time_ms", "access_time_p95_ms", "energy_uj", "first_try")
    converged = "after warm-up"
    caption = "after the warm-up slots"

    def __init__(self, settings: Settings, episodes: Episodes) -> None:
        super().__init__(settings, episodes)
        served_level = np.zeros(len(episodes.key))
        self._reset_inputs = (self.rules, self.cursor, self.received, served_level)
        self._step_inputs = (*self.inputs, episodes.slots, episodes.gains, self.action_space.nvec, served_level)

    def reset(self, rows: np.ndarray, obs: np.ndarray) -> None:
        access_reset(*self._reset_inputs, rows, obs)

    def step(self, actions: np.ndarray, obs: np.ndarray, outcome: np.ndarray) -> int:
        return access_step(*self._step_inputs, actions.astype(np.float64, order="C"), obs, outcome)

    def sweep(self, rows: np.ndarray, obs: np.ndarray) -> None:
        access_sweep(*self.inputs, rows, obs)

    @staticmethod
    def spaces(settings: Settings) -> tuple[spaces.Box, spaces.MultiDiscrete]:
        beams = settings.probe_beams
        lowest = [0.0] * 2 * beams + [-LEVEL_LIMIT, 0, 0, 0, -LEVEL_LIMIT]
        return box(lowest, settings), spaces.MultiDiscrete([beams, 2])

    def served(self) -> np.ndarray:
        return self.cursor[:, SERVED] - (self.settings.probe_beams - self.settings.num_narrow)

    def probed(self, actions: np.ndarray) -> np.ndarray:
        return np.arange(self.settings.probe_beams) == actions[:, :1]

    @staticmethod
    def actions_to_serve(settings: Settings, beams: np.ndarray) -> np.ndarray:
        return np.stack([beams + settings.probe_beams - settings.num_narrow, np.ones_like(beams)], -1)

    def typical_actions(self, rng: np.random.Generator, steps: int, rows: int) -> np.ndarray:
        """Three random tries, and then settling on the last."""
        beams = rng.integers(self.settings.num_narrow, size=(steps, rows))
        settle = np.broadcast_to(np.arange(steps)[:, None] % 4 == 3, beams.shape)
        return np.stack([np.where(settle, np.roll(beams, 1, 0), beams), settle], -1)

    @staticmethod
    def first_slots(settings: Mapping[str, Any], lengths: np.ndarray) -> dict[str, Any]:
        return {"ranked": settings["warmup_slots"], "converged": settings["warmup_slots"]}

    @staticmethod
    def own_values(metric: str, probes: np.ndarray, settings: Mapping[str, Any]) -> np.ndarray:
        if metric == "energy_uj":
            return energy_uj(1, size_of(settings.get("antennas", Settings.antennas))) * probes
        return (probes == 1) if metric == "first_try" else TRY_MS * probes
