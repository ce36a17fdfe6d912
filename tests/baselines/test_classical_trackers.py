"""The Kalman filter and the bandits."""

import numpy as np
import pytest

from beam_align.experiments import evaluate, make_agent
from beam_env import ALIGN_3GPP, InputError


def test_the_kalman_filter_closes_half_of_the_gap_to_the_bayes_filter():
    low, ekf, high = (
        evaluate(name, budget=4, episodes=1_024).mean("reward") for name in ("neighbour-search", "ekf", "bayes-tracker")
    )
    assert ekf > (low + high) / 2


@pytest.mark.parametrize(("measurement", "floor"), [("complex", 0.85), ("power", 0.6)])
def test_the_kalman_filter_learns_a_constant_rate_and_goes_on_with_it(measurement, floor):
    def turning(rng, settings):
        angles = rng.uniform(-0.5, 0.2) + 0.03 * np.arange(settings.slots)
        return np.exp(-1j * np.pi * np.outer(np.sin(angles), np.arange(64)))

    windows = {"slots": 12, "observe_slots": 8, "predict_slots": 4, "measurement": measurement}
    result = evaluate(
        "ekf",
        channel=turning,
        element_snr_db=30,
        episodes=32,
        swerve=0.01,
        fast_swerve=0,
        span=4,
        clutter=0.03,
        **windows,
    )
    assert result.mean("top1_predicted") > floor  # the user passes over two beams in the window


@pytest.mark.parametrize("name", ["ucb", "thompson"])
def test_a_bandit_improves_on_a_user_who_stands_still(name):
    gain = evaluate(name, budget=1, speed_mps=0, slots=100, episodes=128).gain
    assert gain[:, -10:].mean() > gain[:, :10].mean() + 0.1


@pytest.mark.parametrize("name", ["ucb", "thompson"])
def test_a_bandit_follows_a_moving_user_in_a_log_and_on_the_3gpp_channel(name, site_file):
    assert evaluate(name, traces=site_file, budget=8).mean("gain") > 0.4  # a random beam has 0.13
    assert evaluate(name, ALIGN_3GPP, episodes=256).mean("gain_converged") > 0.75
    with pytest.raises(InputError, match="must be narrow or hierarchical"):
        make_agent(name, probe_codebook="wide")


def test_thompsons_draws_follow_from_its_own_seed():
    first, again, other = (evaluate("thompson", episodes=16, agent_seed=seed).gain for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
