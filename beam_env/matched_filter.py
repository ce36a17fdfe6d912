"""Correlating the measured beams with the noise-free response to each direction."""

import numpy as np

from beam_env import codebook
from beam_env.array import Shape, level_direction, size_of
from beam_env.blas import product
from beam_env.observation import AlignObservation
from beam_env.settings import Settings


class MatchedFilter:
    """The matched filter of the probe codebook, for a channel with a single path.

    Args:
        settings: the settings of the environment.
        cells: the number, or the grid, of directions to try. By default they are those of the narrow beams.
        spacing: `angle` or `sine`, on a line of elements; by default the spacing of the beams.
    """

    def __init__(self, settings: Settings, cells: Shape | None = None, spacing: str | None = None) -> None:
        if cells and spacing:
            directions = level_direction(codebook.beam_sines(size_of(cells), spacing))
        elif cells:
            directions = codebook.grid_directions(settings, cells)
        else:
            directions = codebook.base_book(settings, "narrow").directions
        self.sines, self.user_beams = directions[:, 1], settings.pairs_per_beam
        self.side_lobe_energy = settings.num_wide / 50  # 17 dB below a wide beam's gain
        has_phase = settings.measurement == "complex"
        patterns = codebook.patterns(settings, directions).T  # [P, cells], as are the next two
        self.conjugate_patterns = np.ascontiguousarray(patterns.conj() if has_phase else np.abs(patterns), np.complex64)
        self.pattern_power = np.ascontiguousarray(np.abs(patterns) ** 2, np.float32)

    def __call__(self, observation: AlignObservation) -> tuple[np.ndarray, np.ndarray]:
        """For each direction with pattern a: the correlation energy |a^H y|^2 / |a|^2, and the pattern's energy |a|^2.

        Both are [batch, cells], over the measured beams y. Without phase, a and y are magnitudes. With
        `beam_pairs`, each of the user's beams is filtered by itself, and the result is [batch, cells * U].
        """
        pattern_energy = self._product(observation.measured.astype(np.float32), self.pattern_power)
        correlation = self._product(observation.signal, self.conjugate_patterns)
        return (correlation.real**2 + correlation.imag**2) / (pattern_energy + 1e-6), pattern_energy

    def _product(self, values: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        if self.user_beams == 1:
            return product(values, patterns)
        return product(patterns.T, values.reshape(len(values), -1, self.user_beams)).reshape(len(values), -1)

    def evidence(self, observation: AlignObservation) -> np.ndarray:
        """The correlation energy, reduced for the directions that only side lobes of the measured beams cover."""
        correlation_energy, pattern_energy = self(observation)
        return correlation_energy * (pattern_energy / (pattern_energy + self.side_lobe_energy))
