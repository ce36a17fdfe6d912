"""`position-mlp`: a network from the reported position to the best beam."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from beam_align.agents.base import OptionSet
from beam_align.agents.learner import Training
from beam_align.agents.position.base import PositionAgent
from beam_align.agents.training.context import Standardise
from beam_align.agents.training.episodes import training_slots
from beam_align.agents.training.fitting import NetworkLearner, soft_cross_entropy
from beam_env.fields import option
from beam_env.user_arrays import check_size

STEPS_PER_ROUND = 50


class PositionMlp(PositionAgent, NetworkLearner):
    """The three hidden layers of Morais et al. Its labels are soft, so that it learns from every beam's gain."""

    class Options(PositionAgent.Options):
        hidden: tuple[int, ...] = option((256, 256, 256), "sizes of the hidden layers", 1, 4_096)

    class Recipe(OptionSet):
        steps: int = option(1_500, "optimiser steps", 1, 10**9)
        batch_size: int = option(256, "slots in a step", 1, 65_536)
        lr: float = option(2e-3, "peak learning rate", 1e-12, 1e38)
        sharpness: float = option(30.0, "the labels are in proportion to G_N to this power", 0.1, 1_000)
        samples: int = option(200_000, "most training slots to learn from", 1, 10_000_000)

    tied_options = ("hidden",)

    def build(self) -> None:
        sizes = [self.settings.context_size, *self.options.hidden]
        layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
        self.network = nn.Sequential(Standardise(sizes[0]), *layers, nn.Linear(sizes[-1], self.settings.num_narrow))

    def score_beams(self, context: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return self.network(self.tensor(context)).numpy()

    def train(self, run: Training) -> None:
        recipe = run.recipe
        samples = min(recipe.samples, recipe.steps * recipe.batch_size)
        check_size(4.0 * samples * self.settings.num_narrow, "the training data of position-mlp")
        context, gains = training_slots(self.settings, run, samples)
        self.network[0].fit(context)
        labels = gains**recipe.sharpness
        labels[labels < 1e-6] = 0  # processors are slow with very small numbers

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            for rows in rng.integers(len(gains), size=(STEPS_PER_ROUND, recipe.batch_size)):
                logits = self.network(self.tensor(context[rows]))
                yield soft_cross_entropy(logits, self.tensor(labels[rows])).mean()

        self.fit(run, losses)
