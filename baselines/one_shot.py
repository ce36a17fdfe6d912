"""Baselines that sweep the same beams in every slot and estimate the narrow beam from that slot alone."""

import numpy as np

from beam_align.agents.base import BuiltIn, FixedSweep, PowerAgent, Probing
from beam_env import InputError, Settings, codebook
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import AlignObservation, align_action, read_align


class PowerRatio(BuiltIn):
    """Luo et al.: place the path inside the strongest wide beam by the magnitude of its stronger neighbour."""

    needs_line = True

    def choose_probing(self, settings: Settings) -> Probing:
        if settings.serve_codebook != "narrow":
            raise InputError("it needs the usual narrow beams, which divide each wide beam evenly")
        return {"probe_codebook": "wide"}

    def build(self) -> None:
        settings = self.settings
        wide, self.per_wide = settings.num_wide, settings.num_narrow // settings.num_wide
        # The borders between narrow beams, from the centre of each wide beam outwards: [wide, side, border].
        beam, side = np.arange(wide)[:, None, None], np.array([-1, 1])[:, None]
        outwards = np.arange(self.per_wide // 2 + 1, self.per_wide) - self.per_wide / 2
        borders = np.rint((beam + 0.5) * self.per_wide + side * outwards).astype(int)
        magnitude = np.abs(codebook.patterns(settings, codebook.border_sines(settings)))
        self.thresholds = magnitude[borders, (beam + side) % wide] / magnitude[borders, beam]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        magnitude = np.abs(read_align(obs, self.settings).signal)
        strongest = magnitude.argmax(-1)
        neighbours = np.take_along_axis(magnitude, (strongest[:, None] + [-1, 1]) % magnitude.shape[1], -1)
        side = neighbours.argmax(-1)
        crossed = (neighbours.max(-1, keepdims=True) > self.thresholds[strongest, side]).sum(-1)
        within = np.where(side, self.per_wide // 2 + crossed, (self.per_wide - 1) // 2 - crossed)
        return align_action(self.first_probes, strongest * self.per_wide + within)


class MatchedFilterPeak(FixedSweep):
    """Serve the narrow direction whose noise-free response correlates best with the measured beams."""

    plays_pairs = True

    def build(self) -> None:
        self.filter = MatchedFilter(self.settings)

    def score_beams(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        # Wide beams cover every direction alike. Other sets leave gaps, in which side lobes alone would fit anything.
        if self.settings.probe_codebook == "wide" and self.first_probes.all():
            return self.filter(observation)[0]
        return self.filter.evidence(observation)


class Strongest(PowerAgent, FixedSweep):
    """3GPP's baseline: serve the strongest beam measured last. It measures Set B, the first probes, in every slot.

    If a probe beam cannot be served, it serves the nearest beam that can.
    """

    def build(self) -> None:
        self.nearest_served = self.served.distances(self.probed.places).argmin(-1)

    def score_beams(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        scores, magnitude = np.zeros_like(state["scores"]), np.abs(observation.signal)
        np.maximum.at(scores.T, self.nearest_served[self.first_probes], magnitude.T[self.first_probes])
        return np.where(scores.any(-1, keepdims=True), scores, state["scores"])
