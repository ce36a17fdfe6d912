"""Files of formats 1 and 2, as format 3 would have held them. docs/architecture.md describes the formats."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.agents.checkpoint import Checkpoint
from beam_align.experiments.records import checksum, plain, remember, settings_record
from beam_align.experiments.registry import spec_of
from beam_align.experiments.scoring import slot_hashes
from beam_env import InputError, Settings, make_settings
from beam_env.blas import product
from beam_env.capabilities import OF_RSRP, READING, URBAN, USER_ARRAY
from beam_env.settings import NO_WINDOWS
from beam_env.sources import copies, splits
from beam_env.sources.recorded import rows_of

_SETTINGS_OF_FORMAT_2 = ("channel", "serve_codebook", "phase_bits", "fixed_probes", "delay_slots", "trace_columns")
_SETTINGS_OF_FORMAT_3 = (
    "num_first_probes", "split_seed", "element_snr_db", "context", *NO_WINDOWS, *USER_ARRAY, "ue_rotation_dps", *URBAN,
    *OF_RSRP,
)  # fmt: skip
_UNTAILORED = {"width": 32, "tailored": False}  # the defaults of neural-tracker in formats 1 and 2
_FINGERPRINTS = "fingerprints"  # format 1 knew its training episodes by these
_SKETCHES = "sketch"  # begins the names of the hashes that are made from the sketches of format 2
_SKETCH_DB = 100.0  # a sketch over this is a slot's features: it then has their tolerance


def result_facts(facts: dict[str, Any], version: int, written: Path) -> dict[str, Any]:
    """The facts of a result of any format."""
    if version == 1:
        facts = _result_facts_1(facts, written)
    if version <= 2:
        facts = facts | {"attributes": None, "splits": None, "reading": None, "training": _training_2(facts)}
        if facts["settings"]["measurement"] == "rsrp" and "rounds" in facts["settings"]:
            facts.setdefault("outdated", "its RSRP reports had 15 differential levels, not 16")
    return facts


def run_plan(plan: dict[str, Any], now: dict[str, Any], written: Path) -> dict[str, Any]:
    """The plan of a run of any format. What it did not record is taken to be as it is `now`, but for the data."""
    version = plan["format"]
    if version == 1:
        plan = _run_plan_1(plan, now, written)
    if version <= 2 and "settings" in plan and "settings" in now:
        plan = plan | {"attributes": now["attributes"], "splits": None}
        if plan["code"] == _class_checksum_2(now["agent"]):
            plan["code"] = now["code"]
        plan["settings"] = _completed(plan["settings"], now["settings"])
        if "context_error" in now.get("recipe", {}):  # it came with the context, and has no effect without one
            plan["recipe"] = plan["recipe"] | {"context_error": now["recipe"]["context_error"]}
        if plan["agent"] == now["agent"] == "neural-tracker":
            plan["options"] = _UNTAILORED | plan["options"]
        if now["splits"] == splits.IN_TIME:  # every release splits a series alike
            plan["splits"] = now["splits"]
    return plan


def options_to_resume(written: Path) -> dict[str, Any]:
    """The options that the run with this plan began with, where their defaults have changed since."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        plan = json.loads(written.read_bytes())
        if plan["agent"] == "neural-tracker" and not plan["options"].get("tailored"):
            return _UNTAILORED | {"width": plan["options"]["width"]}
    return {}


def flags_to_resume(plans: Iterable[Path]) -> list[str]:
    """The flags with which neural-tracker goes on as it began, in a sweep whose trials have these plans."""
    for written in plans:
        with suppress(OSError, ValueError, KeyError, TypeError):
            plan = json.loads(written.read_bytes())
            if plan["agent"] == "neural-tracker" and plan["format"] <= 2:
                return [f"--{name}={value}" for name, value in _UNTAILORED.items()]
    return []


