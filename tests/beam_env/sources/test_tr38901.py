"""The 3GPP channel's statistics, motion, blockage, independence of the batch, and refusals."""

import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy import stats

import beam_env
from beam_env import codebook
from beam_env.array import Array, direction
from beam_env.errors import InputError
from beam_env.link import Link

ENV_ID = "BeamAlign3GPP-v0"
SITES = {"uma": (35, 23.5), "umi": (10, 8.5)}  # inner radius; the array's height over the user


def play(users, **settings):
    """A link whose rows hold the first episodes of seed 0, with the channels of a small batch."""
    link = Link(beam_env.make_settings(ENV_ID, **settings), users, users <= 1000)
    link.seed(link.all_rows, [0] * users, np.arange(users))
    link.generate_episodes(link.all_rows)
    return link


def scenes(link, slot=0):
    return [link.source.scene(key, slot) for key in link.episodes.key]


def visible(link, slot=0):
    return np.array([scene.line_of_sight for scene in scenes(link, slot)])


def paths(link):
    """[users, slots] as x + jy."""
    return np.array([scene.path @ [1, 1j] for scene in scenes(link, link.settings.slots - 1)])


# From the coefficients of Sionna 2.2 (spec_version="16.1") for 30,000 users: see examples/compare_with_sionna.py.
TOLERANCES = {"sight": 0.015, "path gain": 1, "mean": 0.006, "ranked": 0.015, "set b": 0.015, "rows": 0.02}
SIONNA = {
    "uma": [0.454, [-114.6, -105.0, -93.7, -81.8, -74.7], [0.133, 0.101, 0.160], [0.672, 0.144], 0.798,
            [0.243, 0.610, 0.139, 0.008]],
    "umi": [0.374, [-119.2, -108.7, -98.5, -83.4, -72.9], [0.110, 0.082, 0.126], [0.584, 0.104], 0.895,
            [0.894, 0.081, 0.019, 0.005]],
}  # fmt: skip


@pytest.mark.parametrize("channel", SIONNA)
def test_statistics_are_sionnas_in_the_first_slot_and_the_last(channel):
    link = play(16_000, channel=channel)
    seen = visible(link)
    for slot in (0, -1):
        gains = link.episodes.gains[:, slot]
        ours = [
            seen.mean(),
            np.percentile(10 * np.log10(link.episodes.best[:, slot]) - 125, [5, 25, 50, 75, 95]),
            [gains.mean(), gains[seen].mean(), gains[~seen].mean()],
            np.sort(gains)[:, [-4, -16]].mean(0),
            gains[:, codebook.first_probes(link.settings)].max(1).mean(),
            np.bincount(gains.argmax(1) // 16, minlength=4) / len(gains),
        ]
        for (name, tolerance), got, expected in zip(TOLERANCES.items(), ours, SIONNA[channel], strict=True):
            np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, err_msg=f"{name}, slot {slot}")


def test_a_user_who_stands_still_has_a_still_channel():
    channels = play(64, speed_mps=0).episodes.channels
    assert (channels == channels[:, :1]).all()


@pytest.mark.parametrize("channel", SITES)
def test_the_line_of_sight_follows_the_geometry(channel):
    """Blockage takes the direct ray away, which shows that ray alone. The users turn several times."""
    settings = {"channel": channel, "slots": 30, "slot_ms": 700, "speed_mps": 30}
    clear, blocked = play(40, **settings), play(40, blockage=1, blockage_loss_db=100, **settings)
    seen = visible(clear)
    direct, places = (clear.episodes.channels - blocked.episodes.channels)[seen, :, 0], paths(clear)[seen]
    length = np.hypot(abs(places), SITES[channel][1])
    steering = Array(4, 8).steering(direction(np.arccos(-SITES[channel][1] / length), np.angle(places)))
    carrier = np.exp(-2j * np.pi * length * 30e9 / 299_792_458)
    np.testing.assert_allclose(direct / abs(direct), carrier[..., None] * steering, atol=1e-3)


