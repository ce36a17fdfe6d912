"""The upper bound: it reads the labels, so it is no agent and takes no rank."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from beam_align.agents.base import BuiltIn, given_probing
from beam_env import ACCESS, Settings
from beam_env.observation import align_action


class Oracle(BuiltIn):
    """Serves the best beam and measures nothing, but for the one try that initial access always charges."""

    needs_array = False
    labels: Callable[[], np.ndarray]

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        return ({} if settings.env_id == ACCESS else {"first_probes": ()}) | given_probing(settings)

    def reading(self, labels: Callable[[], np.ndarray]) -> "Oracle":
        """The oracle of one batch, given that batch's `beam_gains`."""
        oracle = copy(self)
        oracle.labels = labels
        return oracle

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s, best = self.settings, self.labels().argmax(-1)
        if s.env_id == ACCESS:
            return np.stack([best + s.probe_beams - s.narrow_beams, np.ones_like(best)], -1)
        return align_action(np.zeros(s.probe_beams, bool), best)
