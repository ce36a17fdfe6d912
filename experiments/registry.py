"""Which agents there are, and what each one takes. Built-in agents and users' classes have the same kind of spec."""

import inspect
import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from beam_align.agents.base import BuiltIn, OptionSet
from beam_align.agents.checkpoint import SHIPPED
from beam_env import ALIGN, InputError, Settings
from beam_env.errors import unknown
from beam_env.fields import checked, options_of
from beam_env.importing import import_named
from beam_env.tasks.catalogue import task_for

ORACLE = "oracle"


# For each built-in agent: its class, under beam_align, for each task that it plays.
_AGENTS: dict[str, dict[str, str]] = {
    "random": dict.fromkeys(("align", "access", "design"), "baselines.blind:Random"),
    ORACLE: dict.fromkeys(("align", "access", "design"), "baselines.oracle:Oracle"),
    "exhaustive": {"align": "baselines.searches:Exhaustive", "access": "baselines.access:Exhaustive"},
    "two-level": {"align": "baselines.searches:TwoLevel", "access": "baselines.access:TwoLevel"},
    "two-stage": {"align": "baselines.searches:TwoStage"},
    "power-ratio": {"align": "baselines.one_shot:PowerRatio"},
    "matched-filter": {"align": "baselines.one_shot:MatchedFilterPeak"},
    "posterior-matching": {"align": "baselines.searches:PosteriorMatching"},
    "hooke-jeeves": {"access": "baselines.access:HookeJeeves"},
    "hold": {"align": "baselines.searches:Hold", "access": "agents.probing.access:GuessAndSearch"},
    "neighbour-search": {"align": "agents.probing.local:ProbeAround", "access": "baselines.access:NeighbourSearch"},
    "strongest": {"align": "baselines.one_shot:Strongest"},
    "ekf": {"align": "baselines.kalman:ExtendedKalman"},
    "ucb": {"align": "baselines.bandits:Ucb"},
    "thompson": {"align": "baselines.bandits:Thompson"},
    "sampled-dnn": {"align": "agents.calibrated.agent:SampledDnn"},
    "cnn": {"align": "agents.calibrated.agent:CalibratedAgent"},
    "cnn-lstm": {"align": "agents.calibrated.agent:CnnLstm"},
    "ca-lstm": {"align": "agents.calibrated.agent:CaLstm"},
    "cnn-lstm-adaptive-onc": {"align": "agents.calibrated.agent:AdaptiveAgent"},
    "cnn-lstm-adaptive-mpc": {"align": "agents.calibrated.agent:CnnAdaptiveMpc"},
    "cnn-lstm-enhanced-onc": {"align": "agents.calibrated.agent:CnnEnhancedOnc"},
    "cnn-lstm-enhanced-mpc": {"align": "agents.calibrated.agent:CnnEnhancedMpc"},
    "ca-lstm-adaptive-onc": {"align": "agents.calibrated.agent:CaAdaptiveOnc"},
    "ca-lstm-adaptive-mpc": {"align": "agents.calibrated.agent:CaAdaptiveMpc"},
    "ca-lstm-enhanced-onc": {"align": "agents.calibrated.agent:CaEnhancedOnc"},
    "ca-lstm-enhanced-mpc": {"align": "agents.calibrated.agent:CaEnhancedMpc"},
    "brnn-lstm": {"align": "agents.brnn.agent:BrnnAlign", "access": "agents.brnn.agent:BrnnAccess"},
    "ppo": {"align": "agents.rl.policies:Ppo"},
    "recurrent-ppo": {"align": "agents.rl.policies:RecurrentPpo"},
    "dqn": {"align": "agents.rl.policies:Dqn"},
    "ppo-budget": {"align": "agents.rl.ppo_budget:PpoBudget"},
    "bayes-wide": {"align": "agents.trackers.bayes:BayesWide"},
    "bayes-tracker": {"align": "agents.trackers.bayes:BayesTracker", "access": "agents.trackers.bayes:BayesAccess"},
    "neural-tracker": {"align": "agents.trackers.neural:NeuralTracker"},
    "learned-probes": {"align": "agents.trackers.learned_probes:LearnedProbes"},
    "site-tracker": {"align": "agents.trackers.site:SiteTracker"},
    "rsrp-interpolation": {"align": "agents.rsrp.interpolation:RsrpInterpolation"},
    "rsrp-mlp": {"align": "agents.rsrp.mlp:RsrpMlp"},
    "rsrp-tracker": {"align": "agents.rsrp.tracker:RsrpTracker"},
    "position-knn": {"align": "agents.position.knn:PositionKnn"},
    "position-mlp": {"align": "agents.position.mlp:PositionMlp"},
    "omp": {"design": "baselines.omp:Omp"},
    "active-lstm": {"design": "agents.design.active_lstm:ActiveLstm"},
    "design-tracker": {"design": "agents.design.tracker:DesignTracker"},
}
_SUPPLIED = ("settings", "user_probing")  # a constructor that has these arguments is given them; they are no options


