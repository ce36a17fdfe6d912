"""Loading an agent with its weights, from a name, a class or an instance, a checkpoint and the user's settings."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from beam_align.agents.checkpoint import WEIGHTS_FILE, Checkpoint, load_checkpoint, prefixed, under
from beam_align.experiments import migrations
from beam_align.experiments.registry import require_imported, spec_of
from beam_align.experiments.runs.identity import attribute_checksums
from beam_align.experiments.runs.loaded_agent import (
    BUDGET,
    LoadedAgent,
    is_instance,
    loaded_agent_of,
    needs_context,
    new_agent,
    with_origin,
)
from beam_align.experiments.runs.stored_settings import overridden, stored_options, with_source
from beam_env import ALIGN, InputError, make_settings
from beam_env.fields import checked
from beam_env.settings import PROBING


def read_checkpoint(path: str | Path, agent: Any = None) -> Checkpoint:
    """Read a checkpoint of any format. If an agent is given, the checkpoint must belong to it."""
    stored = load_checkpoint(path)
    if "agent" not in stored.facts:
        raise InputError(f"{path} holds the progress of an unfinished run; run the same command again")
    stored = migrations.checkpoint(stored, Path(path) / WEIGHTS_FILE if Path(path).is_dir() else Path(path))
    if agent is not None:
        owner, name = stored.facts["agent"], agent if isinstance(agent, str) else spec_of(agent).name
        # A script's class is __main__:Mine while the script runs, and script:Mine when it is imported.
        is_same_script = "__main__" in name + owner and name.split(":")[-1] == owner.split(":")[-1]
        if name != owner and not is_same_script:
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
    if checkpoint is not None:
        path = Path(checkpoint).expanduser()
        if _reads_checkpoint_itself(agent, env_id, path):
            return new_agent(agent, env_id, env, options | {"checkpoint": str(checkpoint)})
        return _from_checkpoint(agent, path, env_id, env, options, inherit)
    if agent is None:
        raise InputError("name an agent, or a checkpoint")
    if made := loaded_agent_of(agent):
        return _reused(replace(made, agent=agent), env_id, env, options, inherit)
    loaded = new_agent(agent, env_id, env, options)
    if loaded.spec.has_weights and not is_instance(agent):
        try:
            loaded.restore(read_checkpoint(loaded.shipped()), f"the shipped {loaded.name}")
        except InputError:
            if not getattr(loaded.agent, "plays_untrained", False):
                raise
    return loaded


def _reads_checkpoint_itself(agent: Any, env_id: str | None, path: Path) -> bool:
    """Whether a user's class has an argument `checkpoint`, and the file is not one that `train` wrote for it."""
    if agent is None or is_instance(agent):
        return False
    spec = spec_of(agent, env_id or ALIGN)
    with suppress(InputError):
        if "checkpoint" in spec.defaults and spec.has_weights and load_checkpoint(path):
            return False
    return "checkpoint" in spec.defaults


def _from_checkpoint(
    agent: Any, path: Path, env_id: str | None, env: dict[str, Any], options: dict[str, Any], inherit: bool
) -> LoadedAgent:
    stored = read_checkpoint(path, agent)
    facts, codebooks = stored.facts, under("settings.", stored.arrays)
    if agent is None:
        agent = facts["agent"]
        require_imported(agent, path)
    if inherit:
        env_id = env_id or facts["env_id"]
        kept = with_source(facts["settings"] | codebooks, facts["recording"], env, path)
    else:
        kept = {name: codebooks.get(name, value) for name, value in facts["probing"].items() if name in PROBING}
    env_id = env_id or ALIGN
    remembered = {}
    if not is_instance(agent):
        remembered = stored_options(facts["options"], spec_of(agent, env_id).defaults, options, path)
    env = with_origin(overridden(kept, env, env_id, facts["data"]), facts["tied_to"])
    if facts["tied_to"].get("context") and not env.get("context"):
        raise needs_context(path)
    loaded = new_agent(agent, env_id, env, remembered | options)
    loaded.match_context(facts["tied_to"], path)
    loaded.budget = checked(BUDGET, options.get("budget"))
    if made := loaded_agent_of(agent):
        loaded.attributes = made.attributes  # as they were before its training changed them
    if not is_instance(agent):
        _refuse_other_instance(loaded, facts, options, path)
    loaded.restore(stored, path)
    return loaded


def _refuse_other_instance(loaded: LoadedAgent, facts: dict[str, Any], given: dict[str, Any], path: Path) -> None:
    """Refuse an agent that was built from its class, if the weights come from an instance that differed from it."""
    names = list(loaded.options) if facts.get("options_are_unknown") else []
    if facts["attributes"] is not None:
        now = attribute_checksums(loaded.agent)
        names = [name for name, value in facts["attributes"].items() if now.get(name) != value]
    if unknown := [name for name in names if name not in given]:
        raise InputError(
            f"{path} was trained as an instance of {loaded.name}, whose {', '.join(unknown[:3])} may differ from a "
            "new one's. Pass that instance as the agent, or give the arguments that it was made with as options"
        )


def _reused(
    made: LoadedAgent, env_id: str | None, env: dict[str, Any], options: dict[str, Any], inherit: bool
) -> LoadedAgent:
    """Reuse an agent from `make_agent` or `train`. If the settings or options differ, build a copy with its weights."""
    env_id = env_id or (made.chosen.env_id if inherit else ALIGN)
    env = overridden(made.given if inherit else made.user_probing, env, env_id, made.chosen.source.data)
    env = with_origin(env, made.ties())
    gives_weights = made.spec.has_weights and hasattr(made.agent, "weights")
    can_be_copied = not made.made_by_user and (gives_weights or not made.weights)
    is_same = make_settings(env_id, **env).replace(split=None) == made.chosen.replace(split=None)
    if can_be_copied and (options or not is_same):
        copy = new_agent(made.spec, env_id, env, made.options | options)
        if made.weights:
            arrays = prefixed("weights.", made.agent.weights()) | prefixed("seen.", made.training_checksums)
            copy.restore(Checkpoint(arrays, {"tied_to": made.ties(), "training": made.training}), made.name)
        return replace(copy, budget=checked(BUDGET, options.get("budget", made.budget)))
    now = new_agent(made.agent, env_id, env, options)
    if made.weights:
        now.match_context(made.ties(), made.name)
    if made.spec.has_weights:
        now.refuse_other(made.ties(), made.name)
    changed = {name: getattr(now, name) for name in ("given", "chosen", "user_probing", "ignores_context")}
    return replace(made, **changed, budget=now.budget or made.budget)
