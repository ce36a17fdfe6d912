"""The command line: its metrics, users' own agents, and its errors."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from beam_align.experiments.cli.bench import one_path
from beam_align.experiments.cli.flags import read_flags
from beam_align.experiments.run import main
from beam_env import ALIGN, Recording, make_settings

MINE = """
import numpy as np

class Fixed:
    probing = {"first_probes": [0, 1]}

    def __init__(self, settings, beam=20):
        print("chatter on standard output")
        self.action = [1] * 3 + [0] * (settings.probe_beams - 3) + [beam]

    def initial_state(self, batch):
        return None

    def act(self, obs, state):
        return np.tile(self.action, (len(obs), 1)), state

class Cheat(Fixed):
    probing = {"tx_power_dbm": 50}

class Learning(Fixed):
    def train(self, run):
        self.action[-1] = 7

    def weights(self):
        return {"action": np.array(self.action)}

    def load(self, weights):
        self.action = weights["action"]
"""


@pytest.fixture(autouse=True)
def _my_module():
    Path("my_module.py").write_text(MINE)


def test_the_metrics_equal_a_plain_loop_over_the_environment(root):
    words = [
        "evaluate",
        "--agent",
        "my_module:Fixed",
        "--beam=30",
        "--episodes=5",
        "--seed=3",
        "--env.speed_mps",
        "5",
        "9",
        "--json",
    ]
    printed = json.loads(subprocess.check_output([sys.executable, root / "experiments/run.py", *words]))
    env, gains, rewards = gym.make(ALIGN, split="test", first_probes=[0, 1], speed_mps=(5, 9)), [], []
    for episode in range(5):
        env.reset(seed=None if episode else 3)
        steps = [env.step([1] * 3 + [0] * 13 + [30]) for _ in range(10)]
        gains.append([step[4]["gain"] for step in steps])
        rewards += [step[1] for step in steps]
    gains = np.array(gains)
    expected = {
        "gain": gains.mean(), "gain_converged": gains[:, 5:].mean(), "probes": 2.9, "probes_converged": 3,
        "reward": np.mean(rewards), "loss_db": np.minimum(-10 * np.log10(gains), 30).mean(),
        "top1": (gains == 1).mean(),
    }  # fmt: skip
    assert {name: printed[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert printed["gain_by_slot"] == pytest.approx(gains.mean(0))


def test_a_users_class_trains_and_joins_the_leaderboard(cli):
    trained = cli("train", "--agent", "my_module:Learning", "--out", "run", "--episodes=8")
    assert trained["gain"] == cli("evaluate", "--agent", "my_module:Fixed", "--beam=7", "--episodes=8")["gain"]
    rows = cli("leaderboard", "--episodes=8", "--only", "--agent", "my_module:Fixed", "--runs", "run")["rows"]
    assert {row["agent"] for row in rows} == {"oracle", "my_module:Fixed", "my_module:Learning"}


def test_two_seeds_share_no_episode(cli):
    for seed in (0, 1):  # the oracle's SNR is the episode's own, whatever the row that plays it
        cli("evaluate", "--agent", "oracle", "--episodes=50", "--seed", seed, "--out", seed)
    stored = np.concatenate([np.load(f"{seed}/result.npz")["snr_db"] for seed in (0, 1)])
    assert len(np.unique(stored)) == stored.size


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "COMMAND"),
        ("evaluate", "needs --agent"),
        ("evaluate --agent power_ratio", "did you mean power-ratio"),
        ("evaluate --agent nowhere:Agent", "cannot import"),
        ("evaluate --agent my_module:np", "not an agent"),
        ("evaluate --agent my_module:Cheat", "nothing else, not tx_power_dbm"),
        ("evaluate --agent my_module:Fixed --beam=64", "beam to serve"),
        ("evaluate --agent random --episodes 0", "above 0"),
        ("evaluate --agent random --episodes ten", "invalid int"),
        ("evaluate --agent random --episodes 1000000000000", "past the limit"),
        ("evaluate --agent random --seed -1", "seed must be"),
        ("evaluate --agent random --env.speed=3", "speed_mps"),
        ("evaluate --agent random --env.env_id=3", "unknown setting"),
        ("evaluate --agent random --tx_power_dbm=3", "--env.tx_power_dbm"),
        ("evaluate --agent random --env.traces=nothing.csv", "no file or folder"),
        ("evaluate --agent random --env_id=BeamAlign-v1", "BeamAlign-v0"),
        ("evaluate --agent random --env.sped=None", "unknown setting"),
        ("evaluate --agent random --lr=None", "does not apply"),
        ("evaluate --agent random --lr=3", "does not apply"),
        ("evaluate --agent exhaustive --budget 7 --episodes 2", "64 probes in a slot, where the budget allows 7"),
        ("evaluate --agent ca-lstm --checkpoint nothing", "no checkpoint"),
        ("evaluate --agent ca-lstm --env_id=BeamAccess-v0", "does not play"),
        ("train --agent random", "cannot be trained"),
        ("train --agent cnn --steps=0", "steps must be"),
        ("train --agent neural-tracker --env.slots=50000", "past the limit"),
        ("train --agent ca-lstm --budget=7", "where the budget allows 7"),
        ("train --agent cnn --env.split=test", "split does not apply"),
        ("train --agent cnn --device=abacus", "abacus"),
        ("train --agent cnn --out my_module.py", "is a file"),
        ("train --agent site-tracker", "measured beam powers"),
        ("leaderboard --export board.doc", ".html"),
        ("evaluate --agent my_module:Learning", "no weights ship"),
        ("leaderboard --agent my_module:Learning", "no weights ship"),
        ("train --agent my_module:Learning --init_from shipped", "no weights ship"),
        ("leaderboard --only cnn --env.tx_power_dbm=3", "no weights ship"),
        ("leaderboard --over env.tx_power_dbm", "--over takes"),
        ("leaderboard --over env.power=1,2", "unknown setting"),
        ("leaderboard --over budget=2,4 --budget 3", "given twice"),
        ("leaderboard --metric speed", "unknown metric"),
        ("evaluate --agent exhaustive --env_id=BeamAlign3GPP-v0 --env.scenario=bm-case1", "needs first_probes"),
        ("evaluate --agent hold --env_id=BeamAlign3GPP-v0 --env.scenario=bm-case2", "one round"),
        ("evaluate --agent strongest --env_id=BeamAlign3GPP-v0 --env.scenario=bm-case1 --budget 8", "below the 16"),
        ("evaluate --agent neural-tracker --env_id=BeamAlign3GPP-v0", "line of elements"),
        ("evaluate --agent random --env_id=BeamAccess-v0 --env.channel=uma", "not supported in BeamAccess-v0"),
        ("inspect", "needs a file"),
        ("leaderboard --env.rounds=2", "each agent chooses"),
        ("leaderboard --runs nothing", "no finished result"),
        ("bench --env.slots=3", "does not apply"),
    ],
)
def test_a_mistake_gets_one_line(refused, words, cause):
    assert cause in refused(*words.split())


def test_flags_as_wandb_writes_them():
    env, options = read_flags(
        ["--lr=1e-05", "--env.speed_mps=20", "--norm=False", "--hidden=[64, 64]", "--env.traces=2024", "--x=None"]
    )
    assert env == {"speed_mps": 20, "traces": "2024"}
    assert options == {"lr": 1e-5, "norm": False, "hidden": [64, 64], "x": None}


def test_a_sweeps_null_means_the_default(cli):
    words = ["evaluate", "--agent=bayes-wide", "--episodes=4"]
    assert cli(*words, "--budget=None", "--checkpoint=None", "--env.slots=None") == cli(*words)


def test_help_lists_an_agents_options_and_the_settings(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--agent", "ppo", "--help"])
    assert {"--gamma=0.75", "--env.tx_power_dbm=15.0"} < set(capsys.readouterr().out.split())


def test_help_lists_the_flags_of_a_users_class(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--agent", "my_module:Learning", "--help"])
    assert "--beam=20" in capsys.readouterr().out.split()


def test_nested_settings_and_switches_as_the_wandb_agent_writes_them(cli):
    words = ["evaluate", "--agent=power-ratio", "--episodes=4"]
    plain = cli(*words, "--env.tx_power_dbm=20", "--validate", "--env.fixed_probes")
    assert (
        cli(*words, "--env={'tx_power_dbm': 20, 'fixed_probes': True}", "--validate=True", "--overwrite=False") == plain
    )
    assert "validation" not in cli(*words, "--validate=False")


def test_inspect_says_what_was_read_and_every_command_says_it_in_a_line(cli, capsys, site_file):
    read = cli("inspect", site_file, "--export", "powers.png")
    assert (read["pass_count"], read["splits"]) == (20, {"train": 14, "validation": 2, "test": 4, "left out": 0})
    assert Path("powers.png").read_bytes().startswith(b"\x89PNG")
    for words in (["evaluate", "--agent=random"], ["leaderboard", "--only"], ["train", "--agent=site-tracker"]):
        assert main([*words, f"--env.traces={site_file}"]) == 0
        assert f"{site_file.name}: " in capsys.readouterr().err


@pytest.mark.parametrize("source", ["--env.channel=beam_align.experiments.cli.bench:one_path", "--env.traces=site.npz"])
def test_a_users_channel_is_trained_on_evaluated_and_ranked_over_the_snr(cli, source):
    rng = np.random.default_rng(0)
    Recording(channels=[one_path(rng, make_settings()) for _ in range(20)]).save("site.npz")
    common = [source, "--episodes=4"]
    trained = cli("train", "--agent=cnn", "--steps=2", "--batch_size=2", "--out=run", "--env.element_snr_db=0", *common)
    assert cli("evaluate", "--checkpoint=run", *common)["gain"] == trained["gain"]
    board = cli("leaderboard", "--only", "--over", "env.element_snr_db=-10,0,10", "--export", "snr.svg", *common)
    best_beam_gain_db = [row["snr_db"] - row["over"] for row in board["rows"]]
    assert best_beam_gain_db == pytest.approx([best_beam_gain_db[0]] * 3, abs=0.01)
    assert 14 < best_beam_gain_db[0] < 10 * np.log10(64)
    assert "SNR per element (dB)" in Path("snr.svg").read_text()


def test_bench_can_run_the_cases_of_a_users_channel(tmp_path):
    from beam_align.experiments.cli.bench import _cases

    wanted = ("channel function", "element_snr_db, single", "subcarriers, single", "Recording of 50")
    steps = [set_up()() for name, set_up in _cases(True, tmp_path) if any(part in name for part in wanted)]
    assert steps == [10_240, 500, 400, 400, 400]


def test_help_imports_nothing_heavy():
    code = "import sys, beam_align.experiments.run; assert not {'torch', 'numba', 'wandb', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bench_finds_the_true_ratio_on_a_machine_that_slows_down(monkeypatch):
    from beam_align.experiments.cli import bench

    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)

    def work(steps):
        clock.now += 0.001 if clock.now < 1 else 0.002
        return steps

    monkeypatch.setattr(bench, "time", clock)
    assert bench.compare(lambda: work(30), lambda: work(10), 1)[1] == pytest.approx(3)


def test_bench_counts_real_steps(cli):
    from beam_align.experiments.cli.bench import batched, stable_baselines

    assert batched(3)() == stable_baselines(3)() == 30
    assert [row["case"] for row in cli("bench", "--seconds=0.01")["rows"]] == [
        "CartPole-v1",
        "single",
        "batch of 1,024",
    ]


@pytest.mark.parametrize(
    "words", [["leaderboard", "--only", "--episodes=2", "--export", "a.csv"], ["train", "--help"], ["--help"]]
)
def test_a_reader_that_leaves_early_causes_no_error(words):
    command = [sys.executable, "-m", "beam_align.experiments.run", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Broken" not in process.stderr.read()
    assert process.returncode == 0
    assert Path("a.csv").exists() == ("a.csv" in words)
