"""The agents that need only beam powers."""

import numpy as np
import pytest

from beam_align.experiments import evaluate, make_agent, train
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


def test_the_shipped_mlp_reaches_its_figure_in_dense_urban_and_gains_from_ideal_reports():
    result = evaluate("rsrp-mlp", ALIGN_3GPP, scenario="dense-urban-case1")
    assert result.mean("top1") > 0.87
    assert result.not_trained_for == []
    noisy, ideal = (
        evaluate("rsrp-mlp", ALIGN_3GPP, scenario="bm-case1", measurement=kind) for kind in ("rsrp", "ideal")
    )
    assert ideal.mean("top1") > noisy.mean("top1") + 0.05


def test_the_shipped_tracker_predicts_each_instant_better_than_a_held_choice():
    keywords = {"scenario": "dense-urban-case2", "episodes": 1_024}
    held, predicted = (evaluate(name, ALIGN_3GPP, **keywords) for name in ("rsrp-mlp", "rsrp-tracker"))
    assert (np.subtract(predicted.by_slot("top1"), held.by_slot("top1"))[4:] > 0).all()
    assert predicted.not_trained_for == []


def test_with_pairs_the_shipped_tracker_equals_the_two_stage_search_on_a_third_of_its_probes():
    keywords = {"scenario": "dense-urban", "beam_pairs": True, "ue_rotation_dps": 50, "episodes": 200}
    search, tracker = (evaluate(name, ALIGN_3GPP, **keywords) for name in ("two-stage", "rsrp-tracker"))
    assert tracker.mean("gain_converged") > search.mean("gain_converged")
    assert tracker.mean("probes") < search.mean("probes") / 3


@pytest.mark.parametrize("name", ["rsrp-mlp", "rsrp-tracker"])
def test_a_varied_run_is_told_the_kind_of_report_after_it_is_stored(name):
    train(name, "run", env_id=ALIGN_3GPP, varied=True, steps=30, batch_size=4, episodes=4)
    scores = []
    for error_db in (0, 4):
        agent = make_agent(checkpoint="run", rsrp_error_db=error_db)
        scores.append(agent.scores(agent.act(np.zeros((1, 195)), agent.initial_state(1))[1]))
    assert not np.array_equal(*scores)