@pytest.mark.parametrize("channel", SITES)
@pytest.mark.parametrize("slot_ms", [80, 1000])
def test_halving_the_time_step_barely_changes_the_channel(channel, slot_ms):
    whole, halved = (
        play(200, channel=channel, slot_ms=slot_ms),
        play(200, channel=channel, slot_ms=slot_ms / 2, slots=19),
    )
    np.testing.assert_allclose(paths(whole), paths(halved)[:, ::2], atol=1e-9)
    change = abs(whole.episodes.gains - halved.episodes.gains[:, ::2]).max((1, 2))
    assert np.median(change) < 0.002
    assert np.percentile(change, 95) < 0.02


@pytest.mark.parametrize("channel", SITES)
def test_users_keep_their_speed_and_stay_uniform_over_the_site(channel):
    places, inner = paths(play(1500, channel=channel, slots=30, slot_ms=500, speed_mps=20)), SITES[channel][0]
    for slot in (0, -1):
        assert stats.kstest((abs(places[:, slot]) ** 2 - inner**2) / (115**2 - inner**2), "uniform").pvalue > 0.001
        assert stats.kstest(np.angle(places[:, slot], deg=True), "uniform", (-60, 120)).pvalue > 0.001
    strides = abs(np.diff(places))
    assert strides.max() == pytest.approx(10) and np.median(strides) == pytest.approx(10)


@pytest.mark.parametrize(
    "settings",
    [
        {"slots": 3000, "speed_mps": (0, 500)},
        {"channel": "umi", "slots": 3000},
        {"slots": 100, "slot_ms": 10_000, "speed_mps": 500, "radius_m": 5000, "carrier_ghz": 100},
        {"channel": "umi", "slots": 500, "slot_ms": 10_000, "speed_mps": 500, "radius_m": 10.001, "carrier_ghz": 0.5},
        {"slot_ms": 0.001, "tx_power_dbm": -100, "antennas": (2, 4), "blockage": 1, "blockage_loss_db": 100},
    ],
)
def test_users_stay_in_the_site_and_values_stay_finite(settings):
    link = play(6, **settings)
    s, episodes, places = link.settings, link.episodes, paths(link)
    assert SITES[s.channel][0] - 1e-6 < abs(places).min() and abs(places).max() < s.radius_m + 1e-6
    assert abs(np.angle(places, deg=True)).max() < 60 + 1e-6
    assert all(np.isfinite(values).all() for values in (episodes.response, episodes.best, episodes.channels))
    assert (episodes.gains.max(-1) == 1).all() and episodes.gains.min() >= 0 and episodes.best.min() > 0


def test_blockage_weakens_the_direct_ray_and_nothing_else():
    clear, link = play(400), play(400, blockage=0.3, blockage_duration_ms=100)
    seen = visible(clear)
    blocked = seen[:, None] & ~np.transpose([visible(link, slot) for slot in range(10)])
    assert blocked[seen].mean() == pytest.approx(0.3, abs=0.05)
    changed = (link.episodes.channels != clear.episodes.channels).any(-1)
    assert (changed[..., 0] == blocked).all() and not changed[..., 1:].any()
    assert np.median(link.episodes.best[blocked] / clear.episodes.best[blocked]) < 0.2


def test_an_episode_depends_on_its_key_alone(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    link = play(300)
    episodes = link.episodes
    for other in (play(7, slots=3), play(7, delay_slots=4), play(7, probe_codebook="wide")):
        for name in ("gains", "best", "channels"):
            np.testing.assert_array_equal(getattr(other.episodes, name)[:, :3], getattr(episodes, name)[:7, :3])
    again = episodes._make(np.copy(values) for values in episodes)
    again.channels[:] = again.response[:] = 0
    source = pickle.loads(pickle.dumps(link.source))
    source.simulate(source.new_memory(), again, link.all_rows[::-1].copy())
    np.testing.assert_array_equal(again.channels, episodes.channels)
    np.testing.assert_array_equal(again.response, episodes.response)


@pytest.mark.parametrize(
    "settings",
    [
        {"radius_m": 35},
        {"radius_m": 10, "channel": "umi"},
        {"radius_m": 5001},
        {"carrier_ghz": 0.4},
        {"carrier_ghz": 101},
    ],
)
def test_settings_outside_the_model_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        play(1, **settings)


def test_other_channels_do_not_load_this_one():
    code = "import sys, beam_env; beam_env.dataset(episodes=1); assert not any('tr38901' in m for m in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
