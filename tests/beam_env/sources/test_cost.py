"""The kernel against a slow, obvious version of the equations, and against closed forms."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy import stats

from beam_env import ACCESS, ALIGN, codebook, make_settings
from beam_env.kernels import draws
from beam_env.vector import make_batch

STILL = {"shadowing_db": 0, "cluster_shadowing_db": 0}


def batch(rows, env_id=ALIGN, seed=0, **settings):
    envs = make_batch(make_settings(env_id, **settings), rows)
    envs.reset(seed=seed)
    return envs.link


def scenes(link):
    return [link.source.geometry(key) for key in link.episodes.key]


def array_response(sine, count):
    return np.exp(1j * np.pi * np.arange(count) * sine) / np.sqrt(count)


def beams(count, elements, antennas):
    angles = -np.pi / 2 + (2 * np.arange(1, count + 1) - 1) / (2 * count) * np.pi
    return np.array([np.pad(array_response(np.sin(angle), elements), (0, antennas - elements)) for angle in angles]).T


def slow_paths(s, scene, slot):
    """(complex gain, last point before the user) of every path, without the common carrier phase."""
    user, wavelength = scene.track[slot, :2], 299_792_458 / (s.carrier_ghz * 1e9)
    fields = np.sqrt(2 / 16) * np.cos(2 * np.pi * (user @ scene.waves[:, :2] + scene.waves[:, 2])).sum(-1)
    distance = np.linalg.norm(user)
    loss_db = 26 * np.log10(max(distance, 1)) + 20 * np.log10(s.carrier_ghz * 1e9) - 147.56 + s.implementation_loss_db
    power = 10 ** ((s.tx_power_dbm - s.noise_dbm - loss_db + s.shadowing_db * fields[-1]) / 10)
    direct = power * 10 ** (-s.blockage_loss_db * scene.track[slot, 3] / 10)
    paths = [(np.sqrt(direct) * np.exp(-2j * np.pi * distance / wavelength), np.zeros(2))]
    weights = np.sin(np.pi / 2 * np.clip((45 - np.linalg.norm(scene.regions - user, axis=1)) / 10, 0, 1)) ** 2
    for weight, field, scatterers in zip(weights, fields, scene.scatterers, strict=False):
        share = (
            weight / max(weights.sum(), 1) / 10 ** (s.k_factor_db / 10) * 10 ** (s.cluster_shadowing_db * field / 10)
        )
        for *point, phase in scatterers if weight else []:
            turns = phase - np.linalg.norm(user - point) / wavelength
            paths.append((np.sqrt(power * share / s.scatterers) * np.exp(2j * np.pi * turns), np.array(point)))
    return paths


def departure(point, user, antennas):
    target = point if point.any() else user
    return np.sqrt(antennas) * array_response(target[1] / np.linalg.norm(target), antennas).conj()


@pytest.mark.parametrize(
    "settings",
    [{}, {"blockage": 0.5, "slots": 25}, {"antennas": 22, "narrow_beams": 30, "wide_beams": 5, "scatterers": 7}],
)
def test_kernel_equals_the_equations(settings):
    link = batch(4, **settings)
    s = link.settings
    wide, narrow = beams(s.wide_beams, s.wide_beams, s.antennas), beams(s.narrow_beams, s.antennas, s.antennas)
    for row, scene in enumerate(scenes(link)):
        for slot in range(s.slots):
            paths = slow_paths(s, scene, slot)
            channel = sum(gain * departure(point, scene.track[slot, :2], s.antennas) for gain, point in paths)
            expected, got = channel @ wide, link.episodes.response[row, slot]
            carrier = np.vdot(expected, got) / abs(np.vdot(expected, got))
            np.testing.assert_allclose(got, carrier * expected, atol=2e-4 * abs(expected).max())
            powers = abs(channel @ narrow) ** 2
            np.testing.assert_allclose(link.episodes.gains[row, slot], powers / powers.max(), atol=5e-4)


@pytest.mark.parametrize("blockage", [0, 0.5])
def test_the_mobile_finds_the_best_pair_of_equation_6(blockage):
    link = batch(30, ACCESS, slots=15, blockage=blockage)
    s, narrow, ratios = link.settings, beams(64, 64, 64), []
    for row, scene in enumerate(scenes(link)):
        for slot in (0, 7, 14):
            user, heading, matrix = scene.track[slot, :2], 2 * np.pi * scene.track[slot, 2], 0
            for gain, point in slow_paths(s, scene, slot):
                sine = np.sin(np.arctan2(*(point - user)[::-1]) - heading)
                matrix = matrix + gain * np.outer(8 * array_response(sine, 64).conj(), departure(point, user, 64))
            exhaustive, got = abs(narrow.T @ matrix @ narrow).max(1), abs(link.episodes.response[row, slot])
            assert (got <= exhaustive + 1e-3 * exhaustive.max()).all()
            ratios.append(got.max() / exhaustive.max())
    assert np.mean(np.array(ratios) > 0.999) >= (0.9 if blockage else 1)


def test_a_lone_path_has_the_link_budget_and_the_dirichlet_pattern():
    link = batch(8, clusters=0, probe_codebook="narrow", **STILL)
    for scene, response in zip(scenes(link), link.episodes.response, strict=True):
        distance = np.hypot(*scene.track[:, :2].T)[:, None]
        snr_db = 15 + 105 - 8.2 - (26 * np.log10(distance) + 20 * np.log10(28e9) - 147.56)
        offset = np.pi / 2 * (scene.track[:, 1:2] / distance - np.sin(np.radians(np.arange(64) * 2.8125 - 88.59375)))
        expected = 10 ** (snr_db / 20) * abs(np.sin(64 * offset) / np.sin(offset)) / 8
        np.testing.assert_allclose(abs(response), expected, atol=1e-4 * expected.max())


def test_the_k_factor_is_8_db():
    # DFT beams are orthogonal, so their powers add up to the channel's. A small disc keeps the clusters in view.
    settings = {"radius_m": 15, "speed_mps": 0, "acceleration_mps2": 0, "slots": 1, "beam_spacing": "sine", **STILL}
    whole, direct = (batch(4000, probe_codebook="narrow", clusters=count, **settings) for count in (15, 0))
    scattered = whole.episodes.response - direct.episodes.response
    ratio = (abs(scattered) ** 2).sum(-1) / (abs(direct.episodes.response) ** 2).sum(-1)
    assert -10 * np.log10(ratio.mean()) == pytest.approx(8, abs=0.1)


def test_shadowing_has_4_db_and_decorrelates_over_10_m():
    settings = {"clusters": 0, "speed_mps": 10, "acceleration_mps2": 0, "slots": 11}
    shadowed, plain = (abs(batch(4000, shadowing_db=db, **settings).episodes.response).max(-1) for db in (4, 0))
    shadow_db = 20 * np.log10(shadowed / plain)
    assert shadow_db.std() == pytest.approx(4, abs=0.12)
    assert np.corrcoef(shadow_db.T)[0, [1, 5, 10]] == pytest.approx(np.exp([-0.1, -0.5, -1]), abs=0.04)


def test_nearby_places_see_nearly_the_same_channel():
    def likeness(speed):
        response = batch(300, speed_mps=speed, acceleration_mps2=0, k_factor_db=-20).episodes.response
        response /= np.linalg.norm(response, axis=-1, keepdims=True)
        return abs((response[:, 0].conj() * response[:, 1]).sum(-1)).mean()

    assert likeness(0.001) > 0.99  # a hundredth of a wavelength
    assert likeness(30) < 0.8


def test_the_carrier_phase_is_new_in_every_slot():
    response = batch(500, speed_mps=0, acceleration_mps2=0).episodes.response[:, :, 0]
    np.testing.assert_allclose(abs(response[:, 0]), abs(response[:, 5]), rtol=1e-3, atol=1e-4)
    assert stats.kstest(np.angle(response[:, 1] / response[:, 0]), "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.01


def test_the_first_second_is_straight_from_a_uniform_start():
    tracks = np.array([scene.track for scene in scenes(batch(600))])
    steps = np.diff(tracks[..., 0] + 1j * tracks[..., 1])
    np.testing.assert_allclose(np.angle(steps / steps[:, :1]), 0, atol=1e-6)
    acceleration = np.diff(abs(steps)) / 0.01
    np.testing.assert_allclose(acceleration, acceleration[:, :1].repeat(8, 1), atol=1e-3)
    for values, low, width in (
        (acceleration[:, 0], -8, 16),
        (abs(steps[:, 0]) / 0.1 - acceleration[:, 0] * 0.05, 10, 40),
        ((tracks[:, 0, :2] ** 2).sum(-1), 0, 100**2),
    ):
        assert stats.kstest(values, "uniform", (low, width)).pvalue > 0.001


def test_distance_speed_and_beam_changes_stay_steady_over_200_slots():
    link = batch(500, slots=200)
    places = np.array([scene.track[:, 0] + 1j * scene.track[:, 1] for scene in scenes(link)])
    assert abs(places).max() < 200
    assert abs(places).reshape(500, 4, 50).mean((0, 2)) == pytest.approx([abs(places).mean()] * 4, rel=0.1)
    assert abs(places[:, 100:]).mean() == pytest.approx(abs(places[:, :10]).mean(), rel=0.08)
    speeds = abs(np.diff(places[:, 100:])) / 0.1
    assert np.mean((speeds > 9.99) & (speeds < 50.01)) > 0.99
    changes = np.diff(link.episodes.gains.argmax(-1)) != 0
    assert changes[:, 100:].mean() == pytest.approx(changes[:, :9].mean(), rel=0.12)


def test_blockage_has_its_share_and_its_duration():
    blocked = np.array([scene.track[:, 3] for scene in scenes(batch(200, slots=400, slot_ms=20, blockage=0.3))])
    assert blocked.mean() == pytest.approx(0.3, abs=0.03)
    assert 20 * blocked[:, :-1].sum() / (np.diff(blocked) < 0).sum() == pytest.approx(500, rel=0.12)


def test_the_number_of_threads_changes_nothing(monkeypatch):
    responses = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        responses.append(batch(200).episodes.response)
    np.testing.assert_array_equal(*responses)


PRINT_A_DIGEST_OF_PLAY = """
import gymnasium, hashlib
for env_id, settings in [("BeamAlign-v0", {}), ("BeamAlign-v0", {"slots": 30, "measurement": "rsrp"}),
                         ("BeamAccess-v0", {"blockage": 0.2})]:
    envs = gymnasium.make_vec(f"beam_env:{env_id}", 32, **settings)
    envs.action_space.seed(0)
    arrays = [envs.reset(seed=0)[0], envs.link.episodes.response, envs.link.episodes.gains]
    for _ in range(25):
        arrays += envs.step(envs.action_space.sample())[:2]
    print(hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest())
