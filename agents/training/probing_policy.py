"""Agents that learn what to serve from labels, and what to probe by a policy gradient."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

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
from beam_env.settings import FIRST_PROBES

DISCOUNT = 0.6
FEWEST_PROBES, MOST_PROBES = 2, 16
STEPS_A_ROUND = 20
LONGEST_WINDOW = 24  # slots of a recorded pass that one training episode plays


class Prediction(NamedTuple):
    """What a network makes of the slots so far."""

    serve: Tensor  # [batch, N] logits of the best narrow beam to serve now
    forecast: Tensor  # [batch, N] and in the next slot
    choice: Tensor  # [batch, ...] learned corrections to the probes' scores
    worth: Tensor  # [batch, 2] (a, b): with K probes in the next slot, the gain to come is about a - b / K


class Exploration(NamedTuple):
    """The probes that were drawn in one training slot."""

    action: np.ndarray
    log_chance: Tensor  # [batch] of this draw
    scarcity: np.ndarray  # [batch] 1 / K, where the number K of probes was not the policy's choice; else 0
    paid: Any = 0.0  # [batch] what the probes cost, where it was
    expense: Any = 0.0  # the part of the policy's loss whose gradient is known exactly


class ProbingLearner(NetworkLearner):
    """Probes `budget` beams a slot or, without a budget, as many as it has learned to be worth their cost."""

    class Options(Budgeted):
        eagerness: float = option(1.0, "without a budget: factor on the learned worth of a probe", 0, 1_000)

    typical_counts: tuple[int, ...]  # without a budget, each training episode draws its probes a slot from these
    candidates: int  # it chooses among this many beams at the end of the probe codebook
    policy_weight = 0.8
    sharpness: float = 2.0  # the labels are in proportion to G_N to this power

    def advance(self, obs: np.ndarray, state: np.ndarray, memory: Tensor) -> tuple[Prediction, Tensor]:
        """Take in one slot. Whatever needs no gradient is kept in `state`."""
        raise NotImplementedError

    def probe_scores(self, prediction: Prediction, count: Tensor) -> Tensor:
        """[batch, candidates]: the higher, the sooner a beam is probed, when `count` [batch] of them are."""
        raise NotImplementedError

    def look(self, obs: np.ndarray, state: np.ndarray) -> Prediction:
        """`advance`, for playing."""
        with torch.inference_mode():
            prediction, memory = self.advance(obs, state, self.tensor(state["memory"]))
        state["memory"], state["scores"] = memory.float().cpu().numpy(), prediction.serve.cpu().numpy()
        return prediction

    def command(self, prediction: Prediction, count: np.ndarray) -> np.ndarray:
        """The action that serves the likeliest beam and probes the `count` best beams."""
        return self._action(self.probe_scores(prediction, self.tensor(count).clamp(1, MOST_PROBES)), count, prediction)

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        prediction = self.look(obs, state)
        budget = self.options.budget
        return self.command(prediction, np.full(len(obs), budget) if budget else self.count(prediction))

    def count(self, prediction: Prediction) -> np.ndarray:
        """How many probes [batch] are worth their cost."""
        worth = self.options.eagerness * np.maximum(prediction.worth[:, 1].cpu().numpy(), 1e-6)
        # a - b / K - cost * K peaks at K = sqrt(b / cost).
        count = np.rint(np.sqrt(worth / max(self.settings.probe_cost, 1e-12)))
        return np.clip(count, FEWEST_PROBES, MOST_PROBES)

    def _action(self, scores: Tensor, count: np.ndarray, prediction: Prediction) -> np.ndarray:
        flags = np.zeros((len(count), self.settings.probe_beams), bool)
        flags[:, -self.candidates :] = highest(scores.detach().cpu().numpy(), count)
        return align_action(flags, prediction.serve.argmax(-1).cpu().numpy())

    def copy_for(self, settings: Settings) -> Any:
        """This agent, with the same network, in other settings."""
        other = copy(self)
        other.user_probing = (
            {name: getattr(settings, name) for name in ("probe_codebook", *FIRST_PROBES)}
            if settings.fixed_probes
            else {}
        )
        other.configure(settings)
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

    def explore(self, prediction: Prediction, typical: np.ndarray, rng: np.random.Generator) -> Exploration:
        """Draw the probes of one training slot. Their number varies, so that the worth of one more can be learned."""
        spread = np.rint(typical * np.exp(0.25 * rng.standard_normal(len(typical)))).clip(FEWEST_PROBES, MOST_PROBES)
        count = np.minimum(
            np.full(len(typical), self.options.budget) if self.options.budget else spread, self.candidates
        )
        scores = self.probe_scores(prediction, self.tensor(count))
        drawn = scores.detach() + self.tensor(rng.gumbel(size=scores.shape))
        return Exploration(
            self._action(drawn, count, prediction), _log_chance(scores, drawn, self.tensor(count)), 1 / count
        )

    def loss(self, episodes: TrainingEpisodes, obs: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Play a batch whose second half repeats the episodes of the first, with other probes."""
        envs, state = episodes.envs, self.initial_state(len(obs))
        typical = np.tile(rng.choice(self.typical_counts, len(obs) // 2), 2)
        memory, predictions, labels, tries = self.tensor(state["memory"]), [], [], []
        for _ in range(envs.link.episodes.slots.max()):
            with low_precision(self.device):
                prediction, memory = self.advance(obs, state, memory)
            predictions.append(prediction)
            labels.append(envs.beam_gains() * ~envs.link.over()[:, None])
            tries.append(self.explore(prediction, typical, rng))
            obs = envs.step(tries[-1].action)[0]
        serve, forecast, _, worth = (torch.stack(part) for part in zip(*predictions, strict=True))
        gains = self.tensor(np.stack(labels))
        surprise = soft_cross_entropy(serve, gains, self.sharpness).mean()
        if len(gains) == 1 or self.settings.fixed_probes:
            return surprise
        loss = surprise + 0.5 * soft_cross_entropy(forecast[:-1], gains[1:], self.sharpness).mean()

        tries, playing = tries[:-1], gains[1:].amax(-1)
        earned = ((2 * serve[1:].detach()).softmax(-1) * gains[1:]).sum(-1)
        for slot in range(len(earned) - 2, -1, -1):
            earned[slot] += DISCOUNT * (earned[slot + 1] - tries[slot + 1].paid)
        horizon = (1 - DISCOUNT ** torch.arange(len(earned), 0, -1, device=self.device)) / (1 - DISCOUNT)
        scarcity = self.tensor(np.stack([one.scarcity for one in tries]))
        error = (earned - horizon[:, None] * worth[:-1, :, 0] + worth[:-1, :, 1] * scarcity) * playing
        # An episode's twin met the same channel and noise, so their difference is due to the probes alone.
        advantage = error - error.roll(len(obs) // 2, 1)
        policy = -(advantage.detach() * torch.stack([one.log_chance for one in tries])).mean()
        policy = policy + sum(one.expense for one in tries) / len(tries)
        return loss + self.policy_weight * policy + advantage.square().mean() + 0.05 * error.square().mean()


def _log_chance(scores: Tensor, drawn: Tensor, count: Tensor) -> Tensor:
    """Log probability of drawing the first `count` beams in the order of `drawn`, without replacement."""
    ordered = scores.gather(-1, drawn.argsort(-1, descending=True))
    weights = (ordered - ordered.detach().amax(-1, keepdim=True)).clamp(min=-60).exp()
    steps = (weights / weights.flip(-1).cumsum(-1).flip(-1)).log()
    chosen = torch.arange(scores.shape[-1], device=scores.device) < count[:, None]
    return (steps * chosen).sum(-1) * ~chosen[:, -1]  # to draw every beam is no choice
