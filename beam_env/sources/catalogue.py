"""The kinds of source, and what each can answer."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from beam_env.errors import InputError
from beam_env.settings import Settings
from beam_env.tasks.catalogue import LINK_3GPP
from beam_env.traits import OF_RECORDINGS, READING, SECTOR, SourceTraits, TaskTraits

_SCATTERING = {"acceleration_mps2", "k_factor_db", "clusters", "scatterers", "shadowing_db", "cluster_shadowing_db"}
_SCENE = frozenset(_SCATTERING) | {
    "channel", "speed_mps", "slot_ms", "radius_m", "carrier_ghz", "blockage", "blockage_loss_db",
    "blockage_duration_ms",
}  # fmt: skip
_MEASURED = _SCENE | SECTOR | {"tx_power_dbm", "noise_dbm", "implementation_loss_db", "serve_codebook", "phase_bits"}
_NO_ARRAY = _MEASURED | {"antennas", "wide_beams", "beam_spacing"}
_NO_TABLE = READING - {"traces"}
_NARROW_POWERS = {"probe_codebook": ("narrow",), "measurement": ("power",)}

TR38901 = SourceTraits(
    "tr38901",
    "the 3GPP channel",
    "beam_env.sources.tr38901:Tr38901",
    OF_RECORDINGS | _SCATTERING | {"beam_spacing"},
    answers={"channel": ("uma", "umi"), "measurement": ("rsrp", "power")},
    defaults=LINK_3GPP | {
        "antennas": (4, 8), "narrow_beams": (4, 16), "wide_beams": (2, 4), "carrier_ghz": 30.0,
        "speed_mps": (30 / 3.6, 30 / 3.6), "slot_ms": 80.0, "radius_m": 115.0,
    },
    planar=True,
)  # fmt: skip

_RAYS = SourceTraits(
    "rays", "ray-traced channels", "beam_env.sources.recorded:Rays", _SCENE | _NO_TABLE | SECTOR, {}, symmetric=False
)
_POWERS = SourceTraits(
    "powers", "recorded beam powers", "beam_env.sources.recorded:Powers", _NO_ARRAY, _NARROW_POWERS,
    has_array=False, has_channels=False, has_noise=False, symmetric=False,
)  # fmt: skip
RECORDED = {
    "rays": _RAYS,
    "sweeps": SourceTraits(
        "sweeps", "recorded wide-beam sweeps", "beam_env.sources.recorded:Sweeps", _MEASURED | _NO_TABLE,
        {"probe_codebook": ("wide",), "measurement": ("complex", "power"), "rounds": (1,)},
        has_channels=False, has_noise=False, has_level=False,
    ),
    "powers": _POWERS,
    "indices": replace(
        _POWERS, name="indices", title="recorded beam indices", code="beam_env.sources.recorded:Indices",
        unused=_NO_ARRAY | {"trace_unit"}, has_gains=False,
    ),
}  # fmt: skip


def source_for(task: TaskTraits, given: dict[str, Any]) -> SourceTraits:
    """The source that the keyword arguments choose, with the defaults that hold for it in this task."""
    if "traces" in given:
        return _recorded(task, given)
    channel = given.get("channel", task.defaults.get("channel", Settings.channel))
    if channel not in task.answers.get("channel", (channel,)):
        raise InputError(f"{task.title} cannot answer channel={channel!r}: its user needs an array")
    if channel in TR38901.answers["channel"]:
        return replace(TR38901, defaults={**TR38901.defaults, "channel": channel})
    if task.name == "access":
        return SourceTraits(code="beam_env.sources.cost:CostAtMobile", defaults=task.defaults, has_channels=False)
    return SourceTraits()


def _recorded(task: TaskTraits, given: dict[str, Any]) -> SourceTraits:
    from beam_env.sources.readers.opening import open_recording
    from beam_env.sources.splits import episodes

    reading = {name: given[name] for name in READING & given.keys()}
    reading["traces"] = str(Path(given["traces"]).expanduser().resolve())
    recording = open_recording(given | reading)
    recording.announce()
    kind = RECORDED[recording.kind]
    if isinstance(recording.facts.get("antennas"), tuple):
        kind = replace(kind, planar=True, unused=kind.unused - SECTOR | {"beam_spacing"})
    if task.name == "access" and not kind.can_answer("probe_codebook", "narrow"):
        raise InputError(f"{task.title} tries narrow beams, and {recording.path} holds measurements of wide beams only")
    fixed = recording.facts | ({} if recording.passes is None else {"slots": int(recording.passes.max())})
    answers = {**kind.answers, **{name: (value,) for name, value in fixed.items()}}
    kind = replace(kind, title=f"{recording.path} ({kind.title})", answers=answers)
    defaults = {name: values[0] for name, values in answers.items()} | (recording.defaults or {})
    defaults |= {name: value for name, value in task.defaults.items() if kind.can_answer(name, value)}
    defaults |= {name: value for name, value in reading.items() if name not in kind.unused}
    if task.name == "access":
        # Passes always get one slot, so that no pass's length decides how the others are scored.
        slots = given.get("slots", defaults["slots"])
        if recording.passes is not None or episodes(recording, 0, slots, 0).lengths.min() <= Settings.warmup_slots:
            defaults["warmup_slots"] = min(1, slots - 1)
    return replace(kind, defaults=defaults, data=recording.checksum, recording=recording)
