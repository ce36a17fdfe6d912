"""The kernel against a slow, obvious version of TR 38.901's equations. They share the tables and the random draws."""

import numpy as np
import pytest
from numpy import cos, log, log10, pi, sin
from scipy.integrate import solve_ivp

from beam_env import codebook, make_settings
from beam_env.kernels import draws
from beam_env.sources.tr38901_tables import PARAMETERS, SCENARIOS
from beam_env.vector import make_batch

LIGHT = 299_792_458.0
ALPHA = np.outer([0.0447, 0.1413, 0.2492, 0.3715, 0.5129, 0.6797, 0.8844, 1.1481, 1.5195, 2.1551], [1, -1]).ravel()
SUB_CLUSTERS = [[1, 2, 3, 4, 5, 6, 7, 8, 19, 20], [9, 10, 11, 12, 17, 18], [13, 14, 15, 16]]
RAY_ORDER = np.concatenate(SUB_CLUSTERS) - 1


def radial(zenith, azimuth):
    return np.stack([sin(zenith) * cos(azimuth), sin(zenith) * sin(azimuth), cos(zenith)], -1)


def theta_hat(zenith, azimuth):
    return radial(zenith + pi / 2, azimuth)


def phi_hat(azimuth):
    return np.array([-sin(azimuth), cos(azimuth), 0])


def angles_of(vector):
    return np.arccos(vector[2] / np.linalg.norm(vector)), np.arctan2(vector[1], vector[0])


def about_y(angle):
    return np.array([[cos(angle), 0, sin(angle)], [0, 1, 0], [-sin(angle), 0, cos(angle)]])


def about_z(angle):
    return np.array([[cos(angle), -sin(angle), 0], [sin(angle), cos(angle), 0], [0, 0, 1]])


