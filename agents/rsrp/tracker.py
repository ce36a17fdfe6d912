"""`rsrp-tracker`: a recurrent network on beam powers. It picks its probes unless they are fixed, and predicts ahead."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beam_align.agents.base import OptionSet, Probing, StateFields
from beam_align.agents.learner import Training
from beam_align.agents.rsrp.features import TYPICAL_CONTRAST_DB, PowerFeatures, PowerLearner
from beam_align.agents.training.episodes import is_simulated
from beam_align.agents.training.fitting import check_step_size
from beam_align.agents.training.probing_policy import LONGEST_WINDOW, Prediction, ProbingLearner
from beam_env import SCENARIOS, InputError, Settings
from beam_env.fields import option
from beam_env.observation import AlignObservation, read_align
from beam_env.settings import FIRST_PROBES

LABEL_SHARPNESS = 3.0
FORECAST_WEIGHT = 2.0
SCALARS = 3


class PowerNetwork(nn.Module):
    """Two layers read the report, a gated memory keeps the past, and one more layer joins them."""

    def __init__(self, probes: int, beams: int, width: int, context_size: int) -> None:
        super().__init__()
        self.features, self.dropout = PowerFeatures(context_size, width), nn.Dropout(0.0)
        self.read = nn.Sequential(nn.Linear(3 * probes + 1 + SCALARS, width), nn.GELU())
        self.mix = nn.Sequential(nn.Linear(2 * width, width), nn.GELU())
        self.update = nn.Linear(width, 2 * width)
        self.join = nn.Sequential(nn.Linear(2 * width, width), nn.GELU())
        self.beams = nn.Linear(width, 2 * beams)
        self.choice = nn.Linear(width, 2 * probes)
        self.worth = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, 2))
        self.direct = nn.Linear(3, 2, bias=False) if probes == beams else None  # a beam's own power counts for it
        with torch.no_grad():
            self.choice.weight.zero_()

    def forward(self, observation: AlignObservation, scalars: Tensor, memory: Tensor) -> tuple[Prediction, Tensor]:
        """One slot, with memory [batch, width]."""
        report = self.features(observation)
        linear, activation = self.read
        evidence = activation(self.features.add_context(linear(torch.cat([report, scalars], -1)), observation.context))
        mixed = self.mix(self.dropout(torch.cat([evidence, memory.to(evidence.dtype)], -1)))
        gate, candidate = self.update(mixed).float().chunk(2, -1)
        memory = torch.lerp(memory, candidate.tanh(), gate.sigmoid())
        joined = self.join(self.dropout(torch.cat([mixed, memory.to(mixed.dtype)], -1)))
        logits = self.beams(joined).float().unflatten(1, (2, -1))
        if self.direct:
            logits = logits + self.direct(report[:, :-1].unflatten(1, (3, -1)).transpose(1, 2)).transpose(1, 2)
        choice = self.choice(joined).float().unflatten(1, (2, -1))
        return Prediction(logits[:, 0], logits[:, 1], choice, self.worth(joined.detach()).float()), memory


class RsrpTracker(PowerLearner, ProbingLearner):
    """Starts with Set B or, on a log of powers, with a full scan. Then its network chooses the probes."""

    class Options(ProbingLearner.Options):
        width: int = option(256, "size of the memory and of each layer", 8, 2_048)

    class Recipe(OptionSet):
        steps: int | None = option(None, "optimiser steps; 2,000, or 300 on a recording", 1, 10**9)
        batch_size: int | None = option(None, "episodes a step, each played twice; 64, or 32 on a recording", 1, 4_096)
        lr: float = option(5e-3, "peak learning rate", 1e-12, 1e38)
        context_error: float = option(0.2, "on a recording: error added to a pass's context, in its spreads", 0, 100)
        varied: bool = option(False, "train with free and fixed probes and delays of 0 to 8, like the shipped weights")

    tied_options = ("width",)
    reads_context = learns_to_predict = True
    typical_counts = (2, 3, 4, 4, 4, 4, 6, 8, 12)

    def choose_probing(self, settings: Settings) -> Probing:
        probing = super().choose_probing(settings)
        if settings.source.has_array or probing.keys() & FIRST_PROBES:
            return probing
        return probing | {"first_probes": tuple(range(settings.num_narrow))}

    def build(self) -> None:
        s = self.settings
        self.candidates = s.probe_beams
        overlap = np.eye(s.num_narrow)  # [served beams, probe beams]: how much their patterns overlap
        if s.probe_codebook != "narrow":
            overlap = np.abs(self.served.weights.conj().T @ self.probed.weights) ** 2
        self.overlap = torch.tensor(overlap / overlap.max(), dtype=torch.float32)
        if not hasattr(self, "network"):
            self.network = PowerNetwork(s.probe_beams, s.num_narrow, self.options.width, s.context_size).eval()

    def state_fields(self) -> StateFields:
        return [("memory", np.float32, (self.options.width,)), self.scores_field()]

    def advance(self, obs: np.ndarray, state: np.ndarray, memory: Tensor) -> tuple[Prediction, Tensor]:
        observation, delay = read_align(obs, self.settings), self.settings.delay_slots
        scalars = np.broadcast_arrays(2 / (1 + observation.slot), 2.0 * (delay > 0), np.log1p(delay))
        prediction, memory = self.network(observation, self.tensor(np.column_stack(scalars)), memory)
        if not self.network.training:
            prediction = prediction._replace(serve=prediction.serve - 1e9 * self.tensor(~self.allowed(observation)))
        return prediction, memory

    def probe_scores(self, prediction: Prediction, count: Tensor) -> Tensor:
        mass = prediction.forecast.detach().softmax(-1) @ self.overlap.to(count.device)
        correction = prediction.choice[:, 0] + prediction.choice[:, 1] * (4 / count[:, None] - 1)
        return FORECAST_WEIGHT * (mass + 1e-6).log() + 2 * correction

    def train(self, run: Training) -> None:
        s, recorded = self.settings, self.settings.source.recording is not None
        steps, pairs = (300, 32) if recorded else (2_000, 64)  # a recording has few passes, but long ones
        pairs = run.recipe.batch_size or pairs
        run.recipe = replace(run.recipe, steps=run.recipe.steps or steps, batch_size=pairs)
        check_step_size(2 * pairs * (LONGEST_WINDOW if recorded else s.slots) * self.options.width * 100)
        self.network.features.fit(s, run)
        self.sharpness = LABEL_SHARPNESS * TYPICAL_CONTRAST_DB / self.network.features.contrast_db
        self.network.dropout.p = 0.2 if recorded else 0.0
        if (
            recorded and self.network.features.context
        ):  # the GPS error lasts for a whole pass, and a site has few passes
            self.context_errors = run.recipe.context_error * self.network.features.context.standardise.spread.numpy()
        agents = [self]
        if run.recipe.varied:
            sparse = SCENARIOS["bm-case1-8"]["first_probes"]
            if not is_simulated(s) or s.probe_beams <= max(sparse) or s.fixed_probes:
                raise InputError("--varied needs a built-in simulator with the 3GPP beams, and no fixed_probes")
            fixed = [{"fixed_probes": True, "delay_slots": delay} for delay in (0, 1, 2, 2, 4, 8)]
            free = [{"delay_slots": delay} for delay in (1, 2, 4, 8)] + [{"slots": 20}]
            others: list[Any] = [*fixed, *free, {"fixed_probes": True, "first_probes": sparse}]
            agents = agents * 12 + [self.copy_for(s.replace(**changes)) for changes in others]
        self.learn(run, [(agent, agent.settings, pairs) for agent in agents])
