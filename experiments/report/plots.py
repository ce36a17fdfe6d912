"""Plots fit for one column of an IEEE page: no title, TrueType fonts, and lines that differ in grey too."""

import base64
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from beam_align.experiments.report.sheet import Sheet, point_name
from beam_align.experiments.report.tables import printable
from beam_env.files import write_whole

COLUMN_INCHES = 3.5
FONT = "STIXGeneral"  # ships with matplotlib, and matches the Times of the page
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9")  # Okabe and Ito's
MARKERS = "os^Dv<>Ph"
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
GREY = "#6e7783"
NO_LINE: dict[str, Any] = {"ls": ""}
_STYLE: Any = {
    "font.family": FONT, "mathtext.fontset": "stix", "font.size": 9, "legend.fontsize": 8, "axes.linewidth": 0.6,
    "lines.linewidth": 1.1, "lines.markersize": 3.5, "pdf.fonttype": 42, "svg.fonttype": "none",
    "svg.hashsalt": "beam-align", "axes.spines.top": False, "axes.spines.right": False, "axes.axisbelow": True,
    "axes.grid": True, "grid.color": "#e3e6ea", "grid.linewidth": 0.5, "legend.frameon": False,
}  # fmt: skip
_AXES = {
    "tx_power_dbm": "Transmit power (dBm)", "noise_dbm": "Noise power (dBm)", "speed_mps": "Speed (m/s)",
    "budget": "Budget (probes per slot)", "num_first_probes": "Probes in slot 1",
    "delay_slots": "Delay (slots)", "slot_ms": "Slot (ms)",
    "k_factor_db": "K-factor (dB)", "radius_m": "Radius (m)", "carrier_ghz": "Carrier frequency (GHz)",
}  # fmt: skip


