"""`mrt_gain`, and the board on which codebook agents and designing agents meet."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from beam_align.experiments import evaluate, leaderboard, load_result, make_agent, train
from beam_align.experiments.boards import recorded
from beam_env import ACCESS, ALIGN, ALIGN_3GPP, DESIGN, InputError, codebook, dataset
from beam_env.observation import align_action


def rows_of(*arguments, **keywords):
    return {row["label"]: row for row in leaderboard(*arguments, **keywords).rows}


class Middle:
    """A user's agent of BeamAlign-v0."""

    def initial_state(self, batch):
        return None

    def act(self, obs, state):
        return align_action(np.zeros(16, bool), np.full(len(obs), 32)), state


@pytest.mark.parametrize("env_id", [ALIGN, ALIGN_3GPP])
def test_the_best_narrow_beam_has_its_share_of_the_largest_eigenvalue(env_id):
    result, data = evaluate("oracle", env_id, episodes=20, out="run"), dataset(env_id, 20, split="test", channels=True)
    channels = data.channels.reshape(20, 10, -1, data.settings.num_antennas)
    best = (abs(channels @ codebook.weights(data.settings, "narrow")) ** 2).sum(2).max(-1)
    np.testing.assert_allclose(result.mrt_gain, best / np.linalg.norm(channels, 2, (2, 3)) ** 2, rtol=2e-4)
    np.testing.assert_array_equal(load_result("run").mrt_gain, result.mrt_gain)


def test_without_channels_it_is_null(site_file):
    assert evaluate("random", traces=site_file).metrics["mrt_gain"] is None
    assert evaluate("random", ACCESS, episodes=2, slots=3).metrics["mrt_gain"] is None


@pytest.mark.parametrize("keywords", [{}, {"channel": "uma"}])
def test_the_oracle_of_design_serves_the_best_vector_and_has_no_top_k(keywords):
    metrics = evaluate("oracle", DESIGN, episodes=8, delay_slots=1, **keywords).metrics
    assert (metrics["reward"], metrics["mrt_gain"]) == pytest.approx((1, 1), abs=1e-4)
    assert (metrics["gain"] > 1, metrics["top1"], metrics["top2"]) == (True, None, None)


def test_codebook_agents_are_ranked_by_mrt_gain_on_the_same_episodes():
    keywords = {"episodes": 32, "probe_cost": 0.02}
    stored = evaluate("two-level", **keywords)
    entries = {
        "named": "matched-filter",
        "fine": {"agent": "matched-filter", "narrow_beams": 256},
        "made": make_agent("matched-filter", narrow_beams=256),
        "own": {"agent": Middle, "env_id": ALIGN},
        "stored": stored,
        "omp": "omp",
    }
    rows = rows_of(entries, DESIGN, **keywords)
    coarse, fine = (evaluate("matched-filter", narrow_beams=beams, **keywords) for beams in (64, 256))
    for label, result in (("named", coarse), ("fine", fine), ("made", fine), ("stored", stored)):
        assert rows[label]["reward"] == pytest.approx(result.mean("mrt_gain") - 0.02 * result.mean("probes"))
    assert {(row["track"], row["top1"]) for row in rows.values()} == {("open", None)}
    best_narrow_db = evaluate("oracle", **keywords).snr_db
    assert rows["fine"]["gain"] == pytest.approx(np.mean(10 ** ((fine.snr_db - best_narrow_db) / 10)), rel=1e-4)
    assert rows["named"]["gain"] == coarse.mean("gain")


def test_the_default_board_has_recorded_rows_and_the_trackers_with_a_finer_codebook(cli):
    names = ["cnn", "bayes-tracker", "omp"]
    rows = {
        row["label"]: row for row in cli("leaderboard", "--env_id", DESIGN, "--episodes=16", "--only", *names)["rows"]
    }
    assert set(rows) == {"oracle", *names, "bayes-tracker (256 beams)"}
    assert rows["cnn"]["mrt_gain"] == pytest.approx(rows_of(["cnn"], episodes=16)["cnn"]["mrt_gain"])
    assert rows["cnn"]["reward"] == pytest.approx(rows["cnn"]["mrt_gain"] - 0.16)


def test_a_recorded_result_has_the_mrt_gain_of_one_that_is_played():
    np.testing.assert_allclose(
        recorded.load("two-level", 16).mrt_gain, evaluate("two-level", episodes=16).mrt_gain, atol=1e-5
    )


def test_a_checkpoint_keeps_its_own_codebook_and_the_board_its_probe_cost():
    traces = dataset(episodes=20, slots=3).recording()
    trained = train("cnn", "run", traces=traces, narrow_beams=128, steps=2, batch_size=2)
    assert trained.facts["settings"]["probe_cost"] == 0.005
    row = rows_of({"mine": "run"}, DESIGN, traces=traces)["mine"]
    assert row["reward"] == pytest.approx(trained.mean("mrt_gain") - 0.16)
    with pytest.raises(InputError, match=r"probe_cost is 0\.005, not 0\.01"):
        leaderboard([trained], DESIGN, traces=traces)


