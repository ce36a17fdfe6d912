"""Plots for one column of an IEEE page: no title, TrueType fonts, and lines that also differ in black and white."""

import base64
import io
import itertools
import math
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
_LEGEND_COLUMNS = {3: 14, 2: 27, 1: math.inf}  # so many columns, if every name is shorter than this
_STYLE: Any = {
    "font.family": FONT, "mathtext.fontset": "stix", "font.size": 9, "legend.fontsize": 8, "axes.linewidth": 0.6,
    "lines.linewidth": 1.1, "lines.markersize": 3.5, "pdf.fonttype": 42, "svg.fonttype": "none",
    "svg.hashsalt": "beam-align", "axes.spines.top": False, "axes.spines.right": False, "axes.axisbelow": True,
    "axes.grid": True, "grid.color": "#e3e6ea", "grid.linewidth": 0.5, "legend.frameon": False,
    "legend.columnspacing": 1, "legend.labelspacing": 0.25, "legend.handlelength": 2.6,
}  # fmt: skip
_AXIS_LABELS = {
    "tx_power_dbm": "Transmit power (dBm)", "noise_dbm": "Noise power (dBm)", "speed_mps": "Speed (m/s)",
    "budget": "Budget (probes per slot)", "num_first_probes": "Probes in slot 1",
    "delay_slots": "Delay (slots)", "slot_ms": "Slot (ms)", "element_snr_db": "SNR per element (dB)",
    "k_factor_db": "K-factor (dB)", "radius_m": "Radius (m)", "carrier_ghz": "Carrier frequency (GHz)",
}  # fmt: skip
_OMITTED_METADATA = {
    "pdf": ("Creator", "Producer", "CreationDate"),
    "svg": ("Creator", "Date", "Format", "Type"),
    "png": ("Software",),
}


