"""`design-tracker`: follows a moving user with a few designed probes a slot."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from beam_align.agents.base import Budgeted, OptionSet, StateFields
from beam_align.agents.design import directions
from beam_align.agents.design.directions import SUBCELLS, Evidence, power_of
from beam_align.agents.design.learner import Decision, DesignLearner, DesignNetwork, Memory, Rollout, Round
from beam_align.agents.design.network import MOST_PROBES, RATES, TrackerNetwork, by_cell
from beam_align.agents.trackers.filter import typical_rate
from beam_align.agents.training.fitting import low_precision
from beam_env import Settings
from beam_env.fields import option

AMPLITUDE_MEMORY = 0.4
USUAL_COST = 0.01
LABEL_SHARPNESS = 8
BELIEF_WEIGHT = 0.04  # of the cross entropy of each belief, in the loss
COUNT_SPREAD = 0.25  # of the logarithm of the number of probes, while it trains
COUNT_WEIGHT = 2.0
DISCOUNT = 0.7
TRAINING_BUDGETS = (0, 0, 0, 0, 0, 0, 2, 2, 2, 3, 4, 1, 0, 0, 2, 8)  # of the rows in turn; with 0 it chooses


class Details(NamedTuple):
    """What the loss needs of one round."""

    now: Tensor  # [batch, directions] the logarithm of the belief
    ahead: Tensor  # the same for the next round's slot
    log_chance: Tensor  # [batch] of the number of probes that it drew; 0 if that was not its choice


class DesignTracker(DesignLearner):
    """A Bayes filter over direction and rate, whose likelihood and motion are learned.

    Its probes are sums of beams, weighted by the predicted belief and shaped by a network. It serves a mix of the beam
    towards its belief and a linear estimate of the whole channel, which adds the other paths that the probes heard.
    """

    class Options(Budgeted):
        width: int = option(32, "channels for each cell of directions", 4, 512)
        eagerness: float = option(1.0, "without a budget: factor on the number of probes that it has learned", 0, 100)

    class Recipe(OptionSet):
        steps: int = option(1_500, "optimiser steps", 1, 10**9)
        batch_size: int = option(16, "episodes in a step; each is played twice", 1, 8_192)
        lr: float = option(3e-3, "peak learning rate", 1e-12, 1e38)

    tied_options = ("width",)
    needs_line = predicts_ahead = True
    usual_probes = 10
    bytes_a_round = 12_000
    copies = 2

    def new_network(self, settings: Settings) -> DesignNetwork:
        return TrackerNetwork(settings, self.options.width)

    def build(self) -> None:
        s = self.settings
        self.directions, self.most = SUBCELLS * s.num_antennas, min(self.probes_a_round, MOST_PROBES)
        self.typical_rate = (
            typical_rate(s, self.directions) * np.pi / 2
        )  # at broadside, the sine moves as the angle does
        self.chooses_count = not self.options.budget and s.rounds == 1 and not s.fixed_probes
        # The vectors of a slot's earlier rounds are kept, because all its rounds see the same channel.
        self.kept = (s.rounds > 1) * (max(int(self.first_probes.sum()), s.max_probes) + (s.rounds - 2) * s.max_probes)

    def memory_fields(self) -> StateFields:
        antennas = self.settings.num_antennas
        return [
            ("belief", np.float32, (RATES, self.directions)),  # before this slot's measurements
            ("cells", np.float32, (antennas, self.options.width)),
            ("amplitude", np.float32, (1,)),  # of the path at one element; 0 until something has been measured
            ("vectors", np.complex64, (self.kept, antennas)),
            ("received", np.complex64, (self.kept,)),
        ]

    def _precision(self) -> AbstractContextManager[Any]:
        return low_precision(self.device) if self.network.training else nullcontext()

    def advance(self, measured: Round, memory: Memory) -> tuple[Decision, Memory]:
        s, motion = self.settings, self.network.motion
        vectors, received = self._of_whole_slot(measured, memory)
        patterns = directions.patterns_of(vectors)
        evidence = directions.evidence_of(patterns, received, s.measurement == "complex")
        belief = motion.anywhere(self.directions).expand_as(memory["belief"]) if measured.is_start else memory["belief"]
        prior = belief.sum(1)
        log_prior = _log_of_directions(belief)
        count = (vectors != 0).any(-1).sum(-1, keepdim=True)
        first_guess = (evidence.energy.detach() / count.clamp(min=1)).sqrt().clamp(min=0.3)
        amplitude = torch.where(memory["amplitude"] > 0, memory["amplitude"], first_guess)
        of_slot = [amplitude.log() / 2, 2 / (1 + measured.slot[:, None]), 0 * amplitude + measured.number / s.rounds]

        features, plain = self._read_features(evidence, amplitude, log_prior)
        totals = [count.log1p() - 1, (evidence.energy / amplitude**2).log1p() / 2 - 2]
        with self._precision():
            corrections, trust, cells = self.network.read(by_cell(features, of_slot + totals), memory["cells"])
        log_likelihood = plain * corrections[:, 0].clamp(max=3).exp() + 2 * corrections[:, 1]
        now = ahead = (log_prior + log_likelihood).log_softmax(-1)

        serve, next_amplitude = None, memory["amplitude"]
        is_last = measured.number == s.rounds - 1
        if is_last:
            estimate = self._amplitude(evidence, now, amplitude)
            smoothed = torch.where(
                next_amplitude > 0, amplitude**AMPLITUDE_MEMORY * estimate ** (1 - AMPLITUDE_MEMORY), estimate
            )
            next_amplitude = torch.where(count > 0, smoothed, next_amplitude)
            belief = motion(belief * (now.exp() / (prior + 1e-12))[:, None], self.typical_rate)
            ahead = _log_of_directions(belief)
            serve = self._serve(belief, now, corrections, trust, patterns, received, estimate)
        coverage = evidence.pattern_energy * (not is_last)
        probes, log_chance = self._probes(ahead.detach(), cells.detach(), coverage.detach(), of_slot, is_last)
        memory = {"belief": belief, "cells": cells, "amplitude": next_amplitude}
        memory["vectors"], memory["received"] = (_padded(part, self.kept, is_last) for part in (vectors, received))
        return Decision(probes, serve, Details(now, ahead, log_chance)), memory

    def _of_whole_slot(self, measured: Round, memory: Memory) -> tuple[Tensor, Tensor]:
        """The vectors of all the slot's rounds so far, and what they received."""
        if not measured.number:
            return measured.vectors, measured.received
        earlier = self.kept - (self.settings.rounds - 1 - measured.number) * self.settings.max_probes
        vectors = torch.cat([memory["vectors"][:, :earlier], measured.vectors], 1)
        return vectors, torch.cat([memory["received"][:, :earlier], measured.received], 1)

    def _read_features(self, evidence: Evidence, amplitude: Tensor, log_prior: Tensor) -> tuple[list[Tensor], Tensor]:
        """What the network is told of each direction, and the log likelihood that it corrects."""
        shortfalls = evidence.shortfalls(amplitude)
        plain = -4 * (shortfalls[:, 1] / 4).log1p()  # heavy tails, because other paths mislead at times
        explained = evidence.match.square() / (evidence.pattern_energy + 1e-3)
        share = (explained / (evidence.energy + 1e-6)).clamp(max=1)
        strength = (evidence.match + 0.1 * amplitude) / (evidence.pattern_energy + 0.1) / amplitude
        return [
            *(0.5 * shortfalls.log1p()).unbind(1),
            -0.5 * (1.003 - share).log(),
            0.3 * explained.log1p(),
            0.4 * (evidence.pattern_energy + 0.2).log(),
            strength.log().clamp(-3, 3),
            _scaled(log_prior),
            _scaled((log_prior + plain).log_softmax(-1)),
        ], plain

    @staticmethod
    def _amplitude(evidence: Evidence, now: Tensor, expected: Tensor) -> Tensor:
        """The path's amplitude [batch, 1] in this slot. Where no probe looked, it is the expected one."""
        by_direction = (evidence.match + expected) / (evidence.pattern_energy + 1)
        return (now.exp() * by_direction.log()).sum(-1, keepdim=True).exp().clamp(min=0.03).detach()

    def _serve(
        self, belief: Tensor, now: Tensor, corrections: Tensor, trust: Tensor, patterns: Tensor, received: Tensor,
        amplitude: Tensor,
    ) -> Tensor:  # fmt: skip
        """The vector to serve. `belief` is that of the next slot."""
        s, sharpness = self.settings, trust[:, :1].clamp(-2, 2).exp()
        if s.delay_slots:
            for _ in range(s.delay_slots - 1):
                belief = self.network.motion(belief, self.typical_rate)
            return directions.vectors_of((sharpness * _log_of_directions(belief)).softmax(-1))
        towards = functional.normalize(directions.vectors_of((sharpness * now + corrections[:, 2]).softmax(-1)))
        if s.measurement != "complex" or not received.shape[1]:
            return towards
        other_paths = (2 * corrections[:, 3]).clamp(max=8).exp() * (0.1 / self.directions)
        estimate = directions.linear_estimate(patterns, received, amplitude**2 * (now.exp() + other_paths))
        estimate = estimate * (power_of(estimate).sum(-1, keepdim=True) + 1e-9).rsqrt()
        overlap = (estimate.conj() * towards).sum(-1, keepdim=True)
        in_phase = overlap * (power_of(overlap) + 1e-3).rsqrt()
        return towards + trust[:, 1:].clamp(max=6).exp() * estimate * in_phase

    def _probes(
        self, ahead: Tensor, cells: Tensor, coverage: Tensor, of_slot: list[Tensor], is_last: bool
    ) -> tuple[Tensor, Tensor]:
        """The next probes [batch, count, antennas], and the log probability of their number.

        Probe k starts as the belief times cos(pi k q), where q is the belief's quantile: a sum beam, a difference beam,
        and so on. The inputs carry no gradient, which keeps training stable.
        """
        chances = sum(ahead.exp().roll(step, -1) * share for step, share in enumerate((1, 2, 3, 2, 1), -2)) / 9
        assert isinstance(chances, Tensor)
        count, log_chance = self._count(ahead, cells, of_slot)
        most, angles = max(int(count.max().item()), 1), torch.pi * directions.quantiles_of(chances)
        waves = [wave(multiple * angles) for multiple in (1, 2, 3) for wave in (torch.cos, torch.sin)]
        features = [_scaled(ahead), _scaled(chances.log()), 0.4 * (coverage + 0.2).log(), *waves]
        with self._precision():
            inputs = by_cell(features, [*of_slot, 4 / (1 + count) - 1, 0 * count + is_last])
            shapes = self.network.probe_shapes(inputs, cells, most)
        numbers = torch.arange(most, device=self.device)[:, None]
        is_continued = coverage.any(-1)[:, None, None]  # an earlier round has measured the sum beam
        start = torch.cos((numbers + is_continued) * angles[:, None])
        amplitudes = (0.6 * chances.log()[:, None] + 2 * shapes[:, :, 0]).softmax(-1)
        weights = torch.complex(amplitudes * (start + shapes[:, :, 1]), amplitudes * shapes[:, :, 2])
        return directions.vectors_of(weights) * (numbers < count[:, None]), log_chance

    def _count(self, ahead: Tensor, cells: Tensor, of_slot: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The number of probes [batch, 1], and the log probability of that draw. The less sure, the more it takes."""
        chances, nothing = ahead.exp(), torch.zeros(len(ahead), device=self.device)
        if not self.chooses_count:
            return nothing[:, None] + self.most, nothing
        log_beams = -(chances * ahead).sum(-1, keepdim=True) - np.log(SUBCELLS)  # that the belief spreads over
        remembered = (chances.unflatten(1, (-1, SUBCELLS)).sum(-1, keepdim=True) * cells).sum(1)
        inputs = torch.cat([log_beams, 4 * chances.amax(-1, keepdim=True), *of_slot, remembered], -1)
        worth = self.options.eagerness * (USUAL_COST / max(self.settings.probe_cost, 1e-9)) ** 0.5
        mean = (1.5 + (0.6 * log_beams).exp()).log() + self.network.count(inputs) + np.log(worth + 1e-9)
        if not self.network.training:
            return mean.exp().round().clamp(1, self.most), nothing
        # The two plays of an episode err to opposite sides. Some keep to a budget, so that the weights play any.
        errors = torch.randn(len(mean) // 2, 1, device=self.device)
        drawn = mean.detach() + COUNT_SPREAD * torch.cat([errors, -errors])
        budgets = self.tensor(np.tile(np.resize(TRAINING_BUDGETS, len(errors)), 2))[:, None]
        count = torch.where(budgets > 0, budgets, drawn.exp().round()).clamp(1, self.most)
        return count, (-0.5 * ((drawn - mean) / COUNT_SPREAD) ** 2 * (budgets == 0))[:, 0]

    def loss(self, rollout: Rollout) -> Tensor:
        """Less the gain, plus the cross entropy of the beliefs, and a policy gradient for the number of probes."""
        s, playing = self.settings, rollout.playing
        spectrum = power_of(directions.patterns_of(rollout.channels[:, : playing.shape[1]].conj()))
        spectrum = spectrum if spectrum.ndim == 3 else spectrum.sum(2)
        labels = (spectrum / spectrum.amax(-1, keepdim=True).clamp(min=1e-30)).clamp(min=0.1) ** LABEL_SHARPNESS
        labels = labels / labels.sum(-1, keepdim=True) * playing[..., None]
        now = torch.stack([torch.stack([one.now for one in rounds]).mean(0) for rounds in rollout.details], 1)
        ahead = torch.stack([rounds[-1].ahead for rounds in rollout.details], 1)
        surprise = -((labels * now).sum() + (labels[:, 1:] * ahead[:, :-1]).sum()) / playing.numel()
        loss = BELIEF_WEIGHT * surprise - rollout.mrt_gain.mean()
        if not self.chooses_count or playing.shape[1] == 1:
            return loss
        to_come = (rollout.mrt_gain.detach() - s.probe_cost * rollout.probes)[:, 1:].clone()
        for slot in range(to_come.shape[1] - 2, -1, -1):
            to_come[:, slot] += DISCOUNT * to_come[:, slot + 1]
        advantage = to_come - to_come.roll(len(to_come) // 2, 0)
        log_chance = torch.stack([rounds[-1].log_chance for rounds in rollout.details[:-1]], 1)
        return loss - COUNT_WEIGHT * (advantage * log_chance * (rollout.probes[:, 1:] > 0)).mean()


def _scaled(logs: Tensor) -> Tensor:
    """The logarithm of a probability, as an input near 1."""
    return 0.3 * logs.clamp(min=-12) + 2


def _log_of_directions(belief: Tensor) -> Tensor:
    """The log probability [batch, directions] of each direction, whatever the rate."""
    chances = belief.sum(1)
    return (chances / chances.sum(-1, keepdim=True).clamp(min=1e-30) + 1e-9).log()


def _padded(values: Tensor, size: int, is_dropped: bool) -> Tensor:
    """The values [batch, vectors, ...], or none of them, filled up with zeros to so many vectors."""
    values = values[:, :0] if is_dropped else values
    return torch.cat([values, values.new_zeros(len(values), size - values.shape[1], *values.shape[2:])], 1)
