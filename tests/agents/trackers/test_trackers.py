"""The trackers away from their default settings."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from beam_align.agents.trackers.features import Cells, as_tensors, correlate
from beam_align.agents.trackers.filter import AngleFilter, Motion
from beam_align.agents.trackers.neural import FilterTracker, NeuralTracker, PlainTracker
from beam_align.agents.trackers.probes import parts_of_array
from beam_align.agents.trackers.sweeps import observe
from beam_align.experiments import evaluate, make_agent
from beam_align.experiments.runs.loaded_agent import new_agent
from beam_env import ACCESS, ALIGN_3GPP, codebook, dataset, make_settings
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import read_align


@pytest.mark.parametrize(
    "settings",
    [
        {"scenario": "low-power"},
        {"scenario": "rsrp"},
        {"delay_slots": 1},
        {"delay_slots": 3},
        {"observe_slots": 5, "predict_slots": 5},
        {"antennas": 48, "narrow_beams": 48},
        {"antennas": 160, "narrow_beams": 160},
    ],
)
def test_the_shipped_tracker_earns_at_least_the_filters_reward(settings):
    neural, bayes = (
        evaluate(name, episodes=128, **settings).mean("reward") for name in ("neural-tracker", "bayes-tracker")
    )
    assert neural >= bayes


def test_the_access_tracker_is_quick_at_a_small_loss():
    metrics = evaluate("bayes-tracker", ACCESS, episodes=24, slots=120).metrics
    assert metrics["access_time_ms"] <= 0.5
    assert metrics["loss_db"] <= 1


def test_a_belief_moves_at_its_rate_and_comes_back_from_endfire():
    belief = np.zeros((1, 3, 8), np.float32)
    belief[0, 2, [1, 7]] = 1
    moved = Motion(8, np.array([-2.25, 0, 2.25]), np.eye(3))(belief)[0]
    np.testing.assert_allclose(moved, [[0, 0, 0, 0, 0, 0.25, 0.75, 0], [0] * 8, [0, 0, 0, 0.75, 0.25, 0, 0, 0]])


@pytest.mark.parametrize("settings", [{}, {"measurement": "power"}, {"env_id": ALIGN_3GPP, "measurement": "power"}])
def test_training_measures_and_correlates_as_the_environment_does(settings):
    data = dataset(episodes=3, slots=1, channels=True, tx_power_dbm=90, probe_codebook="wide", **settings)
    s, observation = data.settings, read_align(data.obs[:, 0], data.settings)
    measured = observe(torch.from_numpy(data.channels[:, 0]), torch.from_numpy(codebook.weights(s)).cfloat(), s, None)
    np.testing.assert_allclose(measured.signal, observation.signal, atol=2e-3)
    np.testing.assert_allclose(measured.level_db, observation.level_db, atol=0.01)
    matched = MatchedFilter(s)
    patterns = torch.from_numpy(codebook.patterns(s, codebook.book(s, "narrow").directions).T).cfloat()
    ours = correlate(as_tensors(observation, "cpu"), patterns, s.measurement == "complex")
    np.testing.assert_allclose(ours, matched(observation), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("env", "options", "expected"),
    [
        ({}, {}, FilterTracker),
        ({"probe_codebook": "narrow"}, {}, FilterTracker),
        ({"probe_codebook": "wide"}, {}, PlainTracker),
        ({"fixed_probes": True}, {}, PlainTracker),
        ({"probe_codebook": "wide"}, {"filter": True}, FilterTracker),
        ({}, {"filter": False}, PlainTracker),
    ],
)
def test_the_track_or_the_option_chooses_the_neural_trackers_class(env, options, expected):
    agent = new_agent("neural-tracker", None, env, options).agent
    assert type(agent) is type(pickle.loads(pickle.dumps(agent))) is expected


def test_the_neural_tracker_can_be_made_from_settings_alone():
    assert type(NeuralTracker(make_settings(), budget=3)) is FilterTracker
    assert type(NeuralTracker(make_settings(fixed_probes=True))) is PlainTracker


def test_weights_with_the_filter_are_refused_without_it():
    with pytest.raises(ValueError, match="filter=True"):
        make_agent("neural-tracker", filter=False)


@pytest.mark.parametrize("name", ["bayes-tracker", "neural-tracker", "ekf"])
def test_a_weak_signal_does_not_mislead_a_filter_when_measurements_are_ideal(name):
    usual, weak = (evaluate(name, episodes=64, measurement="ideal", tx_power_dbm=dbm).mean("gain") for dbm in (15, -5))
    assert weak > usual - 0.05


@pytest.mark.parametrize("name", ["bayes-tracker", "neural-tracker"])
def test_one_probe_a_slot_finds_a_standing_user_as_well_as_a_bandit_does(name):
    tracker, bandit = (evaluate(one, episodes=96, budget=1, speed_mps=0, slots=100).gain for one in (name, "ucb"))
    assert tracker[:, -10:].mean() > 0.93
    assert tracker.mean() >= bandit.mean()
    if name == "bayes-tracker":  # the other one's learned sweep finds most users at once
        assert tracker[:, -10:].mean() > tracker[:, :10].mean()


@pytest.mark.parametrize("antennas", [17, 24, 64, 100])
def test_parts_of_the_array_hear_every_direction_with_both_of_its_ends(antennas):
    settings = make_settings(antennas=antennas, narrow_beams=antennas, wide_beams=antennas)
    beams = parts_of_array(settings)
    powers = abs(np.exp(-1j * np.pi * np.outer(np.linspace(-1, 1, 999), np.arange(antennas))) @ beams.weights) ** 2
    for end in (0, -1):
        assert powers[:, beams.weights[end] != 0].max(-1).min() > 0.35 * (antennas // 2)
    assert beams.inside.any((0, 1)).all()


@pytest.mark.parametrize("tailored", [False, True])
def test_the_filter_proposes_what_a_slow_greedy_cover_does(tailored):
    angle_filter, rng = AngleFilter(make_settings(probe_codebook="hierarchical"), tailored), np.random.default_rng(0)
    chances = rng.dirichlet(np.full(256, 0.02), 20).astype(np.float32)
    state = np.zeros(20, angle_filter.state_fields())
    state["filter"][:, -1] = 1e-3  # so weak a path that only a beam's peak may detect it
    power = angle_filter.filter.pattern_power
    detection = 0.9 * power / (power + (1 if tailored else 0.08) * power.max())
    for chance, flags in zip(chances, angle_filter.propose(chances, state, 4, 0)[0], strict=True):
        picked = []
        for _ in range(4):
            worth = detection @ chance
            worth[picked] = -1
            picked.append(worth.argmax())
            chance = chance * (1 - detection[picked[-1]])
        assert sorted(picked) == np.flatnonzero(flags).tolist()


def test_the_kernel_correlates_as_torch_does():
    for measurement in ("complex", "power"):
        data = dataset(episodes=3, probe_codebook="hierarchical", measurement=measurement)
        cells, observation = Cells(data.settings), read_align(data.obs[:, 0], data.settings)
        expected = correlate(as_tensors(observation, "cpu"), cells.probe_patterns, measurement == "complex")
        np.testing.assert_allclose(cells.correlate_measured(observation), np.array(expected), 1e-3, 1e-4)


def test_threads_may_share_a_tracker():
    agent = make_agent("bayes-tracker")
    obs = dataset(episodes=256, **agent.probing).obs[:, 0]

    def scores(_):
        return agent.act(obs, agent.initial_state(256))[1]["scores"]

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(one, scores(0)) for one in list(pool.map(scores, range(12))))


@pytest.mark.parametrize("rows", [2, 8])
def test_a_state_of_another_batch_is_refused(rows):
    agent = make_agent("bayes-tracker")
    with pytest.raises(ValueError, match="obs has 4 rows"):
        agent.act(dataset(episodes=4, **agent.probing).obs[:, 0], agent.initial_state(rows))
