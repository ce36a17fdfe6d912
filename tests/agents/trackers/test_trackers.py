"""The trackers away from their default settings."""

import pickle

import numpy as np
import pytest
import torch

from beam_align.agents.trackers.features import as_tensors, correlate
from beam_align.agents.trackers.filter import Motion
from beam_align.agents.trackers.neural import FilterTracker, NeuralTracker, PlainTracker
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
    with pytest.raises(ValueError, match="trained for filter=True"):
        make_agent("neural-tracker", filter=False)


@pytest.mark.parametrize("name", ["bayes-tracker", "neural-tracker", "ekf"])
def test_a_weak_signal_does_not_mislead_a_filter_when_measurements_are_ideal(name):
    usual, weak = (evaluate(name, episodes=64, measurement="ideal", tx_power_dbm=dbm).mean("gain") for dbm in (15, -5))
    assert weak > usual - 0.05
