"""A player: an agent that is ready, with all that made it and all that the evaluator must know about it."""

import inspect
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.agents.base import Budgeted
from beam_align.agents.checkpoint import SHIPPED, Checkpoint, prefixed, under
from beam_align.agents.learner import beams_of, probes_of
from beam_align.experiments import records
from beam_align.experiments.registry import Spec, spec_of
from beam_env import ALIGN, InputError, Settings, codebook, make_settings
from beam_env.errors import unknown
from beam_env.fields import checked, options_of
from beam_env.own_beams import OwnBeams
from beam_env.settings import PROBING, read_keywords

BUDGET = options_of(Budgeted)["budget"]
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
    came_ready: bool = False  # whether the user made the agent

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
        given = {name: value for name, value in self.given.items() if name != "split"}
        own = {name: np.asarray(value) for name, value in given.items() if isinstance(value, OwnBeams)}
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
        self.refuse_other({name: value for name, value in tied.items() if name not in PROBING}, origin)
        self.agent.load(weights := under("weights.", stored.arrays))  # which may change a user's agent's probing
        # Format 1 tied a built-in agent to all but what it could not change then, and a user's class to nothing.
        complete = self.spec.built_in or stored.facts.get("complete_ties", True)
        self.refuse_other(dict.fromkeys(self.ties() if complete else ()) | tied, origin)
        self.seen, self.training = under("seen.", stored.arrays), stored.facts["training"]
        self.weights = records.arrays_checksum(weights)

    def refuse_other(self, tied: dict[str, Any], origin: object) -> None:
        """Refuse weights that are tied to other settings than its own."""
        now = records.plain(beams_of(self.chosen)) | self.ties()
        causes = [
            f"{'the usual ' + name if value is None else f'{name}={value}'}, not {now.get(name) or 'the usual'}"
            for name, value in tied.items()
            if now.get(name) != value
        ]
        if causes:
            raise InputError(
                f"{origin} was trained for {' and '.join(causes[:2])}; train {self.name} with these settings"
            )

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
        self.agent.probing = {k: np.asarray(v) if isinstance(v, OwnBeams) else v for k, v in self._probing().items()}
        vars(self.agent)[_PLAYER] = self
        return self.agent

    def _probing(self) -> dict[str, Any]:
        return {name: value for name, value in self.asked.items() if name not in self.chosen.task.unused} | getattr(
            self.agent, "probing", {}
        )


def maker_of(agent: Any) -> Player | None:
    """What made an agent, if it is an instance that has been handed out."""
    return getattr(agent, "__dict__", {}).get(_PLAYER)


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
    budget = checked(BUDGET, options.get("budget") if "budget" in accepted else options.pop("budget", None))
    made, options = (agent, {}) if ready else spec.make(settings, options, asked)
    player = Player(spec, made, given, settings, asked, options, budget, came_ready=ready)
    if ready and isinstance(own := getattr(agent, "settings", None), Settings):
        for cause in records.differing(beams_of(own), beams_of(settings), beams_of(settings)):
            raise InputError(
                f"this {spec.name} was made for {cause}; give its class, to have one made for these settings"
            )
    player.settings  # noqa: B018 - refuses probing that the agent cannot follow
    return player
