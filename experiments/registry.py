"""From an agent's name, settings and checkpoint to an agent that is ready to play."""

import inspect
import os
import pkgutil
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.agents.base import Agent, Budgeted, BuiltIn, given_probing
from beam_align.agents.checkpoint import SHIPPED, Checkpoint, load_checkpoint, prefixed, under
from beam_align.agents.learner import Learner
from beam_env import ACCESS, ALIGN, InputError, Settings, make_settings
from beam_env.errors import unknown
from beam_env.fields import checked, options_of
from beam_env.settings import PROBING

ORACLE = "oracle"


_BUDGET = options_of(Budgeted)["budget"]


@dataclass(frozen=True)
class _Entry:
    align: str | None  # the class that plays BeamAlign-v0, under beam_align
    access: str | None = None  # and the one that plays BeamAccess-v0
    switches: dict[str, Any] = field(default_factory=dict)


_AGENTS = {
    "random": _Entry("baselines.chance:Random", "baselines.chance:Random"),
    ORACLE: _Entry("baselines.oracle:Oracle", "baselines.oracle:Oracle"),
    "exhaustive": _Entry("baselines.searches:Exhaustive", "baselines.access:Exhaustive"),
    "two-level": _Entry("baselines.searches:TwoLevel", "baselines.access:TwoLevel"),
    "power-ratio": _Entry("baselines.one_shot:PowerRatio"),
    "matched-filter": _Entry("baselines.one_shot:MatchedFilterPeak"),
    "posterior-matching": _Entry("baselines.posterior_matching:PosteriorMatching"),
    "hooke-jeeves": _Entry(None, "baselines.access:HookeJeeves"),
    "hold": _Entry("baselines.searches:Hold", "baselines.access:Hold"),
    "neighbour-search": _Entry("baselines.searches:NeighbourSearch", "baselines.access:NeighbourSearch"),
    "sampled-dnn": _Entry("baselines.sampled_dnn:SampledDnn"),
    "cnn": _Entry("agents.cbt:CbtAgent"),
    "cnn-lstm": _Entry("agents.cbt:CbtAgent", switches={"recurrent": True}),
    "ca-lstm": _Entry("agents.cbt:CbtAgent", switches={"recurrent": True, "attention": True}),
    **{
        f"{front}-lstm-{scheme}-{criterion}": _Entry(
            "agents.cbt:AdaptiveCbtAgent",
            switches={"attention": front == "ca", "auxiliary": scheme == "enhanced", "criterion": criterion},
        )
        for front in ("cnn", "ca")
        for scheme in ("adaptive", "enhanced")
        for criterion in ("onc", "mpc")
    },
    "brnn-lstm": _Entry("agents.brnn:BrnnAlign", "agents.brnn:BrnnAccess"),
    "ppo": _Entry("agents.rl:Ppo"),
    "recurrent-ppo": _Entry("agents.rl:RecurrentPpo"),
    "dqn": _Entry("agents.rl:Dqn"),
    "ppo-budget": _Entry("agents.ppo_budget:PpoBudget"),
    "bayes-wide": _Entry("agents.bayes:BayesTracker", switches={"probe_codebook": "wide"}),
    "bayes-tracker": _Entry("agents.bayes:BayesTracker", switches={"probe_codebook": "hierarchical"}),
    "neural-tracker": _Entry("agents.neural_tracker:NeuralTracker"),
    "site-tracker": _Entry("agents.site_tracker:SiteTracker"),
}


