"""The link as a native Stable-Baselines3 `VecEnv`."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from beam_env import ALIGN, Settings, make_settings
from beam_env.encoding import Encoding
from beam_env.kernels.layout import CHARGED, GAIN, MRT_GAIN, REWARD, SCORED
from beam_env.link import Link


class BeamVecEnv(VecEnv):
    """`num_envs` environments that are stepped in one call, and reset in the step that ends an episode.

    `encoding`, such as `BeamEncoding`, is called with the settings. The other keywords are the environment's,
    unless `resolved` holds its settings already.
    """

    render_mode = None

    def __init__(
        self,
        num_envs: int,
        env_id: str = ALIGN,
        encoding: Callable[[Settings], Encoding] | None = None,
        resolved: Settings | None = None,
        **settings: Any,
    ) -> None:
        self.settings = resolved.replace(**settings) if resolved else make_settings(env_id, **settings)
        self.link = Link(self.settings, num_envs)
        self.encoding = encoding(self.settings) if encoding else None
        self.seconds = 0.0  # spent on stepping, the encoding included
        self.totals = np.zeros(4)  # of the link's outcomes, over all rows and steps
        self._state = np.zeros(num_envs, self.encoding.state_fields() if self.encoding else [])
        self._returns = np.zeros((num_envs, 2))  # reward and steps of each running episode
        spaces = self.encoding or self.link
        super().__init__(num_envs, spaces.observation_space, spaces.action_space)

    def _observe(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        return self.encoding.observe(obs, state) if self.encoding else obs

    def _restart(self, rows: np.ndarray) -> np.ndarray:
        obs, state = self.link.new_obs(), np.zeros(len(rows), self._state.dtype)
        self.link.reset(rows, obs)
        obs = self._observe(obs[rows], state)
        self._state[rows], self._returns[rows] = state, 0
        return obs

    def reset(self) -> np.ndarray:
        self.link.seed(self.link.all_rows, self._seeds)
        self._reset_seeds()
        return self._restart(self.link.all_rows)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        started = time.perf_counter()
        actions = self.encoding.command(self._actions, self._state) if self.encoding else self._actions
        obs, outcome = self.link.step(actions)
        obs, over = self._observe(obs, self._state), self.link.over()
        self.totals += outcome[:MRT_GAIN].sum(1)
        self._returns[:, 0] += outcome[REWARD]
        self._returns[:, 1] += 1
        columns = outcome[GAIN].tolist(), outcome[CHARGED].astype(int).tolist(), (outcome[SCORED] > 0).tolist()
        infos: list[dict[str, Any]] = [{"gain": g, "probes": p, "scored": s} for g, p, s in zip(*columns, strict=True)]
        for name, values in zip(self.link.task.own_info, outcome[MRT_GAIN:].tolist(), strict=True):
            for info, value in zip(infos, values, strict=True):
                info[name] = value
        rows = np.flatnonzero(over)
        if len(rows):
            for row, last, (reward, steps) in zip(rows.tolist(), obs[rows], self._returns[rows].tolist(), strict=True):
                infos[row].update(terminal_observation=last, episode={"r": reward, "l": int(steps)})
            obs[rows] = self._restart(rows)
        self.seconds += time.perf_counter() - started
        return obs, outcome[REWARD].astype(np.float32), over, infos

    def close(self) -> None:
        """There is nothing to release."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError("the rows share their settings, which are fixed; make a new BeamVecEnv")

    def env_method(self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any) -> list[Any]:
        if method_name != "beam_gains":
            raise AttributeError(f"the rows have no method {method_name}")
        return list(self.link.beam_gains()[list(self._get_indices(indices))])

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        # It reports whole episodes as a Monitor does, so `evaluate_policy` reads the true returns from `info`.
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]
