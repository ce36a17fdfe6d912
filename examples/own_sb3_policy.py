"""Train a Stable-Baselines3 policy with hyperparameters of your own, and rank it."""

import numpy as np
from stable_baselines3 import PPO

from beam_align.agents.vec_env import BeamVecEnv
from beam_align.experiments import leaderboard
from beam_env import Settings
from beam_env.encoding import BeamEncoding

envs = BeamVecEnv(128, encoding=BeamEncoding)
model = PPO("MlpPolicy", envs, learning_rate=3e-3, n_steps=10, batch_size=320, n_epochs=3, gamma=0.6, seed=0)
model.learn(60_000)  # a few seconds; the shipped ppo takes 12 million steps


class MyPolicy:
    """The policy behind the encoding that it was trained on. The encoding's memory is the agent's state."""

    def __init__(self, settings: Settings) -> None:
        self.encoding = BeamEncoding(settings)

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros(batch, self.encoding.state_fields())

    def act(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        action, _ = model.predict(self.encoding.observe(obs, state), deterministic=True)
        return self.encoding.command(action, state), state


board = leaderboard({"my PPO": MyPolicy, "matched filter": "matched-filter", "shipped PPO": "ppo"})
print(board)
