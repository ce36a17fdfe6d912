"""`board.plot`, and curves over an option of the agents."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from beam_align.experiments import evaluate, leaderboard, make_agent
from beam_env import ACCESS, InputError

AGENTS = ["matched-filter", "power-ratio"]


def lines_of(axes):
    return {line.get_label(): line for line in axes.get_legend_handles_labels()[0]}


def legend_of(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_the_plot_by_slot_shows_the_means_and_shades_the_prediction_window():
    keywords = {"episodes": 32, "observe_slots": 3, "predict_slots": 2}
    board, result = leaderboard(AGENTS, **keywords), evaluate("power-ratio", **keywords)
    axes = board.plot("slots", "gain")
    x, y = lines_of(axes)["power-ratio"].get_data()
    assert x.tolist() == list(range(1, 11))
    np.testing.assert_allclose(y, result.gain.mean(0), rtol=1e-5)
    assert [(patch.get_x(), patch.get_width()) for patch in axes.patches] == [(3.5, 2), (8.5, 2)]
    for metric, shown in (("gain_predicted", [4, 5, 9, 10]), ("gain_converged", [6, 7, 8, 9, 10])):
        x, part = lines_of(board.plot("slots", metric))["power-ratio"].get_data()
        assert x[~np.isnan(part)].tolist() == shown
        np.testing.assert_allclose(part[np.array(shown) - 1], y[np.array(shown) - 1])


def test_each_point_of_a_cdf_is_the_share_of_the_slots_at_or_below_it():
    snr_db = evaluate("matched-filter", episodes=256).snr_db
    x, y = lines_of(leaderboard(AGENTS, episodes=256).plot("cdf", "snr_db"))["matched-filter"].get_data()
    np.testing.assert_allclose(y[1:], (snr_db.ravel() <= x[1:, None]).mean(-1))
    assert (y[0], y[-1], x[0], x[-1]) == (0, 1, snr_db.min(), snr_db.max())


def test_top_k_is_drawn_as_far_as_it_is_known():
    board = leaderboard([*AGENTS, "rsrp-mlp"], episodes=64)
    lines, rows = lines_of(board.plot("topk")), {row["label"]: row for row in board.rows}
    for name, last in (("matched-filter", 8), ("rsrp-mlp", 4)):  # the second is a recorded row
        k, accuracy = lines[name].get_data()
        assert k.tolist() == list(range(1, last + 1))
        assert accuracy[[0, 1, 3]] == pytest.approx([rows[name][key] for key in ("top1", "top2", "top4")])
    assert lines["power-ratio"].get_xydata().tolist() == [[1, rows["power-ratio"]["top1"]]]


def test_top_k_leaves_out_the_warm_up():
    board = leaderboard(["bayes-tracker"], ACCESS, episodes=8, slots=8, warmup_slots=4)
    assert lines_of(board.plot("topk"))["bayes-tracker"].get_ydata()[1] == pytest.approx(board.rows[1]["top2"])


@pytest.mark.parametrize("own_axes", [True, False])
def test_plots_combine_on_one_axes_with_one_legend_and_different_styles(own_axes):
    axes = leaderboard({"_a $1": "power-ratio"}, episodes=8).plot("cdf", ax=Figure().subplots() if own_axes else None)
    axes.plot([0, 1], [0, 1], label="mine")
    assert leaderboard({"b": "matched-filter"}, episodes=8).plot("cdf", ax=axes) is axes
    assert legend_of(axes) == ["oracle", "_a $1", "oracle", "b", "mine"]
    assert len({line.get_color() for line in axes.lines if line.get_label() in ("_a $1", "b")}) == 2
    axes.figure.savefig("both.png")


def test_over_takes_an_option_and_a_row_without_it_is_flat():
    agents = {"named": "position-mlp", "made": make_agent("position-mlp", context=True), "flat": "matched-filter"}
    agents["own"] = {"agent": "position-mlp", "top_k": 5}
    board = leaderboard(agents, over={"top_k": [0, 1, 3]}, context=True, episodes=16, metric="probes")
    probes = {name: line.get_ydata().tolist() for name, line in lines_of(board.plot("curve")).items()}
    assert probes == {"oracle": [0] * 3, "named": [0, 2, 4], "made": [0, 2, 4], "flat": [16] * 3, "own": [6] * 3}
    gain = next(row["gain"] for row in board.rows if (row["label"], row["over"]) == ("named", 3))
    assert gain == evaluate("position-mlp", context=True, episodes=16, top_k=3).mean("gain")
    assert {"flat", "named, top_k=0", "named, top_k=3"} <= set(legend_of(board.plot("slots")))


def test_what_cannot_be_drawn_is_refused():
    board = leaderboard(["ca-lstm"], episodes=4)
    for arguments, cause in [
        (("cfd",), "did you mean cdf"),
        (("cdf", "flops"), "no value in each slot"),
        (("topk", "gain"), "does not apply"),
        (("slots", "gain_predicted"), "no row"),
    ]:
        with pytest.raises(InputError, match=cause):
            board.plot(*arguments)
    with pytest.raises(InputError, match="no agent on this board takes top_k"):
        leaderboard(AGENTS, over={"top_k": [1, 2]}, episodes=4)


def test_the_command_line_draws_each_kind(cli, refused):
    words = ["leaderboard", "--only", "ca-lstm", "--episodes", 4, "--wandb=off", "--over", "top_k=1,2"]
    for kind, label in (("cdf", "CDF"), ("slots", "Slot")):
        cli(*words, "--plot", kind, "--export", "plot.svg")
        assert f">{label}</text>" in Path("plot.svg").read_text()
    assert "needs a file" in refused(*words, "--plot", "cdf")


def test_a_board_cannot_go_over_its_seed():
    with pytest.raises(InputError, match="agent_seed"):
        leaderboard(only=["thompson"], over={"seed": [1, 2]}, episodes=8)
