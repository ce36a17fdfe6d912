"""What all designing agents share: their first vectors, and how many vectors a round measures."""

import numpy as np

from beam_align.agents.base import BuiltIn, Probing
from beam_env import InputError, Settings, codebook
from beam_env.settings import FIRST_PROBES

FIRST_VECTORS = 16


class Designer(BuiltIn):
    """Brings its own first vectors, unless the user names a probe codebook. It follows the user's `rounds`."""

    usual_probes: int  # of a round, if neither a budget nor `max_probes` is given

    def own_vectors(self, settings: Settings) -> np.ndarray:
        """The vectors [antennas, beams] of its first sweep."""
        raise NotImplementedError

    def choose_probing(self, settings: Settings) -> Probing:
        budget, rounds = self.options.budget, self.user_probing.get("rounds", 1)
        most = self.user_probing.get("max_probes")
        self.probes_a_round = most or self.usual_probes
        if budget:
            allowed = (budget - (rounds - 1)) // rounds  # each later round costs one probe for its feedback
            if allowed < 1:
                raise InputError(f"a budget of {budget} leaves no probe for each of {rounds} rounds and its feedback")
            self.probes_a_round = min(allowed, most or allowed)
        self.brings_vectors = "probe_codebook" not in self.user_probing
        own: Probing = {"probe_codebook": self.own_vectors(settings)} if self.brings_vectors else {}
        if budget and rounds > 1 and self.brings_vectors and not self.user_probing.keys() & FIRST_PROBES:
            later_rounds = (rounds - 1) * (self.probes_a_round + 1)  # slot 1 has them too, within its allowance
            own["num_first_probes"] = min(max(budget, FIRST_VECTORS) - later_rounds, FIRST_VECTORS)
        return own | {"max_probes": self.probes_a_round} | self.user_probing

    def first_vectors(self) -> np.ndarray:
        """The vectors [first probes, antennas] that slot 1 begins with, as the array applies them."""
        return codebook.book(self.settings).weights.T[self.first_probes].astype(np.complex64)
