"""The agents of BeamDesign-v0."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch

from beam_align.agents.design import directions
from beam_align.agents.learner import Training
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_align.experiments import evaluate, make_agent, train
from beam_align.experiments.runs.loaded_agent import new_agent
from beam_align.experiments.scoring.evaluation import score
from beam_env import DESIGN, InputError, Recording, dataset
from beam_env.array import Array, level_direction

SMALL = {"antennas": 16, "narrow_beams": 16, "wide_beams": 4}
LEARNERS = ["active-lstm", "design-tracker"]


def one_slot(measurements):
    return {"slots": 1, "tx_power_dbm": 30, "num_first_probes": 0, "max_probes": 1, "rounds": measurements + 1}


def test_omp_recovers_three_paths_on_its_grid():
    def three_paths(rng, settings):
        sines = (rng.choice(8, 3, replace=False) * 8 + 2 - 32) / 32
        return np.array([[1, 0.8j, -0.6]]) @ Array(1, 64).steering(level_direction(sines))

    keywords = {"channel": three_paths, "slots": 1, "element_snr_db": 60, "num_first_probes": 48, "episodes": 32}
    assert evaluate("omp", DESIGN, false_alarm=1, **keywords).mean("mrt_gain") > 0.98
    assert evaluate("omp", DESIGN, paths=1, **keywords).mean("mrt_gain") == pytest.approx(0.5, abs=0.04)


def test_omp_joins_the_rounds_of_a_slot():
    in_rounds, at_once = (
        evaluate("omp", DESIGN, episodes=512, **one_slot(12) | changes)
        for changes in ({}, {"rounds": 1, "num_first_probes": 12})
    )
    assert (in_rounds.mean("probes"), at_once.mean("probes")) == (24, 12)
    assert in_rounds.mean("mrt_gain") == pytest.approx(at_once.mean("mrt_gain"), abs=0.03)


def test_the_linear_estimate_is_that_of_the_textbook():
    rng = np.random.default_rng(0)
    vectors, received = rng.normal(size=(3, 8, 2)) @ [1, 1j], rng.normal(size=(3, 2)) @ [1, 1j]
    variances, steering = 0.01 * rng.random(32), Array(1, 8).steering(level_direction(np.arange(32) / 16))
    covariance = (steering.T * variances) @ steering.conj()
    expected = (
        covariance @ vectors.conj().T @ np.linalg.solve(vectors @ covariance @ vectors.conj().T + np.eye(3), received)
    )
    patterns = directions.patterns_of(torch.tensor(vectors)[None])
    found = directions.linear_estimate(patterns, torch.tensor(received)[None], torch.tensor(variances)[None])
    np.testing.assert_allclose(found[0].resolve_conj(), expected.conj(), atol=1e-3)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    "keywords",
    [{"budget": 2}, {"rounds": 3, "max_probes": 2, "constant_modulus": True}, {"budget": 3, "delay_slots": 2},
     {"budget": 2, "observe_slots": 2, "predict_slots": 1}, {"fixed_probes": True},
     {"budget": 3, "measurement": "power"}],
)  # fmt: skip
def test_training_plays_the_episodes_as_the_environment_does(tmp_path, name, keywords):
    """At 100 dBm the noise, which the two draw differently, does not matter."""
    env = {key: value for key, value in keywords.items() if key != "budget"} | SMALL | {"slots": 4, "tx_power_dbm": 100}
    torch.manual_seed(0)
    loaded = new_agent(name, DESIGN, env, {"budget": keywords.get("budget")})
    agent, episodes = loaded.agent, TrainingEpisodes(loaded.settings, Training(tmp_path), 6)
    agent.trained_with(env)
    episodes.start(np.arange(6), np.random.default_rng(0), 4)
    with torch.no_grad():
        rollout = agent._rollout(*agent._channels(episodes))
    result = score(loaded, 6, episodes.seed, "train")
    np.testing.assert_allclose(rollout.mrt_gain[:6], result.mrt_gain, atol=0.01)
    feedback = loaded.settings.rounds - 1
    np.testing.assert_array_equal(rollout.probes[:6] + feedback, result.probes)


def test_the_lstm_learns_to_search():
    keywords = SMALL | one_slot(3) | {"episodes": 256}
    assert train("active-lstm", env_id=DESIGN, steps=120, width=64, **keywords).mean("mrt_gain") > 0.22  # from 0.06


def test_training_improves_the_tracker():
    keywords = SMALL | one_slot(2)
    before = score(new_agent("design-tracker", DESIGN, keywords, {}), 512).mean("mrt_gain")
    after = train("design-tracker", env_id=DESIGN, steps=60, lr=0.01, episodes=512, **keywords).mean("mrt_gain")
    assert after > before + 0.05


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("wideband", [False, True])
def test_a_learner_trains_on_a_recording_of_unequal_episodes_and_its_checkpoint_plays(name, wideband):
    channels = 1e-6 * dataset(episodes=20, slots=5, channels=True, **SMALL).channels
    episodes = [
        np.stack([one, 1j * one[:, ::-1]][: 1 + wideband], 1)[: 3 + number % 3] for number, one in enumerate(channels)
    ]
    keywords = {"env_id": DESIGN, "traces": Recording(channels=episodes, axes="slot tap antenna"), "delay_slots": 1}
    trained = train(name, "run", steps=2, batch_size=2, **keywords)
    np.testing.assert_array_equal(evaluate(checkpoint="run", **keywords).mrt_gain, trained.mrt_gain)


@pytest.mark.parametrize("name", ["omp", *LEARNERS])
def test_an_agent_acts_in_the_space_keeps_its_budget_and_single_rows_can_start_again(name):
    agent = pickle.loads(pickle.dumps(new_agent(name, DESIGN, SMALL | {"rounds": 2}, {"budget": 5}).agent))
    envs = gym.make_vec(DESIGN, 2, **SMALL, **agent.probing)
    obs, _ = envs.reset(seed=[1, 2])
    state, actions = agent.initial_state(2), []
    for step in range(10):
        if step == 5:
            obs, _ = envs.reset(seed=[1, None], options={"reset_mask": np.array([True, False])})
            state[0] = agent.initial_state(1)[0]
        action, state = agent.act(obs, state)
        assert action in envs.action_space
        obs, *_, info = envs.step(action)
        assert step < 2 or info["probes"][1] in (0, 5)
        actions.append(action[0])
    np.testing.assert_allclose(actions[:5], actions[5:], atol=2e-3)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["omp", "design-tracker"])
def test_odd_settings_give_finite_metrics(name):
    for keywords in (
        {"tx_power_dbm": 100, "speed_mps": 0, "radius_m": 0, "clusters": 0},
        {"tx_power_dbm": -100, "blockage": 0.5, "speed_mps": 500, "probe_cost": 0},
        {"num_first_probes": 0, "observe_slots": 1, "predict_slots": 2, "context": True},
    ):
        metrics = evaluate(name, DESIGN, episodes=2, slots=4, **keywords).metrics
        assert np.isfinite(np.hstack([value for value in metrics.values() if value is not None])).all()


@pytest.mark.parametrize(("keywords", "metric", "floor"), [({}, "reward", 0.78), ({"budget": 2}, "mrt_gain", 0.77)])
def test_the_shipped_tracker_reaches_its_floors(keywords, metric, floor):
    assert evaluate("design-tracker", DESIGN, episodes=512, **keywords).mean(metric) >= floor


def test_the_tracker_probes_less_when_probes_cost_more():
    cheap, dear = (
        evaluate("design-tracker", DESIGN, episodes=32, probe_cost=cost).mean("probes") for cost in (0.002, 0.03)
    )
    assert cheap > dear + 1


def test_what_an_agent_cannot_play_is_refused():
    for name, keywords, cause in [
        ("omp", {"measurement": "power"}, "needs the phase"),
        ("omp", {"rounds": 3, "budget": 4}, "leaves no probe"),
        ("design-tracker", {"channel": "uma"}, "needs a line of elements"),
        ("design-tracker", {"antennas": 32}, "trained for antennas=64"),
    ]:
        with pytest.raises(InputError, match=cause):
            make_agent(name, env_id=DESIGN, **keywords)
