"""`inspect`: how a recording is read, in full, and its powers over time."""

from typing import Any

import numpy as np

from beam_align.experiments.records import plain
from beam_align.experiments.report.tables import printable, text_table
from beam_env import Settings
from beam_env.sources.recorded import split_sizes

DRAWN_SLOTS = 2_000
DRAWN_DB = 30.0
SHOWN_SETTINGS = ("narrow_beams", "antennas", "ue_beams", "slots", "probe_cost")


def describe(settings: Settings) -> tuple[dict[str, Any], str]:
    """What was read, as data and as text."""
    recording = settings.source.recording
    facts: dict[str, Any] = {"kind": recording.kind, "checksum": settings.source.data, "rows": len(recording.values)}
    facts |= recording.reading
    facts["pass_count"] = len(recording)
    if (lengths := recording.passes) is not None:
        facts["pass_lengths"] = {"shortest": lengths.min(), "median": np.median(lengths), "longest": lengths.max()}
    facts["splits"] = split_sizes(settings)
    in_force = settings.in_force()
    facts["settings"] = {name: in_force[name] for name in SHOWN_SETTINGS if in_force.get(name) is not None}
    facts = plain(facts)
    lines = [[name.replace("_", " "), _text(value)] for name, value in facts.items()]
    return facts, f"{printable(str(settings.traces))}\n{text_table(lines)}"


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_text(one)}" for name, one in value.items()) or "none"
    if isinstance(value, list):
        items = value if len(value) <= 12 else [*value[:3], "...", value[-1]]
        return ", ".join(map(_text, items)) or "none"
    if isinstance(value, float):
        return f"{value:.4g}"
    return "none" if value is None else str(value)


def draw(settings: Settings) -> Any:
    """The first slots of the recording: each beam's power below the slot's strongest, with the passes' borders."""
    from matplotlib import colormaps

    from beam_align.experiments.report.plots import new_plot

    recording = settings.source.recording
    powers = settings.source.load().narrow_powers(settings, recording.values[:DRAWN_SLOTS])
    with np.errstate(divide="ignore"):
        below_db = 10 * np.log10(powers / powers.max(-1, keepdims=True))
    slots = len(recording.values)
    shown = f"the first {DRAWN_SLOTS:,} of {slots:,}" if slots > DRAWN_SLOTS else "pass after pass"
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
