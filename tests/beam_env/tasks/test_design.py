"""BeamDesign-v0: its action, its interfaces, and the best possible vector."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO, SAC

from beam_align.agents import measure
from beam_align.agents.vec_env import BeamVecEnv
from beam_env import ALIGN, DESIGN, InputError, Recording, codebook, dataset, make_settings
from beam_env.kernels.mrt import mrt_powers
from beam_env.observation import design_action, read_design
from beam_env.viewer import PROBED, SERVING

SMALL = {"antennas": 8, "narrow_beams": 8, "wide_beams": 4, "max_probes": 2}


@pytest.mark.parametrize("keywords", [{}, {"channel": "umi", "context": True, "constant_modulus": True, "rounds": 2}])
@pytest.mark.filterwarnings("error")
def test_gymnasiums_check_passes(keywords):
    check_env(gym.make(DESIGN, **keywords).unwrapped)


def test_stable_baselines_runs_on_it():
    SAC("MlpPolicy", gym.make(DESIGN, **SMALL), buffer_size=100, learning_starts=10, batch_size=8).learn(25)
    envs = BeamVecEnv(4, DESIGN, **SMALL)
    PPO("MlpPolicy", envs, n_steps=10, batch_size=20, n_epochs=1).learn(40)
    _, rewards, _, infos = envs.step(np.stack([envs.action_space.sample()] * 4))
    assert rewards == pytest.approx([info["mrt_gain"] - 0.01 * info["probes"] for info in infos], abs=1e-6)


def test_batched_rows_equal_single_environments():
    native, singles = gym.make_vec(DESIGN, 3, slots=3, **SMALL), gym.make_vec(DESIGN, 3, "sync", slots=3, **SMALL)
    np.testing.assert_array_equal(native.reset(seed=7)[0], singles.reset(seed=7)[0])
    for _ in range(7):
        actions = native.action_space.sample()
        (*ours, info), (*theirs, expected) = native.step(actions), singles.step(actions)
        np.testing.assert_equal(ours, theirs)
        np.testing.assert_equal(info["mrt_gain"], expected.get("mrt_gain", np.zeros(3)))


def test_slot_one_is_that_of_beam_alignment_and_the_conjugate_channel_earns_one():
    env, data = gym.make(DESIGN), dataset(ALIGN, 1, 3, channels=True)
    np.testing.assert_array_equal(env.reset(seed=3)[0], data.obs[0, 0])
    _, reward, _, _, info = env.step(design_action(np.zeros((16, 64)), 1e-9 * data.channels[:, 0].conj())[0])
    assert (info["mrt_gain"], reward) == pytest.approx((1, 0.84))
    assert info["gain"] == pytest.approx(
        np.sum(abs(data.channels[0, 0]) ** 2) / 10 ** (data.snr_db[0, 0] / 10), rel=1e-4
    )
    assert env.step(np.zeros(env.action_space.shape))[1] == 0  # nothing was measured, and zeros earn nothing


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_action_that_is_not_finite_is_refused_and_changes_nothing(value):
    envs, others = (gym.make_vec(DESIGN, 2, **SMALL) for _ in range(2))
    envs.reset(seed=0)
    others.reset(seed=0)
    good = envs.action_space.sample()
    bad = good.copy()
    bad[1, 5] = value
    with pytest.raises(InputError, match="entry 5 of the action in row 1 is a weight, and must be a finite number"):
        envs.step(bad)
    np.testing.assert_equal(envs.step(good), others.step(good))


def test_design_action_fits_the_space_and_refuses_other_shapes():
    probes = np.array([[[3j, 1e8], [0, 0]]])
    np.testing.assert_allclose(design_action(probes, [[1, -2j]]), [[0, 1, 3e-8, 0, 0, 0, 0, 0, 0.5, 0, 0, -1]])
    with pytest.raises(InputError, match=r"probes \[batch, max_probes, antennas\]"):
        design_action(np.ones((1, 8, 2)), np.ones((1, 8)))


@pytest.mark.parametrize(
    "keywords", [{}, {"constant_modulus": True, "phase_bits": 2}, {"channel": "uma", "measurement": "power"}]
)
def test_measure_takes_vectors_for_each_row_and_agrees_with_the_environment(keywords):
    keywords = keywords | {"max_probes": 3, "tx_power_dbm": 100}
    data, envs = dataset(DESIGN, 4, channels=True, **keywords), gym.make_vec(DESIGN, 4, **keywords)
    probes = torch.randn(4, 3, data.settings.num_antennas, dtype=torch.cfloat, generator=torch.manual_seed(0))
    envs.reset(seed=0, options={"episodes": np.arange(4)})
    observation = read_design(envs.step(design_action(probes, probes[:, 0]))[0], data.settings)
    reported = observation.signal[:, :3] * 10 ** (observation.level_db[:, None] / 20)
    np.testing.assert_allclose(measure(data.channels[:, 1], probes.mT, data.settings), reported, rtol=1e-4, atol=8)


def test_constant_modulus_also_holds_for_the_users_first_vectors():
    own = np.random.default_rng(0).normal(size=(64, 3, 2)) @ [1, 1j]
    weights = codebook.weights(make_settings(DESIGN, probe_codebook=own, constant_modulus=True))
    np.testing.assert_allclose(weights, np.exp(1j * np.angle(own)) / 8)


@pytest.mark.parametrize("shape", [(1, 5), (2, 2), (3, 40), (24, 32), (70, 9), (100, 130)])
def test_the_best_power_is_the_largest_singular_value_squared(shape):
    rng = np.random.default_rng(0)
    channels = (rng.normal(size=(6, 2, *shape, 2)) @ [1, 1j]).astype(np.complex64)
    channels[1] *= 1e12 * 0.5 ** np.arange(shape[0])[:, None]  # a decaying profile
    channels[2] = channels[2, :, :1]  # of rank 1
    channels[3] = np.eye(*shape)  # all eigenvalues are equal
    channels[4] = 0
    powers = np.empty((6, 2))
    mrt_powers(channels, np.arange(6), powers)
    np.testing.assert_allclose(powers, np.linalg.norm(channels.astype(complex), 2, (2, 3)) ** 2, rtol=1e-4)


@pytest.mark.parametrize("keywords", [{"rounds": 2}, {"channel": "uma"}])
def test_a_frame_shows_the_designed_vectors(keywords):
    env = gym.make(DESIGN, render_mode="rgb_array", max_probes=2, **keywords)
    env.reset(seed=0)
    frames = [env.render()]
    for _ in range(4):
        env.step(env.action_space.sample())
    frames.append(env.render())
    before, after = ((frame[:, :400].astype(int) @ [1, 0, -1] > 60).sum() for frame in frames)
    assert (before, after > 100) == (0, True)  # the served vector is orange
    assert {PROBED, SERVING} <= set(map(tuple, frames[1].reshape(-1, 3).tolist()))


@pytest.mark.parametrize(
    ("env_id", "keywords", "cause"),
    [
        (ALIGN, {"max_probes": 2}, "max_probes does not apply to BeamAlign-v0"),
        (DESIGN, {"phase_bits": 2}, "constant_modulus=True"),
        (DESIGN, {"traces": Recording(best_beams=np.arange(40) % 8, beams=8)}, "needs the channel at each element"),
    ],
)
def test_what_does_not_apply_is_refused(env_id, keywords, cause):
    with pytest.raises(InputError, match=cause):
        make_settings(env_id, **keywords)