def checkpoint(stored: Checkpoint, written: Path) -> Checkpoint:
    """The arrays and the facts of a checkpoint of any format."""
    version = stored.facts["format"]
    if version == 1:
        stored = _checkpoint_1(stored, written)
    if version > 2:
        return stored
    facts, settings = stored.facts, dict(stored.facts["settings"])
    trained = (facts["training"] or {}).get("settings", {})
    # The defaults that have changed stay as they were.
    if trained.get("speed_mps") == [0, 0] and "acceleration_mps2" in trained:
        settings["acceleration_mps2"] = trained["acceleration_mps2"]
    if "traces" in trained and "tx_power_dbm" in trained and np.prod(trained["narrow_beams"]) > 64:
        settings["probe_cost"] = trained["probe_cost"]
    # The options of a user's class were all recorded, and those of an instance were not.
    was_instance = version == 2 and ":" in facts["agent"] and not facts["options"]
    facts = facts | {"settings": settings, "attributes": None, "options_are_unknown": was_instance}
    if facts["agent"] == "neural-tracker":
        facts |= {"options": _UNTAILORED | facts["options"], "tied_to": {"tailored": None} | facts["tied_to"]}
    facts["recording"] = facts["data"]  # it was known by its values alone
    return Checkpoint(_without_sketches(stored.arrays), facts | {"training": _training_2(facts)})


