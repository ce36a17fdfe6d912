"""Correlating the measured beams with the noise-free response to each direction."""

import numpy as np

from beam_env import codebook
from beam_env.array import Shape, level_direction, size_of
from beam_env.blas import product
from beam_env.observation import AlignObservation
from beam_env.settings import Settings


class MatchedFilter:
    """The filter of the probe codebook, for a lone path.

    Args:
        settings: the environment's.
        cells: the number, or the grid, of directions to try. By default they are those of the narrow beams.
        spacing: `angle` or `sine`, on a line of elements; by default the beams' own.
    """

    def __init__(self, settings: Settings, cells: Shape | None = None, spacing: str | None = None) -> None:
        if cells and spacing:
            directions = level_direction(codebook.beam_sines(size_of(cells), spacing))
        else:
            directions = (
                codebook.grid_directions(settings, cells) if cells else codebook.book(settings, "narrow").directions
            )
        self.directions, self.sines = directions, directions[:, 1]
        patterns = codebook.patterns(settings, directions).T
        self.faint = settings.num_wide / 50  # 17 dB below a wide beam's gain
        self.has_phase = settings.measurement == "complex"
        self.taps = np.ascontiguousarray(
            patterns.conj() if self.has_phase else np.abs(patterns), np.complex64
        )  # [P, cells]
        self.power = np.ascontiguousarray(np.abs(patterns) ** 2, np.float32)  # [P, cells]

    def __call__(self, heard: AlignObservation) -> tuple[np.ndarray, np.ndarray]:
        """For each direction with response a: the energy |a^H y|^2 / |a|^2 that it explains, and |a|^2.

        Both are [batch, cells], over the measured beams. Without phase, a and y are magnitudes.
        """
        reach = product(heard.measured.astype(np.float32), self.power)
        match = product(heard.signal, self.taps)
        return (match.real**2 + match.imag**2) / (reach + 1e-6), reach

    def evidence(self, heard: AlignObservation) -> np.ndarray:
        """The explained energy, discounted for the directions that the measured beams reach only by side lobes."""
        explained, reach = self(heard)
        return explained * (reach / (reach + self.faint))
