"""Ranking, and which rows a board has."""

from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from beam_align.experiments import agent_names, evaluate, leaderboard, make_agent, train
from beam_env import ACCESS, ALIGN, ALIGN_3GPP

KEYS = {"agent", "gain", "gain_by_slot", "gain_converged", "probes", "probes_converged", "reward", "loss_db", "top1"}


def test_the_default_leaderboard_has_every_agent_on_the_same_episodes(cli):
    rows = {row["label"]: row for row in cli("leaderboard", "--episodes", 32)["rows"]}
    assert {row["agent"] for row in rows.values()} == set(agent_names(ALIGN)) - {
        "site-tracker",
        "position-knn",
        "position-mlp",
        "two-stage",
    }
    assert all(set(row) >= KEYS for row in rows.values())
    assert (rows["oracle"]["rank"], rows["oracle"]["privileged"], rows["oracle"]["gain"]) == (None, True, 1)
    assert [rows[name]["track"] for name in ("ca-lstm", "two-level", "neural-tracker (wide)")] == [
        "wide",
        "open",
        "wide",
    ]
    assert (rows["cnn"]["recorded"], rows["cnn"]["command"]) == (True, "beam-align train --agent cnn")
    assert (rows["cnn-lstm"]["seeds"], rows["ca-lstm"]["recorded"]) == (3, False)
    assert rows["ca-lstm"]["gain_by_slot"] == cli("evaluate", "--agent", "ca-lstm", "--episodes", 32)["gain_by_slot"]


def test_an_agent_ties_with_itself_and_not_with_a_worse_one():
    board = leaderboard(
        {"matched-filter": "matched-filter", "twin": "matched-filter", "power-ratio": "power-ratio"}, episodes=128
    )
    places = {row["label"]: (row["rank"], row["tied"]) for row in board.rows}
    assert places == {
        "oracle": (None, False),
        "matched-filter": (1, True),
        "twin": (1, True),
        "power-ratio": (3, False),
    }


def test_run_folders_join_and_seeds_are_pooled(cli):
    for seed in (0, 1):
        cli(
            "train",
            "--agent",
            "cnn",
            "--out",
            f"mine{seed}",
            "--steps=2",
            "--batch_size=2",
            "--seed",
            seed,
            "--episodes",
            40,
        )
    cli("evaluate", "--agent", "two-level", "--out", "stored", "--episodes", 16)
    rows = cli("leaderboard", "--episodes", 16, "--only", "two-level", "--runs", "mine0", "mine1", "stored")["rows"]
    found = {row["label"]: (row["seeds"], row["tied"]) for row in rows[1:]}
    assert found == {"two-level": (1, True), "two-level (stored)": (1, True), "cnn (mine0)": (2, False)}


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--env.tx_power_dbm=20", "tx_power_dbm is 20.0, not 15.0"),
        ("--seed=1", "seed is 1"),
        ("--episodes=4", "episodes is 4"),
    ],
)
def test_results_of_another_scenario_are_refused(cli, refused, flag, cause):
    cli("evaluate", "--agent", "random", "--out", "other", "--episodes=8", flag)
    assert cause in refused("leaderboard", "--episodes=8", "--runs", "other")


def test_other_settings_leave_out_what_cannot_play_or_compare(cli, site_file):
    rows = cli("leaderboard", "--episodes=4", "--budget=4", "--env.tx_power_dbm=20")["rows"]
    assert all(max(row["probes_by_slot"][1:]) <= 4 and not row["recorded"] for row in rows)
    assert {"neural-tracker", "bayes-wide"} < {row["agent"] for row in rows}
    rows = cli("leaderboard", "--env_id=BeamAccess-v0", f"--env.traces={site_file}")["rows"]
    assert {"hold", "brnn-lstm"} < {row["agent"] for row in rows if row["access_time_ms"]}


def test_a_budget_keeps_only_like_rows_and_is_in_the_caption():
    board = leaderboard(episodes=4, budget=16)
    assert {row["probes"] for row in board.rows if row["recorded"]} == {16}
    assert "budget 16" in str(board).splitlines()[0]


def test_a_stored_run_with_another_budget_is_refused():
    with pytest.raises(ValueError, match="another budget"):
        leaderboard([evaluate("neighbour-search", episodes=4)], episodes=4, budget=16)


def test_whatever_reads_the_labels_is_unranked():
    (_, row) = leaderboard(["beam_align.baselines.oracle:Oracle"], episodes=4).rows
    assert (row["rank"], row["privileged"], row["gain"]) == (None, True, 1)


def test_access_is_ranked_after_the_warm_up():
    rows = {row["label"]: row for row in leaderboard(["brnn-lstm", "two-level"], ACCESS, episodes=16, slots=100).rows}
    assert (rows["brnn-lstm"]["rank"], rows["two-level"]["rank"]) == (1, 2)
    mine = rows["brnn-lstm"]
    assert mine["reward"] == pytest.approx(mine["gain_converged"] - 0.01 * mine["probes_converged"])


