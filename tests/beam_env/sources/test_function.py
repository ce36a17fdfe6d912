"""A user's function as the channel, and `element_snr_db` on every source that has channels."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from beam_align.experiments import evaluate, leaderboard, train
from beam_env import ACCESS, ALIGN, ALIGN_3GPP, Recording, codebook, dataset, make_settings
from beam_env.observation import read_align

SOURCE = """
import numpy as np
from pathlib import Path

Path("imported").touch()

def moving(rng, settings):
    slots = np.arange(settings.slots + settings.delay_slots)[:, None]
    sines = rng.uniform(-0.5, 0.5) + 0.02 * slots
    return 1e-5 * (1 + slots) * np.exp(-1j * np.pi * sines * np.arange(settings.num_antennas))
"""
BRIEF = {"steps": 2, "batch_size": 2, "episodes": 4}


def moving(rng, settings):
    slots = np.arange(settings.slots + settings.delay_slots)[:, None]
    sines = rng.uniform(-0.5, 0.5) + 0.02 * slots
    return 1e-5 * (1 + slots) * np.exp(-1j * np.pi * sines * np.arange(settings.num_antennas))


def test_gains_and_snr_follow_from_what_the_function_returns():
    def fixed(rng, settings):
        return moving(np.random.default_rng(0), settings)

    data = dataset(episodes=2, channel=fixed, delay_slots=2, tx_power_dbm=10)
    powers = abs(fixed(None, data.settings)[2:] @ codebook.weights(data.settings, "narrow")) ** 2
    np.testing.assert_allclose(data.gains[1], powers / powers.max(-1, keepdims=True), atol=1e-4)
    np.testing.assert_allclose(data.snr_db[1], 10 * np.log10(powers.max(-1)) + 10 + 105 - 8.2, atol=1e-3)


def test_an_episode_follows_from_its_split_seed_and_number_alone():
    data = dataset(episodes=1500, channel=moving, seed=4)
    env = gym.make(ALIGN, channel=moving)
    np.testing.assert_allclose([env.reset(seed=4)[0], env.reset()[0]], data.obs[:2, 0], atol=1e-5)
    others = [dataset(episodes=1500, channel=moving, **other).gains for other in ({}, {"seed": 4, "split": "test"})]
    assert len(np.unique(np.concatenate([data.gains, *others]).reshape(4500, -1), axis=0)) == 4500


def test_the_function_sees_the_same_settings_whatever_the_agent_probes():
    seen = set()

    def watching(rng, settings):
        seen.add((settings.probe_codebook, settings.rounds, settings.first_probes))
        return moving(rng, settings)

    leaderboard(["two-level", "exhaustive"], channel=watching, episodes=2)
    assert seen == {("wide", 1, None)}


def test_a_planar_array_tensors_and_every_id():
    def planar(rng, settings):
        return torch.tensor(moving(rng, settings).reshape(-1, *settings.array.shape))

    assert make_settings(channel=planar, antennas=(4, 8)).narrow_beams == (4, 16)
    assert evaluate("exhaustive", channel=planar, antennas=(4, 8), element_snr_db=40, episodes=8).metrics["gain"] > 0.99
    for env_id in (ALIGN_3GPP, ACCESS):
        assert evaluate("exhaustive", env_id, channel=moving, slots=5, episodes=8).metrics["gain"] > 0.9


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda h: h[:10], r"\[slots \+ delay_slots, antennas\] = \[11, 64\], not complex128 of shape \(10, 64\)"),
        (lambda h: h[0], r"shape \(64,\)"),
        (lambda h: h.real, "complex numbers"),
        (lambda h: None, "complex numbers"),
        (lambda h: h * np.nan, "not finite"),
        (lambda h: h * 0, "only zeros"),
        (lambda h: h * np.random.default_rng().random(64), "argument rng"),
    ],
)
def test_a_wrong_channel_is_refused_with_its_cause(change, cause):
    with pytest.raises(ValueError, match=f"channel function .*{cause}"):
        dataset(episodes=2, channel=lambda rng, settings: change(moving(rng, settings)), delay_slots=1)


def test_a_function_with_other_arguments_is_refused():
    with pytest.raises(ValueError, match=r"must take \(rng, settings\)"):
        gym.make(ALIGN, channel=lambda rng: None)


def test_no_result_is_made_of_a_function_that_only_sometimes_draws_from_elsewhere():
    elsewhere = np.random.default_rng(0)

    def blocked(rng, settings):
        is_blocked = rng.random() < 0.2
        return moving(rng, settings) * (elsewhere.random() if is_blocked else 1)

    with pytest.raises(ValueError, match="argument rng"):
        evaluate("exhaustive", channel=blocked, episodes=4)


def test_a_setting_that_the_function_never_reads_is_refused():
    def with_speed(rng, settings):
        return moving(rng, settings) * settings.speed_mps[0]

    with pytest.raises(ValueError, match=r"speed_mps does not apply.*never reads it"):
        gym.make(ALIGN, channel=moving, speed_mps=2)
    with pytest.raises(ValueError, match=r"acceleration_mps2 does not apply"):
        gym.make(ALIGN, channel=with_speed, speed_mps=2, acceleration_mps2=50)
    gym.make(ALIGN, channel=with_speed, scenario="pedestrian")
    slow, fast = (dataset(episodes=2, channel=with_speed, speed_mps=speed).snr_db for speed in (1, 10))
    np.testing.assert_allclose(fast - slow, 20, atol=1e-3)


def test_a_result_knows_the_function_by_its_episodes_and_not_by_its_name():
    result = evaluate("matched-filter", channel=moving, episodes=4)
    assert "test_function:moving" in str(result)
    assert len(leaderboard([result], channel=lambda rng, settings: moving(rng, settings), episodes=4).rows) == 2
    for other, cause in (
        ({"channel": lambda rng, settings: moving(rng, settings).conj()}, "data differs"),
        ({"channel": lambda rng, settings: moving(rng, settings) * (1 + (settings.split == "test"))}, "data differs"),
        ({"channel": moving, "slots": 5}, "slots is 10"),
        ({}, "channel is"),
    ):
        with pytest.raises(ValueError, match=cause):
            leaderboard([result], episodes=4, **other)


def test_a_stored_run_never_imports_the_function_and_asks_for_it_again(cli, refused, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_channel.py").write_text(SOURCE)
    trained = train("cnn", "run", channel="my_channel:moving", element_snr_db=0, **BRIEF)
    del sys.modules["my_channel"]
    Path("imported").unlink()
    assert "--env.channel=module:function" in refused("evaluate", "--checkpoint", "run")
    assert "channel is" in refused("leaderboard", "--only", "--runs", "run")
    rows = cli("leaderboard", "--only", "--checkpoint", "run", "--episodes=4")["rows"]
    assert rows[1]["not_trained_for"] == ["channel"]
    assert not Path("imported").exists()
    again = evaluate(checkpoint="run", channel=moving, episodes=4)
    assert (again.metrics, again.not_trained_for) == (trained.metrics, [])
    other = evaluate(checkpoint="run", channel=lambda rng, s: moving(rng, s).conj(), episodes=4)
    assert other.not_trained_for == ["channel"]
    assert (
        evaluate(checkpoint="run", channel=moving, tx_power_dbm=5, episodes=4).facts["settings"]["element_snr_db"]
        is None
    )


RAGGED = [np.random.default_rng(length).normal(size=(length, 2, 32)).view(complex) for length in range(3, 13)]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"env_id": ALIGN_3GPP, "measurement": "power"},
        {"channel": moving},
        {"traces": Recording(channels=RAGGED, axes="slot tap antenna")},
    ],
)
def test_element_snr_is_one_factor_for_each_episode(settings):
    plain, scaled = (dataset(episodes=600, channels=True, **settings, element_snr_db=snr) for snr in (None, 7))
    power = (abs(scaled.channels) ** 2).mean(-1).reshape(*scaled.snr_db.shape, -1).sum(-1)
    np.testing.assert_allclose(10 * np.log10(np.nanmean(power, 1)), 7, atol=1e-3)
    np.testing.assert_allclose(scaled.gains, plain.gains, atol=1e-4)
    assert np.nanstd(scaled.snr_db - plain.snr_db, 1).max() < 1e-3
    best = (
        (abs(scaled.channels @ codebook.weights(scaled.settings, "narrow")) ** 2)
        .reshape(*power.shape, -1, scaled.gains.shape[-1])
        .sum(2)
        .max(-1)
    )
    np.testing.assert_allclose(scaled.snr_db, 10 * np.log10(best), atol=1e-3)
    np.testing.assert_array_equal(dataset(episodes=600, **settings, element_snr_db=7).obs, scaled.obs)


def test_the_noise_has_unit_power_at_a_given_element_snr():
    data = dataset(episodes=300, channels=True, element_snr_db=-3)
    report = read_align(data.obs, data.settings)
    noise = report.signal * 10 ** (report.level_db[..., None] / 20) - data.channels @ codebook.weights(data.settings)
    assert (abs(noise) ** 2).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    "settings",
    [
        {"tx_power_dbm": 15},
        {"noise_dbm": -90},
        {"implementation_loss_db": 0},
        {"scenario": "low-power"},
        {"traces": Recording(best_beams=[[0, 1]] * 4, beams=2)},
    ],
)
def test_element_snr_is_refused_beside_the_link_budget_and_without_channels(settings):
    with pytest.raises(ValueError, match="element_snr_db"):
        make_settings(element_snr_db=0, **settings)


@pytest.mark.parametrize("antennas", [32, (1, 32), 8, (2, 2), (8, 1)])
def test_any_array_gets_beams_that_fit_it(antennas):
    assert evaluate("two-level", ALIGN_3GPP, antennas=antennas, episodes=32).metrics["gain"] > 0.6
    assert make_settings(antennas=(1, 32)) == make_settings(antennas=32)
