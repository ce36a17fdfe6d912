"""`position-knn`: the beams' mean gains in the training slots nearest to the reported position."""

import numpy as np
from scipy.spatial import KDTree

from beam_align.agents.base import OptionSet
from beam_align.agents.learner import Training
from beam_align.agents.position.base import PositionAgent
from beam_align.agents.training.episodes import training_slots
from beam_env.fields import option
from beam_env.user_arrays import check_size

GAIN_STEPS = 255  # a gain is stored in one byte


class PositionKnn(PositionAgent):
    """Morais et al. let the neighbours vote with their best beams. Averaging the gains loses less."""

    class Options(PositionAgent.Options):
        neighbours: int = option(20, "training slots whose gains are averaged", 1, 10_000)
        sharpness: float = option(2.0, "it averages the gains to this power; a high one makes it a vote", 0.1, 1_000)
        standardise: bool = option(False, "divide each value of the context by its spread, for values in other units")

    class Recipe(OptionSet):
        samples: int = option(100_000, "most training slots to keep", 1, 10_000_000)

    def build(self) -> None:
        s = self.settings
        self.keeps_training_rows = s.source.recording is not None
        self.load({"context": np.zeros((1, s.context_size)), "gains": np.zeros((1, s.num_narrow), np.uint8)})

    def train(self, run: Training) -> None:
        check_size(4.0 * run.recipe.samples * self.settings.num_narrow, "the training data of position-knn")
        context, gains = training_slots(self.settings, run, run.recipe.samples)
        # Rounding down keeps the best beam alone at the top.
        self.load({"context": context, "gains": np.floor(GAIN_STEPS * gains).astype(np.uint8)})

    def load(self, weights: dict[str, np.ndarray]) -> None:
        self.arrays, context = weights, weights["context"].astype(float)
        self.spread = np.where(self.options.standardise & (np.ptp(context, axis=0) > 0), context.std(0), 1)
        self.tree = KDTree(context / self.spread)
        self.votes = ((np.arange(GAIN_STEPS + 1) / GAIN_STEPS) ** self.options.sharpness).astype(np.float32)

    def score_beams(self, context: np.ndarray) -> np.ndarray:
        _, nearest = self.tree.query(context / self.spread, range(1, min(self.options.neighbours, self.tree.n) + 1))
        scores = np.zeros((len(context), self.settings.num_narrow), np.float32)
        for rows in nearest.T:
            scores += self.votes.take(self.arrays["gains"][rows])
        return scores
