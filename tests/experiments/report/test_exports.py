"""Tables and plots of a leaderboard."""

import csv
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from beam_align.experiments import evaluate, leaderboard
from beam_align.experiments.report import board_plots


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("over", [None, {"tx_power_dbm": [5, 15]}])
def test_names_stay_text_in_every_export(over):
    board = leaderboard(
        {"<b>=1+1_%": "power-ratio", "=2*$a$|\\": "power-ratio", "_mine": "random"}, over=over, episodes=4
    )
    board.export(*(f"board.{suffix}" for suffix in ("md", "csv", "tex", "html")))
    page = Page(Path("board.html").read_text())
    assert ("b" in page.tags, "svg" in page.tags) == (False, True)
    assert [page.texts.count(name) for name in ("<b>=1+1_%", "=2*$a$|\\", "_mine")] == [2] * 3  # table and plot
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert "b" not in Page(board._repr_html_()).tags
    assert r"&lt;b&gt;=1+1\_%" in Path("board.md").read_text()
    assert r"| =2\*\$a\$\|\\ |" in Path("board.md").read_text()
    assert r"\textless{}b\textgreater{}=1+1\_\%" in Path("board.tex").read_text()
    with Path("board.csv").open() as file:
        assert [row["label"] for row in csv.DictReader(file)][1:3] == ["<b>=1+1_%", "'=2*$a$|\\"]


def test_curves_csv_and_latex_hold_the_same_numbers():
    board = leaderboard(["power-ratio", "matched-filter"], over={"tx_power_dbm": [25, 5]}, episodes=16)
    metric, names = "spectral_efficiency", {"matched-filter": "MF"}
    board.export("a.csv", "a.tex", "a.pdf", "a.svg", metric=metric, names=names)
    expected = [evaluate("matched-filter", episodes=16, tx_power_dbm=dbm).metrics[metric] for dbm in (25, 5)]
    with Path("a.csv").open() as file:
        assert [float(row[metric]) for row in csv.DictReader(file) if row["label"] == "MF"] == expected
    assert rf"MF & \textbf{{{expected[0]:.2f}}} & \textbf{{{expected[1]:.2f}}}" in Path("a.tex").read_text()
    axes = board_plots.draw(board.sheet(metric, names=names))
    lines = {line.get_label(): line for line in axes.lines if hasattr(line, "is_listed")}
    np.testing.assert_allclose(lines["MF"].get_xydata(), [[5, expected[1]], [25, expected[0]]])
    assert len({(line.get_marker(), line.get_linestyle()) for line in lines.values()}) == 3  # they differ in grey
    assert (axes.get_title(), axes.figure.get_figwidth()) == ("", 3.5)
    assert b"/FontFile2" in Path("a.pdf").read_bytes()  # TrueType, embedded
    assert b"/Type3" not in Path("a.pdf").read_bytes()
    assert "@font-face" in Path("a.svg").read_text()


def test_a_latex_table_has_the_chosen_columns_with_the_best_in_bold(cli):
    cli(
        "leaderboard",
        "--only",
        "power-ratio",
        "bayes-wide",
        "--episodes=16",
        "--columns",
        "loss_db,probes",
        "top1",
        "--name",
        "bayes-wide=Ours",
        "--export",
        "a.tex",
    )
    text = Path("a.tex").read_text()
    assert "{@{}lrrr@{}}" in text
    assert re.search(r"Ours( & \\textbf\{[\d.]+\}){3}", text)
    assert text.count("textbf") == 3  # the oracle is better still, and takes no rank


def test_an_export_never_replaces_the_recording(refused):
    Path("drive.csv").write_text(text := "beam\n" + "0\n3\n" * 50)
    Path("link.csv").symlink_to("drive.csv")
    for target in ("drive.csv", "link.csv"):
        assert "being read" in refused("leaderboard", "--env.traces=drive.csv", "--export", target)
    with pytest.raises(ValueError, match="being read"):
        leaderboard([], traces="drive.csv").export("drive.csv")
    assert Path("drive.csv").read_text() == text