@contextmanager
def new_plot(x_label: str, y_label: str, height: float = 2.4) -> Iterator[Axes]:
    """Axes to draw on, one column wide. What was given to `add_to_legend` is listed in a legend below them."""
    with mpl.rc_context(_STYLE):
        figure = Figure((COLUMN_INCHES, height), layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        yield axes
        drawn: list[Any] = [artist for artist in (*axes.lines, *axes.containers) if hasattr(artist, "legend_name")]
        if drawn:
            names = [printable(artist.legend_name) for artist in drawn]
            longest = max(map(len, names))
            columns = max(count for count, room in _LEGEND_COLUMNS.items() if longest < room)
            figure.set_figheight(height + 0.16 * math.ceil(len(names) / columns))
            legend = figure.legend(drawn, [" "] * len(drawn), loc="outside lower center", ncols=columns)
            for text, name in zip(legend.get_texts(), names, strict=True):
                text.set(text=name, parse_math=False)
        figure.draw_without_rendering()  # makes the ticks now, in this style


def add_to_legend(artist: Any, name: str) -> None:
    """Give a line or a set of bars its entry in the legend. Any text will do, even one that begins with _."""
    artist.legend_name = name


def line_style(number: int) -> dict[str, Any]:
    """The colour, marker and dashes of a curve. No two of the first 45 have both the same marker and dashes."""
    colour, marker, dashes = (choices[number % len(choices)] for choices in (COLOURS, MARKERS, DASHES))
    return {"color": colour, "marker": marker, "ls": dashes}


def curve(axes: Axes, x: Any, y: Any, name: str, style: dict[str, Any], bounds: Sequence[Any] = ()) -> None:
    """A curve, with error bars between `bounds`. Points that are None are left out, and a single one gets no line."""
    x, y, *bounds = (np.array(values, float) for values in (x, y, *bounds))
    known = np.flatnonzero(~np.isnan(y))
    if not len(known):
        return
    known = known[x[known].argsort(kind="stable")]
    x, y = x[known], y[known]
    add_to_legend(axes.plot(x, y, **(style if len(x) > 1 else style | NO_LINE))[0], name)
    if bounds:
        errors = np.abs(np.array(bounds)[:, known] - y)
        axes.errorbar(x, y, errors, fmt="none", color=style["color"], elinewidth=0.7, capsize=1.5, capthick=0.7)


def draw(sheet: Sheet) -> Axes:
    """The metric with its intervals: a curve for each agent over a setting, or else a dot for each."""
    return _draw_curves(sheet, sheet.over) if sheet.over else _draw_dots(sheet)


def _draw_dots(sheet: Sheet) -> Axes:
    metric = sheet.metric
    rows = sorted((row for row in sheet.rows if row[metric] is not None), key=lambda row: row[metric])
    track_styles = {"open": line_style(0) | NO_LINE, "wide": line_style(1) | NO_LINE}
    with new_plot(sheet.metrics[metric].label, "", 0.6 + 0.15 * len(rows)) as axes:
        for place, row in enumerate(rows):
            mean, low, high = row[metric], row[f"{metric}_low"], row[f"{metric}_high"]
            errors = [[0], [0]] if low is None else np.abs([[mean - low], [high - mean]])
            style = {"color": GREY, "marker": "x"} | NO_LINE if row["privileged"] else track_styles[row["track"]]
            axes.errorbar(mean, place, xerr=errors, **style, capsize=1.5)
        if {row["track"] for row in rows if not row["privileged"]} == track_styles.keys():
            for track, style in track_styles.items():
                add_to_legend(axes.plot([], [], **style)[0], f"{track} track")
        _circle_untrained(axes, [(row[metric], place, row) for place, row in enumerate(rows)])
        axes.set_yticks(range(len(rows)), [printable(row["label"]) for row in rows], parse_math=False, size=8)
        axes.set_ylim(-0.7, len(rows) - 0.3)
    return axes


def _draw_curves(sheet: Sheet, over: str) -> Axes:
    metric, points, curves = sheet.metric, sheet.points(), sheet.curves()
    numeric = all(isinstance(point, int | float) and not isinstance(point, bool) for point in points)
    x = points if numeric else list(range(len(points)))
    styles = map(line_style, itertools.count())
    with new_plot(_AXIS_LABELS.get(over, over.replace("_", " ").capitalize()), sheet.metrics[metric].label) as axes:
        for name, rows in curves.items():
            values, *bounds = ([row and row[metric + suffix] for row in rows] for suffix in ("", "_low", "_high"))
            if any(row and row["privileged"] for row in rows):
                curve(axes, x, values, name, {"color": GREY, "lw": 0.7})
            else:
                curve(axes, x, values, name, next(styles), bounds)
        drawn = [(at, row) for rows in curves.values() for at, row in zip(x, rows, strict=True) if row]
        _circle_untrained(axes, [(at, row[metric], row) for at, row in drawn if row[metric] is not None])
        if not numeric or len(points) <= 8:
            axes.set_xticks(x, [printable(point_name(point)) for point in points], parse_math=False)
        if numeric and min(points) > 0 and max(points) > 30 * min(points):
            axes.set_xscale("log")
    return axes


def _circle_untrained(axes: Axes, points: list[tuple[float, float, dict[str, Any]]]) -> None:
    """Draw a ring round each point whose row played weights that were trained for other settings."""
    if marked := [(x, y) for x, y, row in points if row["not_trained_for"]]:
        ring: dict[str, Any] = {"marker": "o", "ms": 8, "mfc": "none", "mew": 0.6, "color": GREY} | NO_LINE
        add_to_legend(axes.plot(*zip(*marked, strict=True), **ring)[0], "not trained for this")


def _rendered(axes: Axes, kind: str) -> bytes:
    output, metadata = io.BytesIO(), dict.fromkeys(_OMITTED_METADATA[kind])
    with mpl.rc_context(_STYLE):
        cast(Figure, axes.figure).savefig(output, format=kind, dpi=200, metadata=metadata)
    return _with_fonts(output.getvalue().decode()).encode() if kind == "svg" else output.getvalue()


def _with_fonts(svg: str) -> str:
    """An SVG with the glyphs that its text uses embedded as TrueType, which matplotlib does only for PDF."""
    from fontTools import subset, ttLib

    faces, options = "", subset.Options()
    options.drop_tables += ["FFTM"]
    for style in cast(Any, ("normal", "italic")):
        file = font_manager.findfont(font_manager.FontProperties(family=FONT, style=style))
        font, content = ttLib.TTFont(file, recalcTimestamp=False), io.BytesIO()
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=svg)
        subsetter.subset(font)
        font.save(content)
        source = f"url(data:font/ttf;base64,{base64.b64encode(content.getvalue()).decode()})"
        faces += f"@font-face {{ font-family: '{FONT}'; font-style: {style}; src: {source} }}"
    return svg.replace("<defs>", f"<defs><style>{faces}</style>", 1)


def save(axes: Axes, path: Path) -> None:
    """Write a plot as PDF, SVG or PNG, as the file's name asks."""
    write_whole(path, _rendered(axes, path.suffix.lower()[1:]))


def as_element(axes: Axes) -> str:
    """A plot as an element of a web page."""
    svg = _rendered(axes, "svg").decode()
    return svg[svg.index("<svg") :]
