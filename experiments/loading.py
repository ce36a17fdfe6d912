"""From an agent, a checkpoint and the user's settings to a player with its weights."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from beam_align.agents.checkpoint import WEIGHTS_FILE, Checkpoint, load_checkpoint, prefixed, under
from beam_align.experiments import migrations, records
from beam_align.experiments.identity import attribute_checksums
from beam_align.experiments.players import BUDGET, Player, is_instance, maker_of, new_player
from beam_align.experiments.registry import require_imported, spec_of
from beam_env import ALIGN, SCENARIOS, InputError, make_settings
from beam_env.fields import checked
from beam_env.settings import FIRST_PROBES, PROBING, STANDING, read_keywords
from beam_env.sources.readers.opening import open_recording
from beam_env.traits import READING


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


def load_player(
    agent: Any,
    checkpoint: str | os.PathLike[str] | None = None,
    env_id: str | None = None,
    env: dict[str, Any] | None = None,
    options: dict[str, Any] | None = None,
    inherit: bool = True,
) -> Player:
    """An agent with its weights: a checkpoint's, the shipped ones, or those that an instance has.

    A checkpoint's options and probing hold unless others are given. With `inherit`, so do its other settings.
    """
    env, options = env or {}, options or {}
    if agent is None and checkpoint is None:
        raise InputError("name an agent, or a checkpoint")
    if checkpoint is None and (made := maker_of(agent)):
        return _again(replace(made, agent=agent), env_id, env, options, inherit)
    if checkpoint is None:
        player = new_player(agent, env_id, env, options)
        if player.spec.has_weights and not is_instance(agent):
            with suppress(*[InputError] * getattr(player.agent, "plays_untrained", False)):
                player.restore(read_checkpoint(player.shipped()), f"the shipped {player.name}")
        return player
    path = Path(checkpoint).expanduser()
    if agent is not None and not is_instance(agent) and ":" in (spec := spec_of(agent, env_id or ALIGN)).name:
        with_own_file = "checkpoint" in spec.defaults
        with suppress(InputError):
            with_own_file &= not (spec.has_weights and load_checkpoint(path))
        if with_own_file:
            return new_player(agent, env_id, env, options | {"checkpoint": str(checkpoint)})
    stored = read_checkpoint(path, agent)
    facts = stored.facts
    if agent is None:
        require_imported(agent := facts["agent"], path)
    env_id = env_id or (facts["env_id"] if inherit else None)
    own = under("settings.", stored.arrays)
    kept: dict[str, Any] = (
        facts["settings"] | own if inherit else {k: own.get(k, v) for k, v in facts["probing"].items()}
    )
    if inherit and facts["data"] and "traces" not in env:
        read = read_keywords({name: value for name, value in kept.items() if name in READING | {"narrow_beams"}})
        kept["traces"] = records.find(
            facts["data"],
            kept["traces"],
            path,
            lambda at: open_recording(read | {"traces": at.resolve()}).checksum,
            "env.traces",
        )
    defaults = {} if is_instance(agent) else spec_of(agent, env_id or ALIGN).defaults
    remembered = {} if is_instance(agent) else _stored_options(facts["options"], defaults, options, path)
    player = new_player(agent, env_id, _overridden(kept, env, env_id, facts["data"]), remembered | options)
    player.budget = checked(BUDGET, options.get("budget"))
    if not is_instance(agent):
        _refuse_other_instance(player, facts, options, path)
    player.restore(stored, checkpoint)
    return player


def _refuse_other_instance(player: Player, facts: dict[str, Any], given: dict[str, Any], path: Path) -> None:
    """Refuse an agent that was built from its class, if the weights come from an instance that differed from it."""
    if facts["attributes"] is not None:
        now = attribute_checksums(player.agent)
        unknown = [name for name, value in facts["attributes"].items() if now.get(name) != value]
    else:
        unknown = [name for name in player.options if name not in given] if facts.get("options_are_unknown") else []
    if unknown:
        raise InputError(
            f"{path} was trained as an instance of {player.name}, whose {', '.join(unknown[:3])} may differ from a "
            "new one's. Pass that instance as the agent, or give the arguments that it was made with as options"
        )


def _again(made: Player, env_id: str | None, env: dict[str, Any], options: dict[str, Any], inherit: bool) -> Player:
    """An agent that `make_agent` or `train` handed out: itself, or its like for other settings or options."""
    env_id = env_id or (made.chosen.env_id if inherit else None)
    env = _overridden(made.given if inherit else made.asked, env, env_id, made.chosen.source.data)
    copyable = made.spec.has_weights and hasattr(made.agent, "weights")
    if not made.came_ready and (copyable or not made.weights):
        same = make_settings(env_id or ALIGN, **env).replace(split=None) == made.chosen.replace(split=None)
        if not same or options:
            player = new_player(made.spec, env_id, env, made.options | options)
            if made.weights:
                arrays = prefixed("weights.", made.agent.weights()) | prefixed("seen.", made.seen)
                player.restore(Checkpoint(arrays, {"tied_to": made.ties(), "training": made.training}), made.name)
            return replace(player, budget=checked(BUDGET, options.get("budget", made.budget)))
    player = new_player(made.agent, env_id, env, options)
    if made.spec.has_weights:
        player.refuse_other(made.ties(), made.name)
    return replace(
        made, given=player.given, chosen=player.chosen, asked=player.asked, budget=player.budget or made.budget
    )


def _overridden(kept: dict[str, Any], env: dict[str, Any], env_id: str | None, data: str | None) -> dict[str, Any]:
    """Stored settings under those that are given now, be it one by one or through a scenario."""
    values = read_keywords(env)
    replaced = set(SCENARIOS[values.get("scenario") or "default"]) | set(PROBING if values.get("fixed_probes") else ())
    if (replaced | values.keys()) & set(FIRST_PROBES):
        replaced |= set(FIRST_PROBES)
    if values.get("speed_mps") == STANDING and kept.get("speed_mps") not in (STANDING, list(STANDING)):
        replaced.add("acceleration_mps2")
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
