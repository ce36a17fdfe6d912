"""Correlating the measured beams with the noise-free response to each direction."""

import numpy as np

from beam_env import codebook
from beam_env.blas import product
from beam_env.observation import Heard
from beam_env.settings import Settings


class MatchedFilter:
    """The filter of a probe codebook, on `cells` directions; by default on those of the narrow beams."""

    def __init__(self, settings: Settings, cells: int | None = None, spacing: str | None = None) -> None:
        self.sines = codebook.beam_sines(cells or settings.narrow_beams, spacing or settings.beam_spacing)
        patterns = codebook.patterns(settings, self.sines).T
        self.faint = settings.wide_beams / 50  # 17 dB below a wide beam's gain
        self.has_phase = settings.measurement == "complex"
        self.taps = (patterns.conj() if self.has_phase else np.abs(patterns)).astype(np.complex64)  # [P, cells]
        self.power = (np.abs(patterns) ** 2).astype(np.float32)  # [P, cells]

    def __call__(self, heard: Heard) -> tuple[np.ndarray, np.ndarray]:
        """For each direction with response a: the energy |a^H y|^2 / |a|^2 that it explains, and |a|^2."""
        reach = product(heard.measured.astype(np.float32), self.power)
        match = product(heard.signal, self.taps)
        return (match.real**2 + match.imag**2) / (reach + 1e-6), reach

    def evidence(self, heard: Heard) -> np.ndarray:
        """The explained energy, discounted for the directions that the measured beams reach only by side lobes."""
        explained, reach = self(heard)
        return explained * (reach / (reach + self.faint))
