"""`inspect`: how a recording is read, in full, and its powers over time."""

from typing import Any

import numpy as np

from beam_align.experiments.records import plain
from beam_align.experiments.report.tables import printable, text_table
from beam_env import Settings
from beam_env.sources.recorded import split_sizes

DRAWN_SLOTS = 2_000
DRAWN_DB = 30.0


def describe(settings: Settings) -> tuple[dict[str, Any], str]:
    """What was read, as data and as text."""
    recording = settings.source.recording
    passes, implied = (
        recording.passes,
        {name: settings.in_force().get(name) for name in ("narrow_beams", "antennas", "slots", "probe_cost")},
    )
    facts = {
        "kind": recording.kind,
        "checksum": settings.source.data,
        "rows": len(recording.values),
    } | recording.reading
    facts |= {"pass_count": 1 if passes is None else len(passes)}
    facts |= (
        {}
        if passes is None
        else {"pass_lengths": {"shortest": passes.min(), "median": np.median(passes), "longest": passes.max()}}
    )
    facts = plain(
        facts | {"splits": split_sizes(settings), "settings": {k: v for k, v in implied.items() if v is not None}}
    )
    lines = [[name.replace("_", " "), _text(value)] for name, value in facts.items()]
    return facts, f"{printable(str(settings.traces))}\n{text_table(lines)}"


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_text(one)}" for name, one in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_text, value if len(value) <= 12 else [*value[:3], "...", value[-1]])) or "none"
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)


def draw(settings: Settings) -> Any:
    """The first slots of the recording: each beam's power below the slot's strongest, with the passes' borders."""
    from matplotlib import colormaps

    from beam_align.experiments.report.plots import new_plot

    recording = settings.source.recording
    powers = settings.source.load().narrow_powers(settings, recording.values[:DRAWN_SLOTS])
    with np.errstate(divide="ignore"):
        below_db = 10 * np.log10(powers / powers.max(-1, keepdims=True))
    shown = (
        f"the first {DRAWN_SLOTS:,} of {len(recording.values):,}"
        if len(recording.values) > DRAWN_SLOTS
        else "pass after pass"
    )
    with new_plot(f"Slot ({shown})", "Beam") as axes:
        lowest = max(below_db[np.isfinite(below_db)].min(), -DRAWN_DB) - 1e-6
        colours = colormaps["viridis"].with_extremes(bad="white")
        image = axes.imshow(
            np.ma.masked_invalid(below_db).T,
            colours,
            aspect="auto",
            origin="lower",
            interpolation="nearest",
            vmin=lowest,
            vmax=0,
        )
        axes.figure.colorbar(image, label="dB below the best; white if unheard")
        axes.grid(False)
        axes.locator_params(integer=True)
        borders = np.zeros(0) if recording.passes is None else np.cumsum(recording.passes)[:-1]
        axes.vlines(borders[borders < len(powers)][:60] - 0.5, -0.5, powers.shape[1] - 0.5, "#d55e00", lw=0.5)
    return axes