def test_one_episode_gives_no_ranks_and_says_why():
    board = leaderboard(["power-ratio", "matched-filter"], episodes=1)
    assert {(row["rank"], row["tied"], row["reward_low"]) for row in board.rows} == {(None, False, None)}
    assert "one episode" in str(board)


def test_a_subset_of_a_series_is_spread_over_it_and_its_interval_allows_for_time():
    rough = np.random.default_rng(0).integers(16, size=200)
    np.savetxt("beams.csv", [0, 15, *[5] * 1798, *rough], "%d", header="beam", comments="")
    every, subset = (
        leaderboard(["hold"], traces="beams.csv", narrow_beams=16, episodes=n, seed=1).rows[1] for n in (None, 8)
    )
    assert subset["reward"] == pytest.approx(every["reward"], abs=0.1)
    assert subset["reward_low"] < every["reward"] < subset["reward_high"]
    assert every["reward_high"] - every["reward_low"] > 0.3  # 40 independent episodes would give under 0.2


def test_the_same_labels_with_less_noise_are_other_data(mat_file):
    stored = evaluate("matched-filter", traces=mat_file)
    variables = {name: array for name, array in loadmat(mat_file).items() if name[0] != "_"}
    savemat("noisy.mat", variables | {"channel": variables["channel"] + 0.1})
    Path("copy.mat").write_bytes(mat_file.read_bytes())
    assert len(leaderboard([stored], traces="copy.mat").rows) == 2
    with pytest.raises(ValueError, match="data differs"):
        leaderboard([stored], traces="noisy.mat")


def test_fine_tunes_of_different_weights_are_not_seeds_of_each_other():
    brief = {"steps": 1, "batch_size": 2, "episodes": 4}
    for seed in (0, 1):
        train("cnn", f"start{seed}", seed=seed, **brief)
        train("cnn", f"tuned{seed}", seed=seed, init_from=f"start{seed}", **brief)
    rows = leaderboard([], runs=["start0", "start1", "tuned0", "tuned1"], episodes=4).rows[1:]
    assert sorted(row["seeds"] for row in rows) == [1, 1, 2]
    assert [row["seed_spread"] > 0 for row in rows if row["seeds"] == 2] == [True]


def test_a_board_over_a_setting_equals_evaluate_at_each_point(cli):
    train("cnn", "mine", steps=2, batch_size=2, episodes=4, tx_power_dbm=20, speed_mps=3)
    words = ["--only", "power-ratio", "--checkpoint", "mine", "--episodes=16", "--metric=snr_db"]
    rows = cli("leaderboard", "--over", "env.tx_power_dbm=5,25", *words)["rows"]
    assert [row["over"] for row in rows] == [5] * 3 + [25] * 3
    for row in rows:
        checkpoint = {"checkpoint": "mine", "speed_mps": None} if row["agent"] == "cnn" else {}
        alone = evaluate(row["agent"], episodes=16, tx_power_dbm=row["over"], **checkpoint).metrics
        assert row["snr_db_low"] < row["snr_db"] == alone["snr_db"] < row["snr_db_high"]


def test_an_agent_that_cannot_play_a_point_is_left_out_of_it_aloud():
    board = leaderboard(["power-ratio", "bayes-wide"], over={"budget": [4, 16]}, episodes=4)
    assert sorted((row["over"], row["label"], row["probes_converged"]) for row in board.rows if row["rank"]) == [
        (4, "bayes-wide", 4), (16, "bayes-wide", 16), (16, "power-ratio", 16),
    ]  # fmt: skip
    assert "budget=4, power-ratio took 16 probes" in str(board)


@pytest.mark.parametrize("scenario", ["default", "bm-case1", "bm-case1-8", "bm-case2"])
def test_the_3gpp_boards_have_the_shipped_agents(scenario):
    agents = {row["agent"] for row in leaderboard(env_id=ALIGN_3GPP, scenario=scenario, episodes=8).rows}
    assert {"strongest", "rsrp-interpolation", "rsrp-mlp", "rsrp-tracker"} < agents
    assert ({"exhaustive", "ca-lstm", "ppo"} < agents) == (scenario == "default")


class Sweeping:
    """Probes so many wide beams, and serves one beam."""

    def __init__(self, count, beam):
        self.count, self.beam = count, beam

    def initial_state(self, batch):
        return None

    def act(self, obs, state):
        return np.tile([*(np.arange(16) < self.count), self.beam], (len(obs), 1)), state


