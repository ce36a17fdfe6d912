"""The agent interface, and the base class of the built-in agents."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from beam_env import InputError, Settings, codebook
from beam_env.fields import Checked, option
from beam_env.own_beams import OwnBeams
from beam_env.settings import PROBING


class Agent(Protocol):
    """Anything that can play a batch of episodes. It sees observations and public settings, and nothing else.

    It may also have `scores(state)`, which gives [batch, N] for the state that `act` returned: the higher, the
    likelier that a beam is the best. The metrics `top2` and `top4` come from it.

    Attributes:
        probing: the `probe_codebook`, `rounds` and `first_probes` (or `num_first_probes`) that it needs. It follows
            those that it leaves out.
    """

    probing: dict[str, Any]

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
    """A built-in agent. Its state is one structured array, so `state[rows] = fresh[rows]` restarts some rows.

    Args:
        settings: the user's.
        options: an instance of its `Options`.
        asked: the probing settings that the user chose; the others are the agent's to choose.
        switches: attributes that tell apart the agents of one class.
    """

    Options: ClassVar[type[Checked]] = NoOptions
    needs_array: ClassVar[bool] = True  # whether it computes with the beams' patterns
    needs_line: ClassVar[bool] = False  # whether it knows only one angle
    reads_labels: ClassVar[bool] = False

    def __init__(
        self, settings: Settings, options: Any, asked: Mapping[str, Any] | None = None, **switches: Any
    ) -> None:
        if self.needs_array and not settings.source.has_array:
            raise InputError("it needs the beams of a known array, which a log of powers or of best beams lacks")
        if self.needs_line and settings.source.covers_sector:
            raise InputError("it needs a line of elements; rsrp-tracker follows a user on a planar array")
        vars(self).update(switches)
        self.options, self.asked = options, dict(asked or {})
        self.adopt(settings, self.choose_probing(settings))
        self.build()

    def adopt(self, settings: Settings, probing: dict[str, Any]) -> None:
        """Play with this probing, and with the default of each probing setting that it does not name."""
        self.settings = played = settings.replace(**dict.fromkeys(PROBING) | probing)
        named = [name for name in PROBING if name in probing or name in self.asked]
        values = {name: getattr(played, name) for name in named}
        self.probing = {name: np.asarray(v) if isinstance(v, OwnBeams) else v for name, v in values.items()}
        self.first_probes = codebook.first_probes(played)
        self.probed, self.served = codebook.book(played), codebook.book(played, "narrow")

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        """The probing settings that the agent needs."""
        return {}

    def following(self) -> dict[str, Any]:
        """The probing of an agent that measures whichever beams the user chose, in one round."""
        return {name: value for name, value in self.asked.items() if name != "rounds"}

    def build(self) -> None:
        """Make what the agent needs, once `settings` holds its probing."""

    def rewind(self) -> None:
        """Forget earlier episodes. Each evaluation does this first, so that it does not depend on earlier ones."""

    def state_fields(self) -> list[tuple[Any, ...]]:
        """The fields of the state, as NumPy takes them. They start at zero."""
        return [("unused", np.int8)]

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros(batch, self.state_fields())

    def act(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state = state.view(np.uint8).copy().view(state.dtype) if state.flags.c_contiguous else state.copy()
        return self.decide(np.asarray(obs, np.float32), state), state

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The actions. It may change `state`, which is its own copy."""
        raise NotImplementedError

    def scores(self, state: np.ndarray) -> np.ndarray | None:
        """How likely each narrow beam is the best, [batch, N], if the state has a field `scores`."""
        return state["scores"] if "scores" in (state.dtype.names or ()) else None

    def scores_field(self) -> tuple[Any, ...]:
        """That field."""
        return ("scores", np.float32, (self.settings.num_narrow,))
