"""An agent that is ready to play, with its settings, its options and the origin of its weights."""

import inspect
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.agents.base import Budgeted, probing_in, with_arrays
from beam_align.agents.checkpoint import SHIPPED, Checkpoint, prefixed, under
from beam_align.agents.learner import Learner, beams_of, probes_of
from beam_align.experiments import records
from beam_align.experiments.registry import Spec, spec_of
from beam_align.experiments.runs.identity import OWN_PREFIX, attribute_checksums, class_checksum
from beam_env import ALIGN, InputError, Settings, codebook, make_settings
from beam_env.errors import unknown
from beam_env.fields import checked, options_of
from beam_env.own_beams import OwnBeams
from beam_env.settings import FIRST_PROBES, PROBING, read_keywords

BUDGET = options_of(Budgeted)["budget"]
_LOADED = f"{OWN_PREFIX}_loaded"  # the attribute in which an agent that was returned to the user keeps its LoadedAgent


@dataclass
class LoadedAgent:
    """An agent, with all that the evaluator must know about it."""

    spec: Spec
    agent: Any
    given: dict[str, Any]  # the settings that the user chose
    chosen: Settings  # what they resolve to, before the agent's probing
    user_probing: dict[str, Any]  # the probing among them
    options: dict[str, Any]  # all of them, defaults included
    budget: int | None = None
    training_checksums: dict[str, np.ndarray] = field(default_factory=dict)  # the checksums of its training passes
    training: dict[str, Any] | None = None  # how its weights were made
    weights: str | None = None  # their checksum
    made_by_user: bool = False  # whether the user made the agent
    code: str | None = None  # a checksum of a user's class
    attributes: dict[str, str] | None = None  # checksums of a user's instance, as it was given
    ignores_context: bool = False  # whether the context is on, but its weights were trained without it

    @property
    def name(self) -> str:
        """A built-in name, or module:Class."""
        return self.spec.name

    @property
    def settings(self) -> Settings:
        """The settings that it plays: the user's, with its probing. Probing that the user chose must hold."""
        probing = {key: value for key, value in getattr(self.agent, "probing", {}).items() if key != "context_origin"}
        others = [key for key in probing if key not in PROBING]
        if others:
            raise InputError(
                f"the probing of {self.name} may hold {', '.join(PROBING)} and nothing else, not {others[0]}"
            )
        if "probe_codebook" in self.user_probing and "probe_codebook" in probing:
            own = self.chosen.replace(probe_codebook=probing["probe_codebook"], **dict.fromkeys(FIRST_PROBES))
            self._check("probe_codebook", own)
        played = self.chosen.replace(**_merged(self.user_probing, probing))
        for key in self.user_probing:
            self._check(key, played)
        if self.user_probing.get("num_first_probes") is not None:
            played = played.replace(num_first_probes=self.user_probing["num_first_probes"])
        if not played.fixed_probes:
            return played
        fixed = np.flatnonzero(codebook.first_probes(played))
        if self.budget and self.budget < len(fixed):
            raise InputError(f"a budget of {self.budget} is below the {len(fixed)} probes that fixed_probes takes")
        return played.replace(first_probes=fixed)

    @property
    def can_read_context(self) -> bool:
        """Whether side information would matter to it. A user's agent is taken to use all that it is shown."""
        return bool(getattr(self.agent, "reads_context", True))

    @property
    def uses_context(self) -> bool:
        """Whether it is shown the side information, and may use it."""
        return self.chosen.context and self.can_read_context and not self.ignores_context

    @property
    def context_origin(self) -> dict[str, Any]:
        """The setting `context_origin`, if it uses positions that count from one. Its weights go with that origin."""
        origin = self.chosen.context_origin
        return {"context_origin": origin} if self.uses_context and origin else {}

    def match_context(self, tied: dict[str, Any], origin: object) -> None:
        """Prepare for weights with these ties. They need the context that they were trained with, and see no other."""
        if tied.get("context") and not self.chosen.context:
            raise needs_context(origin)
        if self.uses_context and not tied.get("context"):
            self.ignores_context = True
            if not self.made_by_user:
                self.agent, _ = self.spec.make(self.chosen.replace(context=False), self.options, self.user_probing)

    def _check(self, key: str, played: Settings) -> None:
        wanted, needed = self.user_probing[key], getattr(played, key)
        if key in FIRST_PROBES:
            as_asked = played.replace(**{name: self.user_probing.get(name) for name in FIRST_PROBES})
            wanted, needed = (tuple(np.flatnonzero(codebook.first_probes(s)).tolist()) for s in (as_asked, played))
            key = "first_probes"
        if wanted != needed:
            raise InputError(f"{self.name} needs {key}={needed!r}, not {wanted!r}")

    def record(self, settings: Settings) -> dict[str, Any]:
        """All that decides how it plays these settings."""
        return {
            "agent": self.name,
            "code": self.code,
            "attributes": self.attributes,
            "options": records.options_record(self.options),
            **records.settings_record(settings),
            "budget": self.budget,
            "weights": self.weights,
        }

    def ties(self) -> dict[str, Any]:
        """The settings and options that give its weights their meaning: those of `tied_to`, or else all its beams."""
        context = {"context": self.chosen.context_size, **self.context_origin} if self.uses_context else {}
        if hasattr(self.agent, "tied_to"):
            return dict(records.plain(self.agent.tied_to() | context))
        s = self.settings
        return dict(records.plain({**beams_of(s), **probes_of(s), "rounds": s.rounds, **context}))

    def checkpoint(self) -> Checkpoint:
        """Its weights, with all that is needed to load them safely."""
        weights = {name: np.asarray(array) for name, array in self.agent.weights().items()}
        halves = getattr(self.agent, "stores_float16", False) and not self.uses_context  # its scale needs more digits
        for name, array in weights.items():
            if halves and array.dtype.kind == "f":
                if not np.all(np.abs(array) <= np.finfo(np.float16).max):
                    raise FloatingPointError(f"training failed: the weights {name} diverged; try a lower --lr")
                weights[name] = array.astype(np.float16)
        given = {name: value for name, value in self.given.items() if name != "split"}
        own = {name: np.asarray(value) for name, value in given.items() if isinstance(value, OwnBeams)}
        recording = self.chosen.source.recording
        if recording is not None:
            given["traces"] = recording.name
            if recording.path:
                records.remember(recording.identity, recording.path)
        elif "channel" in given:
            given["channel"] = self.chosen.channel_name
        record = self.record(self.chosen)
        facts = {name: record[name] for name in ("agent", "code", "attributes", "env_id", "options", "data")}
        facts |= {"settings": records.plain(given), "probing": records.plain(self.user_probing), "tied_to": self.ties()}
        facts["recording"] = None if recording is None else recording.identity
        arrays = prefixed("weights.", weights)
        arrays |= prefixed("seen.", self.training_checksums)  # the prefix is part of the file format
        arrays |= prefixed("settings.", own)
        return Checkpoint(arrays, facts | {"training": self.training})

    def restore(self, stored: Checkpoint, origin: object, to_train: bool = False) -> None:
        """Load a checkpoint's weights, unless they were made for other beams. Further training may add the context."""
        if not self.spec.has_weights:
            raise InputError(f"{self.name} has no weights, so it takes no checkpoint")
        tied = stored.facts["tied_to"]
        if to_train and self.uses_context:
            if self.spec.built_in and not (tied.get("context") or getattr(self.agent, "can_add_context", False)):
                raise InputError(f"{origin} was trained without context, which {self.name} cannot add; train it anew")
            tied = {
                name: value for name, value in self.ties().items() if name in ("context", *self.context_origin)
            } | tied
        self.match_context(tied, origin)
        self.refuse_other({name: value for name, value in tied.items() if name not in PROBING}, origin)
        # A setting that the checkpoint does not name had its usual value, unless its list is incomplete.
        is_complete = hasattr(self.agent, "tied_to") or stored.facts.get("complete_ties", True)
        weights = under("weights.", stored.arrays)
        try:
            self.agent.load(weights)  # which may change the probing of a user's agent
        finally:
            # If the weights did not fit, the setting that differs is a better cause than their sizes.
            self.refuse_other(dict.fromkeys(self.ties() if is_complete else ()) | tied, origin)
        self.training_checksums, self.training = under("seen.", stored.arrays), stored.facts["training"]
        self.weights = records.arrays_checksum(weights)
        if isinstance(self.agent, Learner) and self.training:
            self.agent.trained_with(self.training["settings"])

    def refuse_other(self, tied: dict[str, Any], origin: object) -> None:
        """Refuse weights that are tied to other settings than its own."""
        now = records.plain(beams_of(self.chosen)) | self.ties()
        if "beam_pairs" in tied and tied["beam_pairs"] != now.get("beam_pairs"):
            trained = "with" if tied["beam_pairs"] else "without"
            raise InputError(f"{origin} was trained {trained} beam_pairs; train {self.name} with these settings")
        causes = []
        for name, value in tied.items():
            if now.get(name) != value:
                trained_for = f"the usual {name}" if value is None else f"{name}={value}"
                causes.append(f"{trained_for}, not {now.get(name) or 'the usual'}")
        if causes:
            raise InputError(
                f"{origin} was trained for {' and '.join(causes[:2])}; train {self.name} with these settings"
            )

    def shipped(self) -> Path:
        """The file of the weights that ship for it."""
        path = SHIPPED / f"{self.name}{getattr(self.agent, 'variant', '')}.safetensors"
        if not path.is_file():
            env_id = f" --env_id {self.chosen.env_id}".removesuffix(f" --env_id {ALIGN}")
            raise InputError(
                f"no weights ship for {self.name}: run `beam-align train --agent {self.name}{env_id} --out DIR`, "
                "then use the checkpoint DIR"
            )
        return path

    def marked_agent(self) -> Any:
        """The agent, marked so that `load_agent` knows its settings and what it was trained on."""
        user_probing = {name: value for name, value in self.user_probing.items() if name not in self.chosen.task.unused}
        self.agent.probing = (
            with_arrays(_merged(user_probing, getattr(self.agent, "probing", {}))) | self.context_origin
        )
        vars(self.agent)[_LOADED] = self
        return self.agent


