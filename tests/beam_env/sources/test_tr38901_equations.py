"""The kernel against a slow, obvious version of TR 38.901's equations. They share the tables and the random draws."""

import numpy as np
import pytest
from numpy import cos, log, log10, pi, sin
from scipy.integrate import solve_ivp

from beam_env import codebook, make_settings
from beam_env.datasets import gather
from beam_env.kernels import draws
from beam_env.sources.tr38901_tables import PARAMETERS, SCENARIOS, indoors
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


def path_loss(s, visible, ground, user_m, environment_m):
    """Table 7.4.1-1."""
    height, f = {"uma": 25, "umi": 10}[s.channel], log10(s.carrier_ghz)
    d = log10(np.hypot(ground, height - user_m))
    bend = 4 * (height - environment_m) * (user_m - environment_m) * s.carrier_ghz * 1e9 / LIGHT
    beyond = log10(bend**2 + (height - user_m) ** 2)
    if s.channel == "uma":
        seen = 28 + 22 * d + 20 * f if ground <= bend else 28 + 40 * d + 20 * f - 9 * beyond
        return seen if visible else max(seen, 13.54 + 39.08 * d + 20 * f - 0.6 * (user_m - 1.5))
    seen = 32.4 + 21 * d + 20 * f if ground <= bend else 32.4 + 40 * d + 20 * f - 9.5 * beyond
    return seen if visible else max(seen, 35.3 * d + 22.4 + 21.3 * f - 0.3 * (user_m - 1.5))


def element_responses(shape, zenith, azimuth, peak_db=8, width=65, floor_db=30):
    """[rays, antennas]: the element's amplitude, times each element's phase."""
    zenith, azimuth = fold(zenith)[:, None], (azimuth[:, None] + pi) % (2 * pi) - pi
    vertical, horizontal = (
        np.minimum(12 * (np.degrees(off) / width) ** 2, floor_db) for off in (zenith - pi / 2, azimuth)
    )
    row, column = np.indices(shape if isinstance(shape, tuple) else (1, shape)).reshape(2, -1)
    phase = -pi * (row * cos(zenith) + column * sin(zenith) * sin(azimuth))
    return 10 ** ((peak_db - np.minimum(vertical + horizontal, floor_db)) / 20) * np.exp(1j * phase)


def user_responses(s, zenith, azimuth):
    """[rays, the user's antennas], for azimuths from the first panel's broadside."""
    if s.ue_panels == 1:
        return element_responses(s.ue_antennas, zenith, azimuth, 0, np.inf, 0)
    return np.hstack([element_responses(s.ue_antennas, zenith, azimuth - back, 5, 90, 25) for back in (0, pi)])


def uniforms(key, stream, count):
    return [draws.uniform(draws.derive(key, stream), counter) for counter in range(count)]


class SlowUser:
    """Step 1, in the layout: the first site is at the origin."""

    def __init__(self, s, key):
        self.s, self.key, self.scenario = s, key, SCENARIOS[s.channel](s.carrier_ghz)
        u, inner = uniforms(key, draws.USER, 200), self.scenario.inner_m
        outer, degrees = (s.isd_m / 3**0.5, 360) if s.sites else (s.radius_m, 120)
        ring = radial(np.full(6, pi / 2), np.radians(30 + 60 * np.arange(6))) * s.isd_m
        self.sites = np.vstack([np.zeros(3), ring, ring + np.roll(ring, 1, 0), 2 * ring])[: s.sites or 1]
        for distance, bearing in zip(u[::7], u[1::7], strict=False):
            ground = np.sqrt(inner**2 + distance * (outer**2 - inner**2))
            self.start = ground * radial(pi / 2, np.radians(degrees * (bearing - 0.5)))
            if not s.sites or ground <= np.linalg.norm(ring - self.start, axis=1).min():  # no other site is nearer
                break
        self.velocity = np.interp(u[3], [0, 1], s.speed_mps) * radial(pi / 2, np.array(2 * pi * u[2]))
        self.enter_building(draws.derive(key, draws.BUILDING), uniforms(key, draws.BUILDING, 7))
        self.start[2] = self.height - self.scenario.height_m

    def enter_building(self, key, u):
        self.indoor, self.height, self.depth, self.penetration = u[0] < self.s.indoor, 1.5, 0, 0
        if self.indoor:
            floor = 1 + int([4, 5, 6, 7, 8][int(5 * u[1])] * u[2])
            self.height, self.depth, f = 3 * (floor - 1) + 1.5, 25 * min(u[5:]), self.s.carrier_ghz
            share, glass_db, spread = (0.7, 23 + 0.3 * f, 6.5) if u[3] < 0.5 else (0.3, 2 + 0.2 * f, 4.4)
            wall = 5 - 10 * log10(share * 10 ** (-glass_db / 10) + (1 - share) * 10 ** (-(5 + 4 * f) / 10))
            self.penetration = wall + 0.5 * self.depth + spread * normals(key, 4)[0]

    def over_roofs(self, ground):
        if self.s.channel == "umi" or self.height < 13 or ground <= 18:
            return 0
        return ((self.height - 13) / 10) ** 1.5 * 5 / 4 * (ground / 100) ** 3 * np.exp(-ground / 150)

    def links(self):
        """To every sector."""
        for number, site in enumerate(self.sites):
            key = draws.derive(draws.derive(self.key, draws.OTHER_SITES), number) if number else self.key
            for facing in np.radians([30, 150, 270]) if self.s.sites else [0]:
                yield SlowLink(self, key, about_z(-facing) @ (self.start - site), about_z(-facing) @ self.velocity)


