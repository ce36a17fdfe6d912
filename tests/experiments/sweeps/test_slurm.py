"""Slurm's limits, on a stand-in for sbatch, srun, sacct and scontrol that runs the jobs here."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

from beam_align.experiments.sweeps import slurm
from beam_env import Recording

STAND_IN = f"""#!{sys.executable}
import os, re, signal, subprocess, sys, time
from pathlib import Path

command, here = Path(sys.argv[0]).name, Path(sys.argv[0]).parent
if command == "scontrol":
    (here / "requeued").touch()
if command == "srun":
    os.execv(sys.executable, sys.argv[sys.argv.index("-u") - 1 :])
if command == "sbatch":
    script = Path(sys.argv[-1]).read_text()
    array = re.search(r"--array=0-(\\d+)", script)
    size = int(array[1]) + 1 if array else 1
    if size > int(os.environ["MAX_ARRAY_SIZE"]):
        sys.exit("sbatch: error: Invalid job array specification")
    number = str(100 + len(list(here.glob("array-*"))))
    (here / f"array-{{number}}").write_text(str(size))
    print("Submitted batch job", number, flush=True)
    if os.fork():
        sys.exit()
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    for task in range(size):
        ids = {{"SLURM_JOB_ID": number}}
        ids |= ({{"SLURM_ARRAY_JOB_ID": number, "SLURM_ARRAY_TASK_ID": str(task)}} if array else {{}})
        while True:
            words, quiet = ["bash", "-c", script.replace("\\nsrun ", "\\nexec srun ")], subprocess.DEVNULL
            job = subprocess.Popen(words, env=os.environ | ids, stdout=quiet, stderr=quiet)
            while job.poll() is None:
                if Path("slow").exists():  # the trial's time is nearly up
                    Path("slow").unlink()
                    job.send_signal(signal.SIGUSR2)
                time.sleep(0.02)
            if not (here / "requeued").exists():
                break
            (here / "requeued").unlink()
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    for name in ("sbatch", "srun", "sacct", "scontrol"):
        (folder / name).write_text(STAND_IN)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MAX_ARRAY_SIZE", "2")
    return folder


def test_a_large_sweep_goes_as_several_arrays(cluster, monkeypatch, cli):
    assert slurm.MOST_IN_AN_ARRAY <= 1_001
    monkeypatch.setattr(slurm, "MOST_IN_AN_ARRAY", 2)
    Path("a.yaml").write_text("method: grid\nparameters: {agent: {value: random}, episodes: {values: [1, 2, 3]}}")
    assert len(cli("sweep", "a.yaml", "--slurm")["trials"]) == 3
    assert [path.read_text() for path in sorted(cluster.glob("array-*"))] == ["2", "1"]


CHANNEL = """
import numpy as np

def one_path(rng, settings):
    return np.exp(-1j * np.pi * np.full((10, 1), rng.uniform(-1, 1)) * np.arange(64))
"""


@pytest.mark.parametrize("where", ["--jobs=1", "--slurm"])
@pytest.mark.parametrize("source", ["env.channel: {value: 'swept_channel:one_path'}", "env.traces: {value: site.npz}"])
def test_trials_find_a_users_channel_in_their_own_processes(cluster, cli, source, where):
    Path("swept_channel.py").write_text(CHANNEL)
    Recording(channels=np.exp(1j * np.random.default_rng(0).random((20, 1, 1)) * np.arange(64))).save("site.npz")
    shared = "agent: {value: matched-filter}, episodes: {value: 4}, env.element_snr_db: {values: [-30, 10]}"
    Path("a.yaml").write_text(f"method: grid\nparameters: {{{shared}, {source}}}")
    weak, strong = (trial["test"] for trial in cli("sweep", "a.yaml", where)["trials"])
    assert strong["snr_db"] > weak["snr_db"] + 39


SLOW = """
import time
from pathlib import Path
import numpy as np
from beam_align.agents import learner

class Slow:
    def initial_state(self, batch): pass
    def act(self, obs, state): return np.zeros((len(obs), 17)), state
    def weights(self): return {"none": np.zeros(1)}
    def load(self, weights): pass

    def train(self, run):
        learner.SAVE_EVERY_S = 0
        if run.resume()[0] == 0:
            run.save_progress(7, self.weights)
            Path("slow").touch()
            time.sleep(60)
        run.report(8, 8, loss=run.resume()[0])
"""


def test_a_trial_that_times_out_resumes(cluster, cli):
    Path("slow_agent.py").write_text(SLOW)
    Path("a.yaml").write_text("method: grid\nparameters: {agent: {value: 'slow_agent:Slow'}, episodes: {value: 2}}")
    (trial,) = cli("sweep", "a.yaml", "--slurm", "--minutes=1")["trials"]
    assert cli("evaluate", "--checkpoint", trial["folder"], "--episodes=1")["training"]["losses"] == [[8, 7]]