def _completed(stored: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Stored settings, with those that came later and are in force `now`, at their defaults."""
    later = (*_SETTINGS_OF_FORMAT_2, *_SETTINGS_OF_FORMAT_3)
    return plain({name: getattr(Settings, name) for name in later if name in now}) | stored


def scenario(stored: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """A result's scenario, in the terms of another. Format 1 knew its data by the played episodes alone."""
    return _completed(stored, now) | {"data": stored["data"] or now["data"]}


def is_old_checksum(key: str) -> bool:
    """Whether this training checksum comes from a checkpoint of format 1 or 2."""
    return key.startswith((_FINGERPRINTS, _SKETCHES))


def with_old_split(settings: Settings, checksums: dict[str, np.ndarray]) -> Settings:
    """The settings, with the split of releases 0.1 and 0.2 if a checkpoint of theirs plays its own recording."""
    recording = settings.source.recording
    if recording is None or not checksums or not all(map(is_old_checksum, checksums)):
        return settings
    key = f"{_SKETCHES}-{recording.checksum}.passes"
    if key not in checksums and _FINGERPRINTS not in checksums:
        return settings
    if recording.passes is None:
        return _with_split(settings, None) if key in checksums else settings
    old_splits, prints = _old_split(recording)
    if key in checksums:
        trained = _trained_passes(recording, checksums[key])
        shortest = recording.passes[trained].min(initial=np.iinfo(int).max)  # shorter ones were left out for a delay
        if not np.array_equal(trained, (old_splits == splits.TRAIN) & (recording.passes >= shortest)):
            raise InputError(
                f"this checkpoint comes from release 0.2, which took some passes of {recording.name} for copies of "
                "each other. That split cannot be rebuilt: train it again, or give split_seed=0 to score it on those "
                "passes of today's split that it was not trained on"
            )
    elif not np.array_equal(np.unique(prints[old_splits == splits.TRAIN]), checksums[_FINGERPRINTS]):
        return settings
    return _with_split(settings, old_splits.repeat(recording.passes))


def trained_rows(settings: Settings, checksums: dict[str, np.ndarray]) -> np.ndarray:
    """Flags of the recording's rows that are training data of a checkpoint of format 1 or 2."""
    recording = settings.source.recording
    flags = np.zeros(len(recording.values), bool)
    for key in filter(is_old_checksum, checksums):
        name, _, part = key.partition(".")
        if key == _FINGERPRINTS:
            flags |= _rows_with_fingerprints(settings, checksums[key])
        elif not name.endswith(recording.checksum):
            if part != "passes":
                flags |= slot_hashes.rows_in_known_runs(_sketches(recording), recording.lengths, part, checksums[key])
        elif recording.passes is None:
            flags[: splits.borders_in_time(len(flags))[1]] = True
        elif part == "passes":
            flags |= _trained_passes(recording, checksums[key]).repeat(recording.passes)
    return flags


# Format 2


def _training_2(facts: dict[str, Any]) -> dict[str, Any] | None:
    """The checksum of a user's class left out the rest of its module, and the arguments of an instance."""
    if facts["training"] and ":" in facts["agent"]:
        return facts["training"] | {"code_is_unknown": True}
    return facts["training"]


def _class_checksum_2(agent: str) -> str | None:
    """The checksum of the source of a user's class and of its bases in the same module."""
    with suppress(InputError, OSError, TypeError, SyntaxError):
        if ":" in agent:
            cls = spec_of(agent).cls
            sources = [inspect.getsource(base) for base in cls.__mro__ if base.__module__ == cls.__module__]
            return checksum(*(ast.unparse(ast.parse(textwrap.dedent(source))).encode() for source in sources))
    return None


def _with_split(settings: Settings, stated: np.ndarray | None) -> Settings:
    recording = settings.source.recording.with_split(stated)
    return replace(settings, source=replace(settings.source, recording=recording))


def _old_split(recording: Any) -> tuple[np.ndarray, np.ndarray]:
    """The split and the fingerprint of each pass. Equal passes were one group, and the groups were shuffled."""
    prints = splits.fingerprints(recording, np.cumsum(recording.passes) - recording.passes, recording.passes)
    _, first, which = np.unique(prints, return_index=True, return_inverse=True)
    place = np.random.PCG64(0).random_raw(len(first)).argsort().argsort()[first.argsort().argsort()[which]]
    validations, tests = splits.held_out_counts(len(first))
    held_out = [place < tests, place < tests + validations]
    return np.select(held_out, [splits.TEST, splits.VALIDATION], splits.TRAIN).astype(np.int8), prints


def _without_sketches(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Replace the sketches of the training slots, from which powers could be read back, by hashes."""
    kept = {key: array for key, array in arrays.items() if not key.startswith("seen.") or _FINGERPRINTS in key}
    for key in arrays.keys() - kept.keys():
        name, _, part = key.removeprefix("seen.").partition(".")
        if part != "slots":
            continue
        slots, lengths = arrays[key], arrays[f"seen.{name}.lengths"]
        are_beams = slots.dtype.kind == "i"
        by_chance = are_beams or bool(arrays[f"seen.{name}.step_db"] >= 0.5)
        features = _sketch_features(slots)
        hashes = slot_hashes.run_hashes(features, lengths, by_chance, whole=not are_beams)
        hashes["passes"] = slot_hashes.hashes_of(_pass_signatures(features, lengths))
        kept |= {f"seen.{_SKETCHES}-{name.partition('-')[0]}.{kind}": array for kind, array in hashes.items()}
    return kept


def _sketches(recording: Any) -> np.ndarray:
    """The features of each slot's sketch: up to 8 projections of its powers in dB, or its best beam."""
    if _SKETCHES not in recording.cache:
        values = recording.values.reshape(len(recording.values), -1)
        sketches = (
            values
            if values.dtype.kind == "i"
            else np.concatenate(
                [_projections(values[start : start + 16_384]) for start in range(0, len(values), 16_384)]
            )
        )
        recording.cache[_SKETCHES] = _sketch_features(sketches)
    return recording.cache[_SKETCHES]


def _projections(values: np.ndarray) -> np.ndarray:
    beams, are_channels = values.shape[1], values.dtype.kind == "c"
    draws = np.random.PCG64(0).random_raw((beams, min(8, beams - 1))) / 2.0**64
    axes, scale = np.linalg.qr(draws - draws.mean(0))
    powers = np.abs(np.fft.fft(values.astype(complex))) ** 2 if are_channels else values.astype(float)
    level_db = 10 * np.log10(np.maximum(powers, powers.max(-1, keepdims=True) * 1e-4) + 1e-300)
    return product(level_db, axes * np.sign(np.diag(scale))) + are_channels * level_db.mean(-1, keepdims=True)


def _sketch_features(sketches: np.ndarray) -> np.ndarray:
    if sketches.dtype.kind == "i":
        return copies.slot_features(sketches)
    return sketches[:, np.arange(copies.FEATURES) % sketches.shape[1]].astype(float) / _SKETCH_DB


def _pass_signatures(features: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A signature of each whole pass."""
    starts = np.cumsum(lengths) - lengths
    weights = copies.fixed_weights(lengths.max(), 1)[rows_of(0 * starts, lengths)]
    return np.add.reduceat(features * weights, starts) + lengths[:, None]


def _trained_passes(recording: Any, hashes: np.ndarray) -> np.ndarray:
    return slot_hashes.is_known(_pass_signatures(_sketches(recording), recording.passes), hashes)


# Format 1


def _rows_with_fingerprints(settings: Settings, known: np.ndarray) -> np.ndarray:
    """Flags of the rows in episodes with these fingerprints. In its own series, they are the training split."""
    recording = settings.source.recording
    if recording.passes is None:
        episodes = splits.episodes(recording.with_split(None), 0, settings.slots, 0)
        lengths, was_training = episodes.lengths, episodes.splits == splits.TRAIN
    else:
        lengths, was_training = recording.passes, _old_split(recording)[0] == splits.TRAIN
    prints = splits.fingerprints(recording, np.cumsum(lengths) - lengths, lengths)
    is_own = np.array_equal(np.unique(prints[was_training]), known)
    return np.repeat(was_training if is_own else np.isin(prints, known), lengths)


def _options(agent: str, options: dict[str, Any], probe_codebook: str | None) -> dict[str, Any]:
    """With the options that came later, at the values that describe the agents of release 0.1."""
    if agent == "brnn-lstm":
        return {"readout": "last-position"} | options
    if agent == "neural-tracker":
        return {"filter": None if probe_codebook == "wide" else False} | options
    if agent == "posterior-matching":
        return {"grid": None} | options
    if agent.startswith(("cnn", "ca-")):
        return {"attention": "after-pooling"} | options
    return options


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
        where = settings_record(make_settings(facts["env_id"], **given | {"channel": None}))
    return training | where | {"options": facts["options"], "start": start, "init_from": start and Path(start).name}


def _result_facts_1(facts: dict[str, Any], written: Path) -> dict[str, Any]:
    settings = facts["settings"]
    agent = facts["agent"]
    facts = facts | {"options": _options(agent, facts["options"], settings["probe_codebook"])}
    facts.update(_settings(facts["env_id"], settings, written), training=_training(facts, written))
    facts.update(code=None, budget=None, weights=None, cost={}, has_gains=facts["source"] != "indices")
    facts["privileged"] = agent.lower().endswith("oracle") and agent.startswith(("oracle", "beam_align"))
    if settings["measurement"] == "rsrp" and "rounds" in settings:
        facts["outdated"] = "its RSRP reports did not name their strongest beam"
    if facts["source"] == "sweeps" and not facts["data"]:
        facts["outdated"] = "it does not say which sweeps it was played on"
    return facts


def _run_plan_1(plan: dict[str, Any], now: dict[str, Any], written: Path) -> dict[str, Any]:
    if "settings" not in plan or "settings" not in now:
        return now | plan
    options = _options(plan["agent"], plan["options"], plan["settings"]["probe_codebook"])
    where = _settings(plan.get("env_id", now["env_id"]), _completed(plan["settings"], now["settings"]), written)
    migrated = {**now, **plan, **where, "options": now["options"] | options}
    migrated["start"] = now.get("start") if plan.get("init_from") else None
    if "recipe" in now and "recipe" in plan:
        migrated["recipe"] = now["recipe"] | plan["recipe"]
    return migrated


def _checkpoint_1(stored: Checkpoint, written: Path) -> Checkpoint:
    arrays, facts = dict(stored.arrays), dict(stored.facts)
    if len(seen := arrays.pop("seen")):
        arrays[f"seen.{_FINGERPRINTS}"] = seen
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
    if facts["agent"] == "brnn-lstm":
        tied["readout"] = "last-position"
    settings = dict(facts["settings"])
    if "traces" in given:
        settings.setdefault("probe_cost", Settings.probe_cost)
    if facts["probing"] or ":" in facts["agent"]:
        settings |= probing
    if isinstance(first := settings.get("first_probes"), int):  # one number was that beam
        settings["first_probes"] = probing["first_probes"] = [first]
    facts |= {"tied_to": tied, "settings": settings, "probing": {k: v for k, v in probing.items() if k in settings}}
    return Checkpoint(arrays, facts | {"training": _training(facts, written), "data": None, "complete_ties": False})
