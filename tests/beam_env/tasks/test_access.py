"""The contract of BeamAccess-v0."""

import gymnasium as gym
import numpy as np
import pytest

from beam_env import ACCESS
from beam_env.observation import read_access
from beam_env.tasks.energy import energy_uj


@pytest.fixture
def env():
    env = gym.make(ACCESS)
    env.reset(seed=0)
    return env


def test_a_try_costs_and_shows_its_power(env):
    gains = env.unwrapped.beam_gains()
    best = gains.argmax()
    obs, reward, _, _, info = env.step([best, 0])
    seen = read_access(obs, env.unwrapped.settings)
    assert (reward, info["scored"], seen.tries, seen.last_beam) == (-0.01, False, 1, -1)
    assert np.flatnonzero(seen.tried).tolist() == [best]
    assert 10 ** (seen.power_db[best] / 20) == pytest.approx(
        abs(env.unwrapped.link.episodes.response[0, 0, best]), abs=3
    )
    obs, reward, _, _, info = env.step([best, 1])
    after = read_access(obs, env.unwrapped.settings)
    assert (reward, info) == (1, {"gain": 1, "probes": 1, "scored": True})
    assert (after.slot, after.last_beam, after.tried.any()) == (1, best, False)
    assert after.last_db == pytest.approx(seen.power_db[best], abs=1e-3)


def test_settling_on_an_untried_beam_is_charged(env):
    gain = env.unwrapped.beam_gains()[5]
    env.step([4, 0])
    _, reward, _, _, info = env.step([5, 1])
    assert (reward, info["probes"]) == (pytest.approx(gain - 0.01), 2)


def test_the_slot_settles_on_the_strongest_after_64_tries(env):
    best = env.unwrapped.beam_gains().argmax()
    outcomes = [env.step([(best + 1 + beam) % 64 if beam else best, 0]) for beam in range(64)]
    assert [info["scored"] for *_, info in outcomes] == [False] * 63 + [True]
    assert sum(reward for _, reward, *_ in outcomes) == pytest.approx(1 - 0.64)


def test_a_repeated_try_is_charged_and_meets_fresh_noise(env):
    first, second = (env.step([3, 0])[0] for _ in range(2))
    assert first[128] != second[128]
    assert env.step([3, 1])[4]["probes"] == 2


def test_an_episode_has_200_slots(env):
    assert [env.step([0, 1])[2] for _ in range(200)] == [False] * 199 + [True]


def test_nothing_shows_untried_beams(env):
    twin = gym.make(ACCESS)
    twin.reset(seed=0)
    twin.unwrapped.link.episodes.response[0, 0, 2:] = twin.unwrapped.link.episodes.response[0, 1:] = 1e6
    for action in ([0, 0], [1, 0], [0, 1]):
        np.testing.assert_equal(env.step(action), twin.step(action))


def test_energy_by_hand():
    # 64 * (5.4 + 78 + 78) = 10329.6; + LNA 20 + RF (19 + 5 + 14 + 5) + ADC 20 + baseband 20 = 10432.6 mW.
    assert energy_uj(1, 64) == pytest.approx(10432.6 * 0.2)
    assert energy_uj(64, 64) == pytest.approx(10432.6 * 12.8)


@pytest.mark.parametrize(
    "settings", [{"rounds": 2}, {"probe_codebook": "wide"}, {"measurement": "complex"}, {"warmup_slots": 200}]
)
def test_settings_that_do_not_apply_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        gym.make(ACCESS, **settings)
