"""Which agents there are, and what each one takes. Built-in agents and users' classes have the same kind of spec."""

import inspect
import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from beam_align.agents.base import BuiltIn, NoOptions
from beam_align.agents.checkpoint import SHIPPED
from beam_env import ALIGN, InputError, Settings
from beam_env.errors import unknown
from beam_env.fields import options_of
from beam_env.importing import import_named
from beam_env.tasks.catalogue import task_for

ORACLE = "oracle"


def _plays(align: str | None, access: str | None = None, **switches: Any) -> tuple[dict[str, str], dict[str, Any]]:
    """The class, under beam_align, for each task that an agent plays; and what tells it from others of that class."""
    return {task: path for task, path in (("align", align), ("access", access)) if path}, switches


_AGENTS = {
    "random": _plays("baselines.chance:Random", "baselines.chance:Random"),
    ORACLE: _plays("baselines.oracle:Oracle", "baselines.oracle:Oracle"),
    "exhaustive": _plays("baselines.searches:Exhaustive", "baselines.access:Exhaustive"),
    "two-level": _plays("baselines.searches:TwoLevel", "baselines.access:TwoLevel"),
    "power-ratio": _plays("baselines.one_shot:PowerRatio"),
    "matched-filter": _plays("baselines.one_shot:MatchedFilterPeak"),
    "posterior-matching": _plays("baselines.posterior_matching:PosteriorMatching"),
    "hooke-jeeves": _plays(None, "baselines.access:HookeJeeves"),
    "hold": _plays("baselines.searches:Hold", "baselines.access:Hold"),
    "neighbour-search": _plays("baselines.searches:NeighbourSearch", "baselines.access:NeighbourSearch"),
    "strongest": _plays("baselines.one_shot:Strongest"),
    "sampled-dnn": _plays("baselines.sampled_dnn:SampledDnn"),
    "cnn": _plays("agents.calibrated.agent:CalibratedAgent"),
    "cnn-lstm": _plays("agents.calibrated.agent:CalibratedAgent", recurrent=True),
    "ca-lstm": _plays("agents.calibrated.agent:CalibratedAgent", recurrent=True, attention=True),
    **{
        f"{front}-lstm-{scheme}-{criterion}": _plays(
            "agents.calibrated.agent:AdaptiveAgent",
            attention=front == "ca",
            auxiliary=scheme == "enhanced",
            criterion=criterion,
        )
        for front in ("cnn", "ca")
        for scheme in ("adaptive", "enhanced")
        for criterion in ("onc", "mpc")
    },
    "brnn-lstm": _plays("agents.brnn.agent:BrnnAlign", "agents.brnn.agent:BrnnAccess"),
    "ppo": _plays("agents.rl.policies:Ppo"),
    "recurrent-ppo": _plays("agents.rl.policies:RecurrentPpo"),
    "dqn": _plays("agents.rl.policies:Dqn"),
    "ppo-budget": _plays("agents.rl.ppo_budget:PpoBudget"),
    "bayes-wide": _plays("agents.trackers.bayes:BayesTracker", probe_codebook="wide"),
    "bayes-tracker": _plays(
        "agents.trackers.bayes:BayesTracker", "agents.trackers.access:BayesAccess", probe_codebook="hierarchical"
    ),
    "neural-tracker": _plays("agents.trackers.neural:NeuralTracker"),
    "learned-probes": _plays("agents.trackers.learned_probes:LearnedProbes"),
    "site-tracker": _plays("agents.trackers.site:SiteTracker"),
    "rsrp-interpolation": _plays("agents.rsrp.interpolation:RsrpInterpolation"),
    "rsrp-mlp": _plays("agents.rsrp.mlp:RsrpMlp"),
    "rsrp-tracker": _plays("agents.rsrp.tracker:RsrpTracker"),
}


