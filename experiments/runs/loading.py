"""From an agent, a checkpoint and the user's settings to a loaded with its weights."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from beam_align.agents.checkpoint import WEIGHTS_FILE, Checkpoint, load_checkpoint, prefixed, under
from beam_align.experiments import migrations, records
from beam_align.experiments.registry import require_imported, spec_of
from beam_align.experiments.runs.identity import attribute_checksums
from beam_align.experiments.runs.loaded_agent import BUDGET, LoadedAgent, is_instance, maker_of, new_agent
from beam_env import ALIGN, SCENARIOS, InputError, make_settings
from beam_env.capabilities import LINK_BUDGET, OF_RECORDINGS, READING
from beam_env.fields import checked
from beam_env.settings import CHANNELS, FIRST_PROBES, PROBING, STANDING, read_keywords
from beam_env.sources.readers.opening import open_recording


def read_checkpoint(path: str | Path, agent: Any = None) -> Checkpoint:
    """Read a checkpoint of any format, unless it belongs to another agent."""
    stored = load_checkpoint(path)
    if "agent" not in stored.facts:
        raise InputError(f"{path} holds the progress of an unfinished run; run the same command again")
    stored = migrations.checkpoint(stored, Path(path) / WEIGHTS_FILE if Path(path).is_dir() else Path(path))
    owner = stored.facts["agent"]
    name = owner if agent is None else agent if isinstance(agent, str) else spec_of(agent).name
    # A script's class is __main__:Mine while the script runs, and script:Mine when it is imported.
    if name != owner and not ("__main__" in name + owner and name.split(":")[-1] == owner.split(":")[-1]):
        raise InputError(f"{path} belongs to the agent {owner}, not to {name}")
    return stored


def load_agent(
    agent: Any,
    checkpoint: str | os.PathLike[str] | None = None,
    env_id: str | None = None,
    env: dict[str, Any] | None = None,
    options: dict[str, Any] | None = None,
    inherit: bool = True,
) -> LoadedAgent:
    """An agent with its weights: a checkpoint's, the shipped ones, or those that an instance has.

    A checkpoint's options and probing hold unless others are given. With `inherit`, so do its other settings.
    """
    env, options = env or {}, options or {}
    if agent is None and checkpoint is None:
        raise InputError("name an agent, or a checkpoint")
    if checkpoint is None and (made := maker_of(agent)):
        return _again(replace(made, agent=agent), env_id, env, options, inherit)
    if checkpoint is None:
        loaded = new_agent(agent, env_id, env, options)
        if loaded.spec.has_weights and not is_instance(agent):
            with suppress(*[InputError] * getattr(loaded.agent, "plays_untrained", False)):
                loaded.restore(read_checkpoint(loaded.shipped()), f"the shipped {loaded.name}")
        return loaded
    path = Path(checkpoint).expanduser()
    if agent is not None and not is_instance(agent) and ":" in (spec := spec_of(agent, env_id or ALIGN)).name:
        with_own_file = "checkpoint" in spec.defaults
        with suppress(InputError):
            with_own_file &= not (spec.has_weights and load_checkpoint(path))
        if with_own_file:
            return new_agent(agent, env_id, env, options | {"checkpoint": str(checkpoint)})
    stored = read_checkpoint(path, agent)
    facts = stored.facts
    if agent is None:
        require_imported(agent := facts["agent"], path)
    env_id = env_id or (facts["env_id"] if inherit else None)
    own = under("settings.", stored.arrays)
    if inherit:
        kept = _with_source(facts["settings"] | own, facts["data"], env, path)
    else:
        kept = {name: own.get(name, value) for name, value in facts["probing"].items() if name in PROBING}
    defaults = {} if is_instance(agent) else spec_of(agent, env_id or ALIGN).defaults
    remembered = {} if is_instance(agent) else _stored_options(facts["options"], defaults, options, path)
    loaded = new_agent(agent, env_id, _overridden(kept, env, env_id, facts["data"]), remembered | options)
    loaded.budget = checked(BUDGET, options.get("budget"))
    if not is_instance(agent):
        _refuse_other_instance(loaded, facts, options, path)
    loaded.restore(stored, checkpoint)
    return loaded


def _with_source(stored: dict[str, Any], data: str | None, env: dict[str, Any], path: Path) -> dict[str, Any]:
    """A checkpoint's settings, with its recording found again. Another source that is given takes its place."""
    if env.get("channel") is not None or "traces" in env:
        return {name: value for name, value in stored.items() if name != "channel"}
    if "channel" in env:  # None: the id's own
        stored = {name: value for name, value in stored.items() if name != "channel"}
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
    reading = read_keywords({name: value for name, value in stored.items() if name in READING | {"narrow_beams"}})

    def checksum_of(file: Path) -> str:
        return open_recording(reading | {"traces": file.resolve()}).checksum

    return stored | {"traces": records.find(data, stored["traces"], path, checksum_of, "env.traces")}