@contextmanager
def new_plot(x_label: str, y_label: str, height: float = 2.4) -> Iterator[Axes]:
    """Axes to draw on, one column wide. Whatever has a label gets a line in a legend below them."""
    with mpl.rc_context(_STYLE):
        figure = Figure((COLUMN_INCHES, height), layout="constrained")
        yield (axes := figure.add_subplot(xlabel=x_label, ylabel=y_label))
        drawn: list[Any] = [artist for artist in (*axes.lines, *axes.containers) if hasattr(artist, "legend_name")]
        if drawn:
            names = [printable(artist.legend_name) for artist in drawn]
            longest = max(map(len, names))
            columns = 3 if longest < 14 else 2 if longest < 27 else 1
            figure.set_figheight(height + 0.16 * -(-len(names) // columns))
            legend = figure.legend(
                drawn,
                [" "] * len(drawn),
                loc="outside lower center",
                ncols=columns,
                columnspacing=1,
                labelspacing=0.25,
                handlelength=2.6,
            )
            for text, name in zip(legend.get_texts(), names, strict=True):
                text.set(text=name, parse_math=False)
        figure.draw_without_rendering()  # makes the ticks now, in this style


def named(artist: Any, name: str) -> None:
    """Give a line or a set of bars its entry in the legend. Any text will do, even one that begins with _."""
    artist.legend_name = name


def look(number: int) -> dict[str, Any]:
    """The colour, marker and dashes of a curve. No two of the first 45 have both the same marker and dashes."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "ls": DASHES[number % len(DASHES)],
    }


def curve(axes: Axes, x: Any, y: Any, name: str, style: dict[str, Any], bounds: Sequence[Any] = ()) -> None:
    """A curve, with error bars between `bounds`. Points that are None are left out, and a lone one gets no line."""
    x, y, *bounds = (np.array(values, float) for values in (x, y, *bounds))
    known = np.flatnonzero(~np.isnan(y))
    if not len(known):
        return
    known = known[x[known].argsort(kind="stable")]
    named(axes.plot(x[known], y[known], **style | ({} if len(known) > 1 else NO_LINE))[0], name)
    if bounds:
        errors = np.abs(np.array(bounds) - y)[:, known]
        axes.errorbar(
            x[known], y[known], errors, fmt="none", color=style["color"], elinewidth=0.7, capsize=1.5, capthick=0.7
        )


def draw(sheet: Sheet) -> Axes:
    """The metric with its intervals: a curve for each agent over a setting, or else a dot for each."""
    keys, label = (sheet.metric, f"{sheet.metric}_low", f"{sheet.metric}_high"), sheet.metrics[sheet.metric].label
    if not sheet.over:
        rows = sorted((row for row in sheet.rows if row[sheet.metric] is not None), key=lambda row: row[sheet.metric])
        with new_plot(label, "", 0.6 + 0.15 * len(rows)) as axes:
            for place, row in enumerate(rows):
                mean, low, high = (row[sheet.metric] if row[key] is None else row[key] for key in keys)
                style = {"color": GREY, "marker": "x"} if row["privileged"] else look(row["track"] == "wide")
                axes.errorbar(mean, place, xerr=np.abs([[mean - low], [high - mean]]), **style | NO_LINE, capsize=1.5)
            for track in sorted(tracks := {row["track"] for row in rows if not row["privileged"]}) * (len(tracks) > 1):
                named(axes.plot([], [], **look(track == "wide") | NO_LINE)[0], f"{track} track")
            _circle_untrained(axes, [(row[sheet.metric], place, row) for place, row in enumerate(rows)])
            axes.set_yticks(range(len(rows)), [printable(row["label"]) for row in rows], parse_math=False, size=8)
            axes.set_ylim(-0.7, len(rows) - 0.3)
        return axes
    points = sheet.points()
    numeric = all(isinstance(point, int | float) and not isinstance(point, bool) for point in points)
    x = points if numeric else list(range(len(points)))
    with new_plot(_AXES.get(sheet.over, sheet.over.replace("_", " ").capitalize()), label) as axes:
        number = 0
        for name, played in sheet.curves().items():
            values, *bounds = ([row and row[key] for row in played] for key in keys)
            privileged = any(row and row["privileged"] for row in played)
            curve(
                axes,
                x,
                values,
                name,
                {"color": GREY, "lw": 0.7} if privileged else look(number),
                () if privileged else bounds,
            )
            number += not privileged
        drawn = [(at, row) for played in sheet.curves().values() for at, row in zip(x, played, strict=True) if row]
        _circle_untrained(axes, [(at, row[sheet.metric], row) for at, row in drawn if row[sheet.metric] is not None])
        if not numeric or len(points) <= 8:
            axes.set_xticks(x, [printable(point_name(point)) for point in points], parse_math=False)
        if numeric and min(points) > 0 and max(points) > 30 * min(points):
            axes.set_xscale("log")
    return axes


def _circle_untrained(axes: Axes, points: list[tuple[float, float, dict[str, Any]]]) -> None:
    """Draw a ring round each point whose row played weights that were trained for other settings."""
    if marked := [(x, y) for x, y, row in points if row["not_trained_for"]]:
        ring: dict[str, Any] = {"marker": "o", "ms": 8, "mfc": "none", "mew": 0.6, "color": GREY} | NO_LINE
        named(axes.plot(*zip(*marked, strict=True), **ring)[0], "not trained for this")


def _rendered(axes: Axes, kind: str) -> bytes:
    blank = {
        "pdf": ("Creator", "Producer", "CreationDate"),
        "svg": ("Creator", "Date", "Format", "Type"),
        "png": ("Software",),
    }
    with mpl.rc_context(_STYLE):
        axes.figure.savefig(output := io.BytesIO(), format=kind, dpi=200, metadata=dict.fromkeys(blank[kind]))  # type: ignore[union-attr]
    return _with_fonts(output.getvalue().decode()).encode() if kind == "svg" else output.getvalue()


def _with_fonts(svg: str) -> str:
    """An SVG with the glyphs that its text uses embedded as TrueType, which matplotlib does only for PDF."""
    from fontTools import subset, ttLib

    faces, options = "", subset.Options()
    options.drop_tables += ["FFTM"]
    for style in cast(Any, ("normal", "italic")):
        font = ttLib.TTFont(
            font_manager.findfont(font_manager.FontProperties(family=FONT, style=style)), recalcTimestamp=False
        )
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=svg)
        subsetter.subset(font)
        font.save(content := io.BytesIO())
        source = f"url(data:font/ttf;base64,{base64.b64encode(content.getvalue()).decode()})"
        faces += f"@font-face {{ font-family: '{FONT}'; font-style: {style}; src: {source} }}"
    return re.sub(r"<defs>", lambda _: f"<defs><style>{faces}</style>", svg, count=1)


def save(axes: Axes, path: Path) -> None:
    """Write a plot as PDF, SVG or PNG, as the file's name asks."""
    write_whole(path, _rendered(axes, path.suffix.lower()[1:]))


def as_element(axes: Axes) -> str:
    """A plot as an element of a web page."""
    svg = _rendered(axes, "svg").decode()
    return svg[svg.index("<svg") :]
