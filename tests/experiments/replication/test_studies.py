"""The recorded results, and making them again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from beam_align.experiments import evaluate, train
from beam_align.experiments.boards import recorded
from beam_align.experiments.replication import studies
from beam_align.experiments.training import Plan

STUDIES = studies.studies()


def test_every_study_is_recorded_with_the_training_that_it_names():
    assert set(recorded.names()) == set(STUDIES)
    for name, study in STUDIES.items():
        if study.weights:
            assert (
                recorded.facts(name)["training"]["command"].replace("runs/", "")
                == studies.trainings()[study.weights].command()
            )


@pytest.mark.parametrize("name", [name for name, study in STUDIES.items() if study.row and not study.needs_training])
def test_recorded_results_are_what_the_code_gives_today(name):
    episodes = 3 if "access" in name else 48
    played, stored = studies.play(replace(STUDIES[name], episodes=episodes)), recorded.load(name, episodes)
    assert (played.facts["options"], played.facts["weights"]) == (stored.facts["options"], stored.facts["weights"])
    assert np.isclose(played.gain, stored.gain, atol=1e-3).mean() > 0.95  # rounding differs between processors


def test_the_compact_form_keeps_every_metric(monkeypatch):
    result = evaluate("bayes-wide", episodes=20, tx_power_dbm=9, delay_slots=1)
    recorded.pack({"mine": result}, [], Path("mine.npz"))
    monkeypatch.setattr(recorded, "FILE", Path("mine.npz"))
    monkeypatch.setattr(recorded, "_index", recorded._index.__wrapped__)
    assert recorded.load("mine").metrics == result.metrics


def test_retraining_reuses_only_the_same_run_of_the_same_code(monkeypatch):
    plan = Plan("cnn", env={"slots": 1}, options={"steps": 3, "batch_size": 2})
    monkeypatch.setattr(studies, "trainings", lambda: {"other": plan, "new": plan})
    train("cnn", "runs/other", steps=2, batch_size=2, episodes=2)
    folders, reused = studies.retrain(Path("runs"))
    assert (reused, folders["new"].name, folders["other"].name != "other") == ([], "new", True)
    assert studies.retrain(Path("runs")) == (folders, ["other", "new"])
    monkeypatch.setattr(studies, "source_checksum", lambda: "changed")
    assert studies.retrain(Path("runs"))[1] == []