class SlowLink:
    """Steps 1 to 10 of clause 7.5 for one user. Angles are in radians."""

    def __init__(self, user, key, start, velocity):
        self.user, self.s, self.key, self.start, self.velocity = user, user.s, key, start, velocity
        u, scenario = uniforms(key, draws.USER, 7), user.scenario
        self.ground = np.hypot(*start[:2])
        outdoor = self.ground - user.depth
        chance = 18 / outdoor + np.exp(-outdoor / scenario.sight_m) * (1 - 18 / outdoor)
        self.in_sight = outdoor <= 18 or u[4] < chance * (1 + user.over_roofs(outdoor))
        self.visible = self.in_sight and not user.indoor
        self.environment = 1
        if u[5] > 1 / (1 + user.over_roofs(self.ground)):
            heights = np.arange(12, user.height - 1.4, 3)
            self.environment = heights[int(u[6] * len(heights))]
        self.table = scenario.los if self.in_sight else scenario.nlos
        self.table = indoors(self.table) if user.indoor else self.table
        self.draw_large_scale(draws.derive(key, draws.SHADOW), self.ground)

    def loss_db(self, time):
        ground = np.hypot(*(self.start + time * self.velocity)[:2])
        return (
            path_loss(self.s, self.in_sight, ground, self.user.height, self.environment)
            + self.user.penetration
            - self.sf
        )

    def coupling_db(self, time):
        direct = element_responses(self.s.antennas, *np.array(angles_of(self.start + time * self.velocity))[:, None])
        return 20 * log10(abs(direct @ codebook.weights(self.s, "narrow")).max()) - self.loss_db(time)

    def draw_fast_fading(self):
        self.draw_clusters(draws.derive(self.key, draws.CLUSTER), self.ground)
        self.draw_rays(draws.derive(self.key, draws.SCATTERER))

    def draw_large_scale(self, key, ground):
        t = self.table
        pairs = [
            [t.correlations.get(f"{a} {b}", t.correlations.get(f"{b} {a}", 0)) for a in PARAMETERS] for b in PARAMETERS
        ]
        mean, deviation = np.transpose([t.normals[name] for name in PARAMETERS])
        h = self.user.height
        if self.s.channel == "uma":  # tables 7.5-7 and 7.5-8
            zsd = max(-0.5, -2.1 * ground / 1000 - 0.01 * (h - 1.5) + (0.75 if self.in_sight else 0.9))
        elif self.in_sight:
            zsd = max(-0.21, -14.8 * ground / 1000 + 0.01 * abs(h - 10) + 0.83)
        else:
            zsd = max(-0.5, -3.1 * ground / 1000 + 0.01 * max(h - 10, 0) + 0.2)
        mean[5] = self.mean_zsd = zsd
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
        elif not self.in_sight and self.s.channel == "uma":
            f = log10(max(self.s.carrier_ghz, 6))
            exponent = (0.208 * f - 0.782) * log10(max(25, ground)) - 0.13 * f + 2.03 - 0.07 * (self.user.height - 1.5)
            angles[:, 0] += np.radians(7.66 * f - 5.96 - 10**exponent)
        elif not self.in_sight:
            angles[:, 0] -= np.radians(10 ** (-1.5 * log10(max(10, ground)) + 3.3))
        zenith, azimuth = angles_of(-self.start)
        angles += [*angles_of(self.start), pi / 2 if self.user.indoor else zenith, azimuth]
        angles[:, ::2] = fold(angles[:, ::2])
        self.paths = np.column_stack([LIGHT * delays + np.linalg.norm(self.start), angles])

    def draw_rays(self, key):
        t, self.taps = self.table, []
        self.offsets, self.phases = np.zeros((t.clusters, 4, 20)), np.zeros((t.clusters, 20))
        spreads = np.radians([3 / 8 * 10**self.mean_zsd, t.ray_asd_deg, t.ray_zsa_deg, t.ray_asa_deg])
        for n in range(t.clusters):
            bits = np.array([draws.derive(draws.derive(key, n), ray) for ray in range(20)])
            shares = bits.view(np.uint16).reshape(20, 4) / 2**16
            self.phases[n] = 2 * pi * shares[:, 3]
            strong = n in np.argsort(self.first_powers)[-2:]
            for rays in np.split(np.arange(20), [10, 16] if strong else []):
                self.taps.append((n, rays))
                coupled = np.tile(RAY_ORDER[rays], (4, 1))
                for order, chances in zip((coupled[0], coupled[2], coupled[3]), shares[rays].T, strict=False):
                    for ray, chance in enumerate(chances):
                        other = int(chance * (ray + 1))
                        order[[ray, other]] = order[[other, ray]]
                self.offsets[n][:, rays] = spreads[:, None] * ALPHA[coupled]

    def polarisation(self, cluster, ray):
        """The matrix of equation 7.5-22, with the ray's first phase taken out."""
        key = draws.derive(draws.derive(self.key, draws.POLARISATION), cluster)
        leak = 10 ** (-(self.table.xpr_db + self.table.xpr_spread_db * normals(key, 2 * ray)[0]) / 20)
        phases = np.exp(2j * pi * np.array([draws.derive(key, 2 * ray + 1)]).view(np.uint16) / 2**16)
        return np.array([[1, leak * phases[0]], [leak * phases[1], phases[2]]])

    def ray_channel(self, time, matrix, angles):
        """[pairs of polarisations, the user's antennas, antennas] of a unit ray with this ZOD, AOD, ZOA and AOA."""
        s, angles = self.s, np.array(angles)[:, None]
        bearing = 2 * pi * uniforms(self.user.key, draws.BEARING, 1)[0] + np.radians(s.ue_rotation_dps) * time
        elements = user_responses(s, angles[2], angles[3] - bearing).T @ element_responses(s.antennas, *angles[:2])
        if s.polarisations == 1:
            return elements[None]
        at_user, at_base = (np.array([cos(slants), sin(slants)]) for slants in np.radians([[0, 90], [-45, 45]]))
        return (at_user.T @ matrix @ at_base).reshape(4, 1, 1) * elements / 2

    def rates(self, _time, values):
        """Of every path, and of every ray's phase (equation 7.5-25)."""
        paths = values.reshape(len(self.paths), -1)[:, :5]
        moves = [procedure_a(path, sign, self.velocity) for path, sign in zip(paths, self.signs, strict=True)]
        arrival = radial(paths[:, 3:4] + self.offsets[:, 2], paths[:, 4:5] + self.offsets[:, 3])
        return np.hstack([moves, 2 * pi * arrival @ self.velocity * self.s.carrier_ghz * 1e9 / LIGHT]).ravel()

    def channel(self, time):
        """Steps 11 and 12: the taps, each as from `ray_channel`, at this time, for a user who has not turned."""
        s, user = self.s, self.start + time * self.velocity
        values = np.hstack([self.paths, self.phases])
        if time:
            values = solve_ivp(self.rates, (0, time), values.ravel(), rtol=1e-8, atol=1e-8).y[:, -1].reshape(-1, 25)
        powers = self.powers(values[:, 0] / LIGHT * self.c_tau)
        powers[powers < powers.max() * 10**-2.5] = 0
        taps = []
        for n, rays in self.taps:
            heard = [
                np.exp(1j * values[n, 5 + ray])
                * self.ray_channel(time, self.polarisation(n, ray), values[n, 1:5] + self.offsets[n, :, ray])
                for ray in rays
            ]
            taps.append(np.sqrt(powers[n] / 20 / (self.k_r + 1)) * sum(heard))
        direct = self.ray_channel(time, np.diag([1, -1]), [*angles_of(user), *angles_of(-user)])
        carrier = np.exp(-2j * pi * np.linalg.norm(user) * s.carrier_ghz * 1e9 / LIGHT)
        taps[0] += np.sqrt(self.k_r / (self.k_r + 1)) * carrier * direct
        budget_db = s.tx_power_dbm - s.noise_dbm - s.implementation_loss_db
        return np.array(taps) * 10 ** ((budget_db - self.loss_db(time)) / 20)