"""


def test_the_run_that_compiles_the_kernels_equals_the_runs_that_load_them(tmp_path):
    command, env = [sys.executable, "-c", PRINT_A_DIGEST_OF_PLAY], os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    compiled, loaded = (subprocess.run(command, env=env, capture_output=True, check=True) for _ in range(2))
    assert len(compiled.stdout.split()) == 3
    assert list(tmp_path.rglob("*.nbc"))
    assert loaded.stdout == compiled.stdout
    assert (compiled.stderr.count(b"compiling"), loaded.stderr) == (1, b"")


def test_draws_match_their_references():
    assert draws.derive(1234567, 0) % 2**64 == 6457827717110365317  # SplitMix64's published first output
    turns = np.linspace(-3, 20_000, 2001)
    np.testing.assert_allclose([complex(*draws.phasor(one)) for one in turns], np.exp(2j * np.pi * turns), atol=1e-6)


def test_wide_beams_stay_the_same_when_the_array_grows():
    small, large = (codebook.weights(make_settings(antennas=n, narrow_beams=n)) for n in (64, 256))
    np.testing.assert_allclose(large[:64], small)
    np.testing.assert_allclose(
        np.linalg.norm(codebook.weights(make_settings(probe_codebook="hierarchical")), axis=0), 1
    )
