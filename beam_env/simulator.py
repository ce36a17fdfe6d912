"""The geometric, mobility-driven channel as a source. docs/channel.md describes the model."""

from typing import Any, NamedTuple

import numpy as np

from beam_env import codebook
from beam_env.kernels import in_parallel, record
from beam_env.kernels.channel import UNROLL, Beams, Mobile, base_station_channel, mobile_channel
from beam_env.kernels.paths import SHADOW_WAVES, Paths, place_cluster, start_episode
from beam_env.settings import ACCESS, Settings
from beam_env.source import Episodes

LIGHT_MPS = 299_792_458.0
SLOTS_WORTH_A_THREAD = 400
VECTOR_LANES = 16


class Scene(NamedTuple):
    """The geometry of one episode, for drawing and for tests. No agent may see it."""

    track: np.ndarray  # [slots, 4] x, y, heading in turns, and whether the line of sight is blocked
    regions: np.ndarray  # [clusters, 2] centres of the visibility regions
    scatterers: np.ndarray  # [clusters, scatterers, 3] x, y and phase in turns
    waves: np.ndarray  # [clusters + 1, 3, waves] the shadowing fields of the clusters and, last, of the link


def _padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + VECTOR_LANES, np.float32)
    start = -(memory.ctypes.data // memory.itemsize) % VECTOR_LANES
    return memory[start : start + size].reshape(shape)


class Simulator:
    """An endless source of simulated episodes, each a function of its key alone."""

    count: int | None = None

    def __init__(self, settings: Settings) -> None:
        self.settings = s = settings
        self._weights = codebook.weights(s)
        if s.probe_codebook == "wide":
            self._weights = np.hstack([self._weights, codebook.weights(s, "narrow")])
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
            group_size=_padded(s.scatterers, UNROLL),
            antennas=s.antennas,
            first_narrow=self._weights.shape[1] - s.narrow_beams,
        )
        self._idle_memory: list[tuple[Any, ...]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Simulator, (self.settings,)

    def fill(self, episodes: Episodes, rows: np.ndarray) -> None:
        channel: Any = mobile_channel if self.settings.env_id == ACCESS else base_station_channel

        def simulate(part: np.ndarray) -> None:
            try:
                memory = self._idle_memory.pop()
            except IndexError:
                memory = self._new_memory()
            channel(self._site, *memory, part, episodes.key, episodes.response, episodes.gains)
            self._idle_memory.append(memory)

        in_parallel(simulate, rows, SLOTS_WORTH_A_THREAD // self.settings.slots)

    def scene(self, key: int) -> Scene:
        """The geometry of the episode with this key."""
        s, site, paths = self.settings, self._site[0], self._new_paths()
        start_episode(key, site, paths)
        for cluster in range(s.clusters):
            place_cluster(key, site, cluster, paths)
        groups = paths.origin[:, :-UNROLL].T.reshape(s.clusters, site["group_size"], 3)
        return Scene(paths.track, paths.region, groups[:, : s.scatterers], paths.waves)

    def _new_paths(self) -> Paths:
        s = self.settings
        count = s.clusters * _padded(s.scatterers, UNROLL) + UNROLL
        return Paths(
            track=np.zeros((s.slots, 4)),
            region=np.zeros((s.clusters, 2)),
            waves=np.zeros((s.clusters + 1, 3, SHADOW_WAVES)),
            origin=np.zeros((3, count)),
            placed=np.zeros(s.clusters + 1, np.int64),
            visible=np.zeros(s.clusters + 1),
            gain=_zeros(2, count),
            steering=_zeros(count, 2, _padded(s.antennas, VECTOR_LANES)),
        )

    def _new_memory(self) -> tuple[Any, ...]:
        """What one thread of the kernel works in."""
        paths = self._new_paths()
        count, _, elements = paths.steering.shape
        antennas, used = self._weights.shape
        columns = _padded(used, VECTOR_LANES)
        beams = Beams(_zeros(elements, 2, columns), _zeros(2, elements), _zeros(2, columns))
        beams.codebook[:antennas, :, :used] = np.stack([self._weights.real, self._weights.imag], axis=1)
        if self.settings.env_id != ACCESS:
            return paths, beams
        departure, arrival = _zeros(count, 2, columns), _zeros(count, 2, elements)
        return paths, beams, Mobile(departure, arrival, _zeros(2, count), _zeros(2, columns), _zeros(2, columns))
