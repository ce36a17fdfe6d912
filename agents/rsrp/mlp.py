"""`rsrp-mlp`: spatial beam prediction from one report, BM-Case1 of TR 38.843."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beam_align.agents.base import FixedSweep, OptionSet
from beam_align.agents.learner import Training
from beam_align.agents.rsrp.features import TYPICAL_CONTRAST_DB, PowerFeatures, PowerLearner
from beam_align.agents.training.episodes import TrainingEpisodes, is_simulated
from beam_align.agents.training.fitting import NetworkLearner, low_precision, soft_cross_entropy
from beam_env import SCENARIOS, InputError
from beam_env.codebook import highest
from beam_env.fields import option
from beam_env.observation import AlignObservation, align_action, read_align
from beam_env.settings import NO_WINDOWS

LABEL_SHARPNESS = 8.0
BATCHES_PER_COLLECTION = 32
SHARES = (0.35, 0.2, 0.45)  # of the slots with the settings' Set B, with that of bm-case1-8, and with a random one
SLOTS = 10  # of a simulated training episode: a slot costs less than a new user


class RsrpMlp(PowerLearner, FixedSweep, NetworkLearner):
    """Measures Set B, the first probes, in every slot. It learns from other sets too, so that it can play any."""

    class Options(OptionSet):
        hidden: tuple[int, ...] = option((256, 256, 256), "sizes of the hidden layers", 1, 4_096)

    class Recipe(OptionSet):
        steps: int = option(3_000, "optimiser steps", 1, 10**9)
        batch_size: int = option(512, "slots in a step", 1, 65_536)
        lr: float = option(4e-3, "peak learning rate", 1e-12, 1e38)
        varied: bool = option(False, "train on the Set B of bm-case1-8 too, as the shipped weights were")

    tied_options = ("hidden",)
    reads_context = True

    def build(self) -> None:
        s = self.settings
        sizes = [3 * s.probe_beams + 1, *self.options.hidden]
        layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.GELU())]
        features = PowerFeatures(s.context_size, sizes[1])
        self.network = nn.Sequential(features, *layers, nn.Linear(sizes[-1], s.num_narrow)).eval()

    def trained_with(self, settings: Mapping[str, Any]) -> None:
        """In a prediction window it holds its last beam, unless it has learned to serve from the context there."""
        self.predicts_ahead = bool(settings.get("predict_slots") and settings.get("context"))

    def _logits(self, report: Tensor, context: np.ndarray) -> Tensor:
        features, first, *others = self.network
        layer = features.add_context(first(report), context)
        for module in others:
            layer = module(layer)
        return layer

    def score_beams(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            logits = self._logits(self.network[0](observation), observation.context)
        return np.where(self.allowed(observation), logits.numpy(), -1e9)

    def train(self, run: Training) -> None:
        recipe, s, features = run.recipe, self.settings, self.network[0]
        features.fit(s, run)
        sharpness, sparse = LABEL_SHARPNESS * TYPICAL_CONTRAST_DB / features.contrast_db, self.first_probes
        if recipe.varied:
            beams = SCENARIOS["bm-case1-8"]["first_probes"]
            if s.probe_beams <= max(beams):
                raise InputError("--varied is for the beams of BeamAlign3GPP-v0")
            sparse = np.isin(np.arange(s.probe_beams), beams)
        free = s.replace(fixed_probes=False, slots=SLOTS if is_simulated(s) and not self.predicts_ahead else s.slots)
        if not self.predicts_ahead:
            free = free.replace(**NO_WINDOWS)
        samples = recipe.batch_size * min(BATCHES_PER_COLLECTION, recipe.steps)
        episodes = TrainingEpisodes(free, run, max(samples // free.slots, 1))

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            steps = list(episodes.played(_AnySetB(self.first_probes, sparse, rng), episodes.numbers(step)))
            observation = read_align(np.concatenate([one.obs[one.scored] for one in steps]), free)
            reports = features(observation)
            labels = self.tensor(np.concatenate([one.labels[one.scored] for one in steps]))
            for batch in rng.integers(len(labels), size=(2 * BATCHES_PER_COLLECTION, recipe.batch_size)):
                with low_precision(self.device):
                    logits = self._logits(reports[batch], observation.context[batch])
                yield soft_cross_entropy(logits, labels[batch], sharpness).mean()

        self.fit(run, losses)


class _AnySetB:
    """Measures, in each slot of each row, one of two sets or a random one of about their size."""

    def __init__(self, own: np.ndarray, sparse: np.ndarray, rng: np.random.Generator) -> None:
        self.own, self.sparse, self.rng = own, sparse, rng

    def initial_state(self, batch: int) -> None:
        return None

    def act(self, obs: np.ndarray, state: None) -> tuple[np.ndarray, None]:
        rows, rng = len(obs), self.rng
        sizes = np.rint(max(self.own.sum(), 2) * 2 ** rng.uniform(-1.5, 1.2, rows))
        sets = self.own, self.sparse, highest(rng.random((rows, len(self.own))), sizes)
        return align_action(np.choose(rng.choice(3, (rows, 1), p=SHARES), sets), np.zeros(rows)), None
