"""Training through the real command line: every kind of learner, resuming, and what is stored."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from beam_align.agents import learner
from beam_align.agents.checkpoint import SHIPPED, load_checkpoint
from beam_align.experiments.runs.loading import load_agent
from beam_align.experiments.scoring.evaluation import score
from beam_align.experiments.training import Plan, prepare, train

BRIEF = ["--steps=3", "--batch_size=4"]
BRIEF_RL = ["--steps=200", "--envs=4", "--batch_size=40"]


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("cnn", [*BRIEF, "--recipe=paper"]),
        ("sampled-dnn", BRIEF),
        ("ca-lstm", [*BRIEF, "--env.measurement=power", "--env.slots=1"]),
        ("cnn-lstm-adaptive-mpc", [*BRIEF, "--budget=6", "--top_k=2"]),
        ("ca-lstm-enhanced-onc", [*BRIEF, "--recipe=paper"]),
        ("brnn-lstm", [*BRIEF, "--head=classification"]),
        ("brnn-lstm", [*BRIEF, "--env_id=BeamAccess-v0", "--env.slots=8"]),
        ("neural-tracker", [*BRIEF, "--env.probe_codebook=narrow"]),
        ("neural-tracker", [*BRIEF, "--init_from=shipped", "--budget=3"]),
        ("neural-tracker", [*BRIEF, "--env.antennas=24", "--env.narrow_beams=48", "--env.delay_slots=1"]),
        ("sampled-dnn", [*BRIEF, "--env.first_probes=0,8,16,24"]),
        ("ca-lstm", [*BRIEF, "--attention=before-pooling"]),
        ("learned-probes", [*BRIEF, "--budget=5", "--env.phase_bits=2"]),
        ("rsrp-interpolation", ["--samples=500"]),
        *(
            (name, [*BRIEF, "--env_id=BeamAlign3GPP-v0"])
            for name in ("learned-probes", "brnn-lstm", "cnn-lstm-adaptive-onc")
        ),
        ("rsrp-mlp", [*BRIEF, "--env_id=BeamAlign3GPP-v0", "--env.scenario=bm-case1-8"]),
        ("rsrp-tracker", [*BRIEF, "--env_id=BeamAlign3GPP-v0", "--env.scenario=bm-case2"]),
        ("rsrp-tracker", [*BRIEF, "--env_id=BeamAlign3GPP-v0", "--varied"]),
        ("ppo", [*BRIEF_RL, "--env_id=BeamAlign3GPP-v0"]),
        ("ppo", [*BRIEF_RL, "--hidden=[8, 8]"]),
        ("recurrent-ppo", BRIEF_RL),
        ("dqn", BRIEF_RL),
        ("ppo-budget", BRIEF_RL),
    ],
)
def test_a_run_folder_scores_what_train_printed(cli, name, flags):
    trained = cli("train", "--agent", name, "--out", "run", "--episodes", 8, *flags)
    again = cli("evaluate", "--checkpoint", "run", "--episodes", 8)
    assert again["gain_by_slot"] == trained["gain_by_slot"]
    assert trained["validation"]["gain_by_slot"] != trained["gain_by_slot"]
    assert json.loads(Path("run/result.json").read_text())["figures"]["reward"] == trained["reward"]


@pytest.mark.parametrize(
    ("name", "options"), [("ca-lstm-enhanced-mpc", {"steps": 2}), ("recurrent-ppo", {"steps": 200, "envs": 4})]
)
def test_a_saved_and_loaded_agent_takes_the_same_actions(tmp_path, name, options):
    player, recipe, _ = prepare(Plan(name, options=options))
    player.agent.train(learner.Training(tmp_path, recipe=recipe))
    player.agent.load(
        {key: a.astype(np.float16) if a.dtype.kind == "f" else a for key, a in player.agent.weights().items()}
    )
    stored, _ = train(Plan(name, options=options), "run", 16)
    np.testing.assert_array_equal(score(player, 16).gain, stored.gain)


def interrupt_after(steps):
    def report(step, _):
        if step > steps:
            raise KeyboardInterrupt

    return report


@pytest.mark.parametrize(("name", "steps"), [("cnn-lstm", 40), ("neural-tracker", 41), ("learned-probes", 41)])
def test_an_interrupted_run_ends_with_the_same_weights(monkeypatch, name, steps):
    monkeypatch.setattr(learner, "SAVE_EVERY_S", 0)
    plan, resumed = Plan(name, env={"slots": 2}, options={"steps": steps, "batch_size": 2}), []
    train(plan, "whole", 2)
    with pytest.raises(KeyboardInterrupt):
        train(plan, "broken", 2, on_report=interrupt_after(25))
    assert not Path("broken/result.json").exists()
    train(plan, "broken", 2, on_report=lambda step, _: resumed.append(step))
    assert resumed[0] > 25
    np.testing.assert_equal(*(load_checkpoint(folder).arrays for folder in ("whole", "broken")))


def test_an_interrupted_overwrite_resumes_when_it_is_repeated(monkeypatch):
    monkeypatch.setattr(learner, "SAVE_EVERY_S", 0)
    plan, resumed = Plan("cnn", env={"slots": 2}, options={"steps": 60, "batch_size": 2}), []
    train(Plan("cnn", options={"steps": 1, "batch_size": 2}), "run", 2)
    with pytest.raises(KeyboardInterrupt):
        train(plan, "run", 2, overwrite=True, on_report=interrupt_after(40))
    train(plan, "run", 2, overwrite=True, on_report=lambda step, _: resumed.append(step))
    assert resumed[0] > 40


def test_a_run_does_not_resume_on_other_data(monkeypatch, site_file):
    monkeypatch.setattr(learner, "SAVE_EVERY_S", 0)
    plan = Plan("rsrp-tracker", env={"traces": site_file}, options={"steps": 41, "batch_size": 1, "width": 8})
    with pytest.raises(KeyboardInterrupt):
        train(plan, "run", on_report=interrupt_after(25))
    np.save(site_file, np.load(site_file)[::-1])
    with pytest.raises(ValueError, match=f"content of {site_file.name} differs"):
        train(plan, "run")


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_an_interrupted_rl_run_goes_on(monkeypatch, name):
    monkeypatch.setattr(learner, "SAVE_EVERY_S", 0)
    plan, resumed = Plan(name, options={"steps": 800, "envs": 4, "batch_size": 40}), []
    with pytest.raises(KeyboardInterrupt):
        train(plan, "run", 2, on_report=interrupt_after(500))
    train(plan, "run", 2, on_report=lambda step, _: resumed.append(step))
    assert (resumed[0] > 500, resumed[-1]) == (True, 800)


def test_a_killed_run_holds_its_folder_and_then_resumes(cli, refused):
    words = ["train", "--agent", "cnn", "--out", "run", "--steps=640", "--batch_size=2", "--episodes=2"]
    code = "from beam_align.agents import learner; learner.SAVE_EVERY_S = 0\n"
    code += f"from beam_align.experiments.run import main; main({words})"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while not Path("run/progress.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.01)
        assert "another run is writing" in refused(*words)
        process.kill()
    assert "run the same command again" in refused("evaluate", "--agent", "cnn", "--checkpoint", "run")
    assert "other recipe" in refused(*words, "--lr=0.001")
    assert cli(*words)["training"]["losses"][-1][0] == 640
    assert not list(Path("run").glob(".*.partial"))


def test_a_finished_run_is_never_overwritten_unasked(cli, refused):
    words = ["train", "--agent", "cnn", "--out", "run", "--episodes=2", *BRIEF]
    cli(*words)
    weights = Path("run/weights.safetensors").read_bytes()
    assert "already holds a finished run" in refused(*words, "--seed=1")
    assert "holds a training run" in refused("evaluate", "--agent", "random", "--out", "run", "--overwrite")
    assert Path("run/weights.safetensors").read_bytes() == weights
    cli(*words, "--seed=1", "--overwrite")
    assert Path("run/weights.safetensors").read_bytes() != weights


def test_a_full_disk_is_a_clear_error_and_keeps_the_last_checkpoint(monkeypatch, refused):
    def full_once_there_is_progress(_):
        if Path("run/progress.safetensors").exists():
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(learner, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(os, "fsync", full_once_there_is_progress)
    message = refused("train", "--agent", "cnn", "--out", "run", "--steps=40", "--batch_size=2")
    assert "progress.safetensors: No space left" in message
    assert load_checkpoint("run/progress.safetensors").facts["step"] == 16


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("cnn", ["--steps=9"]),
        ("neural-tracker", BRIEF),
        ("brnn-lstm", BRIEF),
        *((name, BRIEF_RL) for name in ("ppo", "dqn")),
    ],
)
def test_a_diverging_loss_fails_the_run(refused, name, flags):
    assert "training failed" in refused("train", "--agent", name, "--out", "run", "--lr=1e30", *flags)
    assert not Path("run/result.json").exists()


def test_a_bad_checkpoint_is_refused_with_its_cause(refused):
    whole = (SHIPPED / "ppo.safetensors").read_bytes()
    for name, content in (("short", whole[:-100]), ("flipped", whole[:-1] + bytes([whole[-1] ^ 1])), ("whole", whole)):
        Path(name).write_bytes(content)
    assert "cut short" in refused("evaluate", "--agent", "ppo", "--checkpoint", "short")
    assert "checksum" in refused("evaluate", "--agent", "ppo", "--checkpoint", "flipped")
    assert "belongs to the agent ppo" in refused("evaluate", "--agent", "dqn", "--checkpoint", "whole")
    assert "wide_beams=16, not 8" in refused(
        "evaluate", "--agent", "ppo", "--checkpoint", "whole", "--env.wide_beams=8"
    )


def test_shipped_weights_are_float16_and_small():
    files = list(SHIPPED.iterdir())
    assert sum(file.stat().st_size for file in files) < 15e6
    files.remove(SHIPPED / "position-mlp.safetensors")  # weights that read the context keep their precision
    assert {array.dtype.name for file in files for array in load_file(file).values()} == {"float16", "int64"}


def test_no_trajectory_that_was_trained_on_is_scored(cli, refused, mat_file):
    from scipy.io import loadmat, savemat

    assert cli("train", "--agent", "ca-lstm", "--out", "run", f"--env.traces={mat_file}", *BRIEF)["episodes"] == 8
    variables = {name: array for name, array in loadmat(mat_file).items() if name[0] != "_"}
    savemat("rolled.mat", {name: np.roll(array, 7, int(name == "channel")) for name, array in variables.items()})
    scored = 0
    for split in ("train", "validation", "test"):
        player = load_agent("ca-lstm", "run", None, {"traces": "rolled.mat"}, {})
        try:
            scored += len(score(player, split=split).gain)
        except ValueError:
            continue
    assert scored == 12  # the 4 validation and 8 test trajectories of the first file
    assert "trained on every" in refused("evaluate", "--agent", "ca-lstm", "--checkpoint", "run", "--env.split=train")


def test_site_tracker_learns_a_site(cli, site_file):
    learned = cli("train", "--agent", "site-tracker", f"--env.traces={site_file}", "--budget=2")
    assert (learned["episodes"], learned["probes_converged"]) == (4, 2)
    assert learned["loss_db"] < 0.1 < 3 < cli("evaluate", "--agent", "random", f"--env.traces={site_file}")["loss_db"]


def test_training_works_where_torch_may_not_use_the_processors_bfloat16():
    command = [sys.executable, "-m", "beam_align.experiments.run", "train", "--agent=brnn-lstm", *BRIEF, "--json"]
    printed = subprocess.check_output([*command, "--episodes=8"], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert json.loads(printed)["gain"] > 0.5
