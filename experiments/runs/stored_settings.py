"""The settings and options that a checkpoint was trained with, combined with those that the user gives now."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from beam_align.experiments import records
from beam_env import SCENARIOS, InputError, make_settings
from beam_env.capabilities import LINK_BUDGET, OF_CONTEXT, OF_RECORDINGS, OF_RSRP, READING
from beam_env.setting_values import CHANNELS
from beam_env.settings import FIRST_PROBES, NO_WINDOWS, PROBING, read_keywords
from beam_env.sources.readers.opening import open_recording


def with_source(stored: dict[str, Any], data: str | None, given: dict[str, Any], path: Path) -> dict[str, Any]:
    """A checkpoint's settings with its recording found again, unless the user gives another source.

    `data` is the recording's identity, or the checksum of its values.
    """
    if "channel" in given or "traces" in given:
        stored = _without(stored, {"channel"})
    if given.get("channel") is not None or "traces" in given:
        return stored
    if stored.get("channel", CHANNELS[0]) not in CHANNELS:
        raise InputError(
            f"{path} was trained on the channel function {stored['channel']}, and a stored file never causes an "
            "import. Give it again: as channel=function in Python, or as --env.channel=module:function"
        )
    if not data or "traces" not in stored:
        return stored
    if stored["traces"] == f"Recording {data[:8]}":
        raise InputError(
            f"{path} was trained on a Recording that was held in memory. Give it again: as traces=recording in "
            "Python or, once it is saved, as --env.traces=FILE.npz"
        )
    affects_reading = READING | {"narrow_beams", "ue_beams", "zenith_deg", "azimuth_deg", "context"}
    reading = read_keywords({name: value for name, value in stored.items() if name in affects_reading})

    def checksum_of(file: Path) -> str:
        recording = open_recording(reading | {"traces": file.resolve()})
        return recording.checksum if data == recording.checksum else recording.identity

    return stored | {"traces": records.find(data, stored["traces"], path, checksum_of, "env.traces")}


def overridden(stored: dict[str, Any], given: dict[str, Any], env_id: str, data: str | None) -> dict[str, Any]:
    """The stored settings, with the given ones in their place. `data` is the checksum of the stored recording."""
    merged = _without(stored, _replaced_by(given)) | given
    if given.get("traces") is None:
        return merged
    with suppress(InputError):
        if make_settings(env_id, **merged).source.data == data:
            return merged
    # The settings for reading the old file hold for another one only if it cannot be read without them.
    for settings in (_without(merged, READING - given.keys()), merged):
        with suppress(InputError):
            recording = make_settings(env_id, **settings).source.recording
            takes_seed = recording.passes is not None and recording.split is None
            return settings if takes_seed else _without(settings, {"split_seed"} - given.keys())
    return merged


def _replaced_by(given: dict[str, Any]) -> set[str]:
    """The stored settings that make way for the given ones, besides those of the same name."""
    values = {name: value for name, value in read_keywords(given).items() if value is not None}
    replaced = set(SCENARIOS[values.get("scenario", "default")])
    if values.get("fixed_probes"):
        replaced.update(PROBING)
    if values.keys() & FIRST_PROBES:
        replaced.update(FIRST_PROBES)
    if "element_snr_db" in values:
        replaced.update(LINK_BUDGET)
    if values.keys() & LINK_BUDGET:
        replaced.add("element_snr_db")
    if "channel" in values or given.get("traces", "") is None:
        replaced.update(OF_RECORDINGS, {"context_origin"})
    if "traces" in values:
        replaced.update({"channel", "position_noise_m"})
    if "context" in given and not given["context"]:
        replaced.update(OF_CONTEXT)
    if values.get("measurement", "rsrp") != "rsrp":
        replaced.update(OF_RSRP)
    if "sites" in values:
        replaced.add("radius_m")
    elif "sites" in given:
        replaced.add("isd_m")
    if any(name in given and given[name] is None for name in NO_WINDOWS):
        replaced.update(NO_WINDOWS)
    return replaced


def _without(settings: dict[str, Any], names: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}


def stored_options(
    stored: dict[str, Any], defaults: dict[str, Any], given: dict[str, Any], path: Path
) -> dict[str, Any]:
    """The stored options that are not today's defaults, in the form that the constructor takes."""
    options = {}
    for name, value in _without(stored, given).items():
        if name in defaults and value == records.options_record({name: defaults[name]})[name]:
            continue
        if isinstance(value, dict) and value.keys() == {"object", "checksum"}:
            raise InputError(f"{path} was made with a {value['object']} as {name}, which is not stored; give it again")
        if isinstance(value, dict) and value.keys() == {"file", "checksum"}:
            value = records.find(value["checksum"], value["file"], path, records.file_checksum, name)
        was_tuple = isinstance(value, list) and isinstance(defaults.get(name), tuple)
        options[name] = tuple(value) if was_tuple else value
    return options
