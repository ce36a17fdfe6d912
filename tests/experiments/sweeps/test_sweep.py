"""Sweeps with no server."""

import json
from pathlib import Path

import numpy as np
import pytest

from beam_align.experiments.cli.commands import check_trial
from beam_align.experiments.run import main
from beam_align.experiments.sweeps.file import read_sweep
from beam_align.experiments.sweeps.runner import plan_sweep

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
        (", goal: maximize", "", "needs `goal: maximize`"),
        ("parameters", "parameter", "did you mean parameters"),
        ("episodes", "agent", "is given twice"),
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
    planned = [plan_sweep(path, None, None, 0, check_trial) for path in (root / "experiments/sweeps").glob("*.yaml")]
    assert sorted(len(sweep.trials) for sweep in planned) == [10, 12, 16, 18]


def test_the_best_trial_is_the_best_on_validation_even_where_the_test_episodes_disagree(cli):
    Path("seeds.yaml").write_text(
        GRID.replace("episodes: {value: 32}", "episodes: {value: 1}").replace(
            "env.tx_power_dbm: {values: [0, 3e1, 10]}", "seed: {values: [1, 2, 3]}"
        )
    )
    report = cli("sweep", "seeds.yaml", "--jobs=2")
    on_validation, on_test = (
        max(report["trials"], key=lambda trial: trial[split]["gain"]) for split in ("validation", "test")
    )
    assert report["best"] == on_validation != on_test


def test_a_larger_count_runs_the_further_trials_until_the_target(cli, capsys):
    Path("grid.yaml").write_text(
        GRID.replace("maximize}", "maximize, target: 0.4}") + "early_terminate: {type: hyperband}"
    )
    assert main(["sweep", "grid.yaml", "--count=1"]) == 0
    assert "early_terminate is ignored" in capsys.readouterr().err
    report = cli("sweep", "grid.yaml", "--count=3", "--jobs=1")
    assert [trial["validation"]["gain"] > 0.4 for trial in report["trials"]] == [False, True]


def test_other_data_under_the_same_name_is_refused(cli, refused, site_file):
    Path("site.yaml").write_text(
        f"method: grid\nparameters: {{agent: {{value: hold}}, env.traces: {{value: {site_file}}}}}"
    )
    cli("sweep", "site.yaml")
    assert not [file for file in Path("runs").rglob("*.json") if str(site_file.parent) in file.read_text()]
    np.save(site_file, np.load(site_file)[::-1])
    assert f"content of {site_file.name} differs" in refused("sweep", "site.yaml")


def test_wandbs_other_forms():
    Path("forms.yaml").write_text(
        "method: grid\ncommand: ['${env}', '${program}', evaluate, '${args_no_boolean_flags}']\nparameters:\n"
        "  agent: {value: bayes-wide}\n  budget: {distribution: q_uniform, min: 2, max: 7, q: 2}\n"
        "  validate: {values: [true, false]}"
    )
    trials = plan_sweep(Path("forms.yaml"), None, None, 0, check_trial).trials
    assert [trial.record["budget"] for trial in trials] == [2, 2, 4, 4, 6, 6]
    Path("random.yaml").write_text(
        "method: random\nparameters:\n  budget: {distribution: q_uniform, min: 2, max: 8, q: 2}\n"
        "  lr: {distribution: inv_log_uniform_values, min: 1e-4, max: 1e-2}"
    )
    drawn = read_sweep(Path("random.yaml"), 400, 0).trials
    assert {str(trial["budget"]) for trial in drawn} == {"2", "4", "6", "8"}
    assert sum(1e-4 <= trial["lr"] < 1e-3 for trial in drawn) == pytest.approx(200, abs=35)
