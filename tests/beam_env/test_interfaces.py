"""The single, batched and Stable-Baselines3 interfaces agree, and behave as those libraries expect."""

import copy
import pickle
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from stable_baselines3 import PPO
from stable_baselines3.common import env_checker
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from beam_align.agents.vec_env import BeamVecEnv
from beam_env import ACCESS, ALIGN, ALIGN_3GPP, Recording, codebook, make_settings
from beam_env.encoding import BeamEncoding
from beam_env.viewer import PROBED, SERVING
from beam_env.wrappers import Encoded, EncodedVector

EVERY_ID = pytest.mark.parametrize("env_id", [ALIGN, ACCESS, ALIGN_3GPP])


@EVERY_ID
@pytest.mark.filterwarnings("error")
def test_both_checkers_pass_without_a_warning(env_id):
    check_env(gym.make(env_id).unwrapped)
    env_checker.check_env(gym.make(env_id, render_mode="rgb_array"), skip_render_check=False)


@EVERY_ID
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_batched_rows_equal_single_environments(env_id, mode):
    native = gym.make_vec(env_id, 3, autoreset_mode=mode, slots=4)
    singles = gym.make_vec(env_id, 3, "sync", {"autoreset_mode": mode}, slots=4)
    np.testing.assert_array_equal(native.reset(seed=7)[0], singles.reset(seed=7)[0])
    native.action_space.seed(0)
    for _ in range(40):
        actions = native.action_space.sample()
        (*ours, info), (*theirs, expected) = native.step(actions), singles.step(actions)
        np.testing.assert_equal(ours, theirs)
        if "final_obs" in expected:
            ended = expected["_final_obs"]
            np.testing.assert_equal(list(info["final_obs"]), list(expected["final_obs"]))
            np.testing.assert_equal(info["final_info"]["gain"][ended], expected["final_info"]["gain"][ended])
        elif "gain" in expected:
            np.testing.assert_equal(
                [info[k] for k in ("gain", "probes", "_gain")], [expected[k] for k in ("gain", "probes", "_gain")]
            )


def test_seed_lists_masks_and_episode_numbers():
    envs, env = gym.make_vec(ALIGN, 3), gym.make(ALIGN)
    series = [env.reset(seed=9)[0], env.reset()[0], env.reset()[0]]
    np.testing.assert_array_equal(envs.reset(seed=9, options={"episodes": [2, 0, 1]})[0], np.array(series)[[2, 0, 1]])
    envs.reset(seed=[1, 9, 2**64 - 1])
    before = envs.step(envs.action_space.sample())[0]
    after, _ = envs.reset(options={"reset_mask": np.array([False, True, False])})
    np.testing.assert_array_equal(after, [before[0], series[1], before[2]])
    with pytest.raises(ValueError, match="seed"):
        envs.reset(seed=-1)


def test_a_bad_row_leaves_the_whole_batch_as_it_was():
    envs, twin = gym.make_vec(ALIGN, 3), gym.make_vec(ALIGN, 3)
    envs.reset(seed=0)
    twin.reset(seed=0)
    actions = np.ones((3, 17), int)
    with pytest.raises(ValueError, match="row 2"):
        envs.step(actions * [[1], [1], [2]])
    np.testing.assert_equal(envs.step(actions), twin.step(actions))


@EVERY_ID
@pytest.mark.parametrize("make", [gym.make, partial(gym.make_vec, num_envs=2)])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_where_the_original_stood(env_id, make, clone):
    env = make(env_id)
    env.reset(seed=3)
    env.step(env.action_space.sample())
    other, action = clone(env), env.action_space.sample()
    for _ in range(2):
        np.testing.assert_equal(other.step(action), env.step(action))
        np.testing.assert_equal(other.reset(), env.reset())


def test_copies_of_an_unused_environment_play_different_episodes():
    env = gym.make(ALIGN)
    assert (copy.deepcopy(env).reset()[0] != env.reset()[0]).any()


