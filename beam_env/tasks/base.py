"""The base class of the tasks. A task defines how the rows of a link are stepped, and which slots are scored."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from beam_env import codebook
from beam_env.kernels.compiling import record
from beam_env.kernels.layout import OVER, SERVED, SLOT
from beam_env.positions import LARGEST_CONTEXT
from beam_env.settings import Settings
from beam_env.sources.base import Episodes


class Task:
    """The state of a batch of rows, and the kernels that update it."""

    action_roles: ClassVar[tuple[str, str]]  # for messages: what an action's first entries mean, and its last
    differential: ClassVar[bool]  # whether the beams of an RSRP report are relative to its strongest
    columns: ClassVar[tuple[str, ...]]  # the metrics that a leaderboard shows beside the reward
    own_metrics: ClassVar[tuple[str, ...]] = ()  # those that only this task has
    converged: ClassVar[str]  # names the slots that count as converged, in a heading
    own_info: ClassVar[tuple[str, ...]] = ()  # the keys of `info` for the rows of its outcome after the usual four
    caption: ClassVar[str] = ""  # added to the caption of its leaderboards

    def __init__(self, settings: Settings, episodes: Episodes) -> None:
        self.settings, self.episodes, rows = settings, episodes, len(episodes.key)
        self.observation_space, self.action_space = self.spaces(settings)
        self.cursor = np.zeros((rows, SERVED + 1), np.int64)
        self.cursor[:, OVER] = 1
        self.received = np.zeros((rows, codebook.observed_beams(settings)), np.complex64)  # NaN where not measured
        self.rules = record(
            probe_cost=settings.probe_cost,
            noise_dbm=settings.noise_dbm,
            slots=settings.slots,
            rounds=settings.rounds,
            delay_slots=settings.delay_slots,
            observe_slots=settings.observe_slots or 1,
            predict_slots=settings.predict_slots or 0,
            fixed_probes=settings.fixed_probes,
            constant_modulus=settings.constant_modulus,
            phase_step=2 * np.pi / 2**settings.phase_bits if settings.phase_bits else 0.0,
            adds_noise=settings.adds_noise,
            has_level=settings.source.has_level,
            has_phase=settings.measurement == "complex",
            rsrp=settings.measurement == "rsrp",
            differential=settings.measurement == "rsrp" and self.differential,
            rsrp_error_db=settings.rsrp_error_db,
            rsrp_step_db=settings.rsrp_step_db,
            report_beams=settings.report_beams or self.received.shape[1],
        )
        ids = codebook.book(settings).ids
        self.inputs = (self.rules, ids, episodes.key, episodes.response, self.cursor, self.received)

    def reset(self, rows: np.ndarray, obs: np.ndarray) -> None:
        """Start these rows in slot 1, and write those rows of obs [rows, size]."""
        raise NotImplementedError

    def step(self, actions: np.ndarray, obs: np.ndarray, outcome: np.ndarray) -> int:
        """Play actions [rows, width] of any real type, as `kernels.link` describes."""
        raise NotImplementedError

    def requirement(self, entry: int) -> str:
        """For a message: what this entry of an action is, and must be."""
        sizes = self.action_space.nvec
        role = self.action_roles[-1 if entry == len(sizes) - 1 else 0]
        return f"is {role}, and must be a whole number from 0 to {sizes[entry] - 1}"

    def sweep(self, rows: np.ndarray, obs: np.ndarray) -> None:
        """Write each slot's observation of the first probes to these rows of obs [rows, slots, size]."""
        raise NotImplementedError

    @staticmethod
    def spaces(settings: Settings) -> tuple[spaces.Box, Any]:
        """The observation space and the action space of one row."""
        raise NotImplementedError

    def served(self) -> np.ndarray:
        """The narrow beam [rows] that each row served last; negative for a wider one."""
        raise NotImplementedError

    def probed(self, actions: np.ndarray) -> np.ndarray:
        """Flags [rows, P] of the beams that these actions measure in the current slot, and not in the next one."""
        return np.zeros(self.received.shape, bool)

    @staticmethod
    def actions_to_serve(settings: Settings, beams: np.ndarray) -> np.ndarray:
        """The actions that serve these narrow beams, and measure as little as the task allows."""
        raise NotImplementedError

    def best_actions(self) -> np.ndarray:
        """The oracle's actions: they serve the best beam of the slot that each row scores next."""
        slots = self.cursor[:, SLOT] + self.settings.delay_slots
        return self.actions_to_serve(self.settings, self.episodes.gains[np.arange(len(slots)), slots].argmax(-1))

    def typical_actions(self, rng: np.random.Generator, steps: int, rows: int) -> np.ndarray:
        """Actions [steps, rows, width] that cost the link as much as an agent's would, for timing it."""
        raise NotImplementedError

    @staticmethod
    def first_slot_allowance(settings: Settings) -> int:
        """The probes that slot 1 may take under any budget."""
        return settings.probe_beams

    @staticmethod
    def first_slots(settings: Mapping[str, Any], lengths: np.ndarray) -> dict[str, Any]:
        """For episodes of these lengths: the first slot that is `ranked`, and the first that counts as `converged`."""
        raise NotImplementedError

    @staticmethod
    def own_values(metric: str, probes: np.ndarray, settings: Mapping[str, Any]) -> np.ndarray:
        """The value in each slot of one of `own_metrics`."""
        raise KeyError(metric)


def box(lowest: list[float], settings: Settings) -> spaces.Box:
    """The space of observations from `lowest` up to max(1, -lowest), followed by the context."""
    low = np.array(lowest + [-LARGEST_CONTEXT] * settings.context_size, np.float32)
    return spaces.Box(low, np.maximum(1, -low))
