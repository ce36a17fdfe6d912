"""The agent interface, and the base class of the built-in agents."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from beam_env import InputError, Settings, codebook
from beam_env.fields import Checked, option
from beam_env.settings import PROBING, SOURCE_NAMES


class Agent(Protocol):
    """Anything that can play a batch of episodes. It sees observations and public settings, and nothing else."""

    probing: dict[str, Any]  # the `probe_codebook`, `rounds` and `first_probes` that it needs

    def initial_state(self, batch: int) -> Any:
        """The state of `batch` rows at the start of an episode, batch-first."""

    def act(self, obs: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """Actions [batch, width] for observations [batch, size], and the next state."""


def budget_option(default: int | None) -> Any:
    """The `budget` option of an agent."""
    return option(default, "most probes in each slot after the first", 1, 2_046)


@dataclass(frozen=True)
class NoOptions(Checked):
    """The options of an agent that has none."""


@dataclass(frozen=True)
class Budgeted(Checked):
    """The options of an agent that, without a budget, decides for itself how many probes a slot is worth."""

    budget: int | None = budget_option(None)


class BuiltIn:
    """A built-in agent. Its state is one structured array, so `state[rows] = fresh[rows]` restarts some rows."""

    Options: ClassVar[type[Checked]] = NoOptions
    needs_array: ClassVar[bool] = True  # whether it computes with the beams' patterns

    def __init__(self, settings: Settings, options: Any) -> None:
        if self.needs_array and not settings.has_array:
            raise InputError(f"it needs the beams of a known array, which {SOURCE_NAMES[settings.source]} lack")
        self.options = options
        self.probing = self.choose_probing(settings)
        for name in settings.given.intersection(PROBING):
            needed = getattr(settings.replace(**dict.fromkeys(PROBING) | self.probing), name)
            if getattr(settings, name) != needed:
                raise InputError(f"it needs {name}={needed!r}, not {getattr(settings, name)!r}")
        self.settings = settings.replace(**self.probing)
        self.first_probes = codebook.first_probes(self.settings)

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        """The probing settings that the agent needs."""
        return {}

    def state_fields(self) -> list[tuple[Any, ...]]:
        """The fields of the state, as NumPy takes them. They start at zero."""
        return [("unused", np.int8)]

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros(batch, self.state_fields())

    def act(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state = state.copy()
        return self.decide(np.asarray(obs, np.float32), state), state

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The actions. It may change `state`, which is its own copy."""
        raise NotImplementedError


def given_probing(settings: Settings) -> dict[str, Any]:
    """The probing settings that the user chose, for an agent that follows them."""
    return {name: getattr(settings, name) for name in PROBING if name in settings.given}
