"""Agents that learn what to serve from labels, and what to probe by a policy gradient."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from beam_align.agents.base import Budgeted
from beam_align.agents.learner import Training
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_align.agents.training.fitting import NetworkLearner, low_precision, muon_and_adam, soft_cross_entropy
from beam_env import Settings
from beam_env.codebook import highest
from beam_env.fields import option
from beam_env.observation import align_action

DISCOUNT = 0.6
POLICY_WEIGHT = 0.8
MOST_PROBES = 16
STEPS_A_ROUND = 20
LONGEST_WINDOW = 24  # slots of a recorded pass that one training episode plays


class Outlook(NamedTuple):
    """What a network makes of the slots so far."""

    serve: Tensor  # [batch, N] logits of the best narrow beam to serve now
    forecast: Tensor  # [batch, N] and in the next slot
    choice: Tensor  # [batch, ...] learned corrections to the probes' scores
    worth: Tensor  # [batch, 2] (a, b): with K probes in the next slot, the gain to come is about a - b / K


@dataclass(frozen=True)
class ProbingOptions(Budgeted):
    """Options of the agents that learn to probe."""

    eagerness: float = option(1.0, "without a budget: factor on the learned worth of a probe", 0, 1_000)


class ProbingLearner(NetworkLearner):
    """Probes `budget` beams a slot or, without a budget, as many as it has learned to be worth their cost."""

    typical_counts: tuple[int, ...]  # without a budget, each training episode draws its probes a slot from these
    candidates: int  # it chooses among this many beams at the end of the probe codebook
    sharpness: float = 2.0  # the labels are in proportion to G_N to this power
    fewest_probes: ClassVar[int] = 2

    def advance(self, obs: np.ndarray, state: np.ndarray, memory: Tensor) -> tuple[Outlook, Tensor]:
        """Take in one slot. Whatever needs no gradient is kept in `state`."""
        raise NotImplementedError

    def probe_scores(self, outlook: Outlook, count: Tensor) -> Tensor:
        """[batch, candidates]: the higher, the sooner a beam is probed, when `count` [batch] of them are."""
        raise NotImplementedError

    def look(self, obs: np.ndarray, state: np.ndarray) -> Outlook:
        """`advance`, for playing."""
        with torch.inference_mode():
            outlook, memory = self.advance(obs, state, self.tensor(state["memory"]))
        state["memory"], state["scores"] = memory.float().cpu().numpy(), outlook.serve.cpu().numpy()
        return outlook

    def command(self, outlook: Outlook, count: np.ndarray) -> np.ndarray:
        """The action that serves the likeliest beam and probes the `count` best beams."""
        return self._action(self.probe_scores(outlook, self.tensor(count).clamp(1, MOST_PROBES)), count, outlook)

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        outlook = self.look(obs, state)
        if self.options.budget:
            return self.command(outlook, np.full(len(obs), self.options.budget))
        worth = self.options.eagerness * np.maximum(outlook.worth[:, 1].cpu().numpy(), 1e-6)
        # a - b / K - cost * K peaks at K = sqrt(b / cost).
        count = np.rint(np.sqrt(worth / max(self.settings.probe_cost, 1e-12)))
        return self.command(outlook, np.clip(count, self.fewest_probes, MOST_PROBES))

    def _action(self, scores: Tensor, count: np.ndarray, outlook: Outlook) -> np.ndarray:
        flags = np.zeros((len(count), self.settings.probe_beams), bool)
        flags[:, -self.candidates :] = highest(scores.detach().cpu().numpy(), count)
        return align_action(flags, outlook.serve.argmax(-1).cpu().numpy())

    def elsewhere(self, settings: Settings) -> Any:
        """This agent, with the same network, in other settings."""
        other = copy(self)
        other.asked = (
            {"probe_codebook": settings.probe_codebook, "first_probes": settings.first_probes}
            if settings.fixed_probes
            else {}
        )
        other.adopt(settings, other.choose_probing(settings))
        other.build()
        other.network = self.network
        return other

    def learn(self, run: Training, players: list[tuple[Any, Settings, int]]) -> None:
        """Train the network. Each step draws one of the players, with the settings that it meets and its batch."""
        sources: dict[int, TrainingEpisodes] = {}

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            self.network.train()
            for later in range(step, step + STEPS_A_ROUND):
                player, settings, pairs = players[number := int(rng.integers(len(players)))]
                if number not in sources:
                    sources[number] = TrainingEpisodes(settings, run, 2 * pairs)
                numbers = sources[number].numbers(later)
                obs = sources[number].start(
                    numbers if settings.fixed_probes else np.tile(numbers[:pairs], 2), rng, LONGEST_WINDOW
                )
                yield player.loss(sources[number], obs, rng)

        self.fit(run, lambda: muon_and_adam(self.network, run.recipe.lr), losses, run.recipe.steps)

    def _training_counts(self, rows: int, slots: int, rng: np.random.Generator) -> np.ndarray:
        """Probes [slots, rows]. They vary within an episode, so that the worth of one more can be learned."""
        if self.options.budget:
            return np.full((slots, rows), min(self.options.budget, self.candidates))
        typical = np.tile(rng.choice(self.typical_counts, rows // 2), 2)
        counts = np.rint(typical * np.exp(0.25 * rng.standard_normal((slots, rows))))
        return np.minimum(np.maximum(counts, self.fewest_probes), min(MOST_PROBES, self.candidates))

    def loss(self, episodes: TrainingEpisodes, obs: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Play a batch whose second half repeats the episodes of the first, with other probes."""
        envs, state = episodes.envs, self.initial_state(len(obs))
        counts = self._training_counts(len(obs), int(envs.link.episodes.slots.max()), rng)
        memory, outlooks, labels, log_chances = self.tensor(state["memory"]), [], [], []
        for count in counts:
            with low_precision(self.device):
                outlook, memory = self.advance(obs, state, memory)
            scores = self.probe_scores(outlook, self.tensor(count))
            drawn = scores.detach() + self.tensor(rng.gumbel(size=scores.shape))
            outlooks.append(outlook)
            labels.append(envs.beam_gains() * ~envs.link.over()[:, None])
            log_chances.append(_log_chance(scores, drawn, self.tensor(count)))
            obs = envs.step(self._action(drawn, count, outlook))[0]
        serve, forecast, _, worth = (torch.stack(part) for part in zip(*outlooks, strict=True))
        gains = self.tensor(np.stack(labels))
        surprise = soft_cross_entropy(serve, gains, self.sharpness).mean()
        if len(gains) == 1 or self.settings.fixed_probes:
            return surprise
        loss = surprise + 0.5 * soft_cross_entropy(forecast[:-1], gains[1:], self.sharpness).mean()

        earned = ((2 * serve.detach()).softmax(-1) * gains).sum(-1)
        for slot in range(len(earned) - 2, 0, -1):
            earned[slot] += DISCOUNT * earned[slot + 1]
        horizon = (1 - DISCOUNT ** torch.arange(len(earned) - 1, 0, -1, device=self.device)) / (1 - DISCOUNT)
        expected = horizon[:, None] * worth[:-1, :, 0] - worth[:-1, :, 1] / self.tensor(counts[:-1])
        # An episode's twin met the same channel and noise, so their difference is due to the probes alone.
        error = (earned[1:] - expected) * gains[1:].amax(-1)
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
