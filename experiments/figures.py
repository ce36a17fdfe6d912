"""The figures of the two papers, drawn from our results with the published figures over them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from beam_align.agents.play import play
from beam_align.experiments import studies
from beam_align.experiments.findings import Findings
from beam_align.experiments.plots import gain_against_probes, new_plot
from beam_align.experiments.published import MA_ET_AL, QUOTED_ACCESS, published_gain
from beam_align.experiments.registry import enter
from beam_env import ACCESS
from beam_env.vector import make_batch

COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
FULL_SWEEP = ("ca-lstm", "cnn-lstm", "cnn", "sampled-dnn", "posterior-matching", "power-ratio", "matched-filter")
SLOTS = np.arange(1, 11)
WIDE = (8.6, 4.4)
CONVERGED_GAIN = "$G_N$ in slots 6 to 10"


def _legend(axes: Axes) -> None:
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)


def _lines(axes: Axes, x: Any, curves: dict[str, tuple[Any, Any]]) -> None:
    """Our curve of each agent, and the published one unless that is None."""
    for colour, (name, (ours, theirs)) in zip(COLOURS, curves.items(), strict=False):
        axes.plot(x, ours, "o-", color=colour, label=name, markersize=3.5)
        if theirs is not None:
            axes.plot(x, theirs, "x--", color=colour, linewidth=1, markersize=4)
    axes.plot([], [], "x--", color="grey", linewidth=1, label="Ma et al. (no attention)")
    axes.set_xticks(x)
    _legend(axes)


def _by_slot(findings: Findings, title: str, names: Sequence[str]) -> Figure:
    figure, axes = new_plot("slot", "$G_N$", title, WIDE)
    curves = {}
    for name in names:
        level = published_gain(name)
        theirs = MA_ET_AL["by_slot"].get(name, level and np.full(len(SLOTS), level))
        curves[name] = np.mean([result.by_slot("gain") for result in findings.seeds(name)], 0), theirs
    _lines(axes, SLOTS, curves)
    return figure


def _distribution(findings: Findings) -> Figure:
    figure, axes = new_plot(CONVERGED_GAIN, "share of slots at or below", "Figure 8: distribution of the gain", WIDE)
    levels = np.linspace(0, 1, 201)
    for colour, name in zip(COLOURS, FULL_SWEEP, strict=True):
        gains = np.sort([result.per_slot("gain_converged") for result in findings.seeds(name)], axis=None)
        axes.plot(levels, np.searchsorted(gains, levels, "right") / len(gains), color=colour, label=name)
    _legend(axes)
    return figure


def _mean_gains(findings: Findings, names: list[str]) -> list[float]:
    """The converged gain of each study, with a gap where there is no such study."""
    return [findings.mean(name) if name in findings.results else np.nan for name in names]


def _by_power(findings: Findings) -> Figure:
    figure, axes = new_plot(
        "transmit power in dBm", CONVERGED_GAIN, "Gain against power (ca-lstm is fine-tuned from 15 dBm)", WIDE
    )
    published, curves = MA_ET_AL["by_tx_power"], {}
    for name in FULL_SWEEP:
        keys = [findings.at_power(name, dbm) for dbm in published["dbm"]]
        curves[name] = _mean_gains(findings, keys), published.get(name)
    _lines(axes, published["dbm"], curves)
    return figure


def _by_budget(findings: Findings) -> Figure:
    figure, axes = new_plot(
        "wide beams a slot, K", CONVERGED_GAIN, "Gain against K (ours is fine-tuned from K = 7)", WIDE
    )
    published, curves = MA_ET_AL["by_probes_per_slot"], {}
    for name in ("ca-lstm-enhanced-onc", *studies.ADAPTIVE[::2]):
        keys = [name if budget == 7 else f"{name}.K{budget}" for budget in published["K"]]
        curves[name] = _mean_gains(findings, keys), published.get(name)
    _lines(axes, published["K"], curves)
    return figure


def _prediction(checkpoint: Path | None) -> Figure:
    entrant = enter("brnn-lstm", checkpoint, ACCESS, {"split": "test"}, {})
    steps = [
        step for step in play(make_batch(entrant.settings, 1), entrant.agent, 0, np.arange(1), True) if step.scored[0]
    ]
    first = entrant.settings.warmup_slots
    slots, steps = np.arange(first, len(steps)) + 1, steps[first:]
    figure, axes = new_plot("slot", "beam", "Figure 4: brnn-lstm in Mode II, on the first test episode", WIDE)
    axes.plot(slots, [np.argmax(np.asarray(step.labels)) for step in steps], color=COLOURS[1], label="best beam")
    guesses = [(step.state["guess"][0] + 0.5) % entrant.settings.narrow_beams - 0.5 for step in steps]
    axes.plot(slots, guesses, ".", color=COLOURS[0], label="prediction")
    _legend(axes)
    return figure


def _loss(findings: Findings) -> Figure:
    figure, axes = new_plot("optimiser step", "squared error in beams$^2$", "Figure 5: training loss of brnn-lstm")
    axes.plot(*np.transpose(findings.results["brnn-lstm-access"].facts["training"]["losses"]), color=COLOURS[0])
    axes.set_ylim(bottom=0)
    return figure


def _access_bars(findings: Findings, title: str, label: str, key: str, column: int) -> Figure:
    figure, axes = new_plot(label, "", title, WIDE)
    ours = {
        name: findings.results[f"{name}-access"].summary() for name in ("brnn-lstm", *studies.ACCESS_SEARCHES[::-1])
    }
    for names, values, colour, legend in (
        ([f"{name} (loss {figures['loss_db']:.2f} dB)" for name, figures in ours.items()],
         [figures[key] for figures in ours.values()], COLOURS[1], "ours"),
        ([f"{name} (quoted)" for name in QUOTED_ACCESS],
         [quoted[column] for quoted in QUOTED_ACCESS.values()], "#b8bfc9", "quoted by the paper"),
    ):  # fmt: skip
        bars = axes.barh(names, values, color=colour, label=legend)
        axes.bar_label(
            bars, [f"{value:,.0f}" if value > 100 else f"{value:.3g}" for value in values], padding=3, size=8
        )
    axes.set_xscale("log")
    axes.margins(x=0.12)
    axes.invert_yaxis()
    _legend(axes)
    return figure


def draw_all(findings: Findings, access_checkpoint: Path | None) -> Iterator[tuple[str, Figure]]:
    """Every figure, with the name of its file."""
    yield "attention-figure-7", _by_slot(findings, "Figure 7: gain over the slots, with 16 measurements", FULL_SWEEP)
    yield "attention-figure-8", _distribution(findings)
    yield (
        "attention-figure-9",
        _by_slot(findings, "Figure 9: adaptive schemes, K = 7 (cnn-lstm has 16)", [*studies.ADAPTIVE[:4], "cnn-lstm"]),
    )
    yield (
        "attention-figure-10",
        _by_slot(findings, "Figure 10: enhanced schemes, K = 7 (cnn-lstm has 16)", [*studies.ADAPTIVE[4:], "cnn-lstm"]),
    )
    yield "gain-against-power", _by_power(findings)
    yield "gain-against-k", _by_budget(findings)
    yield "gain-against-probes", gain_against_probes(findings.board.records())
    yield "brnn-figure-4", _prediction(access_checkpoint)
    yield "brnn-figure-5", _loss(findings)
    yield "brnn-figure-6", _access_bars(findings, "Figure 6: access time with 64 beams", "ms", "access_time_ms", 0)
    yield "brnn-figure-7", _access_bars(findings, "Figure 7: energy of one access", "µJ", "energy_uj", 1)
