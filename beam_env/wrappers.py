"""The Gymnasium wrapper that gives BeamAlign-v0 features and actions for RL."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from beam_env.encoding import BeamEncoding
from beam_env.errors import InputError


class Encoded(gymnasium.Wrapper[np.ndarray, Any, np.ndarray, np.ndarray], RecordConstructorArgs):
    """Matched-filter features, a history of slots, and a compact or discrete action; see `BeamEncoding`."""

    def __init__(
        self, env: gymnasium.Env[Any, Any], features: Any = "matched-filter", history: int = 4, action: Any = "compact"
    ) -> None:
        RecordConstructorArgs.__init__(self, features=features, history=history, action=action)
        gymnasium.Wrapper.__init__(self, env)
        self.encoding = BeamEncoding(env.get_wrapper_attr("settings"), features, history, action)
        self.observation_space, self.action_space = self.encoding.observation_space, self.encoding.action_space
        self._state = np.zeros(1, self.encoding.state_fields())

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._state = np.zeros_like(self._state)
        return self.encoding.observe(obs[None], self._state)[0], info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        if self.encoding.action != "raw":
            given = np.asarray(action)
            if (
                given.dtype.kind not in "iuf"
                or np.any(given % 1)
                or given.astype(np.int64)[()] not in self.action_space
            ):
                raise InputError(f"the action must be in {self.action_space}, not {action!r}")
            action = self.encoding.command(given.astype(np.int64)[None], self._state)[0]
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self.encoding.observe(obs[None], self._state)[0], reward, terminated, truncated, info
