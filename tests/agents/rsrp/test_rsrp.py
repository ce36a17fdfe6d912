"""The agents that need only beam powers."""

import numpy as np
import pytest

from beam_align.experiments import evaluate, train
from beam_env import ALIGN_3GPP


@pytest.mark.parametrize("delay", [1, 8])
def test_the_tracker_on_set_b_beats_a_stale_exhaustive_search(delay):
    keywords = {"episodes": 512, "delay_slots": delay}
    predicted = evaluate("rsrp-tracker", ALIGN_3GPP, fixed_probes=True, **keywords)
    assert predicted.mean("gain_converged") > evaluate("exhaustive", ALIGN_3GPP, **keywords).mean("gain_converged")


def test_the_shipped_agents_play_a_set_b_that_they_have_not_met():
    keywords = {"scenario": "bm-case1", "first_probes": [*range(17, 32, 2), 2, 7, 12, 35, 40, 45], "episodes": 1024}
    losses = [
        evaluate(name, ALIGN_3GPP, **keywords).mean("loss_db")
        for name in ("rsrp-mlp", "rsrp-interpolation", "strongest")
    ]
    assert max(losses[:2]) < 0.8 * losses[2]


def test_untrained_interpolation_finds_a_peak_between_the_measured_beams(site_file):
    interpolated, measured = (
        evaluate(name, traces=site_file).mean("loss_db") for name in ("rsrp-interpolation", "strongest")
    )
    assert interpolated < 0.5 * measured


@pytest.mark.parametrize("name", ["rsrp-mlp", "rsrp-tracker"])
def test_on_a_log_no_beam_is_served_that_was_heard_to_be_weaker(site_file, name):
    result = train(name, traces=site_file, first_probes=range(64), fixed_probes=True, steps=1, batch_size=2)
    assert result.mean("top1") == 1


@pytest.mark.parametrize("name", ["rsrp-interpolation", "rsrp-mlp", "rsrp-tracker"])
def test_they_learn_to_read_a_users_own_beams(name):
    beams = np.kron(np.eye(4)[:, :1], np.fft.fft(np.eye(8)))  # DFT beams on the first row of elements
    recipe = {} if name == "rsrp-interpolation" else {"steps": 60, "batch_size": 32}
    result = train(name, env_id=ALIGN_3GPP, probe_codebook=beams, fixed_probes=True, slots=2, episodes=128, **recipe)
    assert result.mean("gain") > 0.55  # a random beam has 0.13
