"""A result knows what made it, and a stored file runs no code."""

import importlib
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch

from beam_align.experiments import evaluate, leaderboard, train

MINE = """
import numpy as np
from pathlib import Path

Path("imported").touch()
OFFSET = 0


class Mine:
    def __init__(self, shift=0, hidden=32):
        self.shift, self.layer = shift, np.random.default_rng().random(hidden)

    def initial_state(self, batch):
        return None

    def act(self, obs, state):
        strongest = np.hypot(obs[:, :16], obs[:, 16:32]).argmax(-1)
        return np.column_stack([np.ones((len(obs), 16)), (4 * strongest + self.shift + OFFSET) % 64]), state

    def train(self, run):
        with open("trainings", "a") as log:
            log.write("once ")
        self.loss = run.seed

    def weights(self):
        return {"layer": self.layer}

    def load(self, weights):
        self.layer = weights["layer"]
"""


@pytest.fixture
def define(monkeypatch, tmp_path):
    """Writes the module `mine`, imports it anew, and returns it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(source=MINE):
        Path("mine.py").write_text(source)
        sys.modules.pop("mine", None)
        importlib.invalidate_caches()
        return importlib.import_module("mine")

    yield run
    sys.modules.pop("mine", None)


def seeds(*runs):
    return sorted(row["seeds"] for row in leaderboard([], runs=runs, episodes=4).rows[1:])


def test_a_checkpoint_never_causes_an_import(define, cli, refused):
    trained = train(define().Mine, "run", episodes=4, shift=2)
    del sys.modules["mine"]
    Path("imported").unlink()
    for command in ("evaluate", "leaderboard"):
        assert "--agent mine:Mine" in refused(command, "--checkpoint", "run")
    assert not Path("imported").exists()
    rows = cli("leaderboard", "--only", "--agent", "mine:Mine", "--checkpoint", "run", "--episodes=4")["rows"]
    assert [row["gain"] for row in rows] == [1, trained.metrics["gain"]]
    assert evaluate(checkpoint="run", episodes=4).metrics == trained.metrics  # it is imported now


def test_weights_of_a_class_that_has_been_mended_since_are_trained_again(define):
    with pytest.raises(NameError):
        train(define(MINE.replace("+ OFFSET", "+ TYPO")).Mine, "run", episodes=4)
    with pytest.raises(ValueError, match=r"module has changed.*--overwrite"):
        train(define().Mine, "run", episodes=4)
    train(define().Mine, "run", episodes=4, overwrite=True)
    assert Path("trainings").read_text() == "once once "


def test_instances_are_seeds_of_each_other_only_if_they_were_made_alike(define):
    mine = define().Mine
    for seed, agent in enumerate([mine(hidden=32), mine(hidden=32), mine(hidden=512), mine(shift=1)]):
        train(agent, f"run{seed}", seed=seed, episodes=4)
    assert seeds("run0", "run1", "run2", "run3") == [1, 1, 2]


def test_a_constant_of_the_module_is_part_of_the_method_and_a_comment_is_not(define):
    for seed, source in enumerate([MINE, MINE + "# a comment", MINE.replace("OFFSET = 0", "OFFSET = 2")]):
        train(define(source).Mine, f"run{seed}", seed=seed, episodes=4)
    (module := define()).OFFSET = 1
    train(module.Mine, "run3", seed=3, episodes=4)
    assert seeds("run0", "run1", "run2", "run3") == [1, 1, 2]


def test_classes_of_a_notebook_are_told_apart():
    for seed, source in enumerate([MINE, MINE, MINE.replace("4 * strongest", "3 * strongest")]):
        exec(source, names := {"__name__": "notebook"})
        train(names["Mine"], f"run{seed}", seed=seed, episodes=4)
    assert seeds("run0", "run1", "run2") == [1, 2]


def test_the_weights_of_an_instance_are_not_played_by_another(define):
    mine = define().Mine
    trained = train(mine(shift=2), "shifted", episodes=16)
    with pytest.raises(ValueError, match=r"instance of mine:Mine, whose shift.*Pass that instance"):
        evaluate(mine, checkpoint="shifted")
    assert evaluate(mine, checkpoint="shifted", shift=2, episodes=16).metrics == trained.metrics
    assert evaluate(mine(shift=2), checkpoint="shifted", episodes=16).metrics == trained.metrics
    trained = train(mine(), "plain", episodes=16)
    assert evaluate(mine, checkpoint="plain", episodes=16).metrics == trained.metrics


@pytest.mark.parametrize(
    ("holder", "use"),
    [("dict(offset={}, other=0)", "HOLDER['offset']"), ("Namespace(offset={}, seed={seed})", "HOLDER.offset")],
)
def test_a_constant_in_a_dictionary_or_in_parsed_arguments_is_part_of_the_method(define, holder, use):
    module = define(MINE.replace("+ OFFSET", f"+ {use}").replace("self.loss = run.seed", "LOG.append(run.seed)"))
    module.LOG = []
    for seed, offset in enumerate([0, 0, 2]):
        module.seed, module.HOLDER = seed, eval(holder.format(offset, seed=seed), {"Namespace": Namespace})
        train(module.Mine, f"run{seed}", seed=seed, episodes=4)
    assert seeds("run0", "run1", "run2") == [1, 2]


def test_instances_with_other_compiled_functions_or_types_are_told_apart(define):
    mine = define().Mine
    for seed, value in enumerate([torch.relu, torch.relu, torch.tanh, torch.float16, torch.float32, np.sin, np.cos]):
        (agent := mine()).used = value
        train(agent, f"run{seed}", seed=seed, episodes=4)
    assert seeds(*(f"run{seed}" for seed in range(7))) == [1, 1, 1, 1, 1, 2]


def test_another_instance_than_the_trained_one_is_marked(define):
    mine = define().Mine
    train(trained := mine(shift=2), "run", episodes=4)
    marks = [evaluate(one, checkpoint="run", episodes=4).not_trained_for for one in (trained, mine(shift=2), mine())]
    assert marks == [[], [], ["shift"]]
