"""The plots of the two papers, drawn from our results with the published ones beside them; and our own."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from beam_align.agents.play import play
from beam_align.experiments.replication import studies
from beam_align.experiments.replication.findings import Findings
from beam_align.experiments.replication.published import MA_ET_AL, QUOTED_ACCESS, published_gain
from beam_align.experiments.report.plots import COLOURS, GREY, add_to_legend, curve, line_style, new_plot
from beam_align.experiments.runs.loading import load_agent
from beam_align.experiments.scoring.metrics import METRICS
from beam_env import ACCESS, codebook
from beam_env.vector import make_batch

FULL_SWEEP = ("ca-lstm", "cnn-lstm", "cnn", "sampled-dnn", "posterior-matching", "power-ratio", "matched-filter")
SLOTS = np.arange(1, 11)
CONVERGED_GAIN = "$G_N$ in slots 6 to 10"
HOLLOW: dict[str, Any] = {"mfc": "none", "lw": 0.5, "mew": 0.6, "markersize": 4.5}


def _with_published(x_label: str, y_label: str, x: Any, curves: dict[str, tuple[Any, Any]]) -> Axes:
    """Plot our curve for each agent. The published curve, if there is one, is thin with hollow markers."""
    with new_plot(x_label, y_label) as axes:
        for number, (name, (ours, theirs)) in enumerate(curves.items()):
            curve(axes, x, ours, name, line_style(number))
            if theirs is not None:
                axes.plot(x, theirs, **line_style(number) | HOLLOW)
        add_to_legend(axes.plot([], [], "o-", color=GREY, **HOLLOW)[0], "hollow: Ma et al.")
        axes.set_xticks(x)
    return axes


def _by_slot(findings: Findings, names: Sequence[str]) -> Axes:
    curves = {}
    for name in names:
        level = published_gain(name)
        theirs = MA_ET_AL["by_slot"].get(name, level and np.full(len(SLOTS), level))
        curves[name] = np.mean([result.metrics["gain_by_slot"] for result in findings.seeds(name)], 0), theirs
    return _with_published("Slot", "$G_N$", SLOTS, curves)


def _distribution(findings: Findings) -> Axes:
    with new_plot(CONVERGED_GAIN, "Share of slots at or below") as axes:
        levels = np.linspace(0, 0.999, 201)
        for number, name in enumerate(FULL_SWEEP):
            gains = np.sort(np.array([result.per_slot("gain_converged") for result in findings.seeds(name)]), axis=None)
            shares = np.searchsorted(gains, levels, "right") / len(gains)
            curve(axes, levels, shares, name, line_style(number) | {"markevery": (10 + 5 * number, 40)})
    return axes


def _means(findings: Findings, names: list[str], metric: str = "gain_converged") -> list[float | None]:
    return [findings.mean(name, metric) if name in findings.results else None for name in names]


def _by_power(findings: Findings) -> Axes:
    published = MA_ET_AL["by_tx_power"]
    curves = {
        name: (_means(findings, [findings.at_power(name, dbm) for dbm in published["dbm"]]), published.get(name))
        for name in FULL_SWEEP
    }
    return _with_published("Transmit power (dBm)", CONVERGED_GAIN, published["dbm"], curves)


def _by_budget(findings: Findings) -> Axes:
    published = MA_ET_AL["by_probes_per_slot"]
    curves = {
        name: (_means(findings, [name if k == 7 else f"{name}.K{k}" for k in published["K"]]), published.get(name))
        for name in ("ca-lstm-enhanced-onc", *studies.ADAPTIVE[::2])
    }
    return _with_published("Wide beams per slot, $K$", CONVERGED_GAIN, published["K"], curves)


def _by_probes(findings: Findings) -> Axes:
    """One curve for each leading agent."""
    leaders = {
        findings.studies[name].row: [f"{name}.K{k}" for k in studies.TRACKER_BUDGETS[name]]
        for name in ("neural-tracker", "bayes-tracker", "neural-tracker-wide")
    }
    leaders["learned-probes"] = ["learned-probes.K4", "learned-probes.K8", "learned-probes"]
    adaptive = "ca-lstm-enhanced-onc"
    leaders["ca-lstm, adaptive below 16"] = [*(f"{adaptive}.K{k}" for k in studies.OTHER_BUDGETS), adaptive, "ca-lstm"]
    published = MA_ET_AL["by_probes_per_slot"]
    with new_plot("Probes per slot", CONVERGED_GAIN) as axes:
        for number, (label, names) in enumerate(leaders.items()):
            bounds = np.array([findings.draws(name).interval()[1:] for name in names]).T
            probes, gains = _means(findings, names, "probes_converged"), _means(findings, names)
            curve(axes, probes, gains, str(label), line_style(number), list(bounds))
        theirs = [*published["cnn-lstm-enhanced-onc"], published_gain("cnn-lstm")]
        style = {"color": GREY, "marker": "o", "ls": ""} | HOLLOW
        curve(axes, [*published["K"], 16], theirs, "Ma et al., published", style)
        axes.set_xscale("log")
        axes.set_xticks([2, 3, 4, 6, 8, 12, 16], ["2", "3", "4", "6", "8", "12", "16"])
        axes.xaxis.set_minor_locator(NullLocator())
    return axes


def _patterns(checkpoint: Path | None) -> Axes:
    """The wide beams above the learned ones: a row for each beam, its gain over the angles."""
    settings = load_agent("learned-probes", checkpoint).settings
    sines = np.sin(np.radians(np.linspace(-90, 90, 721)))
    learned, wide = (np.abs(codebook.patterns(settings, sines, name).T) ** 2 for name in (None, "wide"))
    rows = np.vstack([learned, np.full((1, len(sines)), np.nan), wide])
    gain_db = 10 * np.log10(rows + 1e-9)
    with new_plot("Angle (degrees)", "", 2.6) as axes:
        extent = (-90, 90, -0.5, len(rows) - 0.5)
        image = axes.imshow(gain_db, "viridis", aspect="auto", origin="lower", interpolation="nearest", extent=extent)
        image.set_clim(-8, 12)
        axes.figure.colorbar(image, label="Gain (dB)")
        middles = [len(learned) / 2, len(rows) - len(wide) / 2]
        axes.set_yticks(middles, ["learned beams", "wide beams"], rotation=90, va="center")
        axes.set_xticks(range(-90, 91, 45))
        axes.grid(False)
    return axes


def _prediction(checkpoint: Path | None) -> Axes:
    loaded = load_agent("brnn-lstm", checkpoint, ACCESS, {"split": "test"})
    settings, first = loaded.settings, loaded.settings.warmup_slots
    episode = play(make_batch(settings, 1), loaded.agent, 0, np.arange(1), True)
    steps = [step for step in episode if step.scored[0]][first:]
    slots = first + 1 + np.arange(len(steps))
    with new_plot("Slot", "Beam") as axes:
        curve(axes, slots, [step.labels.argmax() for step in steps], "best beam", {"color": COLOURS[0], "lw": 0.8})
        guesses = [(step.state["guess"][0, 1] + 0.5) % settings.num_narrow - 0.5 for step in steps]
        curve(axes, slots, guesses, "prediction", {"color": COLOURS[1], "ls": "", "marker": ".", "markersize": 3})
    return axes


def _loss(findings: Findings) -> Axes:
    with new_plot("Optimiser step", "Validation loss (beams$^2$)") as axes:
        labels = {"brnn-lstm-access": "final states", "brnn-lstm-access.last": "last position"}
        for number, (name, label) in enumerate(labels.items()):
            steps, losses = np.transpose(findings.results[name].facts["training"]["validation_losses"])
            curve(axes, steps, losses, label, line_style(number) | {"markersize": 2.5})
        axes.set_ylim(bottom=0)
    return axes


def _access_bars(findings: Findings, metric: str, column: int) -> Axes:
    ours = {}
    for name in ("brnn-lstm", *studies.ACCESS_SEARCHES[::-1]):
        metrics = findings.results[f"{name}-access"].metrics
        ours[f"{name} ({metrics['loss_db']:.2f} dB)"] = metrics[metric]
    quoted = {name: values[column] for name, values in QUOTED_ACCESS.items()}
    groups = [(ours, COLOURS[0], "ours, with its loss"), (quoted, "#c3c9d1", "quoted by the paper")]
    with new_plot(METRICS[metric].label, "", 2.8) as axes:
        for values, colour, legend in groups:
            bars = axes.barh(list(values), list(values.values()), color=colour)
            add_to_legend(bars, legend)
            axes.bar_label(bars, [f"{v:,.0f}" if v > 100 else f"{v:.3g}" for v in values.values()], padding=2, size=7)
        axes.set_xscale("log")
        axes.margins(x=0.22, y=0.02)
        axes.tick_params("y", labelsize=8)
        axes.invert_yaxis()
    return axes


def draw_all(findings: Findings, folders: dict[str, Path]) -> Iterator[tuple[str, Axes]]:
    """Every plot, with the name of its file. `folders` holds the weights that were trained now, if any were."""
    yield "attention-figure-7", _by_slot(findings, FULL_SWEEP)
    yield "attention-figure-8", _distribution(findings)
    yield "attention-figure-9", _by_slot(findings, [*studies.ADAPTIVE[:4], "cnn-lstm"])
    yield "attention-figure-10", _by_slot(findings, [*studies.ADAPTIVE[4:], "cnn-lstm"])
    yield "gain-against-power", _by_power(findings)
    yield "gain-against-k", _by_budget(findings)
    yield "gain-against-probes", _by_probes(findings)
    yield "learned-probes", _patterns(folders.get("learned-probes"))
    yield "brnn-figure-4", _prediction(folders.get("brnn-lstm-access"))
    yield "brnn-figure-5", _loss(findings)
    yield "brnn-figure-6", _access_bars(findings, "access_time_ms", 0)
    yield "brnn-figure-7", _access_bars(findings, "energy_uj", 1)