def _refuse_other_instance(loaded: LoadedAgent, facts: dict[str, Any], given: dict[str, Any], path: Path) -> None:
    """Refuse an agent that was built from its class, if the weights come from an instance that differed from it."""
    if facts["attributes"] is not None:
        now = attribute_checksums(loaded.agent)
        unknown = [name for name, value in facts["attributes"].items() if now.get(name) != value]
    else:
        unknown = [name for name in loaded.options if name not in given] if facts.get("options_are_unknown") else []
    if unknown:
        raise InputError(
            f"{path} was trained as an instance of {loaded.name}, whose {', '.join(unknown[:3])} may differ from a "
            "new one's. Pass that instance as the agent, or give the arguments that it was made with as options"
        )


def _again(
    made: LoadedAgent, env_id: str | None, env: dict[str, Any], options: dict[str, Any], inherit: bool
) -> LoadedAgent:
    """An agent that `make_agent` or `train` handed out: itself, or its like for other settings or options."""
    env_id = env_id or (made.chosen.env_id if inherit else None)
    env = _overridden(made.given if inherit else made.asked, env, env_id, made.chosen.source.data)
    copyable = made.spec.has_weights and hasattr(made.agent, "weights")
    if not made.came_ready and (copyable or not made.weights):
        same = make_settings(env_id or ALIGN, **env).replace(split=None) == made.chosen.replace(split=None)
        if not same or options:
            loaded = new_agent(made.spec, env_id, env, made.options | options)
            if made.weights:
                arrays = prefixed("weights.", made.agent.weights()) | prefixed("seen.", made.training_checksums)
                loaded.restore(Checkpoint(arrays, {"tied_to": made.ties(), "training": made.training}), made.name)
            return replace(loaded, budget=checked(BUDGET, options.get("budget", made.budget)))
    loaded = new_agent(made.agent, env_id, env, options)
    if made.spec.has_weights:
        loaded.refuse_other(made.ties(), made.name)
    return replace(
        made, given=loaded.given, chosen=loaded.chosen, asked=loaded.asked, budget=loaded.budget or made.budget
    )


def _overridden(kept: dict[str, Any], env: dict[str, Any], env_id: str | None, data: str | None) -> dict[str, Any]:
    """Stored settings under those that are given now, be it one by one or through a scenario."""
    values = read_keywords(env)
    replaced = set(SCENARIOS[values.get("scenario") or "default"]) | set(PROBING if values.get("fixed_probes") else ())
    if (replaced | values.keys()) & set(FIRST_PROBES):
        replaced |= set(FIRST_PROBES)
    if values.get("speed_mps") == STANDING and kept.get("speed_mps") not in (STANDING, list(STANDING)):
        replaced.add("acceleration_mps2")
    if values.get("element_snr_db") is not None:
        replaced |= LINK_BUDGET
    elif any(values.get(name) is not None for name in LINK_BUDGET):
        replaced.add("element_snr_db")
    if values.get("channel") is not None:
        replaced |= OF_RECORDINGS
    if values.get("traces") is not None:
        replaced.add("channel")
    merged = {name: value for name, value in kept.items() if name not in replaced} | env
    if "traces" not in env:
        return merged
    if env["traces"] is None:
        merged.pop("split_seed", None)
    # How the old file had to be read holds for another one only if that cannot be read without.
    fresh = {name: value for name, value in merged.items() if name in env or name not in READING}
    with suppress(InputError):
        if make_settings(env_id or ALIGN, **merged).source.data == data:
            return merged
    with suppress(InputError):
        make_settings(env_id or ALIGN, **fresh)
        return fresh
    return merged


def _stored_options(
    stored: dict[str, Any], defaults: dict[str, Any], given: dict[str, Any], near: Path
) -> dict[str, Any]:
    """The stored options that are not today's defaults, in the form that the constructor takes."""
    options = {}
    for name, value in stored.items():
        if name in given or (name in defaults and value == records.options_record({name: defaults[name]})[name]):
            continue
        if isinstance(value, dict) and value.keys() == {"object", "checksum"}:
            raise InputError(f"{near} was made with a {value['object']} as {name}, which is not stored; give it again")
        if isinstance(value, dict) and value.keys() == {"file", "checksum"}:
            value = records.find(value["checksum"], value["file"], near, records.file_checksum, name)
        options[name] = tuple(value) if isinstance(value, list) and isinstance(defaults.get(name), tuple) else value
    return options
