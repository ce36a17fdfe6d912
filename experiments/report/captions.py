"""The one-line caption of a result or a leaderboard."""

from collections.abc import Mapping
from typing import Any

from beam_align.experiments.records import plain
from beam_env import Settings, make_settings
from beam_env.settings import STANDING
from beam_env.tasks.catalogue import task_for


def caption(scenario: Mapping[str, Any], facts: Mapping[str, Any]) -> str:
    """The id, the episodes, every setting of `scenario` that is not the id's default, and how a recording was read."""
    env_id = scenario["env_id"]
    traces = facts["settings"].get("traces") if "data" in scenario else None  # a curve may go over recordings
    defaults = plain(make_settings(env_id, split=scenario["split"]).in_force())
    if scenario.get("speed_mps") == list(STANDING):
        defaults["acceleration_mps2"] = 0
    if "data" in scenario and "channel" in scenario:
        scenario = {**scenario, "channel": facts["settings"]["channel"]}  # the name of a user's function
    named = {name: value for name, value in scenario.items() if hasattr(Settings, name) and name != "env_id"}
    changed = [
        f", {name}={_short(value)}"
        for name, value in named.items()
        if value != defaults.get(name, plain(getattr(Settings, name))) and value is not None
    ]
    count = scenario["episodes"]
    played = f"{count:,} {scenario['split']} {'episode' if count == 1 else 'episodes'}"
    if traces:
        played += f" of {traces}"
    budget = f", budget {facts['budget']}" if facts.get("budget") else ""
    text = f"{env_id}: {played}, seed {scenario['seed']}{''.join(changed)}{budget}"
    if window := task_for(env_id).load().caption:
        text += f"; {window}"
    return f"{text}. Read {facts['reading']}" if facts.get("reading") else text


def _short(value: Any) -> str:
    if isinstance(value, list) and len(value) > 8:
        return f"[{len(value)} beams]"
    if isinstance(value, list):
        return f"[{', '.join(map(_short, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)
