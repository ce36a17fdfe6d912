"""The Python interface, with users' own agents, files and settings."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from beam_align.experiments import evaluate, leaderboard, load_result, make_agent, train
from beam_env import ALIGN, codebook, dataset, make_settings
from beam_env.observation import align_action, read_align

MINE = """
import numpy as np
from beam_env.observation import align_action, read_align

class Mine:
    def __init__(self, settings, shift=0, table=None):
        self.settings, self.shift, self.table = settings, np.array(shift), table

    def initial_state(self, batch):
        return None

    def act(self, obs, state):
        strongest = abs(read_align(obs, self.settings).signal).argmax(-1)
        return align_action(np.ones(self.settings.probe_beams), (strongest + self.shift) % 64), state

    def train(self, run):
        pass

    def weights(self):
        return {"shift": self.shift}

    def load(self, weights):
        self.shift = weights["shift"]
"""
BRIEF = {"steps": 2, "batch_size": 2, "episodes": 4}


@pytest.fixture(autouse=True)
def _my_module(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("mine.py").write_text(MINE)
    yield
    sys.modules.pop("mine", None)


class Scoring:
    """Serves beam 10, and holds the beams the likelier the lower their third of the index."""

    def initial_state(self, batch):
        return np.tile(-(np.arange(64) // 3), (batch, 1))

    def act(self, obs, state):
        return align_action(np.zeros(16), np.full(len(obs), 10)), state

    def scores(self, state):
        return state


def test_top_k_puts_the_served_beam_first_and_breaks_ties_by_index(capsys):
    best = dataset(episodes=300, split="test").gains.argmax(-1)
    for agent in (Scoring, Scoring()):
        metrics = evaluate(agent, episodes=300).metrics
        assert [metrics[f"top{k}"] for k in (1, 2, 4)] == pytest.approx(
            [np.isin(best, [10, 0, 1, 2][:k]).mean() for k in (1, 2, 4)]
        )
    assert evaluate("power-ratio", episodes=2).metrics["top2"] is None
    assert capsys.readouterr().out == ""


def test_parameters_and_flops_by_hand():
    metrics = train("rsrp-mlp", "run", hidden=[10], **BRIEF).metrics
    assert (metrics["parameters"], metrics["flops"]) == (193 * 10 + 10 + 10 * 64 + 64, 2 * (193 * 10 + 10 * 64))
    convolutions, attention, lstm = 6 * (6 * 64 + 192 * 256), 2 * 256 * 256, 2 * 4 * 256 * 512
    assert evaluate("ca-lstm", episodes=2).metrics["flops"] == 2 * (convolutions + attention + lstm + 256 * 64)


def test_a_result_keeps_each_slots_snr_and_shows_as_a_table():
    result = evaluate("matched-filter", episodes=6, out="run", tx_power_dbm=20)
    np.testing.assert_array_equal(load_result("run").snr_db, result.snr_db)
    assert result.snr_db.mean() == pytest.approx(result.metrics["snr_db"])
    assert "tx_power_dbm=20" in repr(result)
    assert f"{result.metrics['reward']:.3f}</td>" in result._repr_html_()


def test_a_users_checkpoint_keeps_its_probing_and_refuses_other_beams():
    trained = train("mine:Mine", "run", probe_codebook="narrow", episodes=16)
    assert evaluate(checkpoint="run", episodes=16).metrics["gain"] == trained.metrics["gain"] > 0.9
    assert leaderboard(["run"], episodes=16).rows[1]["gain"] == trained.metrics["gain"]
    assert make_agent(checkpoint="run").probing == {"probe_codebook": "narrow"}
    for other in ({"probe_codebook": "wide"}, {"narrow_beams": 128}, {"first_probes": [1]}):
        with pytest.raises(ValueError, match=f"trained for .*{next(iter(other))}"):
            evaluate(checkpoint="run", **other)


def test_a_changed_default_makes_another_row_and_not_another_seed():
    train("mine:Mine", "first", episodes=4)
    train("mine:Mine", "second", episodes=4, seed=1)
    Path("mine.py").write_text(MINE.replace("shift=0", "shift=2"))
    del sys.modules["mine"]
    train("mine:Mine", "third", episodes=4, seed=2)
    rows = leaderboard([], runs=["first", "second", "third"], episodes=4).rows[1:]
    assert sorted((row["options"]["shift"], row["seeds"]) for row in rows) == [(0, 2), (2, 1)]


def test_a_scenario_given_now_beats_the_stored_settings():
    train("cnn", "run", tx_power_dbm=20, speed_mps=3, **BRIEF)
    result = evaluate(checkpoint="run", scenario="low-power", episodes=2)
    assert (result.facts["settings"]["tx_power_dbm"], result.facts["settings"]["speed_mps"]) == (5, [3, 3])
    assert "tx_power_dbm=5" in repr(result)


def test_shared_files_hold_no_folder_and_the_data_is_found_again_or_asked_for(site_file, tmp_path):
    (table := tmp_path / "site" / "table.txt").write_text("1")
    train("mine:Mine", "start", traces=site_file)
    trained = train("mine:Mine", "run", traces=site_file, table=str(table), init_from=tmp_path / "start")
    assert not [file for file in Path("run").iterdir() if str(tmp_path).encode() in file.read_bytes()]
    assert evaluate(checkpoint="run").metrics == trained.metrics
    assert make_agent(checkpoint="run").table == str(table)
    shutil.move(site_file.parent, "moved")
    with pytest.raises(ValueError, match=f"{site_file.name}, which has moved or changed.*--env.traces"):
        evaluate(checkpoint="run")
    assert evaluate(checkpoint="run", traces="moved", table="moved/table.txt").metrics == trained.metrics


def test_an_agent_that_was_handed_out_follows_the_settings_that_it_is_scored_on():
    agent = make_agent("bayes-tracker", budget=3)
    other = {"antennas": 32, "narrow_beams": 32, "slots": 4, "episodes": 8}
    assert evaluate(agent, **other).metrics == evaluate("bayes-tracker", budget=3, **other).metrics
    board = leaderboard({"mine": make_agent("neural-tracker")}, over={"measurement": ["complex", "rsrp"]}, episodes=8)
    assert board.rows[3]["gain"] == evaluate("neural-tracker", measurement="rsrp", episodes=8).metrics["gain"]


def test_an_agent_that_was_handed_out_is_not_scored_on_its_training_passes(site_file):
    train("site-tracker", "run", traces=site_file)
    with pytest.raises(ValueError, match="trained on every"):
        evaluate(make_agent(checkpoint="run"), split="train")


def test_an_instance_trains_in_place():
    class Counting(Scoring):
        beam = np.array(10)

        def act(self, obs, state):
            return align_action(np.zeros(16), np.full(len(obs), self.beam)), state

        def train(self, run):
            self.beam = np.array(30)

        def weights(self):
            return {"beam": self.beam}

        def load(self, weights):
            self.beam = weights["beam"]

    result = train(agent := Counting(), episodes=4)
    np.testing.assert_array_equal(result.gain, dataset(episodes=4, split="test").gains[..., 30])
    assert (
        evaluate(agent, episodes=4).metrics
        == evaluate(Counting, checkpoint=result.folder, episodes=4).metrics
        == result.metrics
    )


def test_checkpoints_and_boards_know_a_codebook_by_its_content():
    rng = np.random.default_rng(0)
    beams, others = np.exp(2j * np.pi * rng.random((2, 64, 12)))
    np.save("beams.npy", beams)
    trained = train("cnn-lstm", "run", probe_codebook="beams.npy", **BRIEF)
    Path("beams.npy").unlink()
    assert evaluate(checkpoint="run", episodes=4).metrics == trained.metrics
    assert evaluate(checkpoint="run", episodes=4, probe_codebook=3 * beams).metrics["gain"] == trained.metrics["gain"]
    assert (trained.track, trained.metrics["probes"]) == ("open", 12)
    for agent, checkpoint in ((None, "run"), ("ca-lstm", None)):
        with pytest.raises(ValueError, match=r"trained for .*probe_codebook"):
            evaluate(agent, checkpoint=checkpoint, probe_codebook=others)
    with pytest.raises(ValueError, match="serve_codebook"):
        leaderboard([evaluate("random", serve_codebook=beams, episodes=4)], serve_codebook=others, episodes=4)


@pytest.mark.parametrize(
    "name", ["matched-filter", "exhaustive", "two-level", "neighbour-search", "bayes-tracker", "neural-tracker"]
)
def test_agents_serve_the_users_beams_in_whatever_order(name):
    dft = codebook.weights(make_settings(beam_spacing="sine"), "narrow")
    ordered, shuffled = (
        evaluate(name, serve_codebook=beams, episodes=128, tx_power_dbm=25).metrics["gain"]
        for beams in (dft, dft[:, np.random.default_rng(0).permutation(64)])
    )
    assert shuffled == pytest.approx(ordered, abs=0.02)
    assert ordered > 0.7


def test_an_agents_own_codebook_does_not_raise_the_first_slots_budget():
    class Greedy:
        probing = {"probe_codebook": np.eye(64)[:, :20]}  # noqa: RUF012

        def initial_state(self, batch):
            return None

        def act(self, obs, state):
            return np.zeros((len(obs), 21)), state

    with pytest.raises(ValueError, match="20 probes in the first slot, where the budget allows 16"):
        evaluate(Greedy, budget=4, episodes=2)


def test_learned_probes_brings_beams_of_constant_modulus():
    agent = make_agent("learned-probes")
    np.testing.assert_allclose(abs(agent.probing["probe_codebook"]), np.full((64, 16), 1 / 8))
    envs = gym.make_vec(ALIGN, 256, **agent.probing)
    obs, _ = envs.reset(seed=0)
    assert read_align(obs, envs.settings).measured.all()
    assert envs.step(agent.act(obs, agent.initial_state(256))[0])[4]["gain"].mean() > 0.85


def test_the_plan_holds_the_whole_record():
    train("cnn", "run", **BRIEF)
    plan = json.loads(Path("run/run.json").read_text())
    assert plan["options"] == {"top_k": 0, "attention": "after-pooling"}
    assert plan["settings"].keys() == make_settings().in_force().keys()


def test_an_option_that_cannot_be_stored_is_asked_for():
    trained = train("mine:Mine", "run", table=np.eye(3), episodes=2)
    with pytest.raises(ValueError, match="ndarray as table"):
        evaluate(checkpoint="run")
    assert evaluate(checkpoint="run", table=np.eye(3), episodes=2).metrics == trained.metrics


def test_a_users_class_may_learn_its_own_beams():
    class Designer(Scoring):
        def __init__(self):
            self.load({"beams": np.eye(64, 16, dtype=complex)})

        def train(self, run):
            self.load({"beams": np.exp(1j * np.random.default_rng(run.seed).random((16, 64))).T})

        def weights(self):
            return {"beams": self.probing["probe_codebook"]}

        def load(self, weights):
            self.probing = {"probe_codebook": weights["beams"]}

    first, _ = (train(Designer, f"run{seed}", seed=seed, episodes=2) for seed in (0, 1))
    assert evaluate(Designer, checkpoint="run0", episodes=2).facts["settings"] == first.facts["settings"]
    expected = np.exp(1j * np.random.default_rng(0).random((16, 64))).T
    np.testing.assert_array_equal(make_agent(Designer, "run0").probing["probe_codebook"], expected)
    assert leaderboard([], runs=["run0", "run1"], episodes=2).rows[1]["seeds"] == 2


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (lambda actions: actions, "returned only an array of shape"),
        (lambda actions: None, "returned only None"),
        (lambda actions: (torch.tensor(actions, requires_grad=True), None), r"Tensor.*\.detach\(\)"),
        (lambda actions: (actions[0], None), r"actions have shape \(17,\)"),
    ],
)
def test_a_beginners_agent_is_told_what_act_must_return(returned, cause):
    class Beginner(Scoring):
        def act(self, obs, state):
            return returned(np.zeros((len(obs), 17)))

    with pytest.raises(ValueError, match=rf"must return \(actions, state\).*shape \(2, 17\).*{cause}"):
        evaluate(Beginner, episodes=2)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("rsrp-mlp", {"probe_codebook": "wide"}),
        ("rsrp-tracker", {"probe_codebook": "hierarchical"}),
        ("learned-probes", {"antennas": 32}),
        ("cnn", {"narrow_beams": 32}),
    ],
)
def test_a_checkpoint_on_other_beams_names_the_setting(name, other):
    train(name, "run", **BRIEF)
    with pytest.raises(ValueError, match=f"trained for {next(iter(other))}="):
        evaluate(checkpoint="run", **other)