@dataclass
class Entrant:
    """An agent, with all that the evaluator must know about it and the agent must not."""

    name: str
    agent: Any
    settings: Settings  # with the agent's probing
    options: dict[str, Any]
    budget: int | None = None
    seen: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # trajectories that it was trained on
    training: dict[str, Any] | None = None  # how its weights were made

    def checkpoint(self) -> Checkpoint:
        """The agent's weights, with all that is needed to load them safely. Built-in agents store float16."""
        built_in = isinstance(self.agent, Learner)
        weights = {name: np.asarray(array) for name, array in self.agent.weights().items()}
        for name, array in weights.items():
            if built_in and array.dtype.kind == "f":
                if not np.all(np.abs(array) <= np.finfo(np.float16).max):
                    raise FloatingPointError(f"training failed: the weights {name} diverged; try a lower --lr")
                weights[name] = array.astype(np.float16)
        facts = {
            "agent": self.name,
            "env_id": self.settings.env_id,
            "settings": {k: v for k, v in self.settings.keywords().items() if k not in (*PROBING, "split")},
            "probing": self.agent.probing if built_in and self.agent.follows_probing else {},
            "options": self.options,
            "tied_to": self.agent.tied_to() if built_in else {},
            "training": self.training,
        }
        return Checkpoint(prefixed("weights.", weights) | {"seen": self.seen}, facts)

    def restore(self, checkpoint: Checkpoint, origin: object) -> None:
        """Load a checkpoint's weights, unless they were made for other beams."""
        if not hasattr(self.agent, "load"):
            raise InputError(f"{self.name} has no weights, so it takes no checkpoint")
        now = self.agent.tied_to() if isinstance(self.agent, Learner) else {}
        differing = {name: value for name, value in checkpoint.facts["tied_to"].items() if now.get(name) != value}
        if differing:
            causes = " and ".join(f"{name}={value}, not {now.get(name)}" for name, value in differing.items())
            raise InputError(f"{origin} was trained for {causes}; train {self.name} with these settings")
        self.agent.load(under("weights.", checkpoint.arrays))
        self.seen, self.training = checkpoint.arrays["seen"], checkpoint.facts["training"]


def agent_names(env_id: str | None = None) -> list[str]:
    """The built-in agents, or those of them that play one environment."""
    return [name for name, entry in _AGENTS.items() if {None: True, ALIGN: entry.align, ACCESS: entry.access}[env_id]]


def agent_class(name: str, env_id: str = ALIGN) -> Any:
    """The class behind a built-in name, or a user's class given as `module:Class`."""
    if ":" in name:
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.insert(0, here)
        try:
            found = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError, SyntaxError) as error:
            raise InputError(f"cannot import the agent {name}: {error}") from None
        if not (inspect.isclass(found) and hasattr(found, "act") and hasattr(found, "initial_state")):
            raise InputError(f"{name} is not an agent: it must be a class with the methods initial_state and act")
        return found
    if name not in _AGENTS:
        raise unknown("agent", name, _AGENTS)
    path = _AGENTS[name].access if env_id == ACCESS else _AGENTS[name].align
    if path is None:
        raise InputError(f"{name} does not play {env_id}; these do: {', '.join(agent_names(env_id))}")
    return pkgutil.resolve_name(f"beam_align.{path}")


def is_trainable(cls: Any) -> bool:
    """Whether `train` can train an agent of this class and store it."""
    return all(hasattr(cls, method) for method in ("train", "weights", "load"))


