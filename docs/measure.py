"""Measure the tables that need more than the package, into measured.json, from which `make docs` fills the pages.

python docs/measure.py deepsense FOLDER   the .npy files of DeepSense 6G
python docs/measure.py position FOLDER    the same, with the vehicle's position (half an hour on one core)
python docs/measure.py curve FOLDER       G_N against the position's error; its runs are kept in this folder, and reused
python docs/measure.py design FOLDER      the agents of BeamDesign-v0; their runs are kept in this folder, and reused
python docs/measure.py calibration .      3GPP's large-scale calibration; it takes no input
python docs/measure.py sweeps FOLDER      the MATLAB files of Dou et al.
python docs/measure.py rays FILE          the output of examples/sionna_street.py
python docs/measure.py speed FILE         the output of `beam-align bench --full --json`
"""

import json
import re
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.experiments import Result, evaluate, leaderboard, load_result, train
from beam_align.experiments.report import plots
from beam_align.experiments.scoring.intervals import Bootstrap
from beam_align.experiments.scoring.metrics import METRICS
from beam_env import ACCESS, ALIGN_3GPP, DESIGN, Recording, dataset, make_settings

FILE = Path(__file__).with_name("measured.json")
TIMED_CASES = (
    r"CartPole-v1|single|.*batch of 1,024|Stable-Baselines3, 1,024|(dataset|evaluate) of 20,000 episodes"
    r"|dense-urban, batch of 256|Sionna.*|.* on 500 episodes"
)
TIMED_AGENTS = ("power-ratio", "bayes-tracker", "ca-lstm", "ppo", "neural-tracker", "learned-probes")
FIGURES = FILE.with_name("figures")
MEASUREMENTS = (2, 4, 8, 12, 16)
ONE_SLOT_STEPS = {"active-lstm": 4_000, "design-tracker": 400}
ANALOGUE = {"env_id": DESIGN, "constant_modulus": True, "init_from": "shipped", "steps": 600, "lr": 1e-3}
SPLITS = {"position-knn": 5, "position-mlp": 5, "rsrp-tracker": 2}  # how many values of split_seed each is trained on
POSITION_ERRORS_M = (0, 0.5, 1, 2, 3, 5, 7, 10)
# On DeepSense 1, 2, 3, 5 and 8: Morais et al., "Position Aided 60 GHz Beam Prediction Using Real-World Datasets".
MORAIS_TOP1 = {
    "position-knn": (0.495, 0.458, 0.289, 0.452, 0.401),
    "position-mlp": (0.556, 0.489, 0.311, 0.431, 0.437),
}
PERCENTILES = (5, 25, 50, 75, 95)
# The medians of the companies' curves in 3GPP's R1-165974, in dB: the coupling gain, and the geometry SIR.
CALIBRATION = {
    ("uma", 6): ((-150.1, -133.5, -119.9, -105.8, -86.0), (-1.0, 3.0, 8.6, 16.4, 25.6)),
    ("uma", 30): ((-171.8, -154.1, -139.6, -122.9, -101.7), (-0.9, 3.0, 8.6, 16.4, 25.6)),
    ("umi", 6): ((-141.9, -125.0, -111.5, -95.7, -74.7), (-1.7, 2.1, 7.4, 15.0, 24.9)),
    ("umi", 30): ((-164.2, -146.3, -131.6, -113.2, -89.2), (-1.6, 2.2, 7.5, 15.1, 25.0)),
}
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


def _on_site(agent: str, file: Path, by_row: bool, keywords: dict[str, Any]) -> list[float]:
    """Top-1 and the loss of an agent that is trained on one site. By row, each slot is an episode of its own."""
    traces: Any = file
    if by_row:
        site = make_settings(traces=file, context=True).source.recording
        traces = Recording(powers=site.values, unit="linear", axes="episode beam", context=site.context)
    result = _trained(agent, traces=traces, device="cpu", **keywords)
    return [result.metrics["top1"], result.metrics["loss_db"]]


