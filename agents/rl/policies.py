"""RL agents on Stable-Baselines3. Their checkpoints hold the policy and the normalisation statistics."""

from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from beam_align.agents.base import OptionSet, Probing, StateFields
from beam_align.agents.checkpoint import prefixed, under
from beam_align.agents.cost import network_cost
from beam_align.agents.learner import Learner, Training, probes_of
from beam_align.agents.training.fitting import from_arrays, progress_arrays, restore_progress, to_arrays
from beam_align.agents.vec_env import BeamVecEnv
from beam_env import Settings
from beam_env.encoding import BeamEncoding, Encoding
from beam_env.fields import option, with_default
from beam_env.kernels.layout import CHARGED, GAIN, REWARD, SCORED

ROLLOUT_STEPS = 20
CLIP_OBS = 10.0
EPSILON = 1e-4


class RlAgent(Learner):
    """A Stable-Baselines3 policy behind an encoding."""

    class Options(OptionSet):
        history: int = option(4, "slots that the policy sees", 1, 100)
        hidden: tuple[int, ...] = option((256, 128), "sizes of the policy's layers", 1, 4_096)

    class Recipe(OptionSet):
        steps: int = option(8_000_000, "steps of the environment", 1, 10**12)
        envs: int = option(512, "environments in the batch", 1, 65_536)
        batch_size: int = option(1_024, "steps in an update", 2, 1_000_000)
        lr: float = option(1e-3, "learning rate at the start; it falls to zero", 1e-12, 1e38)
        gamma: float = option(0.6, "discount", 0, 1)
        entropy: float = option(0.01, "weight of the entropy bonus; for dqn, the final share of random actions", 0, 1)

    algorithm: ClassVar[Any]
    policy_name = "MlpPolicy"
    reads_context = predicts_ahead = True

    def choose_probing(self, settings: Settings) -> Probing:
        return self.user_beams()

    def tied_settings(self) -> dict[str, Any]:
        return super().tied_settings() | probes_of(self.settings, "wide")

    def cost(self) -> dict[str, int]:
        return network_cost(self.blank_decision)

    def build(self) -> None:
        self.encoding = encoding = self.make_encoding()
        self.mean, self.variance = np.zeros(encoding.observation_space.shape), np.ones(encoding.observation_space.shape)
        self.policy = self.algorithm.policy_aliases[self.policy_name](
            encoding.observation_space, encoding.action_space, lambda _: 0.0, **self.policy_keywords()
        ).eval()

    def make_encoding(self) -> Encoding:
        """How observations become the policy's features, and its actions those of the environment."""
        return BeamEncoding(self.settings, history=self.options.history)

    def policy_keywords(self) -> dict[str, Any]:
        """The arguments of the policy's class."""
        return {"net_arch": list(self.options.hidden), "activation_fn": torch.nn.ReLU}

    def algorithm_keywords(self, recipe: Any) -> dict[str, Any]:
        """The arguments that are particular to the algorithm."""
        return {"n_steps": ROLLOUT_STEPS, "n_epochs": 4, "gae_lambda": 0.8, "ent_coef": recipe.entropy}

    def state_fields(self) -> StateFields:
        return self.encoding.state_fields()

    def choose(self, features: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The policy's likeliest action."""
        return self.policy.predict(features, deterministic=True)[0]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        features = (self.encoding.observe(obs, state) - self.mean) / np.sqrt(self.variance + EPSILON)
        return self.encoding.command(self.choose(features.clip(-CLIP_OBS, CLIP_OBS).astype(np.float32), state), state)

    def weights(self) -> dict[str, np.ndarray]:
        return prefixed("policy.", to_arrays(self.policy)) | {"mean": self.mean, "variance": self.variance}

    def load(self, weights: dict[str, np.ndarray]) -> None:
        from_arrays(self.policy, under("policy.", weights))
        self.mean, self.variance = weights["mean"].astype(float), weights["variance"].astype(float)

    def train(self, run: Training) -> None:
        recipe = run.recipe
        step, stored = run.resume()
        envs = BeamVecEnv(recipe.envs, encoding=lambda _: self.encoding, resolved=self.settings, split="train")
        normalised = VecNormalize(envs, norm_reward=False, clip_obs=CLIP_OBS, epsilon=EPSILON)
        model = self.algorithm(
            self.policy_name, normalised, lambda left: recipe.lr * max(left, 0.0), gamma=recipe.gamma,
            batch_size=min(recipe.batch_size, recipe.envs * ROLLOUT_STEPS), policy_kwargs=self.policy_keywords(),
            seed=run.derived_seed(0, step) % 2**31, device=run.device, **self.algorithm_keywords(recipe),
        )  # fmt: skip
        model.policy.load_state_dict(self.policy.state_dict())
        statistics: Any = normalised.obs_rms
        statistics.mean, statistics.var = stored.get("mean", self.mean), stored.get("variance", self.variance)
        if stored:
            restore_progress(model.policy, [model.policy.optimizer], stored)
            model.num_timesteps = statistics.count = step
        # A NaN is reported by `_Reporter`, and the checks of torch's distributions are slow.
        torch.distributions.Distribution.set_default_validate_args(False)
        model.learn(recipe.steps - step, _Reporter(run, envs, statistics), log_interval=None, reset_num_timesteps=False)
        self.load(prefixed("policy.", to_arrays(model.policy)) | {"mean": statistics.mean, "variance": statistics.var})


class _Reporter(BaseCallback):
    """Reports and stores the progress between rollouts."""

    def __init__(self, run: Training, envs: BeamVecEnv, statistics: Any) -> None:
        super().__init__()
        self.run, self.envs, self.statistics = run, envs, statistics

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        if any((~parameter.isfinite()).any() for parameter in self.model.policy.parameters()):
            self.run.report(self.num_timesteps, self.run.recipe.steps, loss=float("nan"))
        if self.envs.totals[SCORED] >= self.envs.num_envs * ROLLOUT_STEPS:
            self._report()

    def _on_training_end(self) -> None:
        if self.envs.totals[SCORED]:
            self._report()

    def _report(self) -> None:
        run, envs, policy = self.run, self.envs, self.model.policy
        means, envs.totals = envs.totals / envs.totals[SCORED], np.zeros(4)
        run.report(
            min(self.num_timesteps, run.recipe.steps), run.recipe.steps, reward=means[REWARD], gain=means[GAIN],
            probes=means[CHARGED], loss=float(self.logger.name_to_value["train/loss"]),
            env_share=envs.seconds / (run.seconds() - run.earlier_seconds),
        )  # fmt: skip
        statistics = {"mean": self.statistics.mean, "variance": self.statistics.var}
        run.save_progress(self.num_timesteps, lambda: progress_arrays(policy, [policy.optimizer]) | statistics)


class Ppo(RlAgent):
    """PPO on matched-filter features, with the compact action."""

    class Recipe(RlAgent.Recipe):
        steps: int = with_default(RlAgent.Recipe, "steps", 12_000_000)
        batch_size: int = with_default(RlAgent.Recipe, "batch_size", 2_048)
        lr: float = with_default(RlAgent.Recipe, "lr", 2e-3)
        gamma: float = with_default(RlAgent.Recipe, "gamma", 0.75)
        entropy: float = with_default(RlAgent.Recipe, "entropy", 0.02)

    algorithm = PPO


class RecurrentPpo(RlAgent):
    """PPO with an LSTM, which replaces most of the history."""

    class Options(RlAgent.Options):
        history: int = with_default(RlAgent.Options, "history", 2)
        hidden: tuple[int, ...] = option((64,), "sizes of the layers after the LSTM; the LSTM has the first", 1, 4_096)

    class Recipe(RlAgent.Recipe):
        steps: int = with_default(RlAgent.Recipe, "steps", 1_500_000)
        envs: int = with_default(RlAgent.Recipe, "envs", 256)

    algorithm = RecurrentPPO
    policy_name = "MlpLstmPolicy"

    def policy_keywords(self) -> dict[str, Any]:
        return super().policy_keywords() | {"lstm_hidden_size": self.options.hidden[0], "enable_critic_lstm": False}

    def state_fields(self) -> StateFields:
        return [*super().state_fields(), ("memory", np.float32, (2, self.options.hidden[0]))]

    def choose(self, features: np.ndarray, state: np.ndarray) -> np.ndarray:
        before = tuple(np.ascontiguousarray(state["memory"][None, :, part]) for part in (0, 1))
        action, after = self.policy.predict(features, before, deterministic=True)
        state["memory"] = np.stack([after[0][0], after[1][0]], 1)
        return action


class Dqn(RlAgent):
    """DQN on matched-filter features, with the discrete action. A resumed run fills its replay buffer anew."""

    class Recipe(RlAgent.Recipe):
        steps: int = with_default(RlAgent.Recipe, "steps", 2_000_000)
        envs: int = with_default(RlAgent.Recipe, "envs", 128)
        batch_size: int = with_default(RlAgent.Recipe, "batch_size", 512)

    algorithm = DQN

    def make_encoding(self) -> Encoding:
        return BeamEncoding(self.settings, history=self.options.history, action="discrete")

    def algorithm_keywords(self, recipe: Any) -> dict[str, Any]:
        return {
            "buffer_size": max(min(recipe.steps, 500_000), 2 * recipe.envs),
            "learning_starts": min(recipe.steps // 2, 10_000),
            "train_freq": 1,
            "target_update_interval": 100 * recipe.envs,
            "exploration_fraction": 0.5,
            "exploration_final_eps": recipe.entropy,
        }