def test_a_board_may_set_the_rounds_of_all_its_rows():
    keywords = {"slots": 1, "num_first_probes": 0, "max_probes": 1, "episodes": 8}
    board = leaderboard(["omp"], DESIGN, over={"rounds": [3, 5]}, **keywords)
    assert [row["probes"] for row in board.rows if row["label"] == "omp"] == [4, 8]
    with pytest.raises(InputError, match="its rounds is 3, not 5"):
        leaderboard([evaluate("omp", DESIGN, rounds=3, **keywords)], DESIGN, rounds=5, **keywords)


def test_rows_that_would_not_be_comparable_are_refused():
    tapered = {
        "agent": "matched-filter",
        "probe_codebook": np.hanning(64)[:, None] * codebook.weights(dataset(episodes=1).settings, "narrow")[:, :16],
    }
    old = replace(evaluate("two-level", episodes=4), mrt_gain=None)
    for entry, keywords, cause in [
        (tapered, {"constant_modulus": True}, "not of constant modulus"),
        ("two-level", {"constant_modulus": True, "phase_bits": 2}, "are not rounded"),
        (old, {}, "has no mrt_gain; evaluate the agent again"),
        ({"agent": "omp", "narrow_beams": 128}, {}, "narrow_beams is 128"),
    ]:
        with pytest.raises(InputError, match=cause):
            leaderboard([entry], DESIGN, episodes=4, **keywords)
    with pytest.raises(InputError, match="env_id is BeamDesign-v0"):
        leaderboard([evaluate("omp", DESIGN, episodes=4)], episodes=4)
    assert "two-level" in rows_of(["two-level"], DESIGN, episodes=4, constant_modulus=True)


def test_max_probes_binds_every_row_and_stands_in_the_caption():
    board = leaderboard(["omp", "bayes-tracker"], DESIGN, episodes=8, max_probes=2)
    assert [row["probes_converged"] for row in board.rows[1:]] == [2, 2]
    assert "max_probes=2" in board.as_json()["caption"]
    with pytest.raises(InputError, match="given twice"):
        leaderboard([{"agent": "omp", "max_probes": 16}], DESIGN, episodes=8, max_probes=2)
    with pytest.raises(InputError, match="budget"):
        leaderboard([evaluate("exhaustive", episodes=8)], DESIGN, episodes=8, max_probes=2)


def test_a_row_says_how_many_beams_it_has_and_the_best_narrow_beam_can_be_a_row():
    entries = [{"agent": "exhaustive", "narrow_beams": 256}, {"agent": "oracle", "env_id": ALIGN}]
    rows = rows_of(entries, DESIGN, episodes=8)
    assert rows["exhaustive (256 beams)"]["narrow_beams"] == 256
    assert rows["oracle #2"]["gain"] == 1


@pytest.mark.parametrize("bits", [None, 1, 2])
def test_the_analogue_oracle_is_near_the_best_of_all_vectors(bits):
    small = {"antennas": 5, "narrow_beams": 4, "wide_beams": 2, "episodes": 20, "k_factor_db": -10, "split": "test"}
    channels = dataset(channels=True, **small).channels
    if bits:
        weights = np.array(list(product([0, *np.exp(2j * np.pi * np.arange(2**bits) / 2**bits)], repeat=5))[1:]).T
        best = (abs(channels @ weights) ** 2 / (weights != 0).sum(0)).max(-1)
    else:
        best = (np.sort(abs(channels))[..., ::-1].cumsum(-1) ** 2 / np.arange(1, 6)).max(-1)
    best /= np.linalg.norm(channels, axis=-1) ** 2
    found = evaluate("oracle", DESIGN, constant_modulus=True, phase_bits=bits, **small).mrt_gain
    assert (found < best + 1e-4).all()
    assert found.mean() > best.mean() - 0.005


def test_a_stored_result_with_unknown_beams_is_no_analogue_row():
    beams = np.random.default_rng(0).normal(size=(64, 16, 2)) @ [1, 1j]
    with pytest.raises(InputError, match="constant modulus"):
        leaderboard(
            [evaluate("matched-filter", episodes=8, probe_codebook=beams)], DESIGN, episodes=8, constant_modulus=True
        )


@pytest.mark.parametrize("name", ["omp", "design-tracker"])
def test_a_budget_holds_over_several_rounds(name):
    result = evaluate(name, DESIGN, episodes=4, budget=5, rounds=2)
    assert result.probes[0, :3].tolist() == [16, 5, 5]


def test_the_shipped_tracker_is_marked_for_rounds_and_not_for_a_budget():
    assert evaluate("design-tracker", DESIGN, episodes=2, budget=2).not_trained_for == []
    assert evaluate("design-tracker", DESIGN, episodes=2, rounds=2).not_trained_for == ["rounds"]
