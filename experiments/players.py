"""From an agent, settings and a checkpoint to a player: an agent that is ready, with all that made it."""

import inspect
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.agents.base import Budgeted
from beam_align.agents.checkpoint import SHIPPED, WEIGHTS_FILE, Checkpoint, load_checkpoint, prefixed, under
from beam_align.agents.learner import beams_of, probes_of
from beam_align.experiments import migrations, records
from beam_align.experiments.registry import Spec, spec_of
from beam_env import ALIGN, SCENARIOS, InputError, Settings, codebook, make_settings
from beam_env.errors import unknown
from beam_env.fields import checked, options_of
from beam_env.own_beams import OwnBeams
from beam_env.settings import PROBING, read_keywords
from beam_env.traits import READING

_BUDGET = options_of(Budgeted)["budget"]
_PLAYER = "_beam_align_player"  # the attribute by which an agent that was handed out remembers what made it


@dataclass
class Player:
    """An agent, with all that the evaluator must know about it."""

    spec: Spec
    agent: Any
    given: dict[str, Any]  # the settings that the user chose
    chosen: Settings  # what they resolve to, before the agent's probing
    asked: dict[str, Any]  # the probing among them
    options: dict[str, Any]  # all of them, defaults included
    budget: int | None = None
    seen: dict[str, np.ndarray] = field(default_factory=dict)  # marks of the recorded slots that it was trained on
    training: dict[str, Any] | None = None  # how its weights were made
    weights: str | None = None  # their checksum

    @property
    def name(self) -> str:
        """A built-in name, or module:Class."""
        return self.spec.name

    @property
    def settings(self) -> Settings:
        """The settings that it plays: the user's, with its probing. Probing that the user chose must hold."""
        probing = getattr(self.agent, "probing", {})
        for key in probing.keys() - set(PROBING):
            raise InputError(f"the probing of {self.name} may hold {', '.join(PROBING)} and nothing else, not {key}")
        if "probe_codebook" in self.asked and "probe_codebook" in probing:
            self._check(
                "probe_codebook", self.chosen.replace(probe_codebook=probing["probe_codebook"], first_probes=None)
            )
        played = self.chosen.replace(**self.asked | probing)
        for key in self.asked:
            self._check(key, played)
        if not played.fixed_probes:
            return played
        if self.budget and self.budget < (count := codebook.first_probes(played).sum()):
            raise InputError(f"a budget of {self.budget} is below the {count} probes that fixed_probes takes")
        return played.replace(first_probes=np.flatnonzero(codebook.first_probes(played)))

    def _check(self, key: str, played: Settings) -> None:
        wanted, needed = self.asked[key], getattr(played, key)
        if key == "first_probes":
            wanted, needed = (
                tuple(np.flatnonzero(codebook.first_probes(s)).tolist())
                for s in (played.replace(first_probes=wanted), played)
            )
        if wanted != needed:
            raise InputError(f"{self.name} needs {key}={needed!r}, not {wanted!r}")

    def record(self, settings: Settings) -> dict[str, Any]:
        """All that decides how it plays these settings."""
        own = {"agent": self.name, "code": self.spec.code, "options": records.options_record(self.options)}
        return own | records.settings_record(settings) | {"budget": self.budget, "weights": self.weights}

    def ties(self) -> dict[str, Any]:
        """The settings and options that give its weights their meaning."""
        if self.spec.built_in:
            return dict(records.plain(self.agent.tied_to()))
        s = self.settings
        return dict(records.plain(beams_of(s) | probes_of(s) | {"rounds": s.rounds}))

    def checkpoint(self) -> Checkpoint:
        """Its weights, with all that is needed to load them safely. Built-in agents store float16."""
        weights = {name: np.asarray(array) for name, array in self.agent.weights().items()}
        for name, array in weights.items():
            if self.spec.built_in and array.dtype.kind == "f":
                if not np.all(np.abs(array) <= np.finfo(np.float16).max):
                    raise FloatingPointError(f"training failed: the weights {name} diverged; try a lower --lr")
                weights[name] = array.astype(np.float16)
            elif array.dtype.kind == "c":  # safetensors has no complex128
                weights[name] = array.astype(np.complex64)
        given = {name: value for name, value in self.given.items() if name != "split"}
        own = {name: np.asarray(value).view(float) for name, value in given.items() if isinstance(value, OwnBeams)}
        if self.chosen.source.data:
            records.remember(self.chosen.source.data, str(self.chosen.traces))
            given["traces"] = Path(str(self.chosen.traces)).name
        facts = {name: self.record(self.chosen)[name] for name in ("agent", "code", "env_id", "options", "data")}
        facts |= {"settings": records.plain(given), "probing": records.plain(self.asked), "tied_to": self.ties()}
        arrays = prefixed("weights.", weights) | prefixed("seen.", self.seen) | prefixed("settings.", own)
        return Checkpoint(arrays, facts | {"training": self.training})

    def restore(self, stored: Checkpoint, origin: object) -> None:
        """Load a checkpoint's weights, unless they were made for other beams."""
        if not self.spec.has_weights:
            raise InputError(f"{self.name} has no weights, so it takes no checkpoint")
        tied = stored.facts["tied_to"]
        self._refuse_other({name: value for name, value in tied.items() if name not in PROBING}, origin)
        self.agent.load(weights := under("weights.", stored.arrays))  # which may change a user's agent's probing
        # Format 1 tied a built-in agent to all but what it could not change then, and a user's class to nothing.
        complete = self.spec.built_in or stored.facts.get("complete_ties", True)
        self._refuse_other(dict.fromkeys(self.ties() if complete else ()) | tied, origin)
        self.seen, self.training = under("seen.", stored.arrays), stored.facts["training"]
        self.weights = records.arrays_checksum(weights)

    def _refuse_other(self, tied: dict[str, Any], origin: object) -> None:
        now = records.plain(beams_of(self.chosen)) | self.ties()
        causes = [
            f"{'the usual ' + name if value is None else f'{name}={value}'}, not {now.get(name) or 'the usual'}"
            for name, value in tied.items()
            if now.get(name) != value
        ]
        if causes:
            raise InputError(f"{origin} was trained for {' and '.join(causes)}; train {self.name} with these settings")

    def shipped(self) -> Path:
        """The file of the weights that ship for it."""
        path = SHIPPED / f"{self.name}{getattr(self.agent, 'variant', '')}.safetensors"
        if not (self.spec.built_in and path.is_file()):
            raise InputError(
                f"no weights ship for {self.name}: run `beam-align train --agent {self.name} --out DIR`, "
                "then use the checkpoint DIR"
            )
        return path

    def handed_out(self) -> Any:
        """The agent, marked so that `load_player` knows its settings and what it was trained on."""
        vars(self.agent).setdefault("probing", getattr(self.agent, "probing", {}))
        self.agent.probing = {k: np.asarray(v) if isinstance(v, OwnBeams) else v for k, v in self._probing().items()}
        vars(self.agent)[_PLAYER] = self
        return self.agent

    @property
    def handed_back(self) -> "Player | None":
        """What made its agent, if that had been handed out before."""
        return getattr(self.agent, "__dict__", {}).get(_PLAYER)

    def _probing(self) -> dict[str, Any]:
        return {
            name: value for name, value in self.asked.items() if name not in self.chosen.task.unused
        } | self.agent.probing