def test_a_row_keeps_its_label_at_every_point():
    board = leaderboard([Sweeping(8, 10), Sweeping(2, 30)], over={"budget": [4, 8]}, episodes=4)
    found = {(row["over"], row["label"].endswith("#2")): row["probes_converged"] for row in board.rows if row["rank"]}
    assert found == {(4, True): 2, (8, True): 2, (8, False): 8}
    labels = {row["label"] for row in board.rows} - {"oracle"}
    assert set(board.sheet(names=dict.fromkeys(labels, "mine")).curves()) == {"oracle", "mine", "mine #2"}


def test_an_entry_keeps_its_smaller_budget():
    entries = {"dictionary": {"agent": "bayes-wide", "budget": 2}, "made": make_agent("bayes-wide", budget=2)}
    board = leaderboard(entries | {"greedy": {"agent": "bayes-wide", "budget": 9}}, budget=6, episodes=4)
    assert {row["label"]: row["probes_converged"] for row in board.rows[1:]} == {
        "dictionary": 2,
        "made": 2,
        "greedy": 6,
    }


def test_a_stored_result_must_keep_the_budget_in_slot_1_too():
    stored = evaluate("strongest", first_probes=range(64), slots=1, episodes=4)
    with pytest.raises(ValueError, match="64 probes in the first slot, where the budget allows 16"):
        leaderboard([stored], budget=4, slots=1, episodes=4)


@pytest.mark.parametrize("fixed_probes", [False, True])
def test_one_slot_has_a_curve_over_the_first_probes_and_none_over_the_budget(fixed_probes):
    settings = {"env_id": ALIGN_3GPP, "slots": 1, "episodes": 16, "fixed_probes": fixed_probes}
    with pytest.raises(ValueError, match="num_first_probes"):
        leaderboard(["strongest"], over={"budget": [2, 4]}, **settings)
    board = leaderboard(["strongest", "exhaustive"], over={"num_first_probes": [4, 64]}, **settings)
    found = sorted((row["label"], row["probes"]) for row in board.rows if row["rank"])
    assert found == [("exhaustive", 64), ("strongest", 4), ("strongest", 64)]


def test_a_board_with_a_number_of_first_probes_says_so_and_refuses_other_results():
    board = leaderboard(["strongest"], num_first_probes=32, episodes=4)
    assert (board.rows[1]["probes"], "num_first_probes=32" in str(board)) == (32, True)
    with pytest.raises(ValueError, match="16 probes in slot 1, and num_first_probes is 32"):
        leaderboard([evaluate("strongest", episodes=4)], num_first_probes=32, episodes=4)


def test_the_usual_number_of_first_probes_changes_nothing():
    board = leaderboard(["ca-lstm", "cnn", evaluate("strongest", episodes=4)], num_first_probes=16, episodes=4)
    assert sorted(row["note"] for row in board.rows[1:]) == ["", "", "recorded"]


def test_weights_that_were_trained_for_other_settings_are_marked_everywhere():
    agents = ["ca-lstm", "neural-tracker", "bayes-wide"]
    board = leaderboard(agents, over={"tx_power_dbm": [15, 5, -10]}, episodes=4)
    marked = {(row["over"], row["label"]) for row in board.as_json()["rows"] if row["not_trained_for"]}
    assert marked == {(5, "ca-lstm"), (-10, "ca-lstm"), (-10, "neural-tracker")}
    for one in (board, leaderboard(agents, tx_power_dbm=5, episodes=4)):
        files = [f"board.{suffix}" for suffix in ("md", "csv", "tex", "html", "svg")]
        one.export(*files)
        assert all("not trained for this" in text for text in (str(one), *(Path(file).read_text() for file in files)))
    assert "not trained for this delay_slots" in str(evaluate("neural-tracker", delay_slots=5, episodes=2))
    assert evaluate("ca-lstm-enhanced-onc", budget=3, episodes=2).not_trained_for == ["budget"]


@pytest.mark.parametrize(
    ("env_id", "scenario"),
    [(ALIGN, None), (ACCESS, None), (ALIGN_3GPP, None), (ALIGN_3GPP, "bm-case1-8"), (ALIGN_3GPP, "bm-case2")],
)
def test_the_shipped_weights_have_no_mark_where_they_were_trained(env_id, scenario):
    marked = {
        row["label"] for row in leaderboard(None, env_id, scenario=scenario, episodes=2).rows if row["not_trained_for"]
    }
    assert marked == ({"rsrp-mlp", "rsrp-interpolation"} if scenario == "bm-case2" else set())


@pytest.mark.parametrize(("slots", "first"), [(60, 30), (10, 5), (5, 2), (1, 0)])
def test_the_converged_slots_are_the_second_half_and_the_heading_says_so(slots, first):
    result = evaluate("bayes-wide", slots=slots, episodes=4)
    assert result.metrics["gain_converged"] == pytest.approx(result.gain[:, first:].mean())
    assert result.metrics["probes_converged"] == pytest.approx(result.probes[:, first:].mean())
    assert "G_N 2nd half" in str(leaderboard([result], slots=slots, episodes=4))
