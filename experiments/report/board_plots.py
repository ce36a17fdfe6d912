"""The plots of a leaderboard: a metric over a setting, by slot or as a distribution, and Top-K accuracy."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from beam_align.experiments.report.plots import GREY, NO_LINE, add_to_legend, curve, line_style, new_plot
from beam_align.experiments.report.sheet import Sheet, point_name
from beam_align.experiments.report.tables import printable
from beam_align.experiments.scoring.metrics import PERCENTILES
from beam_align.experiments.scoring.results import Result
from beam_env import InputError

ORACLE_STYLE: dict[str, Any] = {"color": GREY, "lw": 0.7}
WINDOW_COLOUR = "#eef0f3"
MOST_MARKERS = 20  # on one line
MOST_STEPS = 1_000  # of a CDF
LARGEST_K = 8
LARGEST_RECORDED_K = 4  # a recorded result does not say how far behind the fourth place the best beam was
_AXIS_LABELS = {
    "tx_power_dbm": "Transmit power (dBm)", "noise_dbm": "Noise power (dBm)", "speed_mps": "Speed (m/s)",
    "budget": "Budget (probes per slot)", "num_first_probes": "Probes in slot 1",
    "delay_slots": "Delay (slots)", "slot_ms": "Slot (ms)", "element_snr_db": "SNR per element (dB)",
    "k_factor_db": "K-factor (dB)", "radius_m": "Radius (m)", "carrier_ghz": "Carrier frequency (GHz)",
    "position_noise_m": "Position error per coordinate (m)", "top_k": "Likeliest beams measured",
    "observe_slots": "Observed slots", "predict_slots": "Predicted slots",
    "ue_rotation_dps": "Rotation (°/s)", "rsrp_error_db": "RSRP error (dB)", "rsrp_step_db": "RSRP step (dB)",
    "report_beams": "Beams in a report", "indoor": "Share of users indoors", "isd_m": "Distance between sites (m)",
}  # fmt: skip


def draw(sheet: Sheet, kind: str = "curve", axes: Axes | None = None) -> Axes:
    """One of `PLOT_KINDS`, on new axes unless some are given."""
    if kind == "curve":
        return _draw_curves(sheet, sheet.over, axes) if sheet.over else _draw_dots(sheet, axes)
    return {"slots": _draw_slots, "cdf": _draw_cdf, "topk": _draw_top_k}[kind](sheet, axes)


def _unused_styles(axes: Axes | None) -> Iterator[dict[str, Any]]:
    """The styles of further lines, so that plots on the same axes stay apart."""
    lines = [] if axes is None else [line for line in axes.lines if hasattr(line, "is_listed")]
    return map(line_style, itertools.count(sum(line.get_color() != GREY for line in lines)))


def _lines(sheet: Sheet, axes: Axes | None) -> Iterator[tuple[str, dict[str, Any], dict[str, Any], list[Result]]]:
    """The name, the style, the row and the results of each line. With `over`, a row has one for each value."""
    styles = _unused_styles(axes)
    for label, rows in sheet.curves().items():
        played = [(row, sheet.results[sheet.rows.index(row)]) for row in rows if row]
        is_flat = len(played) == len(rows) and all(results[0] is played[0][1][0] for _, results in played)
        for row, results in played[:1] if is_flat else played:
            name = label if is_flat else f"{label}, {sheet.over}={point_name(row['over'])}"
            name += " (not trained for this)" if row["not_trained_for"] else ""
            yield name, ORACLE_STYLE if row["privileged"] else next(styles), row, results


def _values_by_slot(sheet: Sheet, results: list[Result], every_slot: bool) -> np.ndarray | None:
    """The metric [episodes of all seeds, slots], with NaN where it does not count; None if the row lacks it."""
    values = [result.per_slot(sheet.metric, every_slot) for result in results]
    known = [one for one in values if one is not None]
    if len(known) < len(values):
        return None
    skipped = results[0].gain.shape[1] - known[0].shape[1]
    return np.pad(np.concatenate(known).astype(float), ((0, 0), (skipped, 0)), constant_values=np.nan)


def _check_per_slot(sheet: Sheet) -> None:
    if sheet.metric in PERCENTILES or all(results[0].per_slot(sheet.metric) is None for results in sheet.results):
        raise InputError(f"{sheet.metric} has no value in each slot, so only the plot `curve` can show it")


def _draw_slots(sheet: Sheet, axes: Axes | None) -> Axes:
    """The metric's mean in each slot. Prediction windows are shaded."""
    _check_per_slot(sheet)
    metric, lines = sheet.metrics[sheet.metric], list(_lines(sheet, axes))
    with new_plot("Slot", metric.label, axes=axes) as axes:
        for name, style, _, results in lines:
            if (values := _values_by_slot(sheet, results, metric.window in ("all", "ranked"))) is not None:
                means = np.ma.masked_invalid(values).mean(0).filled(np.nan)
                markers: dict[str, Any] = {"markevery": -(-len(means) // MOST_MARKERS)}
                add_to_legend(axes.plot(np.arange(len(means)) + 1, means, **style, **markers)[0], name)
        windows = {tuple(results[0].predicted_slots) for results in sheet.results}
        if len(windows) == 1:
            borders = np.flatnonzero(np.diff([0, *windows.pop(), 0])) + 0.5
            for start, end in borders.reshape(-1, 2):
                axes.axvspan(start, end, color=WINDOW_COLOUR, lw=0, zorder=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return axes


def _draw_cdf(sheet: Sheet, axes: Axes | None) -> Axes:
    """The share of the slots in which the metric is at most each value."""
    _check_per_slot(sheet)
    lines = list(_lines(sheet, axes))
    with new_plot(sheet.metrics[sheet.metric].label, "CDF", axes=axes) as axes:
        for name, style, _, results in lines:
            if (values := _values_by_slot(sheet, results, False)) is not None and not np.isnan(values).all():
                ordered = np.sort(values[~np.isnan(values)])
                steps = np.unique(ordered[np.linspace(0, len(ordered) - 1, MOST_STEPS).round().astype(int)])
                shares = np.searchsorted(ordered, steps, "right") / len(ordered)
                line = axes.plot([steps[0], *steps], [0, *shares], **style, drawstyle="steps-post", markevery=0.2)
                add_to_legend(line[0], name)
        axes.set_ylim(0, 1.02)
    return axes


def _draw_top_k(sheet: Sheet, axes: Axes | None) -> Axes:
    """The share of the slots whose best beam is among an agent's K likeliest. Without `scores`, only K = 1 is known."""
    if all(row["top1"] is None for row in sheet.rows):
        raise InputError("no row of this board has a Top-K accuracy, because its agents design their beams")
    lines = list(_lines(sheet, axes))
    with new_plot("$K$", "Top-$K$/1 accuracy", axes=axes) as axes:
        for name, style, row, results in lines:
            beams = int(np.prod(results[0].facts["settings"]["narrow_beams"]))
            sizes = range(1, min(LARGEST_RECORDED_K if row["recorded"] else LARGEST_K, beams) + 1)
            if row["privileged"]:
                accuracy = [row["top1"]] * len(sizes)
            else:
                by_seed = [[result.top_k(size) for size in sizes] for result in results]
                accuracy = np.array(by_seed, float).mean(0).tolist()
            curve(axes, sizes, accuracy, name, style)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return axes


def _draw_dots(sheet: Sheet, axes: Axes | None) -> Axes:
    metric = sheet.metric
    rows = sorted((row for row in sheet.rows if row[metric] is not None), key=lambda row: row[metric])
    track_styles = {"open": line_style(0) | NO_LINE, "wide": line_style(1) | NO_LINE}
    with new_plot(sheet.metrics[metric].label, "", 0.6 + 0.15 * len(rows), axes) as axes:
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


def _draw_curves(sheet: Sheet, over: str, axes: Axes | None) -> Axes:
    metric, points, curves = sheet.metric, sheet.points(), sheet.curves()
    numeric = all(isinstance(point, int | float) and not isinstance(point, bool) for point in points)
    x = points if numeric else list(range(len(points)))
    styles = _unused_styles(axes)
    x_label = _AXIS_LABELS.get(over, over.replace("_", " ").capitalize())
    with new_plot(x_label, sheet.metrics[metric].label, axes=axes) as axes:
        for name, rows in curves.items():
            values, *bounds = ([row and row[metric + suffix] for row in rows] for suffix in ("", "_low", "_high"))
            if any(row and row["privileged"] for row in rows):
                curve(axes, x, values, name, ORACLE_STYLE)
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
