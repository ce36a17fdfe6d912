"""The built wheel, the recorded results, and run folders of earlier releases."""

import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from beam_align.experiments.evaluation import evaluate
from beam_align.experiments.registry import enter
from beam_align.experiments.results import RECORDED, load_result
from beam_align.experiments.studies import SHIPPED_PLANS, group_of, studies, trainings

FOLDERS = {"beam_env": "beam_env", **{name: f"beam_align/{name}" for name in ("agents", "baselines", "experiments")}}


def test_the_wheel_holds_every_file_under_two_names(root, tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(root / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(root / file, source)
    expected = {
        f"{installed}/{file.relative_to(source / folder)}"
        for folder, installed in FOLDERS.items()
        for file in (source / folder).rglob("*.*")
        if file.is_file()
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", "dist", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_every_study_is_recorded_with_the_training_that_it_names():
    assert {(path.parent.name, path.name) for path in RECORDED.glob("*/*")} == {(group_of(n), n) for n in studies()}
    for name, study in studies().items():
        training = load_result(RECORDED / group_of(name) / name).facts["training"]
        if study.weights:
            plan = trainings()[study.weights]
            assert training["command"].replace("runs/", "") == plan.command()


@pytest.mark.parametrize("name", ["power-ratio", "bayes-tracker", "hold-access", *SHIPPED_PLANS])
def test_recorded_results_are_what_the_code_gives_today(name):
    study, episodes = studies()[name], 4 if "access" in name else 64
    played = evaluate(enter(study.agent, None, study.env_id, study.env, study.options), episodes)
    recorded = load_result(RECORDED / group_of(name) / name).first(episodes)
    assert played.facts["options"] == recorded.facts["options"]
    assert np.isclose(played.gain, recorded.gain, atol=1e-3).mean() > 0.97  # rounding differs between processors


def test_a_run_folder_of_format_1_opens(root, cli):
    folder = root / "tests/stored/format-1"
    figures = json.loads((folder / "result.json").read_text())["figures"]
    assert cli("evaluate", "--agent", "dqn", "--checkpoint", folder, "--episodes=8")["gain"] == pytest.approx(
        figures["gain"], abs=1e-4
    )
    assert cli("leaderboard", "--only", "--episodes=8", "--runs", folder)["rows"][1]["reward"] == pytest.approx(
        figures["reward"]
    )