OWN_BEAMS = np.random.default_rng(0).normal(size=(15, 7, 2)) @ [1, 1j]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"channel": "umi", "probe_codebook": "wide", "implementation_loss_db": 3},
        {"antennas": (3, 5), "probe_codebook": OWN_BEAMS, "speed_mps": (5, 30), "carrier_ghz": 3.5, "radius_m": 300},
        {"channel": "umi", "antennas": (1, 32), "wide_beams": (1, 4), "carrier_ghz": 0.7, "radius_m": 60},
        {"antennas": (8, 16), "narrow_beams": (6, 20), "carrier_ghz": 0.5},
        {"scenario": "dense-urban", "ue_rotation_dps": 200, "probe_codebook": "hierarchical"},
        {"channel": "umi", "sites": 19, "indoor": 0.5, "ue_antennas": (2, 3), "ue_beams": (2, 2), "beam_pairs": True},
        {"indoor": 0.4, "polarisations": 2, "radius_m": 70, "carrier_ghz": 2},
    ],
    ids=["uma", "umi", "own beams", "line", "large", "dense urban", "umi pairs", "uma indoors"],
)
def test_kernel_equals_the_equations(settings):
    """Slots are short here, since the kernel's steps would otherwise differ from exact integrals by milliradians."""
    s = make_settings("BeamAlign3GPP-v0", slots=81, slot_ms=5, **settings)
    data, checked = gather(s, 0, np.arange(10), channels=True), set()
    envs = make_batch(s, 10)
    envs.reset(seed=0, options={"episodes": list(range(10))})
    episodes = envs.link.episodes
    for row, key in enumerate(episodes.key):
        link, *others = sorted(SlowUser(s, key).links(), key=lambda link: -link.coupling_db(0))
        link.draw_fast_fading()
        for slot, tolerance in [(0, 2e-5), (s.slots - 1, 5e-4)]:
            time = slot * s.slot_ms / 1000
            turned = not np.allclose(data.truth["position_m"][row, slot], (link.start + time * link.velocity)[:2])
            if turned or (slot and sin(link.paths[:, 1::2]).min() < 0.15):  # the equations divide by these sines
                continue
            checked.add((slot, bool(link.visible)))
            assert data.truth["coupling_gain_db"][row, slot] == pytest.approx(link.coupling_db(time), abs=1e-3)
            if others:
                sir_db = link.coupling_db(time) - 10 * log10(sum(10 ** (one.coupling_db(time) / 10) for one in others))
                assert data.truth["geometry_sir_db"][row, slot] == pytest.approx(sir_db, abs=1e-3)
            taps = link.channel(time).swapaxes(0, 1)
            missing = data.channels.shape[2] // len(taps) - taps.shape[1]
            taps = np.pad(taps, [(0, 0), (0, missing), (0, 0), (0, 0)]).reshape(-1, *taps.shape[2:])
            np.testing.assert_allclose(
                data.channels[row, slot].reshape(taps.shape), taps, atol=tolerance * abs(taps).max()
            )
            probed, served = (choice_powers(s, taps, name) for name in (None, "narrow"))
            np.testing.assert_allclose(episodes.response[row, slot], probed**0.5, atol=tolerance * probed.max() ** 0.5)
            np.testing.assert_allclose(episodes.gains[row, slot], served / served.max(), atol=tolerance)
            np.testing.assert_allclose(episodes.best[row, slot], served.max(), rtol=tolerance)
    assert len(checked) == 4


def choice_powers(s, taps, name):
    pairs = (abs(codebook.user_weights(s).T @ taps @ codebook.weights(s, name)) ** 2).sum(0).T
    return pairs.ravel() if s.beam_pairs else pairs.max(-1)


def test_the_coupling_gains_of_users_high_up_and_far_away_are_those_of_the_equations():
    s = make_settings("BeamAlign3GPP-v0", indoor=1, radius_m=600, carrier_ghz=1, slots=1)
    envs = make_batch(s, 300)
    envs.reset(seed=0)
    keys = envs.link.episodes.key
    links = [next(SlowUser(s, key).links()) for key in keys]
    assert sum(link.environment > 1 for link in links) > 10
    expected = [link.coupling_db(0) for link in links]
    np.testing.assert_allclose(envs.link.source.truth(keys)["coupling_gain_db"][:, 0], expected, atol=1e-3)
