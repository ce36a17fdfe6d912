"""The bars of an exported plot reach from each row's low end to its high end."""

import numpy as np
import pytest
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure

from beam_align.experiments import leaderboard

AGENTS = ["power-ratio", "exhaustive"]


@pytest.fixture
def exported_axes(monkeypatch):
    """Exports a board as a picture, and returns the axes that were saved."""
    saved = []
    savefig = Figure.savefig

    def keep_and_save(figure, *args, **keywords):
        saved.append(figure)
        savefig(figure, *args, **keywords)

    def export(board):
        board.export("plot.png")
        return saved[-1].axes[0]

    monkeypatch.setattr(Figure, "savefig", keep_and_save)
    return export


def bars(axes):
    """The two ends, each an (x, y), of every error bar."""
    found = []
    for container in axes.containers:
        if isinstance(container, ErrorbarContainer):
            _, _, (lines,) = container.lines
            found += [segment.tolist() for segment in lines.get_segments()]
    return sorted(found)


def interval(row, metric):
    low, high = row[f"{metric}_low"], row[f"{metric}_high"]
    if row["label"] != "oracle":  # a lopsided interval shows if the two ends change places
        assert abs((high - row[metric]) - (row[metric] - low)) > 1e-5
    return low, high


@pytest.mark.parametrize("metric", ["reward", "loss_db"])
def test_each_point_of_a_curve_has_its_interval(exported_axes, metric):
    board = leaderboard(AGENTS, episodes=12, metric=metric, over={"tx_power_dbm": [20, 0, 10]})
    expected = []
    for row in board.rows:
        if row["label"] != "oracle":
            low, high = interval(row, metric)
            expected.append([[row["over"], low], [row["over"], high]])
    np.testing.assert_allclose(bars(exported_axes(board)), sorted(expected), atol=1e-9)


@pytest.mark.parametrize("metric", ["reward", "loss_db"])
def test_each_dot_has_its_interval_beside_its_name(exported_axes, metric):
    board = leaderboard(AGENTS, episodes=12, metric=metric)
    axes = exported_axes(board)
    heights = {label.get_text(): label.get_position()[1] for label in axes.get_yticklabels()}
    expected = []
    for row in board.rows:
        low, high = interval(row, metric)
        expected.append([[low, heights[row["label"]]], [high, heights[row["label"]]]])
    np.testing.assert_allclose(bars(axes), sorted(expected), atol=1e-9)
