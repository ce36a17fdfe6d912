"""The contract of BeamAlign-v0."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from beam_env import ACCESS, ALIGN, ALIGN_3GPP, make_settings
from beam_env.observation import read_align


def action(beams, serve=0, size=16):
    return [*np.isin(np.arange(size), beams).astype(int), serve]


def received(obs, env):
    heard = read_align(obs, env.unwrapped.settings)
    return heard.signal * 10 ** (heard.level_db[..., None] / 20)


def test_an_episode_scores_the_slot_just_measured():
    env = gym.make(ALIGN)
    obs, info = env.reset(seed=0)
    assert (obs.dtype, obs.shape, info) == (np.float32, (51,), {})
    assert np.hypot(obs[:16], obs[16:32]).max() == pytest.approx(1)
    probes = 16
    for slot in range(10):
        gains = env.unwrapped.beam_gains()
        obs, reward, terminated, truncated, info = env.step(action(range(slot), 3 * slot))
        assert gains.max() == 1
        assert info == {"gain": gains[3 * slot], "probes": probes, "scored": True}
        assert reward == pytest.approx(gains[3 * slot] - 0.01 * probes)
        assert (terminated, truncated) == (slot == 9, False)
        assert obs[32:48].sum() == (probes := slot % 9)
        assert obs[49] == pytest.approx((slot + 1) / 10)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(action([]))


def test_nothing_measured_is_all_zeros():
    assert not gym.make(ALIGN, first_probes=[]).reset(seed=0)[0].any()


def test_two_level_search_costs_21_probes():
    env = gym.make(ALIGN, probe_codebook="hierarchical", rounds=2)
    obs, _ = env.reset(seed=1)
    assert np.flatnonzero(obs[252:378]).tolist() == list(range(14, 30))
    obs, reward, _, _, info = env.step(action(range(62, 66), size=126))
    assert (reward, info["scored"], obs[252:378].sum(), obs[380]) == (0, False, 20, 0.5)
    obs, reward, _, _, info = env.step(action(range(14, 30), 2, 126))
    assert (info["probes"], obs[252:378].sum(), obs[380]) == (21, 16, 0)
    assert reward == pytest.approx(info["gain"] - 0.21)
    env.step(action([], size=126))
    assert env.step(action([], size=126))[4]["probes"] == 16  # an empty round needs no feedback


def test_noise_is_white_with_unit_power_and_fresh_in_every_round():
    envs = gym.make_vec(ALIGN, 2000, rounds=2)
    first = received(envs.reset(seed=0)[0], envs) - envs.link.episodes.response[:, 0]
    second = received(envs.step(np.ones((2000, 17), int))[0], envs) - envs.link.episodes.response[:, 0]
    assert (abs(first) ** 2).mean() == pytest.approx(1, abs=0.02)
    assert stats.kstest(np.sqrt(2) * first.real.ravel(), "norm").pvalue > 0.001
    for other in (second, np.roll(first, 1, 1), np.roll(first, 1, 0), first.conj()):
        assert abs((first * other.conj()).mean()) < 0.02


def test_a_beam_reads_the_same_in_every_codebook_and_after_any_actions():
    values = {}
    for name, size, earlier in (("wide", 16, [1]), ("narrow", 64, range(64)), ("hierarchical", 126, [])):
        env = gym.make(ALIGN, probe_codebook=name)
        env.reset(seed=5)
        env.step(action(earlier, 9, size))
        values[name] = received(env.step(action(range(size), size=size))[0], env)
    np.testing.assert_allclose(values["hierarchical"][14:30], values["wide"], atol=1e-3)
    np.testing.assert_allclose(values["hierarchical"][62:], values["narrow"], atol=1e-3)


@pytest.mark.parametrize("measurement", ["complex", "power", "rsrp"])
def test_nothing_shows_unmeasured_beams_later_slots_or_labels(measurement):
    outputs = []
    for tampered in (False, True):
        env = gym.make(ALIGN, measurement=measurement)
        env.reset(seed=2)
        episodes = env.unwrapped.link.episodes
        if tampered:
            episodes.response[0, 1, 3:] = episodes.response[0, 2:] = 1e4
            episodes.gains[0, 1:] = episodes.gains[0, 0, 1:] = 0.5
        outputs.append(env.step(action([0, 1, 2])))
    np.testing.assert_equal(*outputs)


def test_power_is_the_magnitude_and_rsrp_its_5g_report():
    seen = {}
    for name in ("complex", "power", "rsrp"):
        envs = gym.make_vec(ALIGN, 200, measurement=name)
        seen[name] = received(envs.reset(seed=0)[0], envs)
    np.testing.assert_allclose(seen["power"], abs(seen["complex"]), rtol=1e-4)
    dbm, reported = (20 * np.log10(abs(seen[name])) - 105 for name in ("power", "rsrp"))
    strongest = dbm.max(-1, keepdims=True)
    expected = np.clip(np.floor(strongest), -140, -44) - np.minimum(2 * np.ceil((strongest - dbm) / 2), 32)
    assert np.mean(abs(reported - expected) < 1e-3) > 0.999
    assert ((reported == reported.max(-1, keepdims=True)).sum(-1) == 1).all()  # the report names one strongest beam
    assert len(np.unique((reported.max(-1, keepdims=True) - reported).round())) == 1 + 16


def test_splits_share_no_episode():
    keys = []
    for split in ("train", "validation", "test"):
        envs = gym.make_vec(ALIGN, 100, split=split)
        envs.reset(seed=0)
        keys += envs.link.episodes.gains[:, 0].sum(-1).tolist()
    assert len(set(keys)) == 300


@pytest.mark.parametrize("kind", [list, np.int8, np.uint8, np.int32, np.uint64, np.float16, np.float32, float])
def test_actions_may_be_of_any_numeric_type(kind):
    env, given = gym.make(ALIGN), action([2, 3], 63)
    env.reset(seed=0)
    expected = env.step(np.array(given))
    env.reset(seed=0)
    np.testing.assert_equal(env.step(given if kind is list else np.array(given, kind)), expected)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (action([], 64), "beam to serve.*0 to 63, not 64"),
        (action([], -1), "not -1"),
        (action([], 1.5), "not 1.5"),
        (action([], np.nan), "not nan"),
        ([2] * 17, "entry 0.*probe flag"),
        ([0] * 16, r"shape \(17,\)"),
        ([action([])], "shape"),
        (["1"] * 17, "real numbers"),
        (None, "real numbers"),
        ([[0] * 16, 3], "flat list"),
        ([0] * 16 + [1j], "complex"),
    ],
)
def test_a_bad_action_names_its_cause_and_changes_nothing(bad, cause):
    env, twin = gym.make(ALIGN), gym.make(ALIGN)
    env.reset(seed=0)
    twin.reset(seed=0)
    with pytest.raises(ValueError, match=cause):
        env.step(bad)
    np.testing.assert_equal(env.step(action([4])), twin.step(action([4])))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tx_power": 3}, "did you mean tx_power_dbm"),
        ({"tx_power_dbm": float("nan")}, "tx_power_dbm"),
        ({"tx_power_dbm": "15"}, "tx_power_dbm"),
        ({"slots": 0}, "slots"),
        ({"slots": 2.5}, "whole number"),
        ({"slots": 10**9}, "100,000"),
        ({"speed_mps": (50, 10)}, "low, high"),
        ({"speed_mps": -1}, "speed_mps"),
        ({"wide_beams": 5}, "multiple"),
        ({"antennas": 8, "wide_beams": 16}, "cannot exceed antennas"),
        ({"antennas": (8, 8)}, "line of elements"),
        ({"antennas": "8x"}, "antennas must be"),
        ({"channel": "uma", "measurement": "complex"}, "not supported on the 3GPP channel"),
        ({"channel": "umi", "k_factor_db": 3}, "does not apply to the 3GPP channel"),
        ({"zenith_deg": (90, 100)}, "does not apply"),
        ({"fixed_probes": True, "rounds": 2}, "one round"),
        ({"first_probes": [16]}, "0 to 15"),
        ({"first_probes": [1, 1]}, "distinct"),
        ({"measurement": "phase"}, "complex, power, rsrp"),
        ({"warmup_slots": 3}, "does not apply"),
        ({"trace_unit": "db"}, "does not apply to the simulator"),
    ],
)
def test_impossible_settings_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make(ALIGN, **settings)


def test_a_batch_past_the_memory_limit_is_refused():
    with pytest.raises(ValueError, match="limit"):
        gym.make_vec(ALIGN, 10**9)


def test_a_given_setting_beats_its_scenario():
    settings = make_settings(scenario="pedestrian", speed_mps=1)
    assert (settings.speed_mps, settings.acceleration_mps2) == ((1, 1), 0.5)


ODD = {
    "speed_mps": [0, (0, 500)], "acceleration_mps2": [0, 100], "slots": [1, 30], "clusters": [0, 1],
    "radius_m": [0, 1e4],
    "tx_power_dbm": [-100, 100], "noise_dbm": [-200, 0], "blockage": [0.5, 1], "slot_ms": [0.001, 10_000],
    "measurement": ["power", "rsrp"], "k_factor_db": [-50, 100], "shadowing_db": [0, 20], "scatterers": [1, 3],
    "implementation_loss_db": [0, 100], "blockage_loss_db": [0, 100], "carrier_ghz": [0.1, 1000],
}  # fmt: skip


@pytest.mark.parametrize("seed", range(60))
def test_odd_but_legal_settings_give_finite_values(seed):
    rng = np.random.default_rng(seed)
    settings = {name: values[rng.integers(2)] for name, values in ODD.items() if rng.random() < 0.6}
    envs = gym.make_vec((ALIGN, ACCESS)[seed % 2], 4, **{"slots": 5} | settings)
    envs.reset(seed=seed)
    envs.action_space.seed(seed)
    for step in range(40):
        obs, reward, *_ = envs.step(envs.action_space.sample() * (step % 3 > 0))
        assert obs in envs.observation_space
        assert np.isfinite(reward).all()
        assert (envs.beam_gains().max(-1) == 1).all()
        assert envs.beam_gains().mean() < 0.99  # the beams still differ: nothing overflowed


@pytest.mark.parametrize("env_id", [ALIGN, ALIGN_3GPP])
def test_fixed_probes_ignore_the_flags_and_are_charged(env_id):
    fixed, free = (gym.make(env_id, first_probes=[1, 5], fixed_probes=flag) for flag in (True, False))
    fixed.reset(seed=1)
    free.reset(seed=1)
    size = fixed.unwrapped.settings.probe_beams
    for _ in range(3):
        np.testing.assert_equal(fixed.step(action([0, 2, 3], 7, size)), step := free.step(action([1, 5], 7, size)))
        assert step[4]["probes"] == 2


@pytest.mark.parametrize("env_id", [ALIGN, ALIGN_3GPP])
def test_a_delay_measures_now_and_scores_later(env_id):
    late, longer = gym.make(env_id, slots=4, delay_slots=3), gym.make(env_id, slots=7)
    size, seen, gains = late.unwrapped.settings.probe_beams, [longer.reset(seed=2)[0]], []
    for _ in range(7):
        gains.append(longer.unwrapped.beam_gains())
        seen.append(longer.step(action([0, 1], 0, size))[0])
    obs, _ = late.reset(seed=2)
    for slot in range(4):
        np.testing.assert_array_equal(obs[:-2], seen[slot][:-2])
        np.testing.assert_array_equal(late.unwrapped.beam_gains(), gains[slot + 3])
        obs, _, over, _, info = late.step(action([0, 1], 9, size))
        assert (info["gain"], over) == (gains[slot + 3][9], slot == 3)
