"""The channel of 3GPP TR 38.901 as a source. docs/3gpp.md describes the model."""

import numpy as np

from beam_env.codebook import all_weights, user_weights
from beam_env.errors import InputError
from beam_env.kernels.arithmetic import LIGHT_MPS
from beam_env.kernels.compiling import aligned_zeros, record
from beam_env.kernels.motion import BLOCKED
from beam_env.kernels.tr38901.beams import new_beams
from beam_env.kernels.tr38901.channel import draw_tracks, wideband_channel
from beam_env.kernels.tr38901.coefficients import COLUMNS_AT_ONCE
from beam_env.kernels.tr38901.layout import draw_couplings
from beam_env.kernels.tr38901.rays import OFFSETS
from beam_env.kernels.tr38901.state import EXTRA_TAPS, TAP_LANES, Memory, new_state
from beam_env.kernels.tr38901.user import HALF_SECTOR
from beam_env.settings import Settings
from beam_env.sources import tr38901_tables as tables
from beam_env.sources.base import Episodes, Scene, Simulator, user_side

ARC_POINTS = 41


class Tr38901(Simulator):
    """One sector of a UMa or UMi site, or the strongest among several sites, and a moving user in each episode."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        s = settings
        scenario = _checked_scenario(s)
        self._weights, first_narrow = all_weights(s)
        self.site = record(
            inner_m=scenario.inner_m,
            outer_m=s.site_radius_m,
            sectors=3 if s.sites else 1,
            height_m=scenario.height_m,
            has_height_term=scenario.has_height_term,
            near_loss_db=scenario.near_loss[0],
            near_slope=scenario.near_loss[1],
            nlos_loss_db=scenario.nlos_loss[0],
            nlos_slope=scenario.nlos_loss[1],
            nlos_gain_per_m=scenario.nlos_gain_per_m,
            indoor=s.indoor,
            **tables.walls(s.carrier_ghz),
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
            polarisations=s.polarisations,
            pairs_per_beam=s.pairs_per_beam,
            **user_side(s),
        )
        outside = [scenario.nlos, scenario.los]
        self.conditions = np.concatenate([_pack(condition) for condition in (*outside, *map(tables.indoors, outside))])

    @staticmethod
    def taps_of(settings: Settings) -> int:
        return (_checked_scenario(settings).nlos.clusters + EXTRA_TAPS) * settings.polarisations**2

    def new_memory(self) -> Memory:
        s, sites = self.settings, self.settings.isd_m * site_places(self.settings.sites or 1)
        receivers = s.polarisations**2, s.num_ue_antennas
        return Memory(
            state=new_state(),
            elements=aligned_zeros(*receivers, s.num_antennas + COLUMNS_AT_ONCE - 1, 2, TAP_LANES),
            beams=new_beams(self._weights, s.array.rows, user_weights(s), s.pairs_per_beam),
            sites=sites,
            coupling_db=np.zeros(len(sites) * self.site["sectors"][0]),
        )

    def simulate(self, memory: Memory, episodes: Episodes, rows: np.ndarray) -> None:
        s, track = self.settings, np.zeros((episodes.gains.shape[1], BLOCKED + 1))
        channels = episodes.channels.reshape(*episodes.channels.shape[:3], s.num_ue_antennas, s.num_antennas)
        outputs = episodes.response, episodes.gains, episodes.best, channels
        wideband_channel(self.site, self.conditions, memory, track, rows, episodes.key, *outputs)

    def draw_tracks(self, keys: np.ndarray, tracks: np.ndarray) -> None:
        with self.memory() as memory:
            draw_tracks(self.site, self.conditions, memory, keys, tracks)

    def truth(self, keys: np.ndarray) -> dict[str, np.ndarray]:
        s, indoor = self.settings, np.empty(len(keys), bool)
        with self.memory() as memory:
            gains_db = np.empty((len(keys), s.slots, len(memory.coupling_db)))
            draw_couplings(self.site, self.conditions, memory, keys, gains_db, indoor)
        is_serving = np.arange(gains_db.shape[2]) == gains_db[:, :1].argmax(-1, keepdims=True)
        coupling_db = gains_db.sum(-1, where=is_serving)
        truth = super().truth(keys)
        truth["indoor"], truth["coupling_gain_db"] = np.tile(indoor[:, None], s.slots), coupling_db.astype(np.float32)
        if s.sites:
            others_db = 10 * np.log10((10 ** (gains_db / 10)).sum(-1, where=~is_serving))
            truth["geometry_sir_db"] = (coupling_db - others_db).astype(np.float32)
        return truth

    def scene(self, key: int, slot: int) -> Scene:
        site, tracks = self.site[0], np.empty((1, slot + 1, BLOCKED + 1))
        with self.memory() as memory:
            draw_tracks(self.site, self.conditions, memory, np.array([key]), tracks)
            origin, facing = complex(*memory.state[0]["origin"]), float(memory.state[0]["facing"])
        if self.settings.sites:  # the hexagon in which users move, as the serving sector sees it
            outline = (site["outer_m"] * np.exp(2j * np.pi * np.arange(7) / 6) - origin) * np.exp(-2j * np.pi * facing)
        else:
            arc = np.exp(1j * np.linspace(-HALF_SECTOR, HALF_SECTOR, ARC_POINTS))
            outline = np.hstack([site["outer_m"] * arc, site["inner_m"] * arc[::-1], site["outer_m"] * arc[:1]])
        return Scene(
            outline=np.column_stack([outline.real, outline.imag]),
            path=tracks[0, :, :2],
            line_of_sight=not tracks[0, slot, BLOCKED],
            array_at=np.zeros(2),
            facing=0.0,
            scatterers=np.zeros((0, 2)),
            visible=np.zeros(0, bool),
        )


def site_places(count: int) -> np.ndarray:
    """[count, 2] on a hexagonal grid with a distance of 1 between neighbours: the centre, and two rings around it."""
    towards = np.exp(2j * np.pi * (np.arange(6) + 0.5) / 6)
    places = np.hstack([0, towards, towards + np.roll(towards, 1), 2 * towards])[:count]
    return np.column_stack([places.real, places.imag])


def _checked_scenario(settings: Settings) -> tables.Scenario:
    low, high = tables.CARRIERS_GHZ
    if not low <= settings.carrier_ghz <= high:
        raise InputError(f"carrier_ghz is {settings.carrier_ghz:g}, but TR 38.901 covers {low:g} to {high:g} GHz")
    scenario = tables.SCENARIOS[settings.channel](settings.carrier_ghz)
    if settings.sites and settings.isd_m <= 2 * scenario.inner_m:
        raise InputError(
            f"isd_m is {settings.isd_m:g}, but channel={settings.channel!r} needs more than "
            f"{2 * scenario.inner_m:g} m, twice the distance of its nearest user"
        )
    if not scenario.inner_m < settings.radius_m <= tables.FURTHEST_M:
        raise InputError(
            f"radius_m is {settings.radius_m:g}, but channel={settings.channel!r} needs more than "
            f"{scenario.inner_m:g} m (its nearest user) and at most {tables.FURTHEST_M:g} m (its path loss's limit)"
        )
    return scenario


def _pack(condition: tables.Condition) -> np.ndarray:
    """A column of the tables as the record that the kernel reads."""
    mean, deviation = np.transpose([condition.normals[name] for name in tables.PARAMETERS])
    correlation = np.eye(len(tables.PARAMETERS))
    for names, value in condition.correlations.items():
        a, b = map(tables.PARAMETERS.index, names.split())
        correlation[a, b] = correlation[b, a] = value
    zenith, azimuth = np.radians(np.outer([condition.ray_zsa_deg, condition.ray_asa_deg], OFFSETS))
    fields = {
        "mean": mean,
        "mixing": np.pad(deviation[:, None] * np.linalg.cholesky(correlation), [(0, 0), (0, 1)]),  # draws come in pairs
        "ray_azimuth_spread": condition.ray_asd_deg / 360,
        "ray_arrival_spread": np.array([condition.ray_zsa_deg, condition.ray_asa_deg]) / 360,
        "arrival_offset": np.array([np.cos(zenith), np.sin(zenith), np.cos(azimuth), np.sin(azimuth)], np.float32),
        **dict(zip(("zod_deg", "zod_scale", "zod_from_m", "zod_exponent"), condition.zod_offset, strict=True)),
        **{name: value for name, value in condition._asdict().items() if np.isscalar(value)},
    }
    types = [(name, np.asarray(value).dtype, np.shape(value)) for name, value in fields.items()]
    return np.array([tuple(fields.values())], types)