def option_names(cls: Any) -> list[str]:
    """The options that an agent's class takes."""
    if issubclass(cls, BuiltIn):
        return list(options_of(cls.Options))
    parameters = inspect.signature(cls).parameters.values()
    return [p.name for p in parameters if p.name != "settings" and p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def new_entrant(name: str, settings: Settings, options: dict[str, Any]) -> Entrant:
    """An agent as its constructor leaves it, with no weights loaded."""
    cls = agent_class(name, settings.env_id)
    accepted = option_names(cls)
    for key in options.keys() - {*accepted, "budget"}:
        raise InputError(f"{key} does not apply to {name}: {unknown('option', key, accepted)}")
    options = {key: value for key, value in options.items() if value is not None}
    # The budget caps every agent, so it is the one option that an agent need not take.
    budget = checked(_BUDGET, options.get("budget") if "budget" in accepted else options.pop("budget", None))
    if issubclass(cls, BuiltIn):
        try:
            agent = cls(settings, cls.Options(**options), **(_AGENTS[name].switches if name in _AGENTS else {}))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        return Entrant(name, agent, agent.settings, asdict(agent.options), budget)

    signature = inspect.signature(cls)
    arguments = options | ({"settings": settings} if "settings" in signature.parameters else {})
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f"cannot make {name}: {error}") from None
    agent = cls(**arguments)
    if not hasattr(agent, "probing"):
        agent.probing = {}
    for key in agent.probing.keys() - set(PROBING):
        raise InputError(f"the probing of {name} may hold {', '.join(PROBING)} and nothing else, not {key}")
    played = settings.replace(**agent.probing)
    for key, value in given_probing(settings).items():
        if getattr(played, key) != value:
            raise InputError(f"{name} needs {key}={getattr(played, key)!r}, not {value!r}")
    return Entrant(name, agent, played, options, budget)


def shipped_file(entrant: Entrant) -> Path:
    """Where the shipped weights of this agent are, if it has any."""
    return SHIPPED / f"{entrant.name}{entrant.agent.variant}.safetensors"


def has_shipped_weights(name: str) -> bool:
    """Whether this agent plays without being trained first."""
    return (SHIPPED / f"{name}.safetensors").exists()


def settings_for(env_id: str | None, env: dict[str, Any]) -> Settings:
    """Settings from keyword arguments in which None means the default. Traces are found from any folder later."""
    if isinstance(env.get("traces"), str | os.PathLike):
        env = env | {"traces": Path(env["traces"]).expanduser().resolve()}
    return make_settings(env_id or ALIGN).replace(**env)


def checkpoint_of(name: str, path: str | Path) -> Checkpoint:
    """Read a checkpoint, unless it belongs to another agent."""
    stored = load_checkpoint(path)
    if stored.facts.get("agent") != name:
        raise InputError(f"{path} belongs to the agent {stored.facts.get('agent')}, not to {name}")
    return stored


def enter(
    name: str, checkpoint: str | Path | None, env_id: str | None, env: dict[str, Any], options: dict[str, Any]
) -> Entrant:
    """An agent with its weights. A checkpoint's settings and options hold unless others are given."""
    if checkpoint is None or (":" in name and "checkpoint" in option_names(agent_class(name))):
        own_file = {"checkpoint": str(checkpoint)} if checkpoint else {}
        entrant = new_entrant(name, settings_for(env_id, env), options | own_file)
        if isinstance(entrant.agent, Learner):
            if not shipped_file(entrant).exists():
                raise InputError(f"no weights ship for {name}: run `beam-align train --agent {name} --out DIR`, "
                                 "then pass --checkpoint DIR")  # fmt: skip
            entrant.restore(load_checkpoint(shipped_file(entrant)), f"the shipped {name}")
        return entrant
    if ":" not in name and name not in _AGENTS:
        raise unknown("agent", name, _AGENTS)
    stored = checkpoint_of(name, checkpoint)
    facts = stored.facts
    settings = settings_for(env_id or facts["env_id"], facts["settings"] | facts["probing"] | env)
    entrant = new_entrant(name, settings, facts["options"] | options)
    entrant.budget = options.get("budget")
    entrant.restore(stored, checkpoint)
    return entrant


def make_agent(name: str, checkpoint: str | Path | None = None, env_id: str | None = None, **keywords: Any) -> Agent:
    """The agent with this name, or of the class `module:Class`, with its shipped weights or those of a checkpoint.

    The keywords are the environment's settings and the agent's own options, such as `budget`.
    """
    if name == ORACLE:
        raise InputError("the oracle reads the labels, so it is no agent: use env.unwrapped.beam_gains()")
    env = {key: keywords.pop(key) for key in options_of(Settings) if key in keywords}
    return enter(name, checkpoint, env_id, env, keywords).agent
