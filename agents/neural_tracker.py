"""`neural-tracker`: learns what to serve from labels, and what to probe by a policy gradient."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beam_align.agents.base import Budgeted
from beam_align.agents.fitting import NetworkLearner, check_step_size, low_precision, muon_and_adam, soft_cross_entropy
from beam_align.agents.learner import Training
from beam_align.agents.tracker_network import Frontend, Outlook, TrackerNetwork, probe_scores
from beam_env import Settings
from beam_env.fields import Checked, option
from beam_env.observation import align_action, highest, read_align
from beam_env.vector import LinkVectorEnv, make_batch

DISCOUNT = 0.6
POLICY_WEIGHT = 0.8
LABEL_SHARPNESS = 2.0
# Without a budget, each training episode draws its typical number of probes from these.
WIDE_COUNTS = (3, 4, 5, 6, 6, 8, 11, 17, 17)
OPEN_COUNTS = (2, 3, 3, 3, 4, 4, 5, 7)
MOST_PROBES = 16


class NeuralTracker(NetworkLearner):
    """Probes `budget` beams a slot or, without a budget, as many as it has learned to be worth their cost."""

    @dataclass(frozen=True)
    class Options(Budgeted):
        width: int = option(32, "channels for each direction", 4, 512)
        eagerness: float = option(1.0, "factor on the learned worth of a probe", 0, 1_000)

    @dataclass(frozen=True)
    class Recipe(Checked):
        steps: int = option(1_400, "optimiser steps", 1, 10**9)
        batch_size: int = option(24, "episodes in a step; each is played twice", 1, 2_048)
        lr: float = option(1e-2, "peak learning rate", 1e-12, 1e38)

    follows_probing = True

    def __init__(self, settings: Settings, options: Any) -> None:
        super().__init__(settings, options)
        self.variant = "-wide" if self.settings.probe_codebook == "wide" else ""
        self.frontend = Frontend(self.settings)
        self.network = TrackerNetwork(options.width).eval()
        self.candidates = sum(self.frontend.levels)

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        follows = "probe_codebook" in settings.given or settings.source == "sweeps"
        return {"probe_codebook": settings.probe_codebook if follows else "hierarchical"}

    def tied_to(self) -> dict[str, Any]:
        return super().tied_to() | {"probe_codebook": self.settings.probe_codebook, "width": self.options.width}

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [("memory", np.float32, (self.settings.narrow_beams, self.options.width))]

    def look(self, obs: np.ndarray, state: np.ndarray) -> Outlook:
        """Take in one slot's observation."""
        features = torch.from_numpy(self.frontend(read_align(obs, self.settings))).to(self.device)
        with torch.inference_mode():
            outlook, memory = self.network(features, self.tensor(state["memory"]))
        state["memory"] = memory.float().cpu().numpy()
        return outlook

    def command(self, outlook: Outlook, count: np.ndarray) -> np.ndarray:
        """The action that serves the likeliest beam and probes the `count` best beams."""
        scores = probe_scores(outlook, self.frontend.levels, self.tensor(count).clamp(1, MOST_PROBES))
        return self._action(scores, count, outlook)

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        outlook = self.look(obs, state)
        if self.options.budget:
            return self.command(outlook, np.full(len(obs), self.options.budget))
        worth = self.options.eagerness * np.maximum(outlook.worth[:, 1].numpy(), 1e-6)
        # a - b / K - cost * K peaks at K = sqrt(b / cost).
        count = np.rint(np.sqrt(worth / max(self.settings.probe_cost, 1e-12)))
        return self.command(outlook, np.clip(count, 2, MOST_PROBES))

    def _action(self, scores: Tensor, count: np.ndarray, outlook: Outlook) -> np.ndarray:
        flags = np.zeros((len(count), self.settings.probe_beams), bool)
        flags[:, -self.candidates :] = highest(scores.detach().cpu().numpy(), count)
        return align_action(flags, outlook.serve.argmax(-1).cpu().numpy())

    def train(self, run: Training) -> None:
        pairs, s = run.recipe.batch_size, self.settings
        check_step_size(2 * pairs * s.slots * s.narrow_beams * self.options.width * 64)
        envs = make_batch(s.replace(split="train"), 2 * pairs)

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            for later in range(step, step + 20):
                episodes = np.tile(later * pairs + np.arange(pairs), 2)
                yield self._loss(envs, envs.reset(seed=run.derived_seed(0), options={"episodes": episodes})[0], rng)

        self.fit(run, lambda: muon_and_adam(self.network, run.recipe.lr), losses, run.recipe.steps)

    def _training_counts(self, rows: int, slots: int, rng: np.random.Generator) -> np.ndarray:
        """Probes [slots, rows]. They vary within an episode, so that the worth of one more can be learned."""
        if self.options.budget:
            return np.full((slots, rows), min(self.options.budget, self.candidates))
        typical = np.tile(rng.choice(WIDE_COUNTS if self.variant else OPEN_COUNTS, rows // 2), 2)
        counts = np.rint(typical * np.exp(0.25 * rng.standard_normal((slots, rows))))
        return np.minimum(np.maximum(counts, 2), min(MOST_PROBES, self.candidates))

    def _loss(self, envs: LinkVectorEnv, obs: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Play a batch whose second half repeats the episodes of the first, with other probes."""
        counts = self._training_counts(len(obs), self.settings.slots, rng)
        memory = self.tensor(self.initial_state(len(obs))["memory"])
        outlooks, labels, log_chances = [], [], []
        for count in counts:
            with low_precision(self.device):
                outlook, memory = self.network(self.tensor(self.frontend(read_align(obs, self.settings))), memory)
            scores = probe_scores(outlook, self.frontend.levels, self.tensor(count))
            drawn = scores.detach() + self.tensor(rng.gumbel(size=scores.shape))
            outlooks.append(outlook)
            labels.append(envs.beam_gains())
            log_chances.append(_log_chance(scores, drawn, self.tensor(count)))
            obs = envs.step(self._action(drawn, count, outlook))[0]
        serve, forecast, _, worth = (torch.stack(part) for part in zip(*outlooks, strict=True))
        gains = self.tensor(np.stack(labels))
        surprise = soft_cross_entropy(serve, gains, LABEL_SHARPNESS)
        if len(gains) == 1:
            return surprise.mean()
        loss = surprise.mean() + 0.5 * soft_cross_entropy(forecast[:-1], gains[1:], LABEL_SHARPNESS).mean()

        earned = ((2 * serve.detach()).softmax(-1) * gains).sum(-1)
        for slot in range(len(earned) - 2, 0, -1):
            earned[slot] += DISCOUNT * earned[slot + 1]
        horizon = (1 - DISCOUNT ** torch.arange(len(earned) - 1, 0, -1, device=self.device)) / (1 - DISCOUNT)
        expected = horizon[:, None] * worth[:-1, :, 0] - worth[:-1, :, 1] / self.tensor(counts[:-1])
        # An episode's twin met the same channel and noise, so their difference is due to the probes alone.
        error = earned[1:] - expected
        advantage = error - error.roll(len(obs) // 2, 1)
        policy = -(advantage.detach() * torch.stack(log_chances)[:-1]).mean()
        return loss + POLICY_WEIGHT * policy + advantage.square().mean() + 0.05 * error.square().mean()


def _log_chance(scores: Tensor, drawn: Tensor, count: Tensor) -> Tensor:
    """Log probability of drawing the first `count` beams in the order of `drawn`, without replacement."""
    ordered = scores.gather(-1, drawn.argsort(-1, descending=True))
    weights = (ordered - ordered.detach().amax(-1, keepdim=True)).clamp(min=-60).exp()
    steps = (weights / weights.flip(-1).cumsum(-1).flip(-1)).log()
    chosen = torch.arange(scores.shape[-1], device=scores.device) < count[:, None]
    return (steps * chosen).sum(-1) * ~chosen[:, -1]  # to draw every beam is no choice
