"""Ranking, users' rows and the exports."""

import csv
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest

from beam_align.experiments import agent_names, exports
from beam_align.experiments.leaderboard import Row, gather, rank
from beam_env import ALIGN

KEYS = {"agent", "gain", "gain_by_slot", "gain_converged", "probes", "probes_converged", "reward", "loss_db", "top1"}


def renamed(row, name):
    return Row([replace(row.results[0], facts=row.results[0].facts | {"agent": name})])


def test_the_default_leaderboard_has_every_agent_on_the_same_episodes(cli):
    rows = {row["label"]: row for row in cli("leaderboard", "--episodes", 32)["rows"]}
    assert {row["agent"] for row in rows.values()} == set(agent_names(ALIGN)) - {"site-tracker"}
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
    rows = gather(only=["matched-filter", "power-ratio"], episodes=128)
    twin = renamed(next(row for row in rows if row.agent == "matched-filter"), "twin")
    places = {standing.row.agent: (standing.rank, standing.tied) for standing in rank([*rows, twin]).standings}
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


def test_names_stay_text_in_every_export():
    rows = gather(only=["power-ratio"], episodes=4)
    board = rank([*rows, renamed(rows[1], "<b>=1+1_%"), renamed(rows[1], "=2*$a$|\\")])
    for suffix in ("md", "csv", "tex", "html"):
        exports.export(board, Path(f"board.{suffix}"))
    page = Page(Path("board.html").read_text())
    assert ("b" in page.tags, "svg" in page.tags) == (False, True)
    assert page.texts.count("<b>=1+1_%") == page.texts.count("=2*$a$|\\") == 2  # in the table and in the plot
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert r"&lt;b&gt;=1+1\_%" in Path("board.md").read_text()
    assert r"| =2\*\$a\$\|\\ |" in Path("board.md").read_text()
    assert r"\textless{}b\textgreater{}=1+1\_\%" in Path("board.tex").read_text()
    with Path("board.csv").open() as file:
        assert [row["agent"] for row in csv.DictReader(file)][2:] == ["<b>=1+1_%", "'=2*$a$|\\"]