def position(folder: Path) -> Tables:
    """What the position is worth on each DeepSense scenario, in the mean over several splits."""
    files = sorted(folder.glob("scenario*_unit1_pwr_60ghz*.npy"))
    names = [file.name.split("_")[0].removeprefix("scenario") for file in files]
    cases = {
        f"{agent}, by {'row' if by_row else 'pass'}": (agent, by_row, {"context": True})
        for by_row in (False, True)
        for agent in MORAIS_TOP1
    }
    for context in (False, True):
        label = f"rsrp-tracker --budget 2, {'with' if context else 'without'} the position"
        cases[label] = "rsrp-tracker", False, {"context": context, "budget": 2}
    with ProcessPoolExecutor() as pool:
        started = {
            label: [
                [
                    pool.submit(_on_site, agent, file, by_row, keywords | {"split_seed": seed})
                    for seed in range(SPLITS[agent])
                ]
                for file in files
            ]
            for label, (agent, by_row, keywords) in cases.items()
        }
        means = {
            label: np.mean([[run.result() for run in site] for site in runs], 1) for label, runs in started.items()
        }
    alone, tracked = [["Top-1 (loss in dB) on scenario", *names, "mean"]], [["loss in dB on scenario", *names, "mean"]]
    for label, by_site in means.items():
        by_site = [*by_site, by_site.mean(0)]
        if label.startswith("position"):
            alone.append([label, *(f"{top1:.3f} ({loss:.2f})" for top1, loss in by_site)])
        else:
            tracked.append([label, *(f"{loss:.3f}" for _, loss in by_site)])
    for agent, published in MORAIS_TOP1.items():
        alone.append(
            [f"{agent}, by row, in Morais et al.", *(f"{top1:.3f}" for top1 in (*published, np.mean(published)))]
        )
    return {"position_alone": alone, "position_tracked": tracked}


def _kept(agent: str, folder: Path, keywords: dict[str, Any]) -> Result:
    """The result of a run in this folder. It is trained unless it is there."""
    return load_result(folder) if (folder / "result.json").exists() else train(agent, folder, device="cpu", **keywords)


def _curves(
    x: Sequence[float], results: dict[str, list[Result]], metric: str, x_label: str, name: str
) -> list[list[str]]:
    """Draw a metric with its intervals into the figure of this name, and return a table's lines."""
    lines = []
    with plots.new_plot(x_label, METRICS[metric].label) as axes:
        for number, (label, points) in enumerate(results.items()):
            intervals = [Bootstrap(one.units)([one.per_slot(metric)]).interval() for one in points]
            means, *bounds = zip(*intervals, strict=True)
            plots.curve(axes, x, means, label, plots.line_style(number), bounds)
            lines.append([label, *(f"{mean:.3f}" for mean in means)])
        axes.set_xticks(x)
    plots.save(axes, FIGURES / f"{name}.png")
    return lines


def curve(runs: Path) -> Tables:
    """G_N from the position alone, trained for each error, beside one sweep of the 16 wide beams."""
    with ProcessPoolExecutor() as pool:
        started = {
            agent: [
                pool.submit(_kept, agent, runs / f"{agent}-{error}", {"context": True, "position_noise_m": error})
                for error in POSITION_ERRORS_M
            ]
            for agent in MORAIS_TOP1
        }
        results = {agent: [run.result() for run in points] for agent, points in started.items()}
    for agent in ("matched-filter", "ca-lstm"):
        results[f"{agent}, 16 probes"] = [evaluate(agent)] * len(POSITION_ERRORS_M)
    lines = _curves(
        POSITION_ERRORS_M, results, "gain", "Position error per coordinate (m)", "gain-against-position-error"
    )
    return {"position_curve": [["G_N with an error of", *(f"{error:g} m" for error in POSITION_ERRORS_M)], *lines]}


def _one_slot(measurements: int) -> dict[str, Any]:
    probing = {"num_first_probes": 0, "max_probes": 1, "rounds": measurements + 1}
    return {"env_id": DESIGN, "slots": 1, "tx_power_dbm": 30, **probing}


