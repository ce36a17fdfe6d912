"""The upper bound: it is given the true gains, so a leaderboard does not rank it."""

from collections.abc import Callable
from copy import copy

import numpy as np

from beam_align.baselines.blind import Blind


class Oracle(Blind):
    """Serves the best beam or, where beams are designed, the best possible vector."""

    reads_labels = True
    best_actions: Callable[[], np.ndarray]

    def reading(self, best_actions: Callable[[], np.ndarray]) -> Oracle:
        """The oracle of one batch, given its task's `best_actions`."""
        oracle = copy(self)
        oracle.best_actions = best_actions
        return oracle

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        return self.best_actions()
