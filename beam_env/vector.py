"""The native batched Gymnasium environments: all rows of a link."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from beam_env.env import RENDERING, make_viewer
from beam_env.errors import InputError, unknown
from beam_env.kernels.layout import CHARGED, GAIN, MRT_GAIN, REWARD, SCORED
from beam_env.link import Link
from beam_env.resolve import make_settings
from beam_env.settings import Settings
from beam_env.tasks.catalogue import ACCESS, ALIGN, ALIGN_3GPP, DESIGN


class LinkVectorEnv(VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """`num_envs` environments that are stepped in one call.

    Row i of a batch reset with seed s plays the episodes of a single environment reset with s + i. The option
    `episodes`, a number for each row, instead gives row i episode `episodes[i]` of seed s. With autoreset
    disabled, a row whose episode has ended waits until it is reset.
    """

    metadata = RENDERING | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    env_id: str

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        resolved: Settings | None = None,
        keeps_channels: bool = False,
        **settings: Any,
    ) -> None:
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            raise unknown("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode]) from None
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = render_mode
        self.settings = resolved.replace(**settings) if resolved else make_settings(self.env_id, **settings)
        self.link = Link(self.settings, num_envs, keeps_channels)
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = self.link.observation_space, self.link.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._obs = self.link.new_obs()
        self._viewer = make_viewer(render_mode, self.link)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        options = options or {}
        if unknown_options := options.keys() - {"reset_mask", "episodes"}:
            raise unknown("reset option", unknown_options.pop(), ["reset_mask", "episodes"])
        mask = self._per_row("reset_mask", options.get("reset_mask", np.ones(self.num_envs, bool)), "b")
        if not (self.link.started or mask.all()):
            raise ResetNeeded("the first reset must include every row")
        rows = np.flatnonzero(mask)
        numbers = self._per_row("episodes", options.get("episodes", np.zeros(self.num_envs, int)), "iu")
        if "episodes" in options and not isinstance(seed, int | np.integer):
            raise InputError("the option `episodes` needs one whole number as the seed")
        if isinstance(seed, int | np.integer):
            seeds = [int(seed) if "episodes" in options else int(seed) + row for row in rows.tolist()]
            self.link.seed(rows, seeds, numbers[rows].astype(np.int64))
            super().reset(seed=int(seed))
        elif isinstance(seed, Sequence | np.ndarray) and len(seed) == self.num_envs:
            self.link.seed(rows, [seed[row] for row in rows.tolist()])
        elif seed is not None:
            raise InputError(f"seed must be a whole number or a list of {self.num_envs}, not {seed!r}")
        self.link.reset(rows, self._obs)
        return self._obs.copy(), {}

    def _per_row(self, name: str, value: Any, kinds: str) -> np.ndarray:
        array = np.asarray(value)
        if array.shape != (self.num_envs,) or array.dtype.kind not in kinds:
            raise InputError(f"{name} must hold {self.num_envs} {'bools' if kinds == 'b' else 'whole numbers'}")
        return array

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        link = self.link
        if not link.started:
            raise ResetNeeded("call reset() before the first step")
        already_ended = link.over()
        obs, outcome = (self._viewer or link).step(actions)
        terminated = link.over()
        values = {"gain": outcome[GAIN], "probes": outcome[CHARGED].astype(np.int64), "scored": outcome[SCORED] > 0}
        values.update(zip(link.task.own_info, outcome[MRT_GAIN:], strict=True))
        info = _masked(values, ~already_ended)
        if self.autoreset_mode is AutoresetMode.NEXT_STEP and already_ended.any():
            link.reset(np.flatnonzero(already_ended), obs)
            terminated &= ~already_ended
        elif self.autoreset_mode is AutoresetMode.SAME_STEP and terminated.any():
            rows = np.flatnonzero(terminated)
            final = np.full(self.num_envs, None, object)
            final[rows] = np.fromiter(obs[rows], object, len(rows))
            final_info = _masked({name: value.copy() for name, value in values.items()}, terminated)
            info |= _masked({"final_obs": final, "final_info": final_info}, terminated)
            link.reset(rows, obs)
        self._obs[:] = obs
        return obs, outcome[REWARD], terminated, np.zeros(self.num_envs, bool), info

    def beam_gains(self) -> np.ndarray:
        """The labels, for training and scoring only: G_N [num_envs, N] in the slot that each row scores next."""
        if not self.link.started:
            raise ResetNeeded("call reset() before beam_gains()")
        return self.link.beam_gains()

    def render(self) -> Any:
        return tuple(self._viewer.draw(row) for row in range(self.num_envs)) if self._viewer else None


def _masked(values: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """Gymnasium's batched info: beside each key, `_key` says which rows have it."""
    return values | {f"_{name}": mask.copy() for name in values}


class BeamAlignVectorEnv(LinkVectorEnv):
    """A batch of `BeamAlignEnv`."""

    env_id = ALIGN


class BeamAlign3GPPVectorEnv(LinkVectorEnv):
    """A batch of `BeamAlign3GPPEnv`."""

    env_id = ALIGN_3GPP


class BeamDesignVectorEnv(LinkVectorEnv):
    """A batch of `BeamDesignEnv`."""

    env_id = DESIGN


class BeamAccessVectorEnv(LinkVectorEnv):
    """A batch of `BeamAccessEnv`."""

    env_id = ACCESS


def make_batch(settings: Settings, rows: int, channels: bool = False) -> LinkVectorEnv:
    """The batched environment that these settings describe, without autoreset. Its link may keep the channels."""
    return LinkVectorEnv(rows, AutoresetMode.DISABLED, resolved=settings, keeps_channels=channels)