def procedure_a(path, sign, velocity):
    """The change in a second of a path's (length, ZOD, AOD, ZOA, AOA): equations 7.6-9 to 7.6-14, with v_tx = 0."""
    length, zod, aod, zoa, aoa = path
    turn = about_z(aod + pi) @ about_y(pi / 2 - zod) @ np.diag([1, sign, 1]) @ about_y(pi / 2 - zoa) @ about_z(-aoa)
    seen, back = turn @ velocity, -velocity
    return np.array(
        [
            -radial(zoa, aoa) @ velocity,
            seen @ theta_hat(zod, aod) / length,
            seen @ phi_hat(aod) / (length * abs(sin(zod))),
            back @ theta_hat(zoa, aoa) / length,
            back @ phi_hat(aoa) / (length * sin(zoa)),
        ]
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_procedure_a_follows_the_geometry_of_the_direct_path_and_of_a_mirror(sign):
    base, user, velocity = np.array([0, 0, 25.0]), np.array([60, -20, 1.5]), np.array([3.0, 7, 0])
    normal, wall_m = radial(pi / 2, np.array(1.2)), 45

    def image(point):
        return point if sign == 1 else point + 2 * (wall_m - point @ normal) * normal

    def path(at):
        return np.array([np.linalg.norm(image(at) - base), *angles_of(image(at) - base), *angles_of(image(base) - at)])

    change = (path(user + 1e-5 * velocity) - path(user - 1e-5 * velocity)) / 2e-5
    np.testing.assert_allclose(procedure_a(path(user), sign, velocity), change, rtol=1e-6)


def normals(key, *counters):
    return np.sqrt(2) * np.array([draws.complex_normal(key, counter) for counter in counters], float).ravel()


def fold(zenith):
    zenith = zenith % (2 * pi)
    return np.where(zenith > pi, 2 * pi - zenith, zenith)


def path_loss(s, visible, ground):
    """Table 7.4.1-1."""
    height, f = {"uma": 25, "umi": 10}[s.channel], log10(s.carrier_ghz)
    d, bend = log10(np.hypot(ground, height - 1.5)), 4 * (height - 1) * 0.5 * s.carrier_ghz * 1e9 / LIGHT
    beyond = log10(bend**2 + (height - 1.5) ** 2)
    if s.channel == "uma":
        seen = 28 + 22 * d + 20 * f if ground <= bend else 28 + 40 * d + 20 * f - 9 * beyond
        return seen if visible else max(seen, 13.54 + 39.08 * d + 20 * f)
    seen = 32.4 + 21 * d + 20 * f if ground <= bend else 32.4 + 40 * d + 20 * f - 9.5 * beyond
    return seen if visible else max(seen, 35.3 * d + 22.4 + 21.3 * f)


def array_response(s, zenith, azimuth):
    """[rays, antennas]: the element's amplitude, times each element's phase."""
    zenith, azimuth = fold(zenith)[:, None], (azimuth[:, None] + pi) % (2 * pi) - pi
    vertical, horizontal = (np.minimum(12 * (np.degrees(off) / 65) ** 2, 30) for off in (zenith - pi / 2, azimuth))
    row, column = np.indices(s.antennas).reshape(2, -1)
    phase = -pi * (row * cos(zenith) + column * sin(zenith) * sin(azimuth))
    return 10 ** ((8 - np.minimum(vertical + horizontal, 30)) / 20) * np.exp(1j * phase)


class SlowLink:
    """Steps 1 to 10 of clause 7.5 for one user. Angles are in radians."""

    def __init__(self, s, key):
        self.s, scenario = s, SCENARIOS[s.channel](s.carrier_ghz)
        u = [draws.uniform(draws.derive(key, draws.USER), counter) for counter in range(5)]
        ground = np.sqrt(scenario.inner_m**2 + u[0] * (s.radius_m**2 - scenario.inner_m**2))
        self.start = ground * radial(pi / 2, np.radians(120 * u[1] - 60)) - [0, 0, scenario.height_m - 1.5]
        self.velocity = np.interp(u[3], [0, 1], s.speed_mps) * radial(pi / 2, np.array(2 * pi * u[2]))
        self.visible = ground <= 18 or u[4] < 18 / ground + np.exp(-ground / scenario.sight_m) * (1 - 18 / ground)
        self.table = scenario.los if self.visible else scenario.nlos
        self.draw_large_scale(draws.derive(key, draws.SHADOW), ground)
        self.draw_clusters(draws.derive(key, draws.CLUSTER), ground)
        self.draw_rays(draws.derive(key, draws.SCATTERER))

    def draw_large_scale(self, key, ground):
        t = self.table
        pairs = [
            [t.correlations.get(f"{a} {b}", t.correlations.get(f"{b} {a}", 0)) for a in PARAMETERS] for b in PARAMETERS
        ]
        mean, deviation = np.transpose([t.normals[name] for name in PARAMETERS])
        mean[5] = self.mean_zsd = max(t.least_zsd, mean[5] + t.zsd_per_m * ground)
        values = mean + deviation * (np.linalg.cholesky(np.eye(7) + pairs) @ normals(key, 0, 1, 2, 3)[:7])
        self.sf, self.k, self.ds = values[0], values[1], 10 ** values[2]
        self.asd, self.asa, self.zsd, self.zsa = np.radians(np.minimum(10 ** values[3:], [104, 104, 52, 52]))
        self.k_r = 10 ** (self.k / 10) if self.visible else 0

    def powers(self, delays):
        r = self.table.delay_scaling
        powers = np.exp(-(delays - delays.min()) * (r - 1) / (r * self.ds)) * 10 ** (-self.z / 10)
        return powers / powers.sum()

    def draw_clusters(self, key, ground):
        t, k = self.table, self.k
        keys = [draws.derive(key, n) for n in range(t.clusters)]
        gaps = -log([draws.uniform(key, 0) for key in keys]) / np.arange(t.clusters, 0, -1)
        delays = t.delay_scaling * self.ds * np.cumsum(gaps)  # exponential numbers, already sorted
        self.z = t.cluster_shadowing_db * np.array([normals(key, 1)[0] for key in keys])
        self.first_powers = self.powers(delays)
        powers = self.first_powers / (self.k_r + 1) + (np.arange(t.clusters) == 0) * self.k_r / (self.k_r + 1)
        self.c_tau, c_phi, c_theta = 1, t.azimuth_scaling, t.zenith_scaling
        if self.visible:
            self.c_tau = 0.7705 - 0.0433 * k + 0.0002 * k**2 + 0.000017 * k**3
            c_phi *= 1.1035 - 0.028 * k - 0.002 * k**2 + 0.0001 * k**3
            c_theta *= 1.3086 + 0.0339 * k - 0.0077 * k**2 + 0.0002 * k**3
            delays = (delays - delays.min()) / self.c_tau
        x = np.array([[1 if draws.derive(key, 4) >> bit & 1 else -1 for key in keys] for bit in range(5)])
        y = np.transpose([normals(key, 2, 3) for key in keys])
        weak = -log(powers / powers.max())
        aod = x[0] * 2 * (self.asd / 1.4) * np.sqrt(weak) / c_phi + y[0] * self.asd / 7
        zod = x[1] * self.zsd * weak / c_theta + y[1] * self.zsd / 7
        aoa = x[2] * 2 * (self.asa / 1.4) * np.sqrt(weak) / c_phi + y[2] * self.asa / 7
        zoa = x[3] * self.zsa * weak / c_theta + y[3] * self.zsa / 7
        angles, self.signs = np.stack([zod, aod, zoa, aoa], 1), x[4]
        if self.visible:
            angles, self.signs[0] = angles - angles[0], 1
        elif self.s.channel == "uma":
            f = log10(max(self.s.carrier_ghz, 6))
            exponent = (0.208 * f - 0.782) * log10(max(25, ground)) - 0.13 * f + 2.03
            angles[:, 0] += np.radians(7.66 * f - 5.96 - 10**exponent)
        else:
            angles[:, 0] -= np.radians(10 ** (-1.5 * log10(max(10, ground)) + 3.3))
        angles += [*angles_of(self.start), *angles_of(-self.start)]
        angles[:, ::2] = fold(angles[:, ::2])
        self.paths = np.column_stack([LIGHT * delays + np.linalg.norm(self.start), angles])

    def draw_rays(self, key):
        t, self.taps = self.table, []
        self.offsets, self.phases = np.zeros((t.clusters, 4, 20)), np.zeros((t.clusters, 20))
        spreads = np.radians([3 / 8 * 10**self.mean_zsd, t.ray_asd_deg, t.ray_zsa_deg, t.ray_asa_deg])
        for n in range(t.clusters):
            bits = np.array([draws.derive(draws.derive(key, n), ray) for ray in range(20)])
            uniforms = bits.view(np.uint16).reshape(20, 4) / 2**16
            self.phases[n] = 2 * pi * uniforms[:, 3]
            strong = n in np.argsort(self.first_powers)[-2:]
            for rays in np.split(np.arange(20), [10, 16] if strong else []):
                self.taps.append((n, rays))
                coupled = np.tile(RAY_ORDER[rays], (4, 1))
                for order, chances in zip((coupled[0], coupled[2], coupled[3]), uniforms[rays].T, strict=False):
                    for ray, chance in enumerate(chances):
                        other = int(chance * (ray + 1))
                        order[[ray, other]] = order[[other, ray]]
                self.offsets[n][:, rays] = spreads[:, None] * ALPHA[coupled]

    def rates(self, _time, values):
        """Of every path, and of every ray's phase (equation 7.5-25)."""
        paths = values.reshape(len(self.paths), -1)[:, :5]
        moves = [procedure_a(path, sign, self.velocity) for path, sign in zip(paths, self.signs, strict=True)]
        arrival = radial(paths[:, 3:4] + self.offsets[:, 2], paths[:, 4:5] + self.offsets[:, 3])
        return np.hstack([moves, 2 * pi * arrival @ self.velocity * self.s.carrier_ghz * 1e9 / LIGHT]).ravel()

    def channel(self, time):
        """Steps 11 and 12: [taps, antennas] at this time, for a user who has not turned."""
        s, user = self.s, self.start + time * self.velocity
        values = np.hstack([self.paths, self.phases])
        if time:
            values = solve_ivp(self.rates, (0, time), values.ravel(), rtol=1e-8, atol=1e-8).y[:, -1].reshape(-1, 25)
        powers = self.powers(values[:, 0] / LIGHT * self.c_tau)
        powers[powers < powers.max() * 10**-2.5] = 0
        taps = []
        for n, rays in self.taps:
            responses = array_response(s, *(values[n, 1:3, None] + self.offsets[n, :2][:, rays]))
            taps.append(np.sqrt(powers[n] / 20 / (self.k_r + 1)) * np.exp(1j * values[n, 5 + rays]) @ responses)
        direct = array_response(s, *np.array(angles_of(user))[:, None])[0]
        carrier = np.exp(-2j * pi * np.linalg.norm(user) * s.carrier_ghz * 1e9 / LIGHT)
        taps[0] += np.sqrt(self.k_r / (self.k_r + 1)) * carrier * direct
        loss_db = path_loss(s, self.visible, np.hypot(*user[:2])) + s.implementation_loss_db - self.sf
        return np.array(taps) * 10 ** ((s.tx_power_dbm - s.noise_dbm - loss_db) / 20)


OWN_BEAMS = np.random.default_rng(0).normal(size=(15, 7, 2)) @ [1, 1j]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"channel": "umi", "probe_codebook": "wide", "implementation_loss_db": 3},
        {"antennas": (3, 5), "probe_codebook": OWN_BEAMS, "speed_mps": (5, 30), "carrier_ghz": 3.5, "radius_m": 300},
        {"channel": "umi", "antennas": (1, 32), "wide_beams": (1, 4), "carrier_ghz": 0.7, "radius_m": 60},
        {"antennas": (8, 16), "narrow_beams": (6, 20), "carrier_ghz": 0.5},
    ],
    ids=["uma", "umi", "own beams", "line", "large"],
)
def test_kernel_equals_the_equations(settings):
    """Slots are short here, since the kernel's steps would otherwise differ from exact integrals by milliradians."""
    s = make_settings("BeamAlign3GPP-v0", slots=81, slot_ms=5, **settings)
    envs = make_batch(s, 10)
    envs.reset(seed=0)
    source, episodes, checked = envs.link.source, envs.link.episodes, set()
    episodes = episodes._replace(channels=np.ones((10, s.slots, source.taps, np.prod(s.antennas)), np.complex64))
    source.fill(episodes, np.arange(10))
    for row, key in enumerate(episodes.key):
        link = SlowLink(s, key)
        for slot, tolerance in [(0, 2e-5), (s.slots - 1, 5e-4)]:
            time = slot * s.slot_ms / 1000
            turned = not np.allclose(source.scene(key, slot).path[-1], (link.start + time * link.velocity)[:2])
            if turned or (slot and sin(link.paths[:, 1::2]).min() < 0.15):  # the equations divide by these sines
                continue
            checked.add((slot, bool(link.visible)))
            taps = link.channel(time)
            taps = np.pad(taps, [(0, source.taps - len(taps)), (0, 0)])
            np.testing.assert_allclose(episodes.channels[row, slot], taps, atol=tolerance * abs(taps).max())
            probed, served = ((abs(taps @ codebook.weights(s, name)) ** 2).sum(0) for name in (None, "narrow"))
            np.testing.assert_allclose(episodes.response[row, slot], probed**0.5, atol=tolerance * probed.max() ** 0.5)
            np.testing.assert_allclose(episodes.gains[row, slot], served / served.max(), atol=tolerance)
            np.testing.assert_allclose(episodes.best[row, slot], served.max(), rtol=tolerance)
    assert len(checked) == 4
