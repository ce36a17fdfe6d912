"""`ppo-budget`: PPO decides how many beams a frozen supervised tracker measures in each slot."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from beam_align.agents.base import Budgeted, Probing, StateFields
from beam_align.agents.checkpoint import SHIPPED, load_checkpoint, prefixed, under
from beam_align.agents.learner import Training
from beam_align.agents.rl.policies import Ppo, RlAgent
from beam_align.agents.trackers.network import LEVELS
from beam_align.agents.trackers.neural import PlainTracker
from beam_align.agents.training.probing_policy import Prediction
from beam_env import InputError, Settings
from beam_env.fields import option, with_default
from beam_env.observation import read_align

COUNTS = (2, 3, 4, 5, 6, 8, 11, 16)
LIKELIEST = 4


class BudgetEncoding:
    """The policy sees how sure the tracker is, and its action is the number of probes."""

    def __init__(self, tracker: PlainTracker, budget: int | None) -> None:
        self.tracker = tracker
        self.counts = np.minimum(COUNTS, budget or max(COUNTS))
        self.observation_space = spaces.Box(-10, 10, (2 * LIKELIEST + 9,), np.float32)
        self.action_space: spaces.Space[Any] = spaces.Discrete(len(COUNTS))

    def state_fields(self) -> StateFields:
        prediction = ("prediction", np.float32, (self.tracker.settings.num_narrow, 2 + 2 * LEVELS))
        return [*self.tracker.state_fields(), prediction, ("level", np.float32)]

    def observe(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s = self.tracker.settings
        observation, prediction = read_align(obs, s), self.tracker.predict(obs, state)
        logits = torch.stack([prediction.serve, prediction.forecast], -1)
        state["prediction"] = torch.cat([logits, prediction.choice], -1).numpy()
        state["level"] += (observation.level_db / 40 - state["level"]) * np.where(observation.slot > 0, 0.4, 1)
        belief = logits.softmax(1)
        likeliest, beams = belief.topk(min(LIKELIEST, s.num_narrow), 1)
        far = (torch.arange(s.num_narrow) - beams[:, 0, 1:]).abs() > s.num_narrow // 8
        chances = np.zeros((len(obs), 2 * LIKELIEST))
        chances[:, : likeliest[0].numel()] = likeliest.flatten(1).numpy()
        entropies = torch.special.entr(belief).sum(1).numpy()
        far_mass = ((belief[..., 1] * far).sum(1) + 1e-4).log().numpy()
        off_broadside = np.abs(beams[:, 0, 1].numpy() / s.num_narrow - 0.5)
        signal = observation.level_db / 40, state["level"], observation.measured.mean(-1)
        time = 1 / (1 + observation.slot), 1 / np.maximum(s.slots - 1 - observation.slot, 1)
        return np.column_stack([entropies, far_mass, off_broadside, *signal, *time, chances]).astype(np.float32)

    def command(self, action: np.ndarray, state: np.ndarray) -> np.ndarray:
        kept = self.tracker.tensor(state["prediction"])
        prediction = Prediction(kept[..., 0], kept[..., 1], kept[..., 2:], worth=kept[:, 0, :0])
        return self.tracker.command(prediction, self.counts[action])


class PpoBudget(Ppo):
    """Its tracker is `neural-tracker` on the wide track, whose weights its checkpoint holds too."""

    class Options(Budgeted):
        hidden: tuple[int, ...] = with_default(RlAgent.Options, "hidden", (64, 64))

    class Recipe(RlAgent.Recipe):
        steps: int = with_default(RlAgent.Recipe, "steps", 1_500_000)
        gamma: float = with_default(RlAgent.Recipe, "gamma", 0.8)
        entropy: float = with_default(RlAgent.Recipe, "entropy", 0.002)
        tracker: str | None = option(None, "a checkpoint of neural-tracker on the wide track; the shipped one if unset")

    needs_line = True
    reads_context = False

    def choose_probing(self, settings: Settings) -> Probing:
        return {"probe_codebook": "wide"}

    def build(self) -> None:
        self.tracker = PlainTracker(self.settings, user_probing={"probe_codebook": "wide"})
        self.has_tracker = False
        super().build()

    def make_encoding(self) -> BudgetEncoding:
        return BudgetEncoding(self.tracker, self.options.budget)

    def weights(self) -> dict[str, np.ndarray]:
        return super().weights() | prefixed("tracker.", self.tracker.weights())

    def load(self, weights: dict[str, np.ndarray]) -> None:
        super().load(weights)
        tracker = under("tracker.", weights)
        if tracker:
            self.tracker.load(tracker)
            self.has_tracker = True

    def train(self, run: Training) -> None:
        if run.recipe.tracker or not self.has_tracker:
            path = Path(run.recipe.tracker or SHIPPED / "neural-tracker-wide.safetensors")
            stored = load_checkpoint(path)
            tied = stored.facts.get("tied_to", {})
            if (stored.facts.get("agent"), tied.get("probe_codebook")) != ("neural-tracker", "wide"):
                raise InputError("--tracker must be a checkpoint of neural-tracker on the wide track")
            self.tracker.load(under("weights.", stored.arrays))
            run.borrowed.append(path)
        super().train(run)
