"""From the channel at each element to what the link needs, for every source that has no kernel for that."""

import numpy as np

from beam_env import codebook
from beam_env.blas import product
from beam_env.kernels.draws import CARRIER, draw_uniforms
from beam_env.settings import Settings
from beam_env.sources.base import CHUNK_BYTES, Episodes, element_snr_factors, store_beams, through_user_beams


class Beamformer:
    """Applies the link budget, a new carrier phase in each slot, and every beam."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        weights, self.first_narrow = codebook.all_weights(settings)
        self._weights = weights.astype(np.complex64)
        self._user_weights = codebook.user_weights(settings).astype(np.complex64)

    def in_parts(self, rows: np.ndarray, taps: int) -> list[np.ndarray]:
        """The rows, in parts that are small enough to be given to `write` or `store`."""
        values = taps * max(self._weights.shape) * max(self._user_weights.shape)
        step = max(CHUNK_BYTES // (8 * (self.settings.slots + self.settings.delay_slots) * values), 1)
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def write(self, channels: np.ndarray, episodes: Episodes, rows: np.ndarray) -> None:
        """Fill these rows from their channels, complex64 [rows, slots, taps, *channel_shape], which are overwritten."""
        s = self.settings
        amplitude = np.full(len(rows), 10 ** (s.link_budget_db / 20))
        if s.element_snr_db is not None:
            amplitude = element_snr_factors(s.element_snr_db, channels, episodes.slots[rows] + s.delay_slots)
        turns = np.empty(channels.shape[:2])
        draw_uniforms(episodes.key[rows], CARRIER, turns)
        factors = (amplitude[:, None] * np.exp(2j * np.pi * turns)).astype(np.complex64)
        channels *= np.expand_dims(factors, tuple(range(2, channels.ndim)))
        self.store(channels, episodes, rows)

    def store(self, channels: np.ndarray, episodes: Episodes, rows: np.ndarray) -> None:
        """The same for channels that are over the noise's amplitude already."""
        s, (count, slots, taps, *_) = self.settings, channels.shape
        if len(episodes.channels):
            episodes.channels[rows, :slots] = channels
        pairs = self.responses(channels.reshape(count * slots, taps, *s.channel_shape))
        pairs = pairs.reshape(count, slots, *pairs.shape[1:])
        powers, probed = (pairs.real**2 + pairs.imag**2).sum(2), s.probe_beams // s.pairs_per_beam
        # The taps' powers add, and a wideband power has no phase.
        response = pairs[:, :, 0, :probed] if taps == 1 else np.sqrt(powers[:, :, :probed])
        served = powers[:, :, self.first_narrow :]
        store_beams(episodes, rows, through_user_beams(s, response), through_user_beams(s, served))

    def responses(self, channels: np.ndarray) -> np.ndarray:
        """What each pair of beams hears [slots, taps, beams, U] of the channels [slots, taps, *channel_shape]."""
        slots, taps = channels.shape[:2]
        if channels.ndim == 4:
            channels = product(self._user_weights.T, channels)
        heard = product(channels.reshape(-1, channels.shape[-1]), self._weights)
        return heard.reshape(slots, taps, -1, heard.shape[-1]).swapaxes(-1, -2)
