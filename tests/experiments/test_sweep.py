"""Sweeps with no server."""

import json
from pathlib import Path

import pytest

from beam_align.experiments.sweep import _checked_words
from beam_align.experiments.sweep_file import read_sweep

GRID = """
method: grid
metric: {name: validation/gain, goal: maximize}
parameters:
  agent: {value: power-ratio}
  episodes: {value: 32}
  env.tx_power_dbm: {values: [0, 3e1, 10]}
"""


def test_a_sweep_chooses_on_validation_and_resumes(cli, refused):
    Path("grid.yaml").write_text(GRID)
    report = cli("sweep", "grid.yaml", "--jobs=2")
    assert report["best"]["parameters"]["env.tx_power_dbm"] == "3e1"
    alone = ["evaluate", "--agent", "power-ratio", "--episodes=32", "--env.tx_power_dbm=30"]
    assert report["best"]["test"]["gain"] == cli(*alone)["gain"]
    assert report["best"]["validation"]["gain"] == cli(*alone, "--env.split=validation")["gain"]

    kept = Path("runs/grid/trial-0000/result.json")
    written = kept.stat().st_mtime_ns
    Path("runs/grid/trial-0002/result.json").unlink()
    assert cli("sweep", "grid.yaml") == report == json.loads(Path("runs/grid/sweep.json").read_text())
    assert kept.stat().st_mtime_ns == written
    Path("grid.yaml").write_text(GRID.replace("10]", "11]"))
    assert "other trials" in refused("sweep", "grid.yaml")


def test_a_failed_trial_fails_the_sweep_and_keeps_the_others(refused):
    Path("lr.yaml").write_text(
        "method: grid\nparameters: {agent: {value: cnn}, steps: {value: 4}, episodes: {value: 2},"
        " lr: {values: [1e-3, 1e30]}}"
    )
    assert "1 of 2 trials failed" in refused("sweep", "lr.yaml")
    assert len(json.loads(Path("runs/lr/sweep.json").read_text())["trials"]) == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("grid", "bayes", "grid or random"),
        ("grid", "random", "run_cap"),
        ("10]", "1000]", "tx_power_dbm must be"),
        ("env.tx_power_dbm", "env.power", "unknown setting"),
        ("power-ratio", "powerratio", "did you mean power-ratio"),
        ("validation/gain", "accuracy", "unknown metric"),
        ("validation/gain", "energy_uj", "only in BeamAccess"),
        ("maximize", "max", "unknown goal"),
        ("parameters", "parameter", "did you mean parameters"),
        ("episodes", "agent", "stands twice"),
        ("values: [0, 3e1, 10]", "values: []", "no values"),
        ("values: [0, 3e1, 10]", "min: 0, max: 100000", "past the limit"),
        ("episodes: {value: 32}", "out: {value: here}", "neither out nor overwrite"),
        ("method", "command: [rm, x]\nmethod", "command must be"),
        ("method: grid", "method: !!python/name:os.getcwd", "constructor"),
        ("}", "", "bad.yaml"),
    ],
)
def test_a_bad_file_is_refused_before_the_first_trial(refused, old, new, cause):
    Path("bad.yaml").write_text(GRID.replace(old, new))
    assert cause in refused("sweep", "bad.yaml")
    assert not Path("runs").exists()


def test_random_trials_follow_their_distributions():
    Path("random.yaml").write_text(
        "method: random\nparameters:\n  lr: {distribution: log_uniform_values, min: 1e-4, max: 1e-2}\n"
        "  env: {parameters: {slots: {min: 2, max: 4}}}\n  x: {distribution: q_uniform, min: 0, max: 1, q: 0.5}"
    )
    trials = read_sweep(Path("random.yaml"), 1000, 0).trials
    assert trials[:5] == read_sweep(Path("random.yaml"), 5, 0).trials
    assert sum(1e-4 <= trial["lr"] < 1e-3 for trial in trials) == pytest.approx(500, abs=50)
    assert ({trial["env.slots"] for trial in trials}, {trial["x"] for trial in trials}) == ({2, 3, 4}, {0, 0.5, 1})


def test_every_shipped_sweep_is_valid(root):
    sweeps = [read_sweep(path, None, 0) for path in (root / "experiments/sweeps").iterdir()]
    assert len(sweeps) == 4
    assert all(_checked_words(sweep, trial) for sweep in sweeps for trial in sweep.trials)
