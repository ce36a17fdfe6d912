"""`bayes-wide` and `bayes-tracker`: a grid filter over the user's angle and its rate. They need no training."""

from typing import Any

import numpy as np

from beam_align.agents.base import Budgeted, BuiltIn
from beam_align.agents.trackers.filter import AngleFilter
from beam_env import Settings
from beam_env.blas import product
from beam_env.fields import option
from beam_env.observation import align_action, read_align

MOST_PROBES = 16


class BayesTracker(BuiltIn):
    """Serves the beam of highest expected gain, and greedily probes the beams that cover the predicted mass."""

    class Options(Budgeted):
        eagerness: float = option(1.1, "without a budget: the G_N that covering the whole belief is worth", 0, 1_000)

    needs_line = True

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        return {"probe_codebook": "hierarchical"} | self.user_beams()

    def build(self) -> None:
        self.filter = AngleFilter(self.settings)

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [*self.filter.state_fields(), self.scores_field()]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        now, ahead = self.filter.update(read_align(obs, self.settings), state)
        state["scores"] = product(self.filter.when_scored(now, state), self.filter.gains)
        o = self.options
        least = 0 if o.budget else self.settings.probe_cost / max(o.eagerness, 1e-12)
        flags, _ = self.filter.cover(ahead, o.budget or MOST_PROBES, least)
        return align_action(flags, state["scores"].argmax(-1))


class BayesWide(BayesTracker):
    """The same on the wide track."""

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        return self.user_beams() | {"probe_codebook": "wide"}
