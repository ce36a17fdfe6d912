"""The COST2100-style channel as a source. docs/channel.md describes the model."""

from typing import Any, NamedTuple

import numpy as np

from beam_env import codebook
from beam_env.kernels.arithmetic import LIGHT_MPS
from beam_env.kernels.channel import (
    COLUMNS_AT_ONCE,
    UNROLL,
    Arrivals,
    Beams,
    Mobile,
    base_station_channel,
    both_ends_channel,
    mobile_channel,
)
from beam_env.kernels.compiling import aligned_zeros, padded, record
from beam_env.kernels.motion import BLOCKED, HEADING, X, Y, draw_tracks
from beam_env.kernels.paths import BLOCK, REGION_RADIUS_M, SHADOW_WAVES, Paths, place_cluster, start_episode
from beam_env.settings import Settings
from beam_env.sources.base import Episodes, Scene, Simulator, user_side
from beam_env.sources.channels import Beamformer


class Geometry(NamedTuple):
    """The geometry of one episode, for drawing and tests. No agent may see it."""

    track: np.ndarray  # [slots, 4] x, y, heading in turns, and whether the line of sight is blocked
    regions: np.ndarray  # [clusters, 2] centres of the visibility regions
    scatterers: np.ndarray  # [clusters, scatterers, 3] x, y and phase in turns
    waves: np.ndarray  # [clusters + 1, 3, waves] the shadowing fields of the clusters and, last, of the link


class Cost(Simulator):
    """The channel through the base station's beams."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        s = settings
        self._weights, first_narrow = codebook.all_weights(s)
        loss_at_1m_db = 20 * np.log10(s.carrier_ghz * 1e9) - 147.56 + s.implementation_loss_db
        self._site = record(
            radius_m=s.radius_m,
            slowest_mps=s.speed_mps[0],
            fastest_mps=s.speed_mps[1],
            acceleration_mps2=s.acceleration_mps2,
            slot_s=s.slot_ms / 1000,
            blockage=s.blockage,
            blockage_s=s.blockage_duration_ms / 1000,
            blocked_amplitude=10 ** (-s.blockage_loss_db / 20),
            snr_at_1m_db=s.tx_power_dbm - s.noise_dbm - loss_at_1m_db,
            waves_per_m=s.carrier_ghz * 1e9 / LIGHT_MPS,
            k_factor=10 ** (s.k_factor_db / 10),
            shadowing_db=s.shadowing_db,
            cluster_shadowing_db=s.cluster_shadowing_db,
            clusters=s.clusters,
            scatterers=s.scatterers,
            group_size=padded(s.scatterers, UNROLL),
            antennas=s.num_antennas,
            first_narrow=first_narrow,
            **user_side(s),
        )
        self._beamformer = Beamformer(s) if s.num_ue_antennas > 1 else None

    def simulate(self, memory: Any, episodes: Episodes, rows: np.ndarray) -> None:
        paths, beams = memory
        if self._beamformer is None:
            outputs = episodes.response, episodes.gains, episodes.best, episodes.channels
            base_station_channel(self._site, paths, beams, rows, episodes.key, *outputs)
            return
        count = paths.gain.shape[1]
        arrivals = Arrivals(aligned_zeros(count), np.full(count, 0.25, np.float32), aligned_zeros(2, count))
        for part in self._beamformer.in_parts(rows, 1):
            channels = np.empty((len(part), episodes.gains.shape[1], 1, *self.settings.channel_shape), np.complex64)
            both_ends_channel(self._site, paths, beams, arrivals, episodes.key[part], channels)
            self._beamformer.store(channels, episodes, part)

    def draw_tracks(self, keys: np.ndarray, tracks: np.ndarray) -> None:
        draw_tracks(self._site, keys, tracks)

    def geometry(self, key: int) -> Geometry:
        """The geometry of the episode with this key."""
        s, site, paths = self.settings, self._site[0], self._new_paths()
        start_episode(key, site, paths)
        for cluster in range(s.clusters):
            place_cluster(key, site, cluster, paths)
        groups = paths.origin[:, :-UNROLL].T.reshape(s.clusters, site["group_size"], 3)
        return Geometry(paths.track, paths.region, groups[:, : s.scatterers], paths.waves)

    def scene(self, key: int, slot: int) -> Scene:
        track, regions, scatterers, _ = self.geometry(key)
        turn = np.linspace(0, 2 * np.pi, 181)
        outline = self.settings.radius_m * np.column_stack([np.cos(turn), np.sin(turn)])
        visible = (np.hypot(*(track[slot, :2] - regions).T) < REGION_RADIUS_M).repeat(self.settings.scatterers)
        points = scatterers[..., :2].reshape(-1, 2)
        return Scene(outline, track[: slot + 1, :2], not track[slot, BLOCKED], np.zeros(2), 0.0, points, visible)

    def _new_paths(self) -> Paths:
        s = self.settings
        count = s.clusters * padded(s.scatterers, UNROLL) + UNROLL
        return Paths(
            track=np.zeros((s.slots + s.delay_slots, 4)),
            region=np.zeros((s.clusters, 2)),
            waves=np.zeros((s.clusters + 1, 3, SHADOW_WAVES)),
            origin=np.zeros((3, count)),
            placed=np.zeros(s.clusters + 1, np.int64),
            visible=np.zeros(s.clusters + 1),
            gain=aligned_zeros(2, count),
            steering=aligned_zeros(count, 2, padded(s.num_antennas, BLOCK)),
        )

    def new_memory(self) -> tuple[Any, ...]:
        paths = self._new_paths()
        elements, (antennas, used) = paths.steering.shape[2], self._weights.shape
        columns = padded(used, COLUMNS_AT_ONCE)
        weights = aligned_zeros(elements, 2, columns)
        weights[:antennas, :, :used] = np.stack([self._weights.real, self._weights.imag], axis=1)
        is_used = weights.reshape(elements, 2, -1, COLUMNS_AT_ONCE).any((1, 3))
        counts = elements - is_used[::-1].argmax(0)
        return paths, Beams(weights, counts, aligned_zeros(2, 2, elements), aligned_zeros(2, 2, columns))


class CostAtMobile(Cost):
    """The channel through the user's beams. The user has an array too, which faces in its direction of travel."""

    def simulate(self, memory: Any, episodes: Episodes, rows: np.ndarray) -> None:
        paths, beams, mobile = memory
        outputs = episodes.response, episodes.gains, episodes.best
        mobile_channel(self._site, paths, beams, mobile, rows, episodes.key, *outputs)

    def azimuths(self, tracks: np.ndarray) -> np.ndarray:
        to_base_station = np.arctan2(-tracks[..., Y], -tracks[..., X])
        return np.angle(np.exp(1j * (to_base_station - 2 * np.pi * tracks[..., HEADING])))

    def scene(self, key: int, slot: int) -> Scene:
        scene, heading = super().scene(key, slot), self.geometry(key).track[slot, HEADING]
        return scene._replace(array_at=scene.path[-1], facing=2 * np.pi * heading)

    def new_memory(self) -> tuple[Any, ...]:
        paths, beams = super().new_memory()
        count, _, elements = paths.steering.shape
        columns = beams.response.shape[-1]
        departure, arrival = aligned_zeros(count, 2, columns), aligned_zeros(count, 2, elements)
        gain, base, best = aligned_zeros(2, count), aligned_zeros(2, columns), aligned_zeros(2, columns)
        return paths, beams, Mobile(departure, arrival, gain, base, best)