def is_instance(agent: Any) -> bool:
    """Whether this is an agent, and not the name or the class of one."""
    return agent is not None and not isinstance(agent, str) and not inspect.isclass(agent)


def new_player(agent: Any, env_id: str | None, env: dict[str, Any], options: dict[str, Any]) -> Player:
    """An agent as its constructor leaves it, with no weights loaded; or an instance as it is."""
    values = read_keywords(env)
    given = {name: values[name] for name in env if env[name] is not None}
    asked = {name: values[name] for name in PROBING if values.get(name) is not None}
    try:
        settings = make_settings(env_id or ALIGN, **given)
    except InputError:
        if "first_probes" not in asked or "probe_codebook" in asked or values.get("fixed_probes"):
            raise
        # They may be beams of the codebook that the agent is about to choose.
        settings = make_settings(env_id or ALIGN, **{k: v for k, v in given.items() if k != "first_probes"})
    if settings.fixed_probes:
        asked = {name: getattr(settings, name) for name in ("probe_codebook", "first_probes")}
    spec = agent if isinstance(agent, Spec) else spec_of(agent, settings.env_id)
    ready = is_instance(agent) and not isinstance(agent, Spec)
    accepted = {} if ready else spec.defaults
    for key in options.keys() - {*accepted, "budget"}:
        raise InputError(
            f"{key} does not apply to {spec.name}: {unknown('option', key, [*accepted, *options_of(Settings)])}"
        )
    options = {key: value for key, value in options.items() if value is not None}
    # The budget caps every agent, so it is the one option that an agent need not take.
    budget = checked(_BUDGET, options.get("budget") if "budget" in accepted else options.pop("budget", None))
    made, options = (agent, {}) if ready else spec.make(settings, options, asked)
    player = Player(spec, made, given, settings, asked, options, budget)
    if ready and isinstance(own := getattr(agent, "settings", None), Settings):
        for cause in records.differing(beams_of(own), beams_of(settings), beams_of(settings)):
            raise InputError(
                f"this {spec.name} was made for {cause}; give its class, to have one made for these settings"
            )
    player.settings  # noqa: B018 - refuses probing that the agent cannot follow
    return player


