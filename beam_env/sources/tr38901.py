"""The channel of 3GPP TR 38.901 as a source. docs/3gpp.md describes the model."""

import numpy as np

from beam_env.codebook import all_weights
from beam_env.errors import InputError
from beam_env.kernels.arithmetic import LIGHT_MPS
from beam_env.kernels.compiling import VECTOR_LANES, aligned_zeros, padded, record
from beam_env.kernels.motion import BLOCKED
from beam_env.kernels.tr38901.channel import Memory, draw_tracks, wideband_channel
from beam_env.kernels.tr38901.coefficients import COLUMNS_AT_ONCE
from beam_env.kernels.tr38901.rays import OFFSETS
from beam_env.kernels.tr38901.state import EXTRA_TAPS, TAP_LANES, new_state
from beam_env.kernels.tr38901.user import HALF_SECTOR
from beam_env.settings import Settings
from beam_env.sources import tr38901_tables as tables
from beam_env.sources.base import Episodes, Scene, Simulator

ARC_POINTS = 41


class Tr38901(Simulator):
    """One sector of a UMa or UMi site, with a planar array and a moving outdoor user in each episode."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        s = settings
        scenario = _checked_scenario(s)
        self._weights, first_narrow = all_weights(s)
        self.site = record(
            inner_m=scenario.inner_m,
            outer_m=float(s.radius_m),
            height_m=scenario.height_m - tables.USER_HEIGHT_M,
            sight_m=scenario.sight_m,
            slowest_mps=float(s.speed_mps[0]),
            fastest_mps=float(s.speed_mps[1]),
            slot_s=s.slot_ms / 1000,
            blockage=float(s.blockage),
            blockage_s=s.blockage_duration_ms / 1000,
            blocked_amplitude=10 ** (-s.blockage_loss_db / 20),
            budget_db=float(s.link_budget_db),
            waves_per_m=s.carrier_ghz * 1e9 / LIGHT_MPS,
            rows=s.array.rows,
            columns=s.array.columns,
            element_gain_db=s.array.element.gain_db,
            element_width=s.array.element.beamwidth_deg / 360,
            element_floor_db=s.array.element.floor_db,
            first_narrow=first_narrow,
        )
        near, far = scenario.near_loss, _far_loss(scenario, s.carrier_ghz)
        nlos = _pack(scenario.nlos, [near, far, scenario.nlos_loss])
        self.conditions = np.concatenate([nlos, _pack(scenario.los, [near, far, far])])

    @staticmethod
    def taps_of(settings: Settings) -> int:
        return _checked_scenario(settings).nlos.clusters + EXTRA_TAPS

    def new_memory(self) -> Memory:
        antennas, beams = self._weights.shape
        weights = np.pad(self._weights, [(0, 0), (0, padded(beams, VECTOR_LANES) - beams)])
        blocks = weights.reshape(antennas, -1, VECTOR_LANES).swapaxes(0, 1)
        codebook = aligned_zeros(len(blocks), antennas, 2, VECTOR_LANES)
        codebook[:, :, 0], codebook[:, :, 1] = blocks.real, blocks.imag
        elements = aligned_zeros(antennas + COLUMNS_AT_ONCE - 1, 2, TAP_LANES)
        return Memory(new_state(), elements, codebook, aligned_zeros(weights.shape[1]))

    def simulate(self, memory: Memory, episodes: Episodes, rows: np.ndarray) -> None:
        track = np.zeros((episodes.gains.shape[1], BLOCKED + 1))
        outputs = episodes.response, episodes.gains, episodes.best, episodes.channels
        wideband_channel(self.site, self.conditions, memory, track, rows, episodes.key, *outputs)

    def draw_tracks(self, keys: np.ndarray, tracks: np.ndarray) -> None:
        draw_tracks(self.site, new_state(), keys, tracks)

    def scene(self, key: int, slot: int) -> Scene:
        site, (track,) = self.site[0], self.tracks(np.array([key]), slot + 1)
        azimuths = np.linspace(-HALF_SECTOR, HALF_SECTOR, ARC_POINTS)
        arc = np.stack([np.cos(azimuths), np.sin(azimuths)], axis=1)
        return Scene(
            outline=np.vstack([site["outer_m"] * arc, site["inner_m"] * arc[::-1], site["outer_m"] * arc[:1]]),
            path=track[:, :2],
            line_of_sight=not track[slot, BLOCKED],
            array_at=np.zeros(2),
            facing=0.0,
            scatterers=np.zeros((0, 2)),
            visible=np.zeros(0, bool),
        )


def _checked_scenario(settings: Settings) -> tables.Scenario:
    low, high = tables.CARRIERS_GHZ
    if not low <= settings.carrier_ghz <= high:
        raise InputError(f"carrier_ghz is {settings.carrier_ghz:g}, but TR 38.901 covers {low:g} to {high:g} GHz")
    scenario = tables.SCENARIOS[settings.channel](settings.carrier_ghz)
    if not scenario.inner_m < settings.radius_m <= tables.FURTHEST_M:
        raise InputError(
            f"radius_m is {settings.radius_m:g}, but channel={settings.channel!r} needs more than "
            f"{scenario.inner_m:g} m (its nearest user) and at most {tables.FURTHEST_M:g} m (its path loss's limit)"
        )
    return scenario


def _far_loss(scenario: tables.Scenario, carrier_ghz: float) -> tuple[float, float]:
    """PL2 of table 7.4.1-1: 40 dB a decade from the breakpoint, whose heights are counted from 1 m above the ground."""
    breakpoint_m = 4 * (scenario.height_m - 1) * (tables.USER_HEIGHT_M - 1) * carrier_ghz * 1e9 / LIGHT_MPS
    at_1m, slope = scenario.near_loss
    return at_1m - (40 - slope) * np.log10(np.hypot(breakpoint_m, scenario.height_m - tables.USER_HEIGHT_M)), 40.0


def _pack(condition: tables.Condition, loss_db: list[tuple[float, float]]) -> np.ndarray:
    """A column of the tables as the record that the kernel reads. The kernel takes the largest of the path losses."""
    mean, deviation = np.transpose([condition.normals[name] for name in tables.PARAMETERS])
    correlation = np.eye(len(tables.PARAMETERS))
    for names, value in condition.correlations.items():
        a, b = map(tables.PARAMETERS.index, names.split())
        correlation[a, b] = correlation[b, a] = value
    zenith, azimuth = np.radians(np.outer([condition.ray_zsa_deg, condition.ray_asa_deg], OFFSETS))
    fields = {
        "loss_db": np.array(loss_db),
        "mean": mean,
        "mixing": np.pad(deviation[:, None] * np.linalg.cholesky(correlation), [(0, 0), (0, 1)]),  # draws come in pairs
        "ray_azimuth_spread": condition.ray_asd_deg / 360,
        "arrival_offset": np.array([np.cos(zenith), np.sin(zenith), np.cos(azimuth), np.sin(azimuth)], np.float32),
        **dict(zip(("zod_deg", "zod_scale", "zod_from_m", "zod_exponent"), condition.zod_offset, strict=True)),
        **{name: value for name, value in condition._asdict().items() if np.isscalar(value)},
    }
    types = [(name, np.asarray(value).dtype, np.shape(value)) for name, value in fields.items()]
    return np.array([tuple(fields.values())], types)
