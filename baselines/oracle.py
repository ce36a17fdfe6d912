"""The upper bound: it is given the true gains, so a leaderboard does not rank it."""

from collections.abc import Callable
from copy import copy

import numpy as np

from beam_align.baselines.blind import Blind


class Oracle(Blind):
    """Serves the best beam."""

    reads_labels = True
    labels: Callable[[], np.ndarray]

    def reading(self, labels: Callable[[], np.ndarray]) -> Oracle:
        """The oracle of one batch, given that batch's `beam_gains`."""
        oracle = copy(self)
        oracle.labels = labels
        return oracle

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        return self.serve(self.labels().argmax(-1))
