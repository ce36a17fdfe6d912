"""What every built-in agent must do."""

import gymnasium as gym
import numpy as np
import pytest

from beam_align.agents.learner import Learner
from beam_align.experiments import agent_names, make_agent
from beam_align.experiments.evaluation import evaluate
from beam_align.experiments.registry import agent_class, enter, has_shipped_weights, new_entrant
from beam_env import ACCESS, ALIGN, make_settings

EVERY = [
    (name, env_id)
    for env_id in (ALIGN, ACCESS)
    for name in agent_names(env_id)
    if name not in ("oracle", "site-tracker")
]
SHORT = {ALIGN: {"slots": 4}, ACCESS: {"slots": 4, "warmup_slots": 1}}


def entrant(name, env_id, **env):
    if has_shipped_weights(name):
        return enter(name, None, env_id, SHORT[env_id] | env, {})
    return new_entrant(name, make_settings(env_id, **SHORT[env_id] | env), {})


@pytest.mark.parametrize(("name", "env_id"), EVERY)
def test_an_agent_acts_in_the_space_and_single_rows_can_start_again(name, env_id):
    agent = entrant(name, env_id).agent
    assert set(agent.probing) <= {"probe_codebook", "rounds", "first_probes"}
    envs = gym.make_vec(env_id, 2, **SHORT[env_id], **agent.probing)
    obs, _ = envs.reset(seed=[1, 2])
    state, actions = agent.initial_state(2), []
    fresh = state.copy()
    for step in range(6):
        if step == 3:
            obs, _ = envs.reset(seed=[1, None], options={"reset_mask": np.array([True, False])})
            state[0] = fresh[0]
        before = state.copy()
        action, after = agent.act(obs, state)
        assert action in envs.action_space
        assert state.tobytes() == before.tobytes()
        obs, state = envs.step(action)[0], after
        actions.append(action[0])
    np.testing.assert_array_equal(actions[:3], actions[3:])


@pytest.mark.parametrize(
    ("name", "env_id"),
    [(n, e) for n, e in EVERY if has_shipped_weights(n) or not issubclass(agent_class(n, e), Learner)],
)
def test_the_batch_size_changes_no_result(name, env_id):
    whole, parts = (evaluate(entrant(name, env_id), 7, batch_size=size) for size in (7, 3))
    np.testing.assert_array_equal(whole.gain, parts.gain)
    np.testing.assert_array_equal(whole.probes, parts.probes)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("name", "env_id"), EVERY)
def test_odd_settings_give_finite_figures(name, env_id):
    for env in (
        {"tx_power_dbm": 100, "radius_m": 0, "speed_mps": 0, "clusters": 0},
        {"tx_power_dbm": -100, "measurement": "rsrp", "blockage": 0.5, "speed_mps": 500},
        {"slots": 1} | ({"warmup_slots": 0} if env_id == ACCESS else {}),
    ):
        figures = evaluate(entrant(name, env_id, **env), 2).summary()
        assert np.isfinite(np.hstack(list(figures.values()))).all()


@pytest.mark.parametrize(("name", "env_id"), [pair for pair in EVERY if pair[0] != "ppo-budget"])
def test_other_arrays(name, env_id):
    settings = make_settings(env_id, **SHORT[env_id], antennas=24, narrow_beams=32, wide_beams=4, beam_spacing="sine")
    assert 0 <= evaluate(new_entrant(name, settings, {}), 2).mean("gain") <= 1


@pytest.mark.parametrize(
    ("name", "keywords", "figure", "floor"),
    [
        ("ca-lstm", {}, "gain_converged", 0.77),
        ("ca-lstm-enhanced-onc", {}, "gain_converged", 0.73),
        ("ppo", {}, "reward", 0.6),
        ("ppo-budget", {}, "reward", 0.68),
        ("bayes-tracker", {"budget": 4}, "gain_converged", 0.9),
        ("bayes-wide", {"budget": 6}, "gain_converged", 0.75),
        ("neural-tracker", {}, "reward", 0.84),
        ("neural-tracker", {"budget": 3}, "gain_converged", 0.88),
    ],
)
def test_the_leading_agents_reach_their_floors(name, keywords, figure, floor):
    assert evaluate(enter(name, None, None, {}, keywords), 1024).mean(figure) >= floor


@pytest.mark.parametrize("name", ["bayes-tracker", "bayes-wide", "neural-tracker"])
def test_a_tracker_finds_a_lost_user_again(name):
    agent = make_agent(name, slots=30)
    envs = gym.make_vec(ALIGN, 128, slots=30, **agent.probing)
    obs, _ = envs.reset(seed=0)
    for array in (envs.link.episodes.response, envs.link.episodes.gains):
        array[:, 8:] = np.roll(array[:, 8:], 1, 0)  # from slot 9 on, each row has another row's user
    state, gains = agent.initial_state(128), []
    for _ in range(30):
        action, state = agent.act(obs, state)
        obs, *_, info = envs.step(action)
        gains.append(info["gain"].mean())
    assert gains[8] < 0.5 * gains[7]
    assert np.mean(gains[20:]) > 0.8 * np.mean(gains[4:8])


@pytest.mark.parametrize("name", ["bayes-tracker", "bayes-wide", "neural-tracker"])
def test_a_tracker_probes_less_when_probes_cost_more(name):
    cheap, dear = (
        evaluate(enter(name, None, None, {"probe_cost": cost}, {}), 64).mean("probes") for cost in (0.002, 0.03)
    )
    assert cheap > dear + 1


def test_unknown_names_and_options_get_the_nearest():
    with pytest.raises(ValueError, match="did you mean ca-lstm"):
        make_agent("ca_lstm")
    with pytest.raises(ValueError, match="top_k does not apply to power-ratio"):
        make_agent("power-ratio", top_k=3)
    with pytest.raises(ValueError, match="needs probe_codebook='wide'"):
        make_agent("power-ratio", probe_codebook="narrow")
    with pytest.raises(ValueError, match="beam-align train --agent cnn"):
        make_agent("cnn")
    with pytest.raises(ValueError, match="trained for narrow_beams=64, not 128"):
        make_agent("ca-lstm", narrow_beams=128)