@dataclass(frozen=True)
class Spec:
    """An agent's class with its name: a short one if it is built in, or else module:Class."""

    name: str
    cls: Any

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
        """Whether it is given the true gains, and so is not ranked."""
        return bool(getattr(self.cls, "reads_labels", False))

    @property
    def recipe(self) -> Any:
        """The dataclass of its options for training."""
        return getattr(self.cls, "Recipe", OptionSet)

    @property
    def declared(self) -> Any:
        """The dataclass of the options that it declares, with their limits and help texts."""
        return self.cls.Options if self.built_in else OptionSet

    @property
    def defaults(self) -> dict[str, Any]:
        """Its options, with their defaults; `inspect.Parameter.empty` for one that must be given."""
        parameters = inspect.signature(self.cls).parameters.values()
        named = (p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
        return asdict(self.declared()) | {p.name: p.default for p in named if p.name not in _SUPPLIED}

    def make(
        self, settings: Settings, options: dict[str, Any], user_probing: Mapping[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        """A new agent, and all its options with their defaults. `user_probing` is the probing that the user chose."""
        parameters, declared = inspect.signature(self.cls).parameters, options_of(self.declared)
        available = {"settings": settings, "user_probing": dict(user_probing)}
        supplied = {name: available[name] for name in _SUPPLIED if name in parameters}
        complete = self.defaults | options
        try:
            for name, value in complete.items():
                if value is inspect.Parameter.empty:
                    raise InputError(f"its option {name} has no default, and must be given")
                if name in declared:
                    complete[name] = checked(declared[name], value)
            return self.cls(**supplied, **options), complete
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None


def agent_names(env_id: str | None = None) -> list[str]:
    """The names of the built-in agents, or of those that play the task of one environment."""
    return [name for name, classes in _AGENTS.items() if env_id is None or task_for(env_id).name in classes]


def spec_of(agent: Any, env_id: str = ALIGN) -> Spec:
    """The spec of a built-in name, of `module:Class`, of a class, or of an instance's class."""
    if isinstance(agent, str) and ":" not in agent:
        if agent not in _AGENTS:
            raise unknown("agent", agent, _AGENTS)
        if agent not in agent_names(env_id):
            raise InputError(f"{agent} does not play {env_id}; these do: {', '.join(agent_names(env_id))}")
        return Spec(agent, pkgutil.resolve_name(f"beam_align.{_AGENTS[agent][task_for(env_id).name]}"))
    if isinstance(agent, str):
        name = agent
        cls = agent = import_named(name)
    else:
        cls = agent if inspect.isclass(agent) else type(agent)
        name = f"{cls.__module__}:{cls.__qualname__}"
    if not (inspect.isclass(cls) and hasattr(agent, "act") and hasattr(agent, "initial_state")):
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
