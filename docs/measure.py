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
        align.append(
            [agent + f" --budget {budget}" * bool(budget), *(f"{loss:.2f}" for loss in (*losses, np.mean(losses)))]
        )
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
    """The shipped weights on a scene that they have not seen."""
    results = {
        name: evaluate(name, traces=file) for name in ("neural-tracker", "bayes-tracker", "learned-probes", "ca-lstm")
    }
    lines = [[name, _interval(result, "reward"), _interval(result, "gain")] for name, result in results.items()]
    return {"rays": [["agent", "reward", "G_N"], *lines]}


def speed(file: Path) -> Tables:
    """The ratios to CartPole, by interface; and the agents' times."""
    rows = {row["case"]: row for row in json.loads(file.read_bytes())["rows"]}
    variants = [name.removesuffix(", single") for name in rows if name.endswith(", single")]
    paired = {f"{name}, {size}" for name in variants for size in ("single", "batch of 256")}
    agents = [name.removesuffix(" acts on 1") for name in rows if name.endswith(" acts on 1")]
    others = [name for name in rows if name not in paired and not name.startswith(tuple(agents))]
    shown = (
        "power-ratio",
        "bayes-tracker",
        "ca-lstm",
        "ppo",
        "neural-tracker",
        "learned-probes",
        "rsrp-mlp",
        "rsrp-tracker",
    )

    def times(name: str) -> list[str]:
        one, many, training = (
            rows.get(f"{name} {what}", {}).get("steps_per_s") for what in ("acts on 1", "acts on 256", "trains")
        )
        return [name, f"{1e3 / one:.2f}", f"{1e6 / many:.1f}", f"{training:,.0f}" if training else ""]

    return {
        "speed_calls": [
            ["case", "steps a second", "ratio to CartPole"],
            *([name, f"{rows[name]['steps_per_s']:,.0f}", f"{rows[name]['ratio']:.2g}"] for name in others),
        ],
        "speed_settings": [
            ["ratio to CartPole", "gym.make", "gym.make_vec, 256 rows"],
            *(
                [name, *(f"{rows[f'{name}, {size}']['ratio']:.2g}" for size in ("single", "batch of 256"))]
                for name in variants
            ),
        ],
        "speed_agents": [
            ["agent", "ms for one decision", "µs a row in a batch of 256", "slots trained on a second"],
            *map(times, shown),
        ],
    }


if __name__ == "__main__":
    measured = {"deepsense": deepsense, "sweeps": sweeps, "rays": rays, "speed": speed}[sys.argv[1]](Path(sys.argv[2]))
    kept = json.loads(FILE.read_bytes()) if FILE.exists() else {}
    FILE.write_text(json.dumps(kept | measured, indent=1) + "\n")
