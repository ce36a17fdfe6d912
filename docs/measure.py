"""Measure the tables that need more than the package, into measured.json, from which `make docs` fills the pages.

python docs/measure.py deepsense FOLDER   the .npy files of DeepSense 6G
python docs/measure.py sweeps FOLDER      the MATLAB files of Dou et al.
python docs/measure.py rays FILE          the output of examples/sionna_street.py
python docs/measure.py speed FILE         the output of `beam-align bench --full --json`
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.experiments import Result, evaluate, train
from beam_align.experiments.scoring.intervals import Bootstrap
from beam_env import ACCESS

FILE = Path(__file__).with_name("measured.json")
TIMED_AGENTS = ("power-ratio", "bayes-tracker", "ca-lstm", "ppo", "neural-tracker", "learned-probes")
Tables = dict[str, list[list[str]]]


def _trained(agent: str, **keywords: Any) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        return train(agent, folder, **keywords)


def _interval(result: Result, metric: str) -> str:
    return f"{Bootstrap(result.units)([result.per_slot(metric)]).interval():.3f}"


def deepsense(folder: Path) -> Tables:
    """The loss on each scenario's held-out passes, in both tasks."""
    files = sorted(folder.glob("scenario*_unit1_pwr_60ghz*.npy"))
    names = [file.name.split("_")[0].removeprefix("scenario") for file in files]
    align = [["loss in dB on scenario", *names, "mean"]]
    for agent, budget, play in (
        ("random", None, evaluate), ("neighbour-search", 4, evaluate), ("rsrp-tracker", 4, _trained),
        ("site-tracker", 4, _trained), ("site-tracker", 2, _trained),
    ):  # fmt: skip
        losses = [play(agent, traces=file, budget=budget).metrics["loss_db"] for file in files]
        label = f"{agent} --budget {budget}" if budget else agent
        align.append([label, *(f"{loss:.2f}" for loss in (*losses, np.mean(losses)))])
    access = [["loss in dB (tries) on scenario", *names]]
    for agent in ("random", "hold", "neighbour-search", "brnn-lstm"):
        play, options = (_trained, {"steps": 300, "window": 10}) if agent == "brnn-lstm" else (evaluate, {})
        results = [play(agent, env_id=ACCESS, traces=file, **options) for file in files]
        access.append([agent, *(f"{r.metrics['loss_db']:.2f} ({r.metrics['probes_converged']:.1f})" for r in results)])
    access.append(["held-out passes", *(str(len(result.gain)) for result in results)])
    return {"deepsense": align, "deepsense_access": access}


def sweeps(folder: Path) -> Tables:
    """Agents with 16 probes on recorded sweeps."""
    agents = {"matched-filter": evaluate, "bayes-wide": evaluate, "ca-lstm": _trained, "neural-tracker": _trained}
    lines = [[name, _interval(play(name, traces=folder, budget=16), "gain_converged")] for name, play in agents.items()]
    return {"sweeps": [["agent", "G_N in slots 6 to 10"], *lines]}


def rays(file: Path) -> Tables:
    """The shipped weights on a scene that they were not trained on."""
    agents = ("neural-tracker", "bayes-tracker", "learned-probes", "ca-lstm")
    results = {name: evaluate(name, traces=file) for name in agents}
    lines = [[name, _interval(result, "reward"), _interval(result, "gain")] for name, result in results.items()]
    return {"rays": [["agent", "reward", "G_N"], *lines]}


def speed(file: Path) -> Tables:
    """The ratios to CartPole, by interface; and the agents' times."""
    rows = {row["case"]: row for row in json.loads(file.read_bytes())["rows"]}
    calls = [["case", "steps a second", "ratio to CartPole"]]
    settings = [["ratio to CartPole", "gym.make", "gym.make_vec, 256 rows"]]
    for case, row in rows.items():
        name, _, interface = case.rpartition(", ")
        if interface == "batch of 256" and f"{name}, single" in rows:
            settings.append([name, f"{rows[f'{name}, single']['ratio']:.2g}", f"{row['ratio']:.2g}"])
        elif not case.endswith((", single", " acts on 1", " acts on 256", " trains")):
            calls.append([case, f"{row['steps_per_s']:,.0f}", f"{row['ratio']:.2g}"])
    agents = [["agent", "ms for one decision", "µs a row in a batch of 256", "slots trained on a second"]]
    for name in (*TIMED_AGENTS, "rsrp-mlp", "rsrp-tracker"):
        one, many = (rows[f"{name} acts on {count}"]["steps_per_s"] for count in (1, 256))
        training = rows.get(f"{name} trains", {}).get("steps_per_s")
        agents.append([name, f"{1e3 / one:.2f}", f"{1e6 / many:.1f}", f"{training:,.0f}" if training else ""])
    return {"speed_calls": calls, "speed_settings": settings, "speed_agents": agents}


if __name__ == "__main__":
    measured = {"deepsense": deepsense, "sweeps": sweeps, "rays": rays, "speed": speed}[sys.argv[1]](Path(sys.argv[2]))
    kept = json.loads(FILE.read_bytes()) if FILE.exists() else {}
    FILE.write_text(json.dumps(kept | measured, indent=1) + "\n")