def _merged(user_probing: dict[str, Any], needed: dict[str, Any]) -> dict[str, Any]:
    """The probing that an agent needs, and for the rest the user's. First probes are given in one way only."""
    if needed.keys() & FIRST_PROBES:
        user_probing = {name: None if name in FIRST_PROBES else value for name, value in user_probing.items()}
    return user_probing | needed


def needs_context(origin: object) -> InputError:
    """The error for weights that lack the side information that they were trained with."""
    return InputError(f"{origin} was trained with side information, and needs context=True")


def with_origin(env: dict[str, Any], tied: dict[str, Any]) -> dict[str, Any]:
    """The settings, with positions counted from the origin that weights with these ties were trained with."""
    if env.get("context") and tied.get("context_origin") and env.get("context_origin") is None:
        return env | {"context_origin": tied["context_origin"]}
    return env


def loaded_agent_of(agent: Any) -> LoadedAgent | None:
    """The `LoadedAgent` of an instance that `make_agent` or `train` returned, or else None."""
    return getattr(agent, "__dict__", {}).get(_LOADED)


def is_instance(agent: Any) -> bool:
    """Whether this is an agent, and not the name or the class of one."""
    return agent is not None and not isinstance(agent, str) and not inspect.isclass(agent)


def new_agent(agent: Any, env_id: str | None, env: dict[str, Any], options: dict[str, Any]) -> LoadedAgent:
    """An agent as its constructor leaves it, with no weights loaded; or an instance as it is."""
    values = read_keywords(env)
    given = {name: values[name] for name in env if env[name] is not None}
    user_probing = {name: values[name] for name in PROBING if values.get(name) is not None}
    try:
        settings = make_settings(env_id or ALIGN, **given)
    except InputError:
        if not user_probing.keys() & FIRST_PROBES or "probe_codebook" in user_probing or values.get("fixed_probes"):
            raise
        # They may be beams of the codebook that the agent is about to choose.
        settings = make_settings(env_id or ALIGN, **{k: v for k, v in given.items() if k not in FIRST_PROBES})
    if settings.fixed_probes:
        user_probing = probing_in(settings)
    spec = agent if isinstance(agent, Spec) else spec_of(agent, settings.env_id)
    ready = is_instance(agent) and not isinstance(agent, Spec)
    accepted = {} if ready else spec.defaults
    for key in options:
        if key not in (*accepted, "budget"):
            hint = unknown("option", key, [*accepted, *options_of(Settings)])
            raise InputError(f"{key} does not apply to {spec.name}: {hint}")
    options = {key: value for key, value in options.items() if value is not None}
    # The budget caps every agent, so it is the one option that an agent need not take.
    budget = checked(BUDGET, options.get("budget") if "budget" in accepted else options.pop("budget", None))
    made, options = (agent, {}) if ready else spec.make(settings, options, user_probing)
    loaded = LoadedAgent(
        spec, made, given, settings, user_probing, options, budget, made_by_user=ready, code=class_checksum(spec.cls)
    )
    if ready:
        loaded.attributes = attribute_checksums(agent)
        _refuse_other_beams(spec.name, getattr(agent, "settings", None), settings)
    loaded.settings  # noqa: B018 - refuses probing that the agent cannot follow
    return loaded


def _refuse_other_beams(name: str, made_for: Any, settings: Settings) -> None:
    """Refuse an instance whose own settings have other beams than those that it is to play."""
    if not isinstance(made_for, Settings):
        return
    causes = list(records.differing(beams_of(made_for), beams_of(settings), beams_of(settings)))
    if causes:
        raise InputError(f"this {name} was made for {causes[0]}; give its class, to have one made for these settings")
