"""The batched core of every environment. Each row of the batch plays its own episodes of one source."""

import secrets
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.kernels.layout import OVER, SLOT
from beam_env.kernels.link import next_episodes, observe_context
from beam_env.kernels.mrt import mrt_powers
from beam_env.settings import SPLITS, Settings
from beam_env.sources.base import Source, new_episodes
from beam_env.tasks.base import Task

MEMORY_LIMIT_BYTES = 4 * 2**30


def row_bytes(settings: Settings, channels: bool = False) -> int:
    """The memory that one row of a link takes, with the channel at each element if that is kept."""
    slot_bytes = 8 * settings.probe_beams + 4 * settings.num_narrow + 4 * settings.context_size + 4
    step_bytes = 48 * settings.probe_beams + 256
    if channels or settings.task.designs_beams:
        slot_bytes += 8 * (settings.source.load().taps_of(settings) or 1) * prod(settings.channel_shape)
    if settings.task.designs_beams:
        step_bytes += 32 * (settings.max_probes + 1) * settings.num_antennas  # an action, and its space's bounds
    return (settings.slots + settings.delay_slots) * slot_bytes + step_bytes


class Link:
    """Gathers the probed beams, adds noise, counts probes and scores the served beam, for `rows` episodes at once."""

    def __init__(self, settings: Settings, rows: int, channels: bool = False) -> None:
        if not isinstance(rows, int | np.integer) or rows < 1:
            raise InputError(f"num_envs must be a whole number of at least 1, not {rows!r}")
        needed = int(rows) * row_bytes(settings, channels)
        if needed > MEMORY_LIMIT_BYTES:
            raise InputError(
                f"{rows:,} environments of {settings.slots:,} slots need {needed / 2**30:,.1f} GiB, past the limit "
                f"of {MEMORY_LIMIT_BYTES >> 30} GiB; use fewer environments, slots or beams"
            )
        self.settings = settings
        self.source: Source = settings.source.load()(settings)
        self.all_rows = np.arange(rows)
        self.episodes = new_episodes(settings, rows, self.source.taps, channels or settings.task.designs_beams)
        self.task: Task = settings.task.load()(settings, self.episodes)
        self.cursor = self.task.cursor
        self.observation_space, self.action_space = self.task.observation_space, self.task.action_space
        self.started = False
        self._seeded = np.zeros(rows, bool)
        self._split = SPLITS.index(settings.split)
        self._action_shape = (rows, *self.action_space.shape)
        self._outcome_shape = (4 + len(self.task.own_info), rows)
        self._obs_shape = (rows, *self.observation_space.shape)

    def seed(self, rows: np.ndarray, seeds: Sequence[int | None], numbers: Any = 0) -> None:
        """Make the next episode of each row the one with this seed and number. A seed of None changes nothing."""
        for seed in seeds:
            if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**64):
                raise InputError(f"a seed must be a whole number from 0 to 2**64 - 1, not {seed!r}")
        given = np.array([seed is not None for seed in seeds], bool)
        unsigned = np.array([seed for seed in seeds if seed is not None], np.uint64)
        self.episodes.seed[rows[given]] = unsigned.view(np.int64)
        self.episodes.number[rows[given]] = np.broadcast_to(numbers, given.shape)[given] - 1
        self._seeded[rows[given]] = True

    def new_obs(self) -> np.ndarray:
        """An array for the observations of all rows."""
        return np.empty(self._obs_shape, np.float32)

    def generate_episodes(self, rows: np.ndarray) -> None:
        """Have the source write the next episode of these rows."""
        episodes = self.episodes
        if not self.started:  # random seeds are drawn only now, so that copies of an unused environment differ
            episodes.seed[~self._seeded] = secrets.randbits(63) ^ self.all_rows[~self._seeded]
        next_episodes(self._split, rows, episodes.seed, episodes.number, episodes.key)
        self.source.fill(episodes, rows)

    def reset(self, rows: np.ndarray, obs: np.ndarray) -> None:
        """Start the next episode in these rows, and write their first observations into those rows of `obs`."""
        self.generate_episodes(rows)
        self.start_episodes(rows, obs)

    def start_episodes(self, rows: np.ndarray, obs: np.ndarray) -> None:
        """The second half of `reset`, after `generate_episodes`."""
        self.task.reset(rows, obs)
        if self.settings.context:
            observe_context(rows, self.cursor, self.episodes.context, obs)
        self.started = True

    def step(self, actions: Any, shape: tuple[int, ...] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Play actions of the given shape, [rows, width] by default. Returns obs and the outcome [4 or 5, rows]."""
        try:
            given = np.asarray(actions)
        except ValueError as error:
            raise InputError(f"an action must be a flat list of numbers: {error}") from None
        if given.dtype.kind not in "iufb":
            raise InputError(f"an action must hold real numbers, not values of type {given.dtype}")
        if given.shape != (shape or self._action_shape):
            raise InputError(f"an action must have shape {shape or self._action_shape}, not {given.shape}")
        values = given.reshape(self._action_shape)
        obs, outcome = np.empty(self._obs_shape, np.float32), np.empty(self._outcome_shape)
        invalid = self.task.step(values, obs, outcome)
        if invalid >= 0:
            raise self._invalid_action(values, invalid)
        if self.settings.context:
            observe_context(self.all_rows, self.cursor, self.episodes.context, obs)
        return obs, outcome

    def _invalid_action(self, values: np.ndarray, index: int) -> InputError:
        row, entry = divmod(index, values.shape[1])
        action = f"the action in row {row}" if len(values) > 1 else "the action"
        return InputError(f"entry {entry} of {action} {self.task.requirement(entry)}, not {values[row, entry]:g}")

    def over(self) -> np.ndarray:
        """Whether each row's episode has ended."""
        return self.cursor[:, OVER] > 0

    def beam_gains(self) -> np.ndarray:
        """G_N of every narrow beam in the slot that each row will score next, [rows, N]."""
        return self.episodes.gains[self.all_rows, self.cursor[:, SLOT] + self.settings.delay_slots]

    def best_snr_db(self) -> np.ndarray:
        """The SNR [rows, slots] of the best narrow beam in each slot that is scored, without noise."""
        return 10 * np.log10(np.maximum(self.episodes.best[:, self.settings.delay_slots :], 1e-30))

    def codebook_share(self) -> np.ndarray:
        """The best narrow beam's power over the best possible vector's, [rows, slots] as they are scored.

        G_N times this is `mrt_gain`. The link must keep the channels.
        """
        best, mrt = self.episodes.best, np.empty(self.episodes.best.shape)
        mrt_powers(self.episodes.channels, self.all_rows, mrt)
        return np.divide(best, mrt, np.ones_like(mrt), where=mrt > 0)[:, self.settings.delay_slots :]
