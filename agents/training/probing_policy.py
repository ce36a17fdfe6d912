"""Agents that learn what to serve from labels, and what to probe by a policy gradient."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from beam_align.agents.base import Budgeted, probing_in
from beam_align.agents.learner import Training
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_align.agents.training.fitting import NetworkLearner, low_precision, soft_cross_entropy
from beam_env import Settings
from beam_env.beam_sets import highest
from beam_env.fields import option
from beam_env.observation import align_action

DISCOUNT = 0.6
FEWEST_PROBES, MOST_PROBES = 2, 16
STEPS_PER_ROUND = 20
LONGEST_WINDOW = 24  # slots of a recorded pass that one training episode plays


class Prediction(NamedTuple):
    """The network's output after one slot."""

    serve: Tensor  # [batch, N] logits of the best narrow beam to serve now
    forecast: Tensor  # [batch, N] logits of the best narrow beam in the next slot
    choice: Tensor  # [batch, ...] learned corrections to the probes' scores
    worth: Tensor  # [batch, 2] (a, b): with K probes in the next slot, the gain to come is about a - b / K


class Exploration(NamedTuple):
    """The probes that were drawn in one training slot."""

    action: np.ndarray
    log_chance: Tensor  # [batch] the log probability of this draw
    scarcity: np.ndarray  # [batch] 1 / K, where the number K of probes was not the policy's choice; else 0
    paid: Any = 0.0  # [batch] what the probes cost, where their number was the policy's choice
    expense: Any = 0.0  # the part of the policy's loss whose gradient is known exactly


