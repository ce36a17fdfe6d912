"""Baselines that sweep the wide beams in every slot and estimate the narrow beam from that slot alone."""

from typing import Any

import numpy as np

from beam_align.agents.base import BuiltIn
from beam_env import Settings, codebook
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import align_action, read_align


class PowerRatio(BuiltIn):
    """Luo et al.: place the path inside the strongest wide beam by the magnitude of its stronger neighbour."""

    def __init__(self, settings: Settings, options: Any) -> None:
        super().__init__(settings, options)
        wide, self.per_wide = settings.wide_beams, settings.narrow_beams // settings.wide_beams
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


class MatchedFilterPeak(BuiltIn):
    """Serve the narrow direction whose noise-free response correlates best with the measured wide beams."""

    def __init__(self, settings: Settings, options: Any) -> None:
        super().__init__(settings, options)
        self.filter = MatchedFilter(self.settings)

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        explained, _ = self.filter(read_align(obs, self.settings))
        return align_action(self.first_probes, explained.argmax(-1))
