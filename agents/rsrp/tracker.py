"""`rsrp-tracker`: a recurrent network on beam powers. It picks its probes unless they are fixed, and predicts ahead."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beam_align.agents.base import OptionSet, Probing, StateFields
from beam_align.agents.learner import Training
from beam_align.agents.rsrp.features import TYPICAL_CONTRAST_DB, PowerNetworkLearner, setup_of
from beam_align.agents.rsrp.network import PowerNetwork
from beam_align.agents.rsrp.variety import DENSE_URBAN, IDEAL, SPARSE_SET_B, any_report, check_variable
from beam_align.agents.training.fitting import check_step_size
from beam_align.agents.training.probing_policy import LONGEST_WINDOW, Prediction, ProbingLearner
from beam_env import Settings, codebook
from beam_env.fields import option
from beam_env.observation import read_align
from beam_env.settings import FIRST_PROBES

LABEL_SHARPNESS = 3.0
SHARPER_IF_FIXED = 8 / 3  # with `varied`: sharper labels give a higher Top-1, where no probes must be learned from them
FORECAST_WEIGHT = 2.0
COUNTS_WITH_PAIRS = (4, 8, 12, 14, 16, 16)


class RsrpTracker(PowerNetworkLearner, ProbingLearner):
    """Starts with Set B or, on a log of powers, with a full scan. Then its network chooses the probes.

    With beam pairs, it starts with each beam of Set B on every second beam of the user.
    """

    class Options(ProbingLearner.Options):
        width: int = option(256, "size of the memory and of each layer; half of that with beam pairs", 8, 2_048)

    class Recipe(OptionSet):
        steps: int | None = option(None, "optimiser steps; 2,000, or 300 on a recording", 1, 10**9)
        batch_size: int | None = option(None, "episodes a step, each played twice; 64, or 32 on a recording", 1, 4_096)
        lr: float = option(5e-3, "peak learning rate", 1e-12, 1e38)
        context_error: float = option(0.2, "on a recording: error added to a pass's context, in its spreads", 0, 100)
        varied: bool = option(False, "train on many sites, reports, delays and windows, like the shipped weights")

    tied_options = ("width",)
    learns_to_predict = True
    typical_counts: tuple[int, ...] = (2, 3, 4, 4, 4, 4, 6, 8, 12)

    def choose_probing(self, settings: Settings) -> Probing:
        probing = super().choose_probing(settings)
        if probing.keys() & FIRST_PROBES:
            return probing
        if not settings.source.has_array:
            return probing | {"first_probes": tuple(range(settings.num_narrow))}
        if settings.pairs_per_beam == 1:
            return probing
        per_beam = settings.pairs_per_beam
        usual = codebook.first_probes(settings.replace(**dict.fromkeys(FIRST_PROBES), **probing))
        pairs = [
            beam * per_beam + user_beam
            for number, beam in enumerate(np.flatnonzero(usual) // per_beam)
            for user_beam in range(number % 2, per_beam, 2)
        ]
        return probing | {"first_probes": tuple(pairs)}

    def build(self) -> None:
        s, self.candidates = self.settings, self.settings.probe_beams
        self.width = self.options.width
        if s.pairs_per_beam > 1:
            self.variant, self.width, self.typical_counts = "-pairs", self.width // 2, COUNTS_WITH_PAIRS
        # [served beams, probe beams]: how much their patterns overlap
        overlap = np.eye(s.num_narrow // s.pairs_per_beam)
        if s.probe_codebook != "narrow":
            overlap = np.abs(codebook.weights(s, "narrow").conj().T @ codebook.weights(s)) ** 2
        self.overlap = torch.tensor(overlap / overlap.max(), dtype=torch.float32)
        if not hasattr(self, "network"):
            self.network = PowerNetwork(s, self.width).eval()

    def trained_with(self, settings: Mapping[str, Any]) -> None:
        """Weights that are told the setup were trained with `varied`, and so with prediction windows too."""
        self.predicts_ahead = bool(settings.get("predict_slots") or self.features.setup)

    def state_fields(self) -> StateFields:
        return [("memory", np.float32, (self.settings.pairs_per_beam, self.width)), self.scores_field()]

    def advance(self, obs: np.ndarray, state: np.ndarray, memory: Tensor) -> tuple[Prediction, Tensor]:
        observation, delay = read_align(obs, self.settings), self.settings.delay_slots
        scalars = np.broadcast_arrays(2 / (1 + observation.slot), 2.0 * (delay > 0), np.log1p(delay))
        inputs = self.tensor(np.column_stack(scalars)), self.tensor(np.array([setup_of(self.settings)]))
        prediction, memory = self.network(observation, *inputs, memory)
        if not self.network.training:
            prediction = prediction._replace(serve=prediction.serve - 1e9 * self.tensor(~self.allowed(observation)))
        return prediction, memory

    def probe_scores(self, prediction: Prediction, count: Tensor) -> Tensor:
        chances = prediction.forecast.detach().softmax(-1).unflatten(1, (len(self.overlap), -1))
        mass = (chances.mT @ self.overlap.to(count.device)).mT.flatten(1)
        correction = prediction.choice[:, 0] + prediction.choice[:, 1] * (4 / count[:, None] - 1)
        return FORECAST_WEIGHT * (mass + 1e-6).log() + 2 * correction

    def train(self, run: Training) -> None:
        s, recorded = self.settings, self.settings.source.recording is not None
        steps, pairs = (300, 32) if recorded else (2_000, 64)  # a recording has few passes, but long ones
        pairs = run.recipe.batch_size or pairs
        run.recipe = replace(run.recipe, steps=run.recipe.steps or steps, batch_size=pairs)
        check_step_size(2 * pairs * (LONGEST_WINDOW if recorded else s.slots) * s.pairs_per_beam * self.width * 100)
        self.features.fit(s, run)
        self.sharpness = LABEL_SHARPNESS * TYPICAL_CONTRAST_DB / self.features.contrast_db
        self.network.dropout.p = 0.2 if recorded else 0.0
        if recorded and self.features.context:  # the GPS error lasts for a whole pass, and a site has few passes
            self.context_errors = run.recipe.context_error * self.features.context.standardise.spread.numpy()
        agents = [self]
        if run.recipe.varied:
            check_variable(s)
            self.features.add_setup()
            changes = _varied_pairs() if s.pairs_per_beam > 1 else _varied_beams()
            agents = [self.copy_for(s.replace(**one)) if one else self for one in changes]
            for agent in agents:
                agent.sharpness *= SHARPER_IF_FIXED if agent.settings.fixed_probes else 1
        self.learn(run, [(agent, agent.settings, pairs) for agent in agents])


def _varied_beams() -> list[dict[str, Any]]:
    """The changes to the settings, of which each training step draws one."""
    rng, fixed = np.random.default_rng(0), {"fixed_probes": True}
    windows = {"slots": 8, "observe_slots": 4, "predict_slots": 4}
    own_site: list[dict[str, Any]] = [{}] * 24 + [{"slots": 20}, windows, fixed | {"first_probes": SPARSE_SET_B}] * 2
    own_site += [fixed | {"delay_slots": delay} for delay in (0, 1, 2, 2, 4, 8)] * 2
    own_site += [{"delay_slots": delay} for delay in (1, 2, 4, 8)] * 2
    own_site += [IDEAL, fixed | IDEAL, fixed | windows, fixed | IDEAL | windows]
    own_site += [kind | any_report(rng) for kind in ({}, fixed) for _ in range(4)]
    dense_urban = [{}] * 4 + [IDEAL] + [fixed | IDEAL | windows] * 16 + [fixed | windows] * 2
    dense_urban += [kind | any_report(rng) for kind in ({}, fixed | windows) for _ in range(3)]
    return own_site + [DENSE_URBAN | changes for changes in dense_urban]


def _varied_pairs() -> list[dict[str, Any]]:
    """The same with beam pairs: users who turn either way."""
    rng = np.random.default_rng(0)
    turning: list[dict[str, Any]] = [{"ue_rotation_dps": rate} for rate in (0, 0, 50, -50, 50, -50, 150, -150)]
    others = [IDEAL, {"observe_slots": 4, "predict_slots": 2}, any_report(rng), any_report(rng)]
    return turning * 3 + [one | turning[number + 1] for number, one in enumerate(others)]
