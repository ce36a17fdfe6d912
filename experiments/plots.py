"""The look of the figures, and the plot of gain against overhead."""

import io
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from matplotlib.transforms import Bbox

from beam_align.agents.files import write_whole
from beam_align.experiments.tables import printable

_TRACK_STYLES = {"open": ("#0072b2", "o"), "wide": ("#d55e00", "s")}


def new_plot(
    x_label: str, y_label: str, title: str = "", size: tuple[float, float] = (7.5, 4.4)
) -> tuple[Figure, Axes]:
    """An empty figure with one pair of axes."""
    figure = Figure(size, layout="constrained")
    FigureCanvasAgg(figure)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.set_title(title, loc="left", fontsize=11)
    axes.grid(color="#e6e9ed")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save_png(figure: Figure, path: Path) -> None:
    """Write a figure as a picture."""
    output = io.BytesIO()
    figure.savefig(output, format="png", dpi=110)
    write_whole(path, output.getvalue())


def svg(figure: Figure) -> str:
    """A figure as an element of a web page."""
    output = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "beam-align"}):
        figure.savefig(output, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return output.getvalue()[output.getvalue().index("<svg") :]


def gain_against_probes(records: list[dict[str, Any]]) -> Figure:
    """Each leaderboard row as a labelled point. Rows that measure nothing stand in the title."""
    measuring = [record for record in records if record["probes"] > 0]
    others = ", ".join(
        f"{printable(record['label'])} {record['gain']:.2f}" for record in records if record["probes"] == 0
    )
    figure, axes = new_plot("probes a slot", "$G_N$", size=(10.5, 6.6))
    axes.set_title(others and f"With no probes: {others}", loc="right", fontsize=9, parse_math=False)
    for track, (colour, marker) in _TRACK_STYLES.items():
        points = [(record["probes"], record["gain"]) for record in measuring if record["track"] == track]
        if points:
            across, up = np.transpose(points)
            axes.scatter(across, up, s=28, color=colour, marker=marker, label=f"{track} track", zorder=3)
    if measuring:
        probes = [record["probes"] for record in measuring]
        axes.set_xscale("log")
        ticks = 2 ** np.arange(12)
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlim(min(probes) / 2, max(probes) * 1.7)
        axes.legend(loc="lower right", frameon=False)
        _label_points(figure, axes, measuring)
    return figure


def _label_points(figure: Figure, axes: Axes, records: list[dict[str, Any]]) -> None:
    """Put each label at the nearest place where it covers no point and no other label."""
    figure.draw_without_rendering()
    points = axes.transData.transform([(record["probes"], record["gain"]) for record in records])
    taken = [Bbox([point - 5, point + 5]) for point in points]
    places = [(side * across, up) for up in range(-168, 85, 7) for across in (9, 25, 45) for side in (1, -1)]
    places.sort(key=lambda place: abs(place[0]) + abs(place[1] + 1))
    for record, point in sorted(zip(records, points, strict=True), key=lambda pair: -pair[0]["gain"]):
        colour = _TRACK_STYLES[record["track"]][0]
        label = axes.text(0, 0, printable(record["label"]), size=8, va="center", color=colour, parse_math=False)
        label.set_in_layout(False)
        for across, up in places:
            position = tuple(axes.transData.inverted().transform(point + np.array([across, up])))
            label.set(position=position, ha="left" if across > 0 else "right")
            box = label.get_window_extent()
            if not box.count_overlaps(taken) and box.x0 > axes.bbox.x0 and box.y0 > axes.bbox.y0:
                break
        taken.append(box)
        line = np.transpose([(record["probes"], record["gain"]), position])
        axes.plot(*line, color="#c3c9d1", linewidth=0.6, scalex=False, scaley=False)
