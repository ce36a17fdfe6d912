"""`rsrp-mlp`: spatial beam prediction from one report, BM-Case1 of TR 38.843."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beam_align.agents.base import FixedSweep, OptionSet
from beam_align.agents.learner import Training
from beam_align.agents.rsrp.features import TYPICAL_CONTRAST_DB, PowerFeatures, PowerNetworkLearner, setup_of
from beam_align.agents.rsrp.variety import DENSE_URBAN, IDEAL, SPARSE_SET_B, any_report, check_variable
from beam_align.agents.training.episodes import TrainingEpisodes, is_simulated
from beam_align.agents.training.fitting import low_precision, soft_cross_entropy
from beam_env import Settings
from beam_env.beam_sets import highest
from beam_env.fields import option
from beam_env.observation import AlignObservation, align_action, read_align
from beam_env.settings import NO_WINDOWS

LABEL_SHARPNESS = 8.0
BATCHES_PER_COLLECTION = 32
SHARES = (0.35, 0.2, 0.45)  # of the slots with the settings' Set B, with that of bm-case1-8, and with a random one
VARIED_SHARES = (0.55, 0.17, 0.28)
DENSE_URBAN_SLOTS = 2  # there, a slot costs more than a new user
SLOTS = 10  # of a simulated training episode: a slot costs less than a new user


class RsrpMlp(PowerNetworkLearner, FixedSweep):
    """Measures Set B, the first probes, in every slot. It learns from other sets too, so that it can play any."""

    class Options(OptionSet):
        hidden: tuple[int, ...] = option((256, 256, 256), "sizes of the hidden layers", 1, 4_096)

    class Recipe(OptionSet):
        steps: int = option(3_000, "optimiser steps", 1, 10**9)
        batch_size: int = option(512, "slots in a step", 1, 65_536)
        lr: float = option(4e-3, "peak learning rate", 1e-12, 1e38)
        varied: bool = option(False, "train on dense urban sites and many kinds of report, like the shipped weights")

    tied_options = ("hidden",)

    def build(self) -> None:
        s = self.settings
        sizes = [3 * s.probe_beams + 1, *self.options.hidden]
        layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.GELU())]
        features = PowerFeatures(s.context_size, sizes[1])
        self.network = nn.Sequential(features, *layers, nn.Linear(sizes[-1], s.num_narrow)).eval()

    def trained_with(self, settings: Mapping[str, Any]) -> None:
        """In a prediction window it holds its last beam, unless it has learned to serve from the context there."""
        self.predicts_ahead = bool(settings.get("predict_slots") and settings.get("context"))

    def _logits(self, report: Tensor, context: np.ndarray, setup: np.ndarray) -> Tensor:
        features, first, *others = self.network
        layer = first(report) + features.side_input(context, setup)
        for module in others:
            layer = module(layer)
        return layer

    def score_beams(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            logits = self._logits(self.features(observation), observation.context, np.array([setup_of(self.settings)]))
        return np.where(self.allowed(observation), logits.numpy(), -1e9)

    def train(self, run: Training) -> None:
        recipe, s = run.recipe, self.settings
        free = s.replace(fixed_probes=False, slots=SLOTS if is_simulated(s) and not self.predicts_ahead else s.slots)
        if not self.predicts_ahead:
            free = free.replace(**NO_WINDOWS)
        sparse, shares = self.first_probes, SHARES
        if recipe.varied:
            check_variable(free)
            self.features.add_setup()
            sparse, shares = np.isin(np.arange(s.probe_beams), SPARSE_SET_B), VARIED_SHARES
        self.features.fit(s, run)
        sharpness = LABEL_SHARPNESS * TYPICAL_CONTRAST_DB / self.features.contrast_db
        samples = recipe.batch_size * min(BATCHES_PER_COLLECTION, recipe.steps)

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            kinds = _varied(free, rng) if recipe.varied else [free]
            obs, gains, setups = [], [], []
            for number, kind in enumerate(kinds):
                episodes = TrainingEpisodes(kind, run, max(samples // len(kinds) // kind.slots, 1))
                numbers = episodes.numbers(step) if len(kinds) == 1 else (step + number) * samples + episodes.numbers(0)
                for one in episodes.played(_AnySetB(self.first_probes, sparse, shares, rng), numbers):
                    obs.append(one.obs[one.scored])
                    gains.append(one.labels[one.scored])
                    setups.append(np.tile(setup_of(kind), (len(obs[-1]), 1)))
            observation, setup = read_align(np.concatenate(obs), free), np.concatenate(setups)
            reports, labels = self.features(observation), self.tensor(np.concatenate(gains))
            for batch in rng.integers(len(labels), size=(2 * BATCHES_PER_COLLECTION, recipe.batch_size)):
                with low_precision(self.device):
                    logits = self._logits(reports[batch], observation.context[batch], setup[batch])
                yield soft_cross_entropy(logits, labels[batch], sharpness).mean()

        self.fit(run, losses)


def _varied(settings: Settings, rng: np.random.Generator) -> list[Settings]:
    """The settings of the equal parts of one collection."""
    dense = DENSE_URBAN | {"slots": DENSE_URBAN_SLOTS}
    in_own_site = [{}, {}, {}, {}, IDEAL, any_report(rng), any_report(rng)]
    in_dense_urban = [IDEAL, IDEAL, IDEAL, {}, any_report(rng), any_report(rng)]
    return [settings.replace(**changes) for changes in in_own_site + [dense | report for report in in_dense_urban]]


class _AnySetB:
    """Measures, in each slot of each row, one of two sets or a random one of about their size."""

    def __init__(
        self, own: np.ndarray, sparse: np.ndarray, shares: tuple[float, ...], rng: np.random.Generator
    ) -> None:
        self.own, self.sparse, self.shares, self.rng = own, sparse, shares, rng

    def initial_state(self, batch: int) -> None:
        return None

    def act(self, obs: np.ndarray, state: None) -> tuple[np.ndarray, None]:
        rows, rng = len(obs), self.rng
        sizes = np.rint(max(self.own.sum(), 2) * 2 ** rng.uniform(-1.5, 1.2, rows))
        sets = self.own, self.sparse, highest(rng.random((rows, len(self.own))), sizes)
        return align_action(np.choose(rng.choice(3, (rows, 1), p=self.shares), sets), np.zeros(rows)), None