@dataclass(frozen=True)
class Spec:
    """A kind of agent: how to make one, what it takes, and what it may do."""

    name: str
    cls: Any
    switches: dict[str, Any] = field(default_factory=dict)

    @property
    def built_in(self) -> bool:
        """Whether its class derives from `BuiltIn`, and so declares its options in a dataclass."""
        return issubclass(self.cls, BuiltIn)

    @property
    def has_weights(self) -> bool:
        """Whether it needs weights to play."""
        return hasattr(self.cls, "load")

    @property
    def trainable(self) -> bool:
        """Whether `train` can train it and store it."""
        return all(hasattr(self.cls, method) for method in ("train", "weights", "load"))

    @property
    def plays_at_once(self) -> bool:
        """Whether it needs no weights, or some ship with it."""
        return (
            not self.has_weights
            or getattr(self.cls, "plays_untrained", False)
            or (SHIPPED / f"{self.name}.safetensors").exists()
        )

    @property
    def privileged(self) -> bool:
        """Whether it is handed the labels, and so takes no rank."""
        return bool(getattr(self.cls, "reads_labels", False))

    @property
    def recipe(self) -> Any:
        """The dataclass of its options for training."""
        return getattr(self.cls, "Recipe", NoOptions)

    @property
    def defaults(self) -> dict[str, Any]:
        """Its options, with their defaults; `inspect.Parameter.empty` for one that must be given."""
        if self.built_in:
            return {name: spec.default for name, spec in options_of(self.cls.Options).items()}
        parameters = inspect.signature(self.cls).parameters.values()
        named = (p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
        return {p.name: p.default for p in named if p.name != "settings"}

    def make(self, settings: Settings, options: dict[str, Any], asked: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """A new agent, and all its options with their defaults. `asked` is the probing that the user chose."""
        try:
            if self.built_in:
                checked = self.cls.Options(**options)
                return self.cls(settings, checked, asked, **self.switches), asdict(checked)
            for name, default in (self.defaults | options).items():
                if default is inspect.Parameter.empty:
                    raise InputError(f"its option {name} has no default, and must be given")
            takes_settings = "settings" in inspect.signature(self.cls).parameters
            return self.cls(**options, **{"settings": settings} if takes_settings else {}), self.defaults | options
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None


def agent_names(env_id: str | None = None) -> list[str]:
    """The names of the built-in agents, or of those that play the task of one environment."""
    return [name for name, (classes, _) in _AGENTS.items() if env_id is None or task_for(env_id).name in classes]


def spec_of(agent: Any, env_id: str = ALIGN) -> Spec:
    """The spec of a built-in name, of `module:Class`, of a class, or of an instance's class."""
    if isinstance(agent, str) and ":" not in agent:
        if agent not in _AGENTS:
            raise unknown("agent", agent, _AGENTS)
        if agent not in agent_names(env_id):
            raise InputError(f"{agent} does not play {env_id}; these do: {', '.join(agent_names(env_id))}")
        classes, switches = _AGENTS[agent]
        return Spec(agent, pkgutil.resolve_name(f"beam_align.{classes[task_for(env_id).name]}"), switches)
    cls = import_named(agent) if isinstance(agent, str) else agent if inspect.isclass(agent) else type(agent)
    name = agent if isinstance(agent, str) else f"{cls.__module__}:{cls.__qualname__}"
    holder = cls if isinstance(agent, str) else agent
    if not (inspect.isclass(cls) and hasattr(holder, "act") and hasattr(holder, "initial_state")):
        raise InputError(f"{name} is not an agent: it must be a class with the methods initial_state and act")
    return Spec(name, cls)


def require_imported(name: str, checkpoint: object) -> None:
    """Refuse an agent that a stored file names, unless its class is imported. An import would run a stranger's code."""
    if ":" not in name:
        return
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if not inspect.isclass(found):
        raise InputError(
            f"{checkpoint} holds weights of the class {name}, and a stored file never causes an import. If you trust "
            f"that code, give it with --agent {name.replace('__main__', 'MODULE')}; in Python, pass the class as the "
            "agent or import it first"
        )
