"""Side information in the observation, and the labels that no agent sees."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from beam_align.agents.vec_env import BeamVecEnv
from beam_env import ACCESS, ALIGN, ALIGN_3GPP, InputError, Recording, dataset, make_settings
from beam_env.encoding import BeamEncoding
from beam_env.observation import read_access, read_align
from beam_env.wrappers import Encoded, EncodedVector

EVERY_ID = pytest.mark.parametrize("env_id", [ALIGN, ALIGN_3GPP, ACCESS])


def context_of(obs, settings):
    return (read_access if settings.env_id == ACCESS else read_align)(obs, settings).context


@EVERY_ID
def test_the_context_is_the_position_with_a_new_gaussian_error_in_each_slot(env_id):
    plain = dataset(env_id, 400, slots=10)
    data = dataset(env_id, 400, slots=10, context=True, position_noise_m=3)
    np.testing.assert_array_equal(data.obs[..., :-2], plain.obs)
    errors = context_of(data.obs, data.settings) - plain.truth["position_m"]
    assert errors.std((0, 1)) == pytest.approx([3, 3], rel=0.04)
    assert np.abs(errors.mean((0, 1))).max() < 0.15
    assert abs(np.mean(errors[:, 1:] * errors[:, :-1])) < 0.3
    assert abs(np.mean(errors[..., 0] * errors[..., 1])) < 0.4
    assert context_of(plain.obs, plain.settings).shape == (400, 10, 0)


def test_with_a_delay_the_context_is_that_of_the_observed_slot():
    now, delayed = (dataset(episodes=5, context=True, position_noise_m=0, delay_slots=delay) for delay in (0, 3))
    np.testing.assert_array_equal(delayed.obs, now.obs)
    np.testing.assert_array_equal(delayed.truth["position_m"], now.obs[..., -2:])


@pytest.mark.parametrize("env_id", [ALIGN, ACCESS])
def test_on_a_clear_channel_the_true_azimuth_gives_the_best_beam(env_id):
    data = dataset(env_id, 200, slots=8, clusters=0, beam_spacing="sine")
    cell = np.floor((np.sin(np.radians(data.truth["azimuth_deg"])) + 1) * 32).clip(0, 63)
    assert np.mean(cell == data.gains.argmax(-1)) > 0.999
    steps = np.linalg.norm(np.diff(data.truth["position_m"], axis=1), axis=-1)
    assert 0.3 < steps.min() < steps.max() < 5.7  # 10 to 50 m/s, with some acceleration, for 0.1 s


def test_the_true_line_of_sight_shows_in_the_power():
    clear, blocked = (dataset(episodes=200, clusters=0, blockage=share) for share in (0, 0.4))
    np.testing.assert_allclose(clear.snr_db - blocked.snr_db, 20 * ~blocked.truth["line_of_sight"], atol=1e-3)
    urban = dataset(ALIGN_3GPP, 2_000, slots=1)
    x, y = urban.truth["position_m"][:, 0].T
    distance, sight = np.hypot(x, y), urban.truth["line_of_sight"][:, 0]
    assert sight.mean() == pytest.approx(
        np.mean(18 / distance + np.exp(-distance / 63) * (1 - 18 / distance)), abs=0.03
    )
    assert urban.snr_db[sight].mean() > urban.snr_db[~sight].mean() + 12
    column = (urban.truth["azimuth_deg"][sight, 0] + 60) // 7.5
    assert np.mean(abs(column - urban.gains[sight, 0].argmax(-1) % 16) <= 1) > 0.95


@EVERY_ID
def test_with_context_the_environment_passes_gymnasiums_check(env_id):
    check_env(gym.make(env_id, context=True, slots=3).unwrapped)


@pytest.mark.parametrize("features", ["matched-filter", "raw"])
def test_every_wrapper_ends_its_features_with_the_context(features):
    expected = gym.make(ALIGN, context=True).reset(seed=4)[0][-2:]
    plain = Encoded(gym.make(ALIGN), features).reset(seed=4)[0]
    single = Encoded(gym.make(ALIGN, context=True), features)
    batch = EncodedVector(gym.make_vec(ALIGN, 2, context=True), features)
    stable_baselines = BeamVecEnv(2, encoding=lambda settings: BeamEncoding(settings, features), context=True)
    stable_baselines.seed(4)
    for obs in (single.reset(seed=4)[0], batch.reset(seed=4)[0][0], stable_baselines.reset()[0]):
        np.testing.assert_allclose(obs, [*plain, *expected], atol=1e-5)
        assert obs in single.observation_space


def test_a_data_sets_recording_keeps_the_reported_positions():
    data = dataset(episodes=10, slots=3, context=True)
    again = dataset(traces=data.recording(), context=True)
    for episode in again.obs[..., -2:]:
        assert (episode == data.obs[..., -2:]).all((1, 2)).any()
    assert again.truth == {}


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"position_noise_m": 2}, "position_noise_m applies only with context=True"),
        ({"context": True, "context_origin": (48, 11)}, "context_origin does not apply"),
        ({"context": True, "channel": lambda rng, settings: None}, "returns only the channel"),
        ({"context": True, "traces": Recording(best_beams=np.arange(40) % 8, beams=8)}, "no side information"),
        ({"observe_slots": 3}, "give both observe_slots and predict_slots"),
        ({"predict_slots": 3}, "give both observe_slots and predict_slots"),
        ({"observe_slots": 0, "predict_slots": 3}, "observe_slots must be a whole number from 1"),
    ],
)
def test_a_setting_without_effect_is_refused(keywords, cause):
    with pytest.raises(InputError, match=cause):
        make_settings(**keywords)
