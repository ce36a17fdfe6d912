"""Files of format 1, as format 2 would have held them. docs/architecture.md describes both."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from beam_align.agents.checkpoint import Checkpoint
from beam_align.experiments.records import plain, remember, settings_record
from beam_env import InputError, Settings, make_settings
from beam_env.sources.recorded import FINGERPRINTS
from beam_env.traits import READING

_NEW_SETTINGS = ("channel", "serve_codebook", "phase_bits", "fixed_probes", "delay_slots", "trace_columns")


def _options(agent: str, options: dict[str, Any], probe_codebook: str | None) -> dict[str, Any]:
    """With the options that came later, at the values that describe the agents of release 0.1."""
    if agent == "brnn-lstm":
        return {"readout": "last-position"} | options
    if agent == "neural-tracker":
        return {"filter": None if probe_codebook == "wide" else False} | options
    if agent == "posterior-matching":
        return {"grid": None} | options
    return ({"attention": "after-pooling"} if agent.startswith(("cnn", "ca-")) else {}) | options


def _data(env_id: str, settings: dict[str, Any], written: Path) -> str | None:
    """The checksum of the traces, if they are where they were and have not been written to since."""
    with suppress(InputError, OSError):
        if path := settings.get("traces"):
            newest = max(file.stat().st_mtime for file in (Path(path), *Path(path).glob("*")))
            if newest <= written.stat().st_mtime:
                reading = {name: settings.get(name) for name in (*READING, "narrow_beams")}
                remember(data := str(make_settings(env_id, **reading).source.data), path)
                return data
    return None


def _settings(env_id: str, settings: dict[str, Any], written: Path) -> dict[str, Any]:
    name = {"traces": Path(settings["traces"]).name} if settings.get("traces") else {}
    return {"env_id": env_id, "settings": settings | name, "data": _data(env_id, settings, written)}


def _training(facts: dict[str, Any], written: Path) -> dict[str, Any] | None:
    if not (training := facts["training"]):
        return None
    given, start = training["settings"], training["init_from"]
    where = _settings(facts["env_id"], given, written)
    if path := given.get("traces"):
        where["command"] = training["command"].replace(path, Path(path).name)
    else:
        where = settings_record(make_settings(facts["env_id"], **given))
    return training | where | {"options": facts["options"], "start": start, "init_from": start and Path(start).name}


def result_facts(facts: dict[str, Any], written: Path) -> dict[str, Any]:
    """The facts of a result."""
    settings = facts["settings"]
    facts = facts | {"options": _options(facts["agent"], facts["options"], settings["probe_codebook"])}
    facts |= {"training": _training(facts, written)} | _settings(facts["env_id"], settings, written)
    facts |= {"code": None, "budget": None, "weights": None, "cost": {}, "has_gains": facts["source"] != "indices"}
    facts["privileged"] = facts["agent"].lower().endswith("oracle") and facts["agent"].startswith(
        ("oracle", "beam_align")
    )
    if settings["measurement"] == "rsrp" and "rounds" in settings:
        facts["outdated"] = "its RSRP reports did not name their strongest beam"
    if facts["source"] == "sweeps" and not facts["data"]:
        facts["outdated"] = "it does not say which sweeps it was played on"
    return facts


def completed(stored: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Stored settings, with those that came later and are in force `now`, at their defaults."""
    return plain({name: getattr(Settings, name) for name in _NEW_SETTINGS if name in now}) | stored


def run_plan(plan: dict[str, Any], now: dict[str, Any], written: Path) -> dict[str, Any]:
    """The plan of a run. What format 1 did not record is taken to be as it is `now`, but for the data."""
    if "settings" not in plan or "settings" not in now:
        return now | plan
    options = _options(plan["agent"], plan["options"], plan["settings"]["probe_codebook"])
    where = _settings(plan.get("env_id", now["env_id"]), completed(plan["settings"], now["settings"]), written)
    started = {"start": now.get("start") if plan.get("init_from") else None}
    recipe = {"recipe": now["recipe"] | plan["recipe"]} if "recipe" in now and "recipe" in plan else {}
    return now | plan | where | started | recipe | {"options": now["options"] | options}


def checkpoint(stored: Checkpoint, written: Path) -> Checkpoint:
    """A checkpoint's arrays and facts."""
    arrays, facts = dict(stored.arrays), dict(stored.facts)
    if len(seen := arrays.pop("seen")):
        arrays[f"seen.{FINGERPRINTS}"] = seen
    given = (facts["training"] or {}).get("settings", {})
    probing = {name: given[name] for name in ("probe_codebook", "rounds", "first_probes") if name in given}
    probing |= facts["probing"]
    facts["options"] = _options(facts["agent"], facts["options"], probing.get("probe_codebook"))
    tied = {name: value for name, value in facts["tied_to"].items() if name != "env_id"}
    if ":" in facts["agent"]:
        names = ("narrow_beams", "wide_beams", "antennas", "beam_spacing")
        beams = {name: getattr(Settings, name) for name in names} if "traces" not in given else {}
        tied = beams | {name: given[name] for name in names if name in given} | probing
    tied["task"] = make_settings(facts["env_id"]).task.name
    tied |= {"readout": "last-position"} if facts["agent"] == "brnn-lstm" else {}
    cost = {"probe_cost": Settings.probe_cost} if "traces" in given else {}
    settings = cost | facts["settings"] | (probing if facts["probing"] or ":" in facts["agent"] else {})
    facts |= {"tied_to": tied, "settings": settings, "probing": {k: v for k, v in probing.items() if k in settings}}
    return Checkpoint(arrays, facts | {"training": _training(facts, written), "data": None, "complete_ties": False})
