"""The record of what made a run or a result. People share it, so it knows files by their content and not their folder.

Reusing a run, resuming one, grouping runs as seeds and ranking all compare parts of this one record.
"""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from functools import cache
from hashlib import blake2b, file_digest
from importlib import metadata
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import platformdirs

import beam_env
from beam_align.agents.checkpoint import WEIGHTS_FILE
from beam_env import InputError, Recording, Settings, codebook
from beam_env.capabilities import READING
from beam_env.files import write_whole
from beam_env.setting_values import CHANNELS
from beam_env.settings import PROBING
from beam_env.sources.splits import split_checksum

# What a training's record holds besides its method: its seed, and how it went.
_OF_ONE_TRAINING = ("seed", "command", "init_from", "seconds", "device", "losses", "validation_losses")


def checksum(*parts: bytes) -> str:
    """A checksum of 16 hexadecimal digits."""
    return blake2b(b"\0".join(parts), digest_size=8).hexdigest()


def arrays_checksum(arrays: Mapping[str, Any]) -> str:
    """A checksum of named arrays."""
    return checksum(*(name.encode() + np.asarray(arrays[name]).tobytes() for name in sorted(arrays)))


def plain(value: Any) -> Any:
    """A value as JSON holds it. An array stands as its checksum, and another object as its text."""

    def fallback(other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic):
            return other.tolist() if other.size <= 64 and other.dtype.kind in "biuf" else arrays_checksum({"": other})
        if isinstance(other, Recording):
            return other.name
        if isinstance(other, FunctionType):
            return other.__qualname__
        if is_dataclass(other) and not isinstance(other, type):
            return asdict(other)
        return other.name if isinstance(other, Path) else re.sub(r" at 0x[0-9a-f]+", "", repr(other))

    return json.loads(json.dumps(value, default=fallback), parse_constant=str)


def settings_record(settings: Settings) -> dict[str, Any]:
    """The id, every setting in force, and the checksums of the data, of its context and of its split."""
    values, recording = settings.in_force(), settings.source.recording
    if settings.num_first_probes is not None:
        usual = codebook.first_probes(settings.replace(num_first_probes=None))
        if np.array_equal(usual, codebook.first_probes(settings)):
            values["num_first_probes"] = None  # it changes nothing
    if recording is not None:
        values["traces"] = recording.name
    else:
        values["channel"] = settings.channel_name
    return {
        "env_id": settings.env_id,
        "settings": plain(values),
        "data": data_checksum(settings),
        "context_data": recording.context_checksum if recording is not None and settings.context else None,
        "splits": recording and split_checksum(recording, settings.split_seed),
    }


def data_checksum(settings: Settings) -> str | None:
    """The checksum of a recording, or of some episodes of a user's function. None on the built-in simulators."""
    if settings.source.recording is not None or settings.channel in CHANNELS:
        return settings.source.data
    return settings.source.load()(settings).checksum()


