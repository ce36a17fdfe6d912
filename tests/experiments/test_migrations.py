"""What earlier releases stored still opens, with its metrics."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from beam_align.agents.checkpoint import load_checkpoint
from beam_align.experiments import evaluate, leaderboard, load_result, train
from beam_align.experiments.cli.commands import check_trial
from beam_align.experiments.runs.run_folder import changes
from beam_align.experiments.sweeps.runner import plan_sweep

STORED = Path(__file__).parents[1] / "stored"


def stored_metrics(name):
    return json.loads((STORED / name / "result.json").read_text())["figures"]


@pytest.fixture
def stored_class(monkeypatch):
    monkeypatch.syspath_prepend(STORED)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    yield importlib.import_module("stored_agent").Strongest
    del sys.modules["stored_agent"]


@pytest.mark.parametrize("file", sorted(STORED.glob("format-*/**/result.json")), ids=lambda file: file.parent.name)
def test_results_open_with_their_metrics(file):
    expected, result = stored_metrics(file.parent), load_result(file.parent)
    if "access_time_ms" in expected:  # its reward leaves out the warm-up
        expected["reward"] = expected["gain_converged"] - 0.01 * expected["probes_converged"]
    else:  # the converged slots are the second half of each episode
        lengths = np.isfinite(result.gain).sum(1)
        for name in ("gain", "probes"):
            halves = [row[length // 2 : length] for row, length in zip(getattr(result, name), lengths, strict=True)]
            expected[f"{name}_converged"] = np.concatenate(halves).mean()
    for name, value in expected.items():
        assert result.metrics[name] == (None if value is None else pytest.approx(value, rel=1e-5)), name


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("format-1", {"episodes": 8}),
        ("format-1-own-class", {"episodes": 8}),
        ("format-1-traces", {"traces": STORED / "drive.csv"}),
        ("format-2-learned-beams", {"episodes": 8}),
        ("format-2-tracker", {"episodes": 8}),
        ("format-2-own-class", {"episodes": 8}),
        ("format-2-instance", {"episodes": 8, "shift": 2}),
        ("format-2-log", {}),
        ("format-2-series", {}),
        ("format-2-rays", {}),
        ("format-3-tracker", {"episodes": 8}),
        ("format-3-design", {"episodes": 8}),
    ],
)
def test_checkpoints_score_as_they_did(stored_class, name, settings):
    played, stored = evaluate(checkpoint=STORED / name, **settings), load_result(STORED / name)
    np.testing.assert_allclose(played.gain, stored.gain, atol=1e-4)
    assert played.metrics["reward"] == pytest.approx(stored_metrics(name)["reward"], abs=1e-4)


def test_a_checkpoint_that_reads_rsrp_scores_almost_as_it_did():
    played = evaluate(checkpoint=STORED / "format-2-3gpp", episodes=8).metrics
    assert played["gain"] == pytest.approx(stored_metrics("format-2-3gpp")["gain"], abs=0.01)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("format-1", {"episodes": 8}),
        ("format-1-own-class", {"episodes": 8}),
        ("format-2-learned-beams", {"episodes": 8}),
        ("format-2-own-class", {"episodes": 8, "speed_mps": 0, "acceleration_mps2": 8}),
        ("format-2-series", {"traces": STORED / "series.npy"}),
    ],
)
def test_results_are_ranked(name, settings):
    row = leaderboard([], runs=[STORED / name], **settings).rows[1]
    assert row["reward"] == pytest.approx(stored_metrics(name)["reward"])


@pytest.mark.parametrize(("name", "traces"), [("format-1-traces", "drive.csv"), ("format-2-log", "log.csv")])
def test_results_of_two_splits_are_not_paired(name, traces):
    for entry in (STORED / name, load_result(STORED / name)):
        with pytest.raises(ValueError, match=r"other passes.*another split"):
            leaderboard([entry], traces=STORED / traces, probe_cost=0.01)


def test_an_old_split_that_had_copies_is_refused_with_the_cause():
    with pytest.raises(ValueError, match=r"copies.*cannot be rebuilt"):
        evaluate(checkpoint=STORED / "format-2-windows")


def scored_passes(checkpoint, **settings):
    count = 0
    for split in ("train", "validation", "test"):
        try:
            count += len(evaluate(checkpoint=checkpoint, split=split, **settings).gain)
        except ValueError as error:
            assert "trained on every" in str(error)
    return count


@pytest.mark.parametrize("name", ["log", "windows"])
def test_an_old_checkpoint_knows_its_training_passes_under_another_split_and_in_another_file(name):
    header, *rows = (STORED / f"{name}.csv").read_text().splitlines()
    by_pass = sorted(rows, key=lambda row: row.split(",")[0][::-1])
    Path("renamed.csv").write_text("\n".join([header, *(f"other {row}" for row in by_pass)]))
    assert scored_passes(STORED / f"format-2-{name}", split_seed=3) == 6
    assert scored_passes(STORED / f"format-2-{name}", traces="renamed.csv") == 6


def test_fine_tuning_an_old_checkpoint_passes_on_no_sketch_and_scores_no_pass_that_it_was_trained_on():
    options = {"steps": 1, "batch_size": 2, "width": 8, "traces": STORED / "log.csv"}
    old_held_out = scored_passes(STORED / "format-2-log", split_seed=0)
    train("rsrp-tracker", "run", init_from=STORED / "format-2-log", split_seed=2, **options)
    assert {array.dtype.kind for key, array in load_file("run/weights.safetensors").items() if "seen" in key} <= set(
        "iu"
    )
    assert 0 < scored_passes("run") < old_held_out


def test_an_old_instance_is_not_built_with_its_default_arguments(stored_class):
    with pytest.raises(ValueError, match=r"instance.*shift"):
        evaluate(stored_class, checkpoint=STORED / "format-2-instance")


def test_an_old_checkpoint_is_not_scored_on_its_training_passes():
    with pytest.raises(ValueError, match="trained on every"):
        evaluate(checkpoint=STORED / "format-1-traces", traces=STORED / "drive.csv", split="train")


def test_an_old_access_result_is_ranked_after_its_warm_up():
    _, old, new = leaderboard(["hold"], "BeamAccess-v0", runs=[STORED / "format-1-access"], episodes=2).rows
    assert old["reward"] == pytest.approx(new["reward"], abs=0.01)


def test_an_old_rsrp_result_stays_off_the_board():
    with pytest.raises(ValueError, match=r"15 differential levels.*evaluate the agent again"):
        leaderboard([], "BeamAlign3GPP-v0", runs=[STORED / "format-2-3gpp"], episodes=8)
    with pytest.raises(ValueError, match=r"RSRP reports.*evaluate the agent again"):
        leaderboard([], runs=[STORED / "format-1-rsrp"], measurement="rsrp", episodes=8)


def test_an_unfinished_old_run_goes_on():
    shutil.copytree(STORED / "format-1", "run", ignore=shutil.ignore_patterns("result.*"))
    options = {"steps": 400, "envs": 4, "hidden": 4, "history": 1, "episodes": 8}
    with pytest.raises(ValueError, match="other recipe"):
        train("dqn", "run", lr=0.5, **options)
    assert train("dqn", "run", **options).metrics["gain"] == pytest.approx(stored_metrics("format-1")["gain"], abs=1e-4)


def test_an_unfinished_run_of_format_2_goes_on_unless_its_split_has_changed():
    options = {"steps": 60, "batch_size": 1, "width": 8, "episodes": 4}
    shutil.copytree(STORED / "format-2-unfinished", "run")
    stored_losses = load_checkpoint("run/progress.safetensors").facts["losses"]
    result = train("rsrp-tracker", "run", slots=2, narrow_beams=16, wide_beams=4, **options)
    assert result.facts["training"]["losses"][: len(stored_losses)] == stored_losses
    shutil.copytree(STORED / "format-2-unfinished-log", "on-log")
    with pytest.raises(ValueError, match=r"log\.csv are split differently"):
        train("rsrp-tracker", "on-log", traces=STORED / "log.csv", **options)


def test_an_old_tracker_keeps_its_network_when_it_goes_on_or_is_fine_tuned():
    shutil.copytree(STORED / "format-2-unfinished-tracker", "run")
    stored_losses = load_checkpoint("run/progress.safetensors").facts["losses"]
    resumed = train("neural-tracker", "run", slots=3, steps=60, batch_size=1, episodes=4)
    assert resumed.facts["training"]["losses"][: len(stored_losses)] == stored_losses
    tuned = train("neural-tracker", init_from=STORED / "format-2-tracker", slots=3, steps=1, batch_size=1, episodes=4)
    for options in (resumed.facts["options"], tuned.facts["options"]):
        assert (options["width"], options["tailored"]) == (32, False)


def test_a_sweep_of_format_2_is_not_run_again(cli):
    shutil.copytree(STORED / "format-2-sweep", "sweep")
    report, stored = (
        cli("sweep", STORED / "sweep.yaml", "--out", "sweep"),
        json.loads((STORED / "format-2-sweep/sweep.json").read_text()),
    )
    assert report["best"]["test"]["reward"] == stored["best"]["test"]["reward"]
    assert not list(Path("sweep").glob("*.log"))


def test_all_trials_of_an_old_trackers_sweep_have_its_network():
    shutil.copytree(STORED / "format-2-tracker", "sweep/trial-0000")
    parameters = {"agent": "neural-tracker", "steps": 40, "batch_size": 2, "env.slots": 3}
    parameters = {name: {"value": value} for name, value in parameters.items()} | {"lr": {"values": [0.02, 0.01]}}
    Path("lr.yaml").write_text(
        json.dumps({"method": "grid", "metric": {"name": "reward", "goal": "maximize"}, "parameters": parameters})
    )
    old, new = plan_sweep(Path("lr.yaml"), "sweep", None, 0, check_trial).trials
    assert changes(old.folder, old.record) == []
    assert new.record["options"] == old.record["options"]
