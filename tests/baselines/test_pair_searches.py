"""The agents that play beam pairs."""

import numpy as np
import pytest

from beam_align.experiments import evaluate, leaderboard, train
from beam_env import InputError, Recording, dataset

PAIRS = {
    "antennas": 16,
    "narrow_beams": 16,
    "wide_beams": 4,
    "ue_antennas": 4,
    "ue_beams": 4,
    "ue_panels": 2,
    "beam_pairs": True,
}
CLEAN = PAIRS | {"clusters": 0, "measurement": "ideal", "speed_mps": 1, "ue_rotation_dps": 50}


def test_the_two_stage_search_is_that_of_a_plain_loop():
    keywords = PAIRS | {"measurement": "ideal", "ue_rotation_dps": 200, "episodes": 12, "split": "test"}
    result, gains = evaluate("two-stage", **keywords), dataset(**keywords).gains.reshape(12, 10, 16, 8)
    for episode, slots in enumerate(gains):
        user_beam = 0
        for slot, pairs in enumerate(slots):
            beam = pairs[:, user_beam].argmax()
            user_beam = pairs[beam].argmax()
            assert result.gain[episode, slot] == pytest.approx(pairs[beam, user_beam], abs=1e-5)
    assert (result.probes == 16 + 8 + 1).all()
    assert result.mrt_gain is None


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("exhaustive", 1),
        ("two-level", 0.85),
        ("hold", 0.9),
        ("neighbour-search", 0.85),
        ("ucb", 0.8),
        ("thompson", 0.3),
    ],
)
def test_a_search_follows_a_turning_user(name, least):
    assert evaluate(name, episodes=64, slots=30, **CLEAN).mean("gain_converged") >= least


def test_a_board_of_pairs_holds_those_who_can_play_them_under_its_budget():
    board = leaderboard(episodes=8, budget=8, **PAIRS)
    assert {"hold", "neighbour-search", "ucb", "thompson", "random"} <= {row["label"] for row in board.rows}
    assert not {"bayes-tracker", "ca-lstm", "two-stage"} & {row["label"] for row in board.rows}


@pytest.mark.parametrize(
    ("name", "options"),
    [("rsrp-mlp", {"hidden": (64,)}), ("rsrp-tracker", {"width": 48, "batch_size": 16}), ("rsrp-interpolation", {})],
)
def test_a_learner_learns_recorded_pairs_and_keeps_to_them(name, options):
    rng = np.random.default_rng(0)
    beam, user_beam = rng.uniform(0, 7, (300, 1, 1, 1)), rng.uniform(0, 2, (300, 1, 1, 1))
    powers = (
        -70
        - (np.arange(8)[:, None] - beam) ** 2
        - 3 * (np.arange(3) - user_beam) ** 2
        + rng.normal(0, 0.05, (300, 3, 8, 3))
    )
    recording = Recording(powers=powers, unit="db", axes="episode slot beam ue")
    steps = {} if name == "rsrp-interpolation" else {"steps": 150, "lr": 0.02}
    result = train(name, "run", traces=recording, beam_pairs=True, num_first_probes=12, **options, **steps)
    assert result.mean("gain") > 0.9
    with pytest.raises(InputError, match="was trained with beam_pairs"):
        evaluate(checkpoint="run", traces=recording, beam_pairs=False, num_first_probes=4)


def test_untrained_interpolation_beats_the_strongest_measured_pair():
    keywords = {"env_id": "BeamAlign3GPP-v0", "scenario": "dense-urban-case1", "beam_pairs": True, "episodes": 500}
    assert evaluate("rsrp-interpolation", **keywords).mean("gain") > evaluate("strongest", **keywords).mean("gain")
