"""Plots for one column of an IEEE page: no title, TrueType fonts, and lines that also differ in black and white."""

import base64
import io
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
from matplotlib.transforms import blended_transform_factory, offset_copy

from beam_align.experiments.report.tables import printable
from beam_env.files import write_whole

COLUMN_INCHES = 3.5
LEGEND_DROP_INCHES = 0.42  # from the axes down to the legend, past the ticks and the label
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
_OMITTED_METADATA = {
    "pdf": ("Creator", "Producer", "CreationDate"),
    "svg": ("Creator", "Date", "Format", "Type"),
    "png": ("Software",),
}


@contextmanager
def new_plot(x_label: str, y_label: str, height: float = 2.4, axes: Axes | None = None) -> Iterator[Axes]:
    """Axes to draw on, one column wide, with a legend below them of what was given to `add_to_legend`.

    If `axes` are given they keep their own style, and the legend also lists what was on them before.
    """
    if axes is not None and not hasattr(axes.figure, "height_without_legend"):
        yield axes
        axes.set(xlabel=x_label, ylabel=y_label)
        _legend(axes)
        return
    with mpl.rc_context(_STYLE):
        if axes is None:
            axes = Figure((COLUMN_INCHES, height), layout="constrained").add_subplot()
            vars(axes.figure)["height_without_legend"] = height
        figure: Any = axes.figure
        axes.set(xlabel=x_label, ylabel=y_label)
        yield axes
        if names := list(_legend_entries(axes).values()):
            longest = max(map(len, names))
            columns = max(count for count, room in _LEGEND_COLUMNS.items() if longest < room)
            figure.set_figheight(figure.height_without_legend + 0.16 * math.ceil(len(names) / columns))
            below = offset_copy(
                blended_transform_factory(figure.transFigure, axes.transAxes), figure, y=-LEGEND_DROP_INCHES
            )
            _legend(
                axes, loc="upper center", ncols=columns, bbox_to_anchor=(0.5, 0), bbox_transform=below, borderaxespad=0
            )
        figure.draw_without_rendering()  # makes the ticks now, in this style


def add_to_legend(artist: Any, name: str) -> None:
    """Give a line or a set of bars its entry in the legend. Any text will do, even one that begins with _."""
    artist.set_label(printable(name))
    artist.is_listed = True


def _legend_entries(axes: Axes) -> dict[Any, str]:
    """The name of each artist in the legend: ours, and those that the user has labelled."""
    labelled: list[Any] = axes.get_legend_handles_labels()[0]
    ours: list[Any] = [artist for artist in (*axes.lines, *axes.containers) if hasattr(artist, "is_listed")]
    return {artist: str(artist.get_label()) for artist in (*ours, *labelled)}


def _legend(axes: Axes, **placing: Any) -> None:
    if entries := _legend_entries(axes):
        legend = axes.legend(list(entries), [" "] * len(entries), **placing)
        for text, (artist, name) in zip(legend.get_texts(), entries.items(), strict=True):
            text.set(text=name, parse_math=not hasattr(artist, "is_listed"))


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