def options_record(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options as JSON holds them. A file or another object stands as its name and a checksum."""
    return {name: _option_record(value) for name, value in options.items()}


def _option_record(value: Any) -> Any:
    if _names_a_file(value):
        return _file_record(Path(value))
    try:
        json.dumps(value.item() if isinstance(value, np.generic) else value)
    except TypeError:
        return {"object": type(value).__name__, "checksum": checksum(json.dumps(plain(value)).encode())}
    return plain(value)


def _names_a_file(value: Any) -> bool:
    with suppress(OSError):  # a long text is no file's name
        if isinstance(value, str | os.PathLike):
            path = Path(value)
            return path.is_file() or (path / WEIGHTS_FILE).is_file() or (path.is_absolute() and path.is_dir())
    return False


def _file_record(path: Path) -> dict[str, str]:
    remember(digest := file_checksum(path), path)
    return {"file": path.resolve().name, "checksum": digest}


def file_checksum(path: Path) -> str:
    """A checksum of a file, of a run folder's weights, or of the names in another folder."""
    if (path / WEIGHTS_FILE).is_file():
        path = path / WEIGHTS_FILE
    elif path.is_dir():
        return checksum(*sorted(file.name.encode() for file in path.iterdir()))
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()[:16]


def without_folders(value: Any) -> Any:
    """A value that the user typed, with only the last part of a path that leads out of the current folder."""
    if isinstance(value, dict):
        return {name: without_folders(one) for name, one in value.items()}
    if isinstance(value, str | os.PathLike) and os.fspath(value).startswith((os.sep, "~", os.pardir)):
        return Path(value).name
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _note(digest: str) -> Path:
    return platformdirs.user_cache_path("beam-align") / "files" / re.sub(r"\W", "", digest)


def remember(digest: str, path: str | Path) -> None:
    """Note where a file is, in the user's own cache folder. Without the note it is only looked for nearby."""
    with suppress(OSError):
        _note(digest).parent.mkdir(parents=True, exist_ok=True)
        write_whole(_note(digest), os.fsencode(Path(path).resolve()))


def find(digest: str, name: str, near: Path, checksum_of: Callable[[Path], str | None], flag: str) -> str:
    """The file with this checksum: where it was last seen, or under its name here or beside a run folder."""
    folders = (Path.cwd(), near, *list(near.resolve().parents)[:3])
    noted = [Path(os.fsdecode(_note(digest).read_bytes()))] if _note(digest).is_file() else []
    for path in (*noted, *(folder / Path(name).name for folder in folders)):
        with suppress(InputError):
            if path.exists() and checksum_of(path) == digest:
                return str(path)
    raise InputError(f"{near} was made with {name}, which has moved or changed; say where it is with --{flag}=PATH")


def scenario_of(facts: Mapping[str, Any]) -> dict[str, Any]:
    """All that two results must share to be compared. The probing is each agent's own, unless it is fixed."""
    free = READING | {"context_origin", "max_probes"} | set(() if facts["settings"].get("fixed_probes") else PROBING)
    settings = {name: value for name, value in facts["settings"].items() if name not in free}
    if facts["data"] and "channel" in settings:
        settings["channel"] = "function"  # which one it is, its checksum says better than its name
    if facts.get("context_data"):
        settings["context_data"] = facts["context_data"]
    episodes = {name: facts[name] for name in ("env_id", "seed", "episodes", "data", "trajectories")}
    return settings | episodes | facts.get("ranked_as", {})


def method_of(facts: Mapping[str, Any]) -> str | None:
    """A text that is the same for results that differ only in their training seed; None if that cannot be known."""
    if not facts["training"] or facts["training"].get("code_is_unknown"):
        return None
    training = {name: value for name, value in facts["training"].items() if name not in _OF_ONE_TRAINING}
    for record in (facts := dict(facts), training):
        learned = {"probe_codebook"} if training.get("chooses_beams") else set()
        record["settings"] = {k: v for k, v in record.get("settings", {}).items() if k not in READING | learned}
    played = [facts[name] for name in ("agent", "code", "attributes", "options", "settings")]
    return json.dumps([*played, training], sort_keys=True)


def data_name(record: Mapping[str, Any]) -> str:
    """The name of the recording or of the channel in a record."""
    settings = record.get("settings") or {}
    return str(settings.get("traces") or settings.get("channel"))


def differing(one: Mapping[str, Any], other: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    """Which of these entries of two records differ, each with its first differing part."""
    found = []
    for name in names:
        first, second = one.get(name), other.get(name)
        if first == second:
            continue
        if name == "data":
            found.append(f"data: the content of {data_name(other)} differs")
        elif name == "context_data":
            found.append(f"context: the side information of {data_name(other)} differs")
        elif name == "splits":
            found.append(f"splits: the passes of {data_name(other)} are split differently")
        elif name == "code":
            found.append("code: the agent's module has changed")
        elif isinstance(first, dict) and isinstance(second, dict):
            found += [f"{name} ({part})" for part in differing(first, second, first | second)[:1]]
        else:
            found.append(name if isinstance(first, list) and len(str(first)) > 60 else f"{name}: {first}, not {second}")
    return found


@cache
def provenance() -> dict[str, str | None]:
    """The release, and the commit if the package runs from a checkout or was installed from one."""
    root = Path(__file__).resolve().parents[1]
    distribution = metadata.distribution("beam-align")
    commit = json.loads(distribution.read_text("direct_url.json") or "{}").get("vcs_info", {}).get("commit_id")
    if (root / ".git").exists():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        commit = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip() or None
    return {"version": distribution.version, "commit": commit}


@cache
def source_checksum() -> str:
    """A checksum of the code that a training runs: the environment's and the agents'."""
    root = Path(__file__).parents[1]
    folders = (Path(beam_env.__file__).parent, root / "agents", root / "baselines")
    return checksum(*(file.read_bytes() for folder in folders for file in sorted(folder.rglob("*.py"))))
