"""What earlier releases stored still opens, with its metrics."""

import json
import shutil
from pathlib import Path

import pytest

from beam_align.experiments import evaluate, leaderboard, load_result, train

STORED = Path(__file__).parents[1] / "stored"


def stored_metrics(name):
    return json.loads((STORED / name / "result.json").read_text())["figures"]


@pytest.mark.parametrize("folder", sorted(STORED.glob("format-1*")), ids=lambda folder: folder.name)
def test_results_open_with_their_metrics(folder):
    expected, metrics = stored_metrics(folder.name), load_result(folder).metrics
    if "access_time_ms" in expected:  # its reward now leaves out the warm-up
        expected["reward"] = expected["gain_converged"] - 0.01 * expected["probes_converged"]
    for name, value in expected.items():
        assert metrics[name] == pytest.approx(value, rel=1e-5), name


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("format-1", {"episodes": 8}),
        ("format-1-own-class", {"episodes": 8}),
        ("format-1-traces", {"traces": STORED / "drive.csv"}),
    ],
)
def test_checkpoints_play_as_they_did_and_their_results_are_ranked(monkeypatch, name, settings):
    monkeypatch.syspath_prepend(STORED)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    expected = stored_metrics(name)["reward"]
    assert evaluate(checkpoint=STORED / name, **settings).metrics["reward"] == pytest.approx(expected, abs=1e-4)
    row = leaderboard([], runs=[STORED / name], probe_cost=0.01, **settings).rows[1]
    assert row["reward"] == pytest.approx(expected)


def test_an_old_checkpoint_is_not_scored_on_its_training_passes():
    with pytest.raises(ValueError, match="trained on every"):
        evaluate(checkpoint=STORED / "format-1-traces", traces=STORED / "drive.csv", split="train")


def test_an_old_access_result_is_ranked_after_its_warm_up():
    _, old, new = leaderboard(["hold"], "BeamAccess-v0", runs=[STORED / "format-1-access"], episodes=2).rows
    assert old["reward"] == pytest.approx(new["reward"], abs=0.01)


def test_an_old_rsrp_result_stays_off_the_board():
    with pytest.raises(ValueError, match=r"RSRP reports.*evaluate the agent again"):
        leaderboard([], runs=[STORED / "format-1-rsrp"], measurement="rsrp", episodes=8)


def test_an_unfinished_old_run_goes_on():
    shutil.copytree(STORED / "format-1", "run", ignore=shutil.ignore_patterns("result.*"))
    options = {"steps": 400, "envs": 4, "hidden": 4, "history": 1, "episodes": 8}
    with pytest.raises(ValueError, match="other recipe"):
        train("dqn", "run", lr=0.5, **options)
    assert train("dqn", "run", **options).metrics["gain"] == pytest.approx(stored_metrics("format-1")["gain"], abs=1e-4)


@pytest.mark.parametrize("result", sorted(STORED.glob("format-2*/**/result.json")), ids=lambda file: file.parent.name)
def test_a_result_of_format_2_opens_with_its_metrics(result):
    metrics = load_result(result.parent).metrics
    for name, value in stored_metrics(result.parent).items():
        assert metrics[name] == pytest.approx(value, rel=1e-5), name


@pytest.mark.parametrize("name", ["3gpp", "learned-beams", "log", "series", "rays"])
def test_a_checkpoint_of_format_2_plays_as_it_did(name):
    folder = STORED / f"format-2-{name}"
    played = evaluate(checkpoint=folder, episodes=8).metrics
    assert played["reward"] == pytest.approx(stored_metrics(folder)["reward"], abs=1e-4)