def read_checkpoint(path: str | Path, agent: Any = None) -> Checkpoint:
    """Read a checkpoint of any format, unless it belongs to another agent."""
    stored = load_checkpoint(path)
    if "agent" not in stored.facts:
        raise InputError(f"{path} holds the progress of an unfinished run; run the same command again")
    if stored.facts["format"] == 1:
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
    if checkpoint is None and is_instance(agent) and (made := getattr(agent, "__dict__", {}).get(_PLAYER)):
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
    facts, agent = stored.facts, stored.facts["agent"] if agent is None else agent
    env_id = env_id or (facts["env_id"] if inherit else None)
    own = {name: np.array(array).view(complex) for name, array in under("settings.", stored.arrays).items()}
    kept: dict[str, Any] = (
        facts["settings"] | own if inherit else {k: own.get(k, v) for k, v in facts["probing"].items()}
    )
    if inherit and facts["data"] and "traces" not in env:
        read = {name: value for name, value in kept.items() if name in READING | {"narrow_beams"}}
        kept["traces"] = records.find(
            facts["data"],
            kept["traces"],
            path,
            lambda at: make_settings(**read | {"traces": at}).source.data,
            "env.traces",
        )
    defaults = {} if is_instance(agent) else spec_of(agent, env_id or ALIGN).defaults
    remembered = {} if is_instance(agent) else _stored_options(facts["options"], defaults, options, path)
    player = new_player(agent, env_id, _overridden(kept, env, env_id, facts["data"]), remembered | options)
    player.budget = checked(_BUDGET, options.get("budget"))
    player.restore(stored, checkpoint)
    return player


def _again(made: Player, env_id: str | None, env: dict[str, Any], options: dict[str, Any], inherit: bool) -> Player:
    """An agent that `make_agent` or `train` handed out: itself, or its like for other settings or options."""
    env_id = env_id or (made.chosen.env_id if inherit else None)
    env = _overridden(made.given if inherit else made.asked, env, env_id, made.chosen.source.data)
    if made.options or made.spec.built_in:
        same = make_settings(env_id or ALIGN, **env).replace(split=None) == made.chosen.replace(split=None)
        if not same or options:
            player = new_player(made.spec, env_id, env, made.options | options)
            if made.spec.has_weights and hasattr(made.agent, "weights"):
                arrays = prefixed("weights.", made.agent.weights()) | prefixed("seen.", made.seen)
                player.restore(Checkpoint(arrays, {"tied_to": made.ties(), "training": made.training}), made.name)
            return replace(player, budget=checked(_BUDGET, options.get("budget", made.budget)))
    player = new_player(made.agent, env_id, env, options)
    if made.spec.has_weights:
        player._refuse_other(made.ties(), made.name)
    return replace(
        made, given=player.given, chosen=player.chosen, asked=player.asked, budget=player.budget or made.budget
    )


def _overridden(kept: dict[str, Any], env: dict[str, Any], env_id: str | None, data: str | None) -> dict[str, Any]:
    """Stored settings under those that are given now, be it one by one or through a scenario."""
    values = read_keywords(env)
    replaced = set(SCENARIOS[values.get("scenario") or "default"]) | set(PROBING if values.get("fixed_probes") else ())
    merged = {name: value for name, value in kept.items() if name not in replaced} | env
    if "traces" not in env:
        return merged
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
        if isinstance(value, dict) and value.keys() == {"file", "checksum"}:
            value = records.find(value["checksum"], value["file"], near, records.file_checksum, name)
        options[name] = tuple(value) if isinstance(value, list) and isinstance(defaults.get(name), tuple) else value
    return options
