"""The one batched core behind every environment: rows that each play their own episodes of a source."""

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from beam_env import codebook
from beam_env.errors import InputError
from beam_env.kernels import link as kernels
from beam_env.kernels import record
from beam_env.kernels.link import LEVEL_LIMIT, OVER, SLOT
from beam_env.settings import ACCESS, SPLITS, Settings
from beam_env.simulator import Simulator
from beam_env.source import Episodes, Source
from beam_env.traces import RecordedSource

MEMORY_LIMIT_BYTES = 4 * 2**30


def row_bytes(settings: Settings) -> int:
    """The memory that one row of a link takes."""
    return settings.slots * (8 * settings.probe_beams + 4 * settings.narrow_beams) + 48 * settings.probe_beams + 256


def make_spaces(settings: Settings) -> tuple[spaces.Box, spaces.MultiDiscrete]:
    """The observation space and the action space of one row."""
    beams = settings.probe_beams
    if settings.env_id == ACCESS:
        low = [0.0] * 2 * beams + [-LEVEL_LIMIT, 0, 0, 0, -LEVEL_LIMIT]
        sizes = [beams, 2]
    else:
        low = [-1.0] * 2 * beams + [0.0] * beams + [-LEVEL_LIMIT, 0, 0]
        sizes = [2] * beams + [settings.narrow_beams]
    lowest = np.array(low, np.float32)
    return spaces.Box(lowest, np.maximum(1, -lowest)), spaces.MultiDiscrete(sizes)


class Link:
    """Gathers the probed beams, adds noise, counts probes and scores the served beam, for `rows` episodes at once."""

    def __init__(self, settings: Settings, rows: int) -> None:
        if not isinstance(rows, int | np.integer) or rows < 1:
            raise InputError(f"num_envs must be a whole number of at least 1, not {rows!r}")
        if (needed := int(rows) * row_bytes(settings)) > MEMORY_LIMIT_BYTES:
            raise InputError(
                f"{rows:,} environments of {settings.slots:,} slots need {needed / 2**30:,.1f} GiB, past the limit "
                f"of {MEMORY_LIMIT_BYTES >> 30} GiB; use fewer environments, slots or beams"
            )
        self.settings = settings
        self.source: Source = RecordedSource(settings) if settings.traces else Simulator(settings)
        self.observation_space, self.action_space = make_spaces(settings)
        self.all_rows = np.arange(rows)
        self.episodes = episodes = Episodes(
            seed=np.zeros(rows, np.int64),
            number=np.full(rows, -1),
            key=np.zeros(rows, np.int64),
            slots=np.full(rows, settings.slots),
            response=np.zeros((rows, settings.slots, settings.probe_beams), np.complex64),
            gains=np.zeros((rows, settings.slots, settings.narrow_beams), np.float32),
        )
        self.cursor = np.zeros((rows, 5), np.int64)
        self.cursor[:, OVER] = 1
        self.received = np.zeros((rows, settings.probe_beams), np.complex64)  # NaN where not measured
        self.started = False
        self._seeded = np.zeros(rows, bool)
        self._split = SPLITS.index(settings.split)
        self._action_shape = (rows, len(self.action_space.nvec))
        self._obs_shape = (rows, *self.observation_space.shape)
        rules = record(
            probe_cost=settings.probe_cost,
            noise_dbm=settings.noise_dbm,
            slots=settings.slots,
            rounds=settings.rounds,
            adds_noise=settings.source in ("simulator", "rays"),
            has_level=settings.source != "sweeps",
            has_phase=settings.measurement == "complex",
            rsrp=settings.measurement == "rsrp",
            differential=settings.measurement == "rsrp" and settings.env_id != ACCESS,
        )
        shared = (rules, codebook.physical_ids(settings), episodes.key, episodes.response, self.cursor, self.received)
        self._step_inputs: tuple[Any, ...] = (*shared, episodes.slots, episodes.gains, self.action_space.nvec)
        self._access = settings.env_id == ACCESS
        if self._access:
            served_level = np.zeros(rows)
            self._reset_inputs: tuple[Any, ...] = (rules, self.cursor, self.received, served_level)
            self._step_inputs += (served_level,)
        else:
            self._reset_inputs = (*shared, codebook.first_probes(settings).astype(np.float64))

    def seed(self, rows: np.ndarray, seeds: Sequence[int | None], numbers: Any = 0) -> None:
        """Make the next episode of each row the one with this seed and number. A seed of None changes nothing."""
        for seed in seeds:
            if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**64):
                raise InputError(f"a seed must be a whole number from 0 to 2**64 - 1, not {seed!r}")
        given = np.array([seed is not None for seed in seeds], bool)
        self.episodes.seed[rows[given]] = np.array([seed for seed in seeds if seed is not None], np.uint64).view(
            np.int64
        )
        self.episodes.number[rows[given]] = np.broadcast_to(numbers, given.shape)[given] - 1
        self._seeded[rows[given]] = True

    def new_obs(self) -> np.ndarray:
        """An array for the observations of all rows."""
        return np.empty(self._obs_shape, np.float32)

    def reset(self, rows: np.ndarray, obs: np.ndarray) -> None:
        """Start the next episode in these rows, and write their first observations into those rows of `obs`."""
        episodes = self.episodes
        if not self.started:  # drawn this late so that copies of an unused environment differ
            episodes.seed[~self._seeded] = secrets.randbits(63) ^ self.all_rows[~self._seeded]
        kernels.next_episodes(self._split, rows, episodes.seed, episodes.number, episodes.key)
        self.source.fill(episodes, rows)
        reset: Any = kernels.access_reset if self._access else kernels.align_reset
        reset(*self._reset_inputs, rows, obs)
        self.started = True

    def step(self, actions: Any, shape: tuple[int, ...] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Play actions of the given shape, [rows, width] by default. Returns obs and the outcome [4, rows]."""
        try:
            given = np.asarray(actions)
        except ValueError as error:
            raise InputError(f"an action must be a flat list of numbers: {error}") from None
        if given.dtype.kind not in "iufb":
            raise InputError(f"an action must hold whole numbers, not values of type {given.dtype}")
        if given.shape != (shape or self._action_shape):
            raise InputError(f"an action must have shape {shape or self._action_shape}, not {given.shape}")
        values = given.astype(np.float64, order="C").reshape(self._action_shape)
        obs, outcome = np.empty(self._obs_shape, np.float32), np.empty((4, len(values)))
        step: Any = kernels.access_step if self._access else kernels.align_step
        invalid = step(*self._step_inputs, values, obs, outcome)
        if invalid >= 0:
            raise self._invalid_action(values, invalid)
        return obs, outcome

    def _invalid_action(self, values: np.ndarray, index: int) -> InputError:
        row, entry = divmod(index, values.shape[1])
        if self._access:
            role = ("the beam", "the settle flag")[entry]
        else:
            role = "the beam to serve" if entry == values.shape[1] - 1 else "a probe flag"
        return InputError(
            f"entry {entry} of the action{f' in row {row}' if len(values) > 1 else ''} is {role}, and must be a whole "
            f"number from 0 to {self.action_space.nvec[entry] - 1}, not {values[row, entry]:g}"
        )

    def over(self) -> np.ndarray:
        """Whether each row's episode has ended."""
        return self.cursor[:, OVER] > 0

    def beam_gains(self) -> np.ndarray:
        """G_N of every narrow beam in the slot that each row will score next, [rows, N]."""
        return self.episodes.gains[self.all_rows, self.cursor[:, SLOT]]
