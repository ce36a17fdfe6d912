"""From channels with their path loss to what the link needs. Recordings of channels and users' functions share this."""

import numpy as np

from beam_env import codebook
from beam_env.blas import product
from beam_env.kernels.draws import CARRIER, draw_uniforms
from beam_env.settings import Settings
from beam_env.sources.base import CHUNK_BYTES, Episodes, element_snr_factors, store_beams


class Beamformer:
    """Applies the link budget, a new carrier phase in each slot, and every beam."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        weights, self._first_narrow = codebook.all_weights(settings)
        self._weights = weights.astype(np.complex64)

    def rows_at_once(self, taps: int) -> int:
        """How many episodes `write` should be given at a time."""
        slots = self.settings.slots + self.settings.delay_slots
        return max(CHUNK_BYTES // (8 * slots * taps * max(self._weights.shape)), 1)

    def write(self, channels: np.ndarray, episodes: Episodes, rows: np.ndarray) -> None:
        """Fill these rows from their channels, complex64 [rows, slots, taps, antennas], which are overwritten."""
        s = self.settings
        count, slots, taps, antennas = channels.shape
        amplitude = np.full(count, 10 ** (s.link_budget_db / 20))
        if s.element_snr_db is not None:
            amplitude = element_snr_factors(s.element_snr_db, channels, episodes.slots[rows] + s.delay_slots)
        turns = np.empty((count, slots))
        draw_uniforms(episodes.key[rows], CARRIER, turns)
        channels *= (amplitude[:, None] * np.exp(2j * np.pi * turns)).astype(np.complex64)[..., None, None]
        if len(episodes.channels):
            episodes.channels[rows, :slots] = channels
        beams = product(channels.reshape(-1, antennas), self._weights).reshape(count, slots, taps, -1)
        powers = (beams.real**2 + beams.imag**2).sum(2)
        # The taps' powers add, and a wideband power has no phase.
        response = beams[:, :, 0, : s.probe_beams] if taps == 1 else np.sqrt(powers[..., : s.probe_beams])
        store_beams(episodes, rows, response, powers[..., self._first_narrow :])