@pytest.mark.filterwarnings("error")
def test_the_usual_wrappers():
    w = gym.wrappers
    env = w.RecordEpisodeStatistics(
        w.FrameStackObservation(w.NormalizeObservation(w.TimeLimit(gym.make(ALIGN), 99)), 2)
    )
    envs = w.vector.NormalizeReward(w.vector.RecordEpisodeStatistics(gym.make_vec(ALIGN, 2)))
    for one in (env, envs):
        one.reset(seed=0)
        infos = [one.step(one.action_space.sample())[4] for _ in range(10)]
        assert infos[-1]["episode"]["r"] == pytest.approx(sum(info["gain"] - 0.01 * info["probes"] for info in infos))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes_after_the_parent_ran_the_kernel(method):
    expected = gym.make_vec(ALIGN, 256).reset(seed=4)[0][:2]
    makers = [partial(gym.make, f"beam_env:{ALIGN}")] * 2
    envs, workers = gym.vector.AsyncVectorEnv(makers, context=method), SubprocVecEnv(makers, method)
    workers.seed(4)
    np.testing.assert_array_equal(envs.reset(seed=4)[0], expected)
    np.testing.assert_array_equal(workers.reset(), expected)
    np.testing.assert_allclose(envs.step(np.ones((2, 17), int))[1], workers.step(np.ones((2, 17), int))[1])
    envs.close()
    workers.close()


def test_import_beam_env_and_playing_need_no_torch():
    code = "import sys, gymnasium; gymnasium.make('beam_env:BeamAlign-v0').reset(); "
    code += "import beam_env; beam_env.dataset(episodes=2); assert 'torch' not in sys.modules; "
    code += "assert not [name for name in sys.modules if 'tr38901' in name]"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "encoding", [None, {}, {"action": "discrete"}, {"features": "raw", "history": 2, "action": "raw"}]
)
def test_the_stable_baselines_batch_equals_wrapped_single_environments(encoding):
    native = BeamVecEnv(3, encoding=None if encoding is None else partial(BeamEncoding, **encoding))
    singles = DummyVecEnv([lambda: gym.make(ALIGN) if encoding is None else Encoded(gym.make(ALIGN), **encoding)] * 3)
    for envs in (native, singles):
        envs.seed(11)
    np.testing.assert_allclose(native.reset(), singles.reset(), atol=1e-4)
    native.action_space.seed(0)
    for _ in range(25):
        actions = np.array([native.action_space.sample() for _ in range(3)])
        ours, theirs = native.step(actions), singles.step(actions)
        assert ours[0][0] in native.observation_space
        for part in range(3):
            np.testing.assert_allclose(ours[part], theirs[part], atol=1e-4)
        if ours[2][0]:
            np.testing.assert_allclose(
                ours[3][0]["terminal_observation"], theirs[3][0]["terminal_observation"], atol=1e-4
            )


def hearing(settings, beam, level_db):
    """The observation of a lone path along a narrow beam, with all wide beams measured in a later slot."""
    signal = codebook.patterns(settings, codebook.beam_sines(64, settings.beam_spacing)[[beam]])[0]
    signal /= np.abs(signal).max()
    return np.concatenate([signal.real, signal.imag, np.ones(16), [level_db / 40, 0.5, 0]])[None].astype(np.float32)


def test_the_anchor_follows_clear_slots_and_sits_out_a_faint_one():
    settings = make_settings()
    encoding = BeamEncoding(settings)
    state, anchors = np.zeros(1, encoding.state_fields()), []
    for beam, level_db in [(20, 30), (22, 30), (25, 30), (50, 0), (40, 30)]:
        assert encoding.observe(hearing(settings, beam, level_db), state)[0] in encoding.observation_space
        anchors.append(state["anchor"][0])
    assert anchors == [20, 22, 25, 25, 40]
    assert state["trail"][0, :4].tolist() == [15, 15, 18, 20]
    assert state["belief"].sum() == pytest.approx(1)


