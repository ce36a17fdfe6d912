"""Beam alignment by probing the beams near a guess, after a search in slot 1."""

import numpy as np

from beam_align.agents.base import BuiltIn, OptionSet, Probing, StateFields, budget_option
from beam_env import Settings
from beam_env.beam_sets import highest
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import AlignObservation, align_action, read_align


class ProbeAround(BuiltIn):
    """`neighbour-search`: probes the `budget` narrow beams nearest to the last one, and serves the strongest.

    Slot 1 is a wide sweep with the matched filter or, on measured beams, a full scan. With `probe_codebook="wide"`
    the later slots probe wide beams too, and it serves the matched filter's peak.
    """

    class Options(OptionSet):
        budget: int = budget_option(7)

    needs_array = False
    plays_pairs = True

    def choose_probing(self, settings: Settings) -> Probing:
        wants_wide = self.user_probing.get("probe_codebook") == "wide"
        if wants_wide or not settings.source.supports("probe_codebook", "narrow"):
            return self.wide_sweep(settings, "wide")
        if settings.source.has_array:
            return self.wide_sweep(settings, "hierarchical")
        return {"probe_codebook": "narrow", "first_probes": tuple(range(settings.num_narrow))}

    def build(self) -> None:
        s, served = self.settings, self.served
        self.wide = s.probe_codebook == "wide"
        self.finest = self.probed.level(self.probed.grids[-1])
        self.filter = MatchedFilter(s) if s.source.has_array else None
        # Each beam's neighbours, one step back along each axis of the places and then one step on; N for none.
        axes, sides = np.eye(served.places.shape[1]), []
        for step in (*-axes, *axes):
            distances = served.distances(served.places + step)
            sides.append(np.where(distances.min(-1) < 0.5, distances.argmin(-1), len(served)))
        self.sides = np.stack(sides, 1)

    def state_fields(self) -> StateFields:
        return [("beam", np.int64)]

    def best_beam(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        """The best beam by this slot's measurements, or the last one if nothing was received."""
        magnitude = np.abs(observation.signal[:, self.finest])
        beam = np.where(magnitude.any(-1), magnitude.argmax(-1), state["beam"])
        filtered = (observation.slot == 0) | self.wide
        if self.filter and filtered.any():
            beam = np.where(filtered, self.filter.evidence(observation).argmax(-1), beam)
        state["beam"] = beam
        return beam

    def guess(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        """The place to probe around next: the last beam's, leaning to its stronger neighbours."""
        place = self.served.places[state["beam"]]
        if self.wide:
            return place
        magnitude = np.pad(np.abs(observation.signal[:, self.finest]), ((0, 0), (0, 1)))
        before, after = np.split(np.take_along_axis(magnitude, self.sides[state["beam"]], -1), 2, -1)
        return place + 0.25 * np.sign(after - before)

    def probe(self, place: np.ndarray, count: int | np.ndarray) -> np.ndarray:
        """Flags [batch, P] of the `count` finest beams nearest to each place."""
        flags = np.zeros((len(place), len(self.probed)), bool)
        flags[:, self.finest] = highest(-self.probed.distances(place)[:, self.finest], count)
        return flags

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        observation = read_align(obs, self.settings)
        serve = self.best_beam(observation, state)
        return align_action(self.probe(self.guess(observation, state), self.options.budget), serve)
