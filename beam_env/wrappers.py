"""The Gymnasium wrappers that give beam alignment features and actions for RL."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from beam_env.encoding import BeamEncoding
from beam_env.errors import InputError


def _decode(encoding: BeamEncoding, actions: np.ndarray, state: np.ndarray) -> np.ndarray:
    """Check that the policy's actions are in the encoding's space, and turn them into the environment's actions."""
    if encoding.action == "raw":
        return actions
    space = encoding.action_space
    sizes = space.nvec if space.shape else space.n
    fits = actions.dtype.kind in "iuf" and actions.shape == (len(state), *space.shape)
    if not (fits and np.all((actions >= 0) & (actions < sizes) & (actions % 1 == 0))):
        raise InputError(f"each action must be in {space}, not {actions!r}")
    return encoding.command(actions.astype(np.int64), state)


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
        action = _decode(self.encoding, np.asarray(action)[None], self._state)[0]
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self.encoding.observe(obs[None], self._state)[0], reward, terminated, truncated, info


class EncodedVector(VectorWrapper):
    """`Encoded` for the batch that `gym.make_vec` returns, under any autoreset mode."""

    def __init__(
        self, env: VectorEnv, features: Any = "matched-filter", history: int = 4, action: Any = "compact"
    ) -> None:
        super().__init__(env)
        batch: Any = env.unwrapped
        if not hasattr(batch, "link"):
            raise InputError("EncodedVector wraps the native batch; with sync or async workers, use Encoded in each")
        self.encoding = encoding = BeamEncoding(batch.settings, features, history, action)
        self.single_observation_space, self.single_action_space = encoding.observation_space, encoding.action_space
        self.observation_space = batch_space(encoding.observation_space, env.num_envs)
        self.action_space = batch_space(encoding.action_space, env.num_envs)
        self._mode = env.metadata["autoreset_mode"]
        self._state = np.zeros(env.num_envs, encoding.state_fields())
        self._features = np.zeros((env.num_envs, *encoding.observation_space.shape), np.float32)
        self._ended = np.zeros(env.num_envs, bool)

    def _observe(self, obs: np.ndarray, rows: np.ndarray) -> None:
        if rows.all():
            self._features[:] = self.encoding.observe(obs, self._state)
        elif rows.any():
            state = self._state[rows]
            self._features[rows] = self.encoding.observe(obs[rows], state)
            self._state[rows] = state

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        rows = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        obs, info = self.env.reset(seed=seed, options=options)
        self._state[rows], self._ended[rows] = np.zeros((), self._state.dtype), False
        self._observe(obs, rows)
        return self._features.copy(), info

    def step(self, actions: Any) -> tuple[np.ndarray, Any, Any, Any, dict[str, Any]]:
        command = _decode(self.encoding, np.asarray(actions), self._state)
        obs, reward, terminated, truncated, info = self.env.step(command)
        restarted = self._ended & (self._mode is AutoresetMode.NEXT_STEP)
        if self._mode is AutoresetMode.SAME_STEP and terminated.any():
            restarted, final = terminated, obs.copy()
            final[restarted] = np.stack(info["final_obs"][restarted])
            self._observe(final, restarted)
            info["final_obs"][restarted] = np.fromiter(self._features[restarted], object)
        self._state[restarted] = np.zeros((), self._state.dtype)
        self._observe(obs, ~self._ended | restarted)
        self._ended = terminated & ~restarted
        return self._features.copy(), reward, terminated, truncated, info