def test_the_anchor_trusts_recorded_sweeps_although_they_have_no_level(mat_file):
    settings = make_settings(traces=mat_file)
    encoding = BeamEncoding(settings)
    state = np.zeros(1, encoding.state_fields())
    for beam in (20, 20, 20, 45):
        encoding.observe(hearing(settings, beam, 0), state)
    assert state["anchor"] == 45


def test_the_compact_action_probes_around_the_served_beam():
    encoding = BeamEncoding(gym.make(ALIGN).unwrapped.settings)
    state = np.zeros(2, encoding.state_fields())
    state["anchor"] = [20, 1]
    first, second = encoding.command(np.array([[4, 0], [0, 2]]), state)
    assert (np.flatnonzero(first[:16]).tolist(), first[16]) == ([4, 5, 6], 21)
    assert (np.flatnonzero(second[:16]).tolist(), second[16]) == ([0, 1, 2, 3, 4], 0)
    env = Encoded(gym.make(ALIGN), action="discrete")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="Discrete"):
        env.step(-1)


def test_plain_ppo_trains():
    model = PPO("MlpPolicy", gym.make(ALIGN), n_steps=64, n_epochs=1, seed=0).learn(64)
    assert [episode["l"] for episode in model.ep_info_buffer] == [10] * 6


@EVERY_ID
def test_a_frame_shows_the_probed_and_the_served_beams(env_id):
    env, plain = gym.make(env_id, render_mode="rgb_array"), gym.make(env_id)
    env.reset(seed=0)
    plain.reset(seed=0)
    before, action = env.render(), np.ones(env.action_space.shape, int)
    np.testing.assert_equal(env.step(action), plain.step(action))
    after = env.render()
    assert (after.dtype, after.shape) == (np.uint8, (400, 720, 3))
    assert (after == SERVING).all(-1).sum() > (before == SERVING).all(-1).sum()
    assert (after[200:] == PROBED).all(-1).any()


def test_a_users_channel_is_drawn_without_a_map():
    channel = np.ones((10, 64), complex)
    recording, frames = Recording(channels=[channel], split="train"), []
    for source in ({"channel": lambda rng, settings: channel}, {"traces": recording}):
        env = gym.make(ALIGN, render_mode="rgb_array", element_snr_db=0, **source)
        env.reset(seed=0)
        env.step([1] * 16 + [31])
        frames.append(env.render())
    np.testing.assert_array_equal(*frames)
    assert (frames[0][200:] == SERVING).all(-1).any()


@pytest.mark.parametrize("env_id", [ALIGN, ALIGN_3GPP])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_encoded_batch_equals_encoded_single_environments(env_id, mode):
    native = EncodedVector(gym.make_vec(env_id, 3, autoreset_mode=mode, slots=3))
    singles = gym.make_vec(env_id, 3, "sync", {"autoreset_mode": mode}, [Encoded], slots=3)
    np.testing.assert_allclose(native.reset(seed=7)[0], singles.reset(seed=7)[0], atol=1e-4)
    native.action_space.seed(0)
    for step in range(12):
        if step == 5:
            one, other = (
                envs.reset(options={"reset_mask": np.array([False, True, False])})[0] for envs in (native, singles)
            )
            np.testing.assert_allclose(one, other, atol=1e-4)
        actions = native.action_space.sample()
        (*ours, info), (*theirs, expected) = native.step(actions), singles.step(actions)
        for one, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(one, other, atol=1e-4)
        for row in np.flatnonzero(expected.get("_final_obs", [])):
            np.testing.assert_allclose(info["final_obs"][row], expected["final_obs"][row], atol=1e-4)


def test_evaluate_policy_gives_the_true_return_behind_a_normaliser():
    model, returns = PPO("MlpPolicy", BeamVecEnv(4), seed=0), []
    for wrap in (lambda envs: envs, partial(VecNormalize, norm_obs=False)):
        (envs := wrap(BeamVecEnv(4))).seed(0)
        returns.append(evaluate_policy(model, envs, 12)[0])
    assert returns[1] == pytest.approx(returns[0])