def design(runs: Path) -> Tables:
    """Designing agents beside the codebook trackers, and against the number of measurements in one slot."""
    with ProcessPoolExecutor() as pool:
        lstm = pool.submit(_kept, "active-lstm", runs / "active-lstm", {"env_id": DESIGN})
        analogue = pool.submit(_kept, "design-tracker", runs / "analogue", ANALOGUE)
        started = {
            agent: [
                pool.submit(_kept, agent, runs / f"{agent}-{n}", _one_slot(n) | {"steps": steps}) for n in MEASUREMENTS
            ]
            for agent, steps in ONE_SLOT_STEPS.items()
        }
        results = {"omp": [evaluate("omp", **_one_slot(n)) for n in MEASUREMENTS]}
        results |= {agent: [run.result() for run in points] for agent, points in started.items()}
    one_slot = _curves(MEASUREMENTS, results, "mrt_gain", "Measurements", "mrt-against-measurements")
    entries = {"design-tracker": "design-tracker", "active-lstm": lstm.result(), "omp": "omp"}
    entries["design-tracker --budget 2"] = {"agent": "design-tracker", "budget": 2}
    for agent, beams in product(("neural-tracker", "bayes-tracker"), (256, 64)):
        entries[f"{agent}, {beams} beams"] = {"agent": agent, "narrow_beams": beams}
    entries["neural-tracker --budget 2, 256 beams"] = {"agent": "neural-tracker", "narrow_beams": 256, "budget": 2}
    standings = [["agent", "reward", "behind", "mrt_gain", "probes"]]
    for row in leaderboard(entries, DESIGN, episodes=4_096).rows[1:]:
        reward, behind = (
            f"{row[key]:.3f} [{row[f'{key}_low']:.3f}, {row[f'{key}_high']:.3f}]" for key in ("reward", "behind")
        )
        standings.append(
            [row["label"], reward, behind if row["behind"] else "", f"{row['mrt_gain']:.3f}", f"{row['probes']:.1f}"]
        )
    tuned = analogue.result()
    label = f"design-tracker with constant_modulus, fine-tuned for {ANALOGUE['steps']} steps"
    standings.append(
        [label, _interval(tuned, "reward"), "", f"{tuned.mean('mrt_gain'):.3f}", f"{tuned.mean('probes'):.1f}"]
    )
    return {
        "design_standings": standings,
        "design_one_slot": [["mrt_gain with measurements", *map(str, MEASUREMENTS)], *one_slot],
    }


def calibration(_: Path) -> Tables:
    """Our distributions over 100,000 users, beside 3GPP's percentiles."""
    truths = {
        (channel, ghz): dataset(ALIGN_3GPP, 100_000, scenario="calibration", channel=channel, carrier_ghz=ghz).truth
        for channel, ghz in CALIBRATION
    }
    lines = [["ours (3GPP's), in dB", *(f"{percent}%" for percent in PERCENTILES)]]
    shares = np.linspace(0.002, 0.998, 250)
    for part, (key, label) in enumerate(
        {"coupling_gain_db": "Coupling gain", "geometry_sir_db": "Geometry SIR"}.items()
    ):
        with plots.new_plot(f"{label} (dB)", "CDF") as axes:
            for number, ((channel, ghz), published) in enumerate(CALIBRATION.items()):
                name, values, style = f"UM{channel[2]}, {ghz} GHz", truths[channel, ghz][key], plots.line_style(number)
                plots.add_to_legend(axes.plot(np.quantile(values, shares), shares, **style | {"marker": ""})[0], name)
                axes.plot(published[part], np.divide(PERCENTILES, 100), **style | {"ls": ""})
                cells = zip(np.percentile(values, PERCENTILES), published[part], strict=True)
                lines.append([f"{label}, {name}", *(f"{ours:.1f} ({theirs})" for ours, theirs in cells)])
        plots.save(axes, FIGURES / f"{label.lower().replace(' ', '-')}.png")
    return {"large_scale": lines}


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
    """The ratios to CartPole of the main cases, and the agents' times."""
    rows = {row["case"]: row for row in json.loads(file.read_bytes())["rows"]}
    calls = [["case", "steps a second", "ratio to CartPole"]]
    for case, row in rows.items():
        if re.fullmatch(TIMED_CASES, case):
            calls.append([case, f"{row['steps_per_s']:,.0f}", f"{row['ratio']:.2g}"])
    agents = [["agent", "ms for one decision", "µs a row in a batch of 256", "slots trained on a second"]]
    for name in (*TIMED_AGENTS, "rsrp-mlp", "rsrp-tracker"):
        one, many = (rows[f"{name} acts on {count}"]["steps_per_s"] for count in (1, 256))
        training = rows.get(f"{name} trains", {}).get("steps_per_s")
        agents.append([name, f"{1e3 / one:.2f}", f"{1e6 / many:.1f}", f"{training:,.0f}" if training else ""])
    return {"speed_calls": calls, "speed_agents": agents}


if __name__ == "__main__":
    makers = {maker.__name__: maker for maker in (deepsense, position, curve, design, calibration, sweeps, rays, speed)}
    measured = makers[sys.argv[1]](Path(sys.argv[2]))
    kept = json.loads(FILE.read_bytes()) if FILE.exists() else {}
    FILE.write_text(json.dumps(kept | measured, indent=1) + "\n")