class ProbingLearner(NetworkLearner):
    """Probes `budget` beams a slot or, without a budget, as many as it has learned to be worth their cost."""

    class Options(Budgeted):
        eagerness: float = option(1.0, "without a budget: factor on the learned worth of a probe", 0, 1_000)

    typical_counts: tuple[int, ...]  # without a budget, each training episode draws its probes a slot from these
    candidates: int  # it chooses among this many beams at the end of the probe codebook
    policy_weight = 0.8
    context_errors: np.ndarray | None = None  # the spread of an offset that each training episode's context gets
    sharpness: float = 2.0  # the labels are in proportion to G_N to this power

    def advance(self, obs: np.ndarray, state: np.ndarray, memory: Tensor) -> tuple[Prediction, Tensor]:
        """The prediction and the next memory after one slot. What needs no gradient is kept in `state`."""
        raise NotImplementedError

    def probe_scores(self, prediction: Prediction, count: Tensor) -> Tensor:
        """[batch, candidates]: the higher, the sooner a beam is probed, when `count` [batch] of them are."""
        raise NotImplementedError

    def predict(self, obs: np.ndarray, state: np.ndarray) -> Prediction:
        """`advance` without gradients. It keeps the memory in `state`."""
        with torch.inference_mode():
            prediction, memory = self.advance(obs, state, self.tensor(state["memory"]))
        state["memory"], state["scores"] = memory.float().cpu().numpy(), prediction.serve.cpu().numpy()
        return prediction

    def command(self, prediction: Prediction, count: np.ndarray) -> np.ndarray:
        """The action that serves the likeliest beam and probes the `count` best beams."""
        return self._action(self.probe_scores(prediction, self.tensor(count).clamp(1, MOST_PROBES)), count, prediction)

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        prediction = self.predict(obs, state)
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

    def copy_for(self, settings: Settings, **options: Any) -> Any:
        """A copy of this agent for other settings or options. It shares the network."""
        other = copy(self)
        other.options = replace(self.options, **options)
        other.user_probing = probing_in(settings) if settings.fixed_probes else {}
        other.configure(settings)
        return other

    def learn(self, run: Training, tasks: list[tuple[Any, Settings, int]]) -> None:
        """Train the network. Each step draws a task: an agent that shares it, its settings, and its pairs of rows."""
        sources: dict[int, TrainingEpisodes] = {}

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            self.network.train()
            for later in range(step, step + STEPS_PER_ROUND):
                number = int(rng.integers(len(tasks)))
                agent, settings, pairs = tasks[number]
                if number not in sources:
                    sources[number] = TrainingEpisodes(settings, run, 2 * pairs)
                numbers = sources[number].numbers(later)
                if not settings.fixed_probes:
                    numbers = np.tile(numbers[:pairs], 2)
                obs = sources[number].start(numbers, rng, LONGEST_WINDOW, self.context_errors)
                yield agent.loss(sources[number], obs, rng)

        self.fit(run, losses)

    def explore(self, prediction: Prediction, typical: np.ndarray, rng: np.random.Generator) -> Exploration:
        """Draw the probes of one training slot. Their number varies, so that the worth of one more can be learned."""
        spread = np.rint(typical * np.exp(0.25 * rng.standard_normal(len(typical)))).clip(FEWEST_PROBES, MOST_PROBES)
        count = np.full(len(typical), self.options.budget) if self.options.budget else spread
        count = np.minimum(count, self.candidates)
        scores = self.probe_scores(prediction, self.tensor(count))
        drawn = scores.detach() + self.tensor(rng.gumbel(size=scores.shape))
        log_chance = _log_chance(scores, drawn, self.tensor(count))
        return Exploration(self._action(drawn, count, prediction), log_chance, 1 / count)

    def loss(self, episodes: TrainingEpisodes, obs: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Play a batch whose second half repeats the episodes of the first, with other probes."""
        envs, state = episodes.envs, self.initial_state(len(obs))
        typical = np.tile(rng.choice(self.typical_counts, len(obs) // 2), 2)
        memory, predictions, labels, draws = self.tensor(state["memory"]), [], [], []
        for slot in range(envs.link.episodes.slots.max()):
            with low_precision(self.device):
                prediction, memory = self.advance(obs, state, memory)
            predictions.append(prediction)
            labels.append(envs.beam_gains() * ~envs.link.over()[:, None])
            draws.append(self.explore(prediction, typical, rng))
            if self.settings.is_predicted(slot + 1):  # its probes are neither measured nor charged
                draws[-1] = Exploration(draws[-1].action, 0 * draws[-1].log_chance, 0 * typical)
            obs = envs.step(draws[-1].action)[0]
        serve, forecast, _, worth = (torch.stack(part) for part in zip(*predictions, strict=True))
        gains = self.tensor(np.stack(labels))
        serve_loss = soft_cross_entropy(serve, gains, self.sharpness).mean()
        if len(gains) == 1 or self.settings.fixed_probes:
            return serve_loss
        loss = serve_loss + 0.5 * soft_cross_entropy(forecast[:-1], gains[1:], self.sharpness).mean()

        draws, playing = draws[:-1], gains[1:].amax(-1)
        earned = ((2 * serve[1:].detach()).softmax(-1) * gains[1:]).sum(-1)
        for slot in range(len(earned) - 2, -1, -1):
            earned[slot] += DISCOUNT * (earned[slot + 1] - draws[slot + 1].paid)
        horizon = (1 - DISCOUNT ** torch.arange(len(earned), 0, -1, device=self.device)) / (1 - DISCOUNT)
        scarcity = self.tensor(np.stack([one.scarcity for one in draws]))
        error = (earned - horizon[:, None] * worth[:-1, :, 0] + worth[:-1, :, 1] * scarcity) * playing
        # Both plays of an episode had the same channel and noise, so their difference is due to the probes alone.
        advantage = error - error.roll(len(obs) // 2, 1)
        policy = -(advantage.detach() * torch.stack([one.log_chance for one in draws])).mean()
        policy = policy + sum(one.expense for one in draws) / len(draws)
        return loss + self.policy_weight * policy + advantage.square().mean() + 0.05 * error.square().mean()


def _log_chance(scores: Tensor, drawn: Tensor, count: Tensor) -> Tensor:
    """Log probability of drawing the first `count` beams in the order of `drawn`, without replacement."""
    ordered = scores.gather(-1, drawn.argsort(-1, descending=True))
    weights = (ordered - ordered.detach().amax(-1, keepdim=True)).clamp(min=-60).exp()
    steps = (weights / weights.flip(-1).cumsum(-1).flip(-1)).log()
    chosen = torch.arange(scores.shape[-1], device=scores.device) < count[:, None]
    return (steps * chosen).sum(-1) * ~chosen[:, -1]  # drawing every beam has probability 1
