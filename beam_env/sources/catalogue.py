"""The kinds of source, the settings that each takes, and which one the user's keywords choose."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from beam_env import capabilities as groups
from beam_env.array import Array, Element, shape_of
from beam_env.capabilities import SourceCapabilities, TaskCapabilities
from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.settings import Settings
from beam_env.tasks.catalogue import LINK_3GPP

_WIDEBAND: dict[str, Any] = {
    "supported": {"measurement": ("power", "rsrp", "ideal")},
    "reasons": {"measurement": "a wideband power has no phase"},
}
_NO_CONTEXT = (
    "no side information was found in it: a table needs a latitude and a longitude, or trace_columns "
    "context=NAME+NAME; DeepSense needs its unit2_loc; a Recording needs context="
)
_NO_PAIRS = "it holds one end of the link: a table needs trace_columns ue_beam=NAME, and a Recording an axis ue"
_GRIDS = ("narrow_beams", "ue_antennas", "ue_beams")  # the data fixes only how many there are
_CHOSEN = "only make_settings can choose another source"
COST = SourceCapabilities()
TR38901 = SourceCapabilities(
    "tr38901",
    "the 3GPP channel",
    "beam_env.sources.tr38901:Tr38901",
    takes=groups.SIMULATED | groups.SECTOR | groups.URBAN,
    is_horizontal=False,
    element=Element(gain_db=8.0, beamwidth_deg=65.0, floor_db=30.0),
    defaults=LINK_3GPP | {
        "antennas": (4, 8), "narrow_beams": (4, 16), "wide_beams": (2, 4), "carrier_ghz": 30.0,
        "speed_mps": (30 / 3.6, 30 / 3.6), "slot_ms": 80.0, "radius_m": 115.0,
    },
    **_WIDEBAND,
)  # fmt: skip
SIMULATORS = {"cost": COST, "uma": TR38901, "umi": replace(TR38901, defaults={**TR38901.defaults, "isd_m": 200.0})}
FUNCTION = SourceCapabilities(
    "function",
    "a channel function",
    "beam_env.sources.function:Function",
    supported={"context": (False,)},
    reasons={"context": "it returns only the channel; a Recording takes channels with their context"},
    takes=COST.takes - groups.OF_CONTEXT,
    symmetric=False,
    is_horizontal=False,
)

_POWERS = SourceCapabilities(
    "powers",
    "recorded beam powers",
    "beam_env.sources.recorded:Powers",
    supported={"probe_codebook": ("narrow",), "measurement": ("power",)},
    reasons=dict.fromkeys(("probe_codebook", "measurement"), "a probe returns what was recorded for that beam"),
    takes=groups.OF_RECORDINGS | groups.USER_BEAMS,
    has_channels=False,
    has_noise=False,
    symmetric=False,
)
RECORDED = {
    "rays": SourceCapabilities(
        "rays",
        "recorded channels",
        "beam_env.sources.recorded:Rays",
        takes=groups.ARRAY | groups.USER_ARRAY | groups.ANY_BEAM | groups.HALF_PLANE | {"traces", "split_seed"},
        is_horizontal=False,
        symmetric=False,
    ),
    "sweeps": SourceCapabilities(
        "sweeps",
        "recorded wide-beam sweeps",
        "beam_env.sources.recorded:Sweeps",
        supported={"probe_codebook": ("wide",), "measurement": ("complex", "power"), "rounds": (1,)},
        reasons=dict.fromkeys(("probe_codebook", "measurement", "rounds"), "a slot has one sweep, without a level"),
        takes=groups.ARRAY | groups.HALF_PLANE | {"traces", "split_seed"},
        has_channels=False,
        has_noise=False,
        has_level=False,
    ),
    "powers": _POWERS,
    "indices": replace(
        _POWERS,
        name="indices",
        title="recorded beam indices",
        code="beam_env.sources.recorded:Indices",
        takes=_POWERS.takes - {"trace_unit"},
        has_gains=False,
    ),
}


def source_for(task: TaskCapabilities, given: dict[str, Any]) -> SourceCapabilities:
    """The source that the keyword arguments choose, with the defaults that hold for it in this task."""
    if "traces" in given:
        return _recorded(task, given)
    channel = given.get("channel", task.defaults.get("channel", Settings.channel))
    if not (isinstance(channel, str) and channel in SIMULATORS):
        return _function(task, given, channel)
    source = SIMULATORS[channel]
    if task.name == "access":
        if source is not COST:
            raise InputError(f"channel={channel!r} is not supported in {task.title}, because its user has no array")
        takes = COST.takes - {"element_snr_db"}
        source = replace(COST, code=f"{COST.code}AtMobile", takes=takes, defaults=task.defaults, has_channels=False)
    channels = tuple(name for name, other in SIMULATORS.items() if other.name == source.name)
    return _only(replace(source, defaults={**source.defaults, "channel": channel}), {"channel": channels}, _CHOSEN)


def _only(source: SourceCapabilities, supported: dict[str, tuple[Any, ...]], reason: str) -> SourceCapabilities:
    """The source, with the only values that some further settings may have."""
    reasons = {**source.reasons, **dict.fromkeys(supported, reason)}
    return replace(source, supported={**source.supported, **supported}, reasons=reasons)


def _with_sector(source: SourceCapabilities) -> SourceCapabilities:
    return replace(source, takes=source.takes - groups.HALF_PLANE | groups.SECTOR)


def _function(task: TaskCapabilities, given: dict[str, Any], channel: Any) -> SourceCapabilities:
    source, defaults = FUNCTION, {**task.defaults, "channel": channel}
    array = Array(*shape_of(given.get("antennas", Settings.antennas)))
    if array.rows > 1:
        source, defaults = _with_sector(source), defaults | array.usual_beams(covers_sector=True)
    return _only(replace(source, defaults=defaults), {"channel": (channel,)}, _CHOSEN)


def _recorded(task: TaskCapabilities, given: dict[str, Any]) -> SourceCapabilities:
    from beam_env.sources.readers.opening import open_recording
    from beam_env.sources.splits import episodes

    reading = {name: given[name] for name in groups.READING & given.keys()}
    if isinstance(recording := given["traces"], Recording):
        if names := sorted(reading.keys() - {"traces"}):
            raise InputError(f"{names[0]} says how to read a file, and does not apply to a Recording")
    else:
        reading["traces"] = str(Path(given["traces"]).expanduser().resolve())
        recording = open_recording(given | reading)
    recording.announce()
    source = _source_of(recording)
    if task.name == "access" and not source.supports("probe_codebook", "narrow"):
        raise InputError(f"{task.title} tries narrow beams, and {recording.name} holds measurements of wide beams only")
    if recording.user_size > 1 and (task.designs_beams or "beam_pairs" in task.unused):
        raise InputError(f"{task.title} has an array at one end of the link, and {recording.name} holds both ends")
    if task.designs_beams and not source.has_channels:
        raise InputError(f"{task.title} needs the channel at each element, which {source.title} lacks")
    # The later of these win: what the data fixes, the id's defaults, the recording's own, and how it was read.
    defaults = {name: values[0] for name, values in source.supported.items()} | _usual_beams(source)
    defaults["context_origin"] = recording.origin
    for name, value in [*task.defaults.items(), *recording.defaults.items(), *reading.items()]:
        in_task = name not in task.unused and value in task.supported.get(name, (value,))
        if in_task and (name in _GRIDS or source.supports(name, value)):
            defaults[name] = value
    if source.has_channels and "ue_antennas" in given and defaults.get("ue_beams") == defaults["ue_antennas"]:
        defaults["ue_beams"] = given["ue_antennas"]
    if given.keys() & groups.LINK_BUDGET:
        defaults.pop("element_snr_db", None)
    if task.name == "access":
        # Passes always get one slot, so that no pass's length decides how the others are scored.
        slots = given.get("slots", defaults["slots"])
        if recording.passes is not None or episodes(recording, 0, slots, 0).lengths.min() <= Settings.warmup_slots:
            defaults["warmup_slots"] = min(1, slots - 1)
    return replace(source, defaults=defaults)


def _source_of(recording: Recording) -> SourceCapabilities:
    """What a recording's kind and shape allow."""
    source = RECORDED[recording.kind]
    if recording.taps:
        source = replace(source, **_WIDEBAND)
    if isinstance(recording.fixed.get("antennas"), tuple) or "azimuth_deg" in recording.defaults:
        source = _with_sector(source)
    if recording.context is None:
        source = _only(source, {"context": (False,)}, _NO_CONTEXT)
    else:
        source = replace(source, context_values=recording.context.shape[1])
    if recording.user_size == 1:
        source = _only(source, {"beam_pairs": (False,)}, _NO_PAIRS)
    if recording.origin is not None:
        source = replace(source, takes=source.takes | {"context_origin"})
    fixed = {"ue_antennas" if source.has_channels else "ue_beams": 1} | recording.fixed
    fixed |= {} if recording.passes is None else {"slots": int(recording.passes.max())}
    source = _only(source, {name: (value,) for name, value in fixed.items()}, "the data fixes it")
    return replace(source, title=f"{recording.name} ({source.title})", data=recording.checksum, recording=recording)


def _usual_beams(source: SourceCapabilities) -> dict[str, Any]:
    """Those of a recording of channels. A line whose elements do not divide into fours has the simulator's."""
    if not source.has_channels:
        return {}
    array = Array(*shape_of(source.recording.fixed["antennas"]))
    if source.covers_sector or (array.columns % 4 == 0 and array.columns >= 8):
        return dict(array.usual_beams(source.covers_sector))
    return {}
