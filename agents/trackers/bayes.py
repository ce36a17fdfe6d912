"""`bayes-wide` and `bayes-tracker`: a grid filter over the user's angle and its rate. They need no training."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_align.agents.base import Budgeted, BuiltIn
from beam_align.agents.trackers.filter import AngleFilter
from beam_env import Settings
from beam_env.blas import product
from beam_env.fields import option
from beam_env.observation import align_action, read_align

DETECTION = 0.9  # the most that one probe tells about a direction
HALF_DETECTION = 0.08  # the share of the array's full gain at which it tells half of that
MOST_PROBES = 16


class BayesTracker(BuiltIn):
    """Serves the beam of highest expected gain, and greedily probes the beams that cover the predicted mass."""

    @dataclass(frozen=True)
    class Options(Budgeted):
        eagerness: float = option(1.1, "without a budget: the G_N that covering the whole belief is worth", 0, 1_000)

    needs_line = True
    probe_codebook: str

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        if self.probe_codebook == "wide":
            return self.following() | {"probe_codebook": "wide"}
        return {"probe_codebook": self.probe_codebook} | self.following()

    def build(self) -> None:
        self.filter = AngleFilter(self.settings)
        power = self.filter.filter.power
        self.detection = DETECTION * power / (power + HALF_DETECTION * power.max())

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [*self.filter.state_fields(), self.scores_field()]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        now, ahead = self.filter.update(read_align(obs, self.settings), state)
        state["scores"] = product(self.filter.when_scored(now, state), self.filter.gains)
        return align_action(self._probes(ahead), state["scores"].argmax(-1))

    def _probes(self, uncovered: np.ndarray) -> np.ndarray:
        """Flags of the beams that, one after the other, cover most of the predicted mass that is still uncovered."""
        o, rows = self.options, np.arange(len(uncovered))
        flags = np.zeros((len(rows), len(self.detection)), bool)
        for _ in range(min(o.budget or MOST_PROBES, flags.shape[1])):
            covered = np.where(flags, -1, product(uncovered, self.detection.T))
            best = covered.argmax(-1)
            worthwhile = bool(o.budget) | (o.eagerness * covered[rows, best] >= self.settings.probe_cost)
            if not worthwhile.any():
                break
            flags[rows, best] |= worthwhile
            uncovered = uncovered * (1 - self.detection[best])
        return flags
