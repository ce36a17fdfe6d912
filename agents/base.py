"""The agent interface, and the base class of the built-in agents."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, dataclass_transform

import numpy as np

from beam_env import InputError, Settings, codebook
from beam_env.array import MOST_BEAMS
from beam_env.fields import Checked, option
from beam_env.observation import AlignObservation, align_action, read_align
from beam_env.own_beams import OwnBeams
from beam_env.settings import PROBING

Probing = dict[str, Any]  # values of the settings in PROBING
StateFields = list[tuple[Any, ...]]  # the fields of a structured array, as NumPy takes them


class Agent(Protocol):
    """Anything that can play a batch of episodes. It sees observations and public settings, and nothing else.

    It may also have `scores(state)`, which gives [batch, N] for the state that `act` returned: the higher, the
    likelier that a beam is the best. The metrics `top2` and `top4` come from it.

    Attributes:
        probing: the `probe_codebook`, `rounds` and `first_probes` (or `num_first_probes`) that it needs, and in
            BeamDesign-v0 `max_probes`. For those that it leaves out, the user's settings hold.
    """

    probing: dict[str, Any]

    def initial_state(self, batch: int) -> Any:
        """The state of `batch` rows at the start of an episode, batch-first."""

    def act(self, obs: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """Actions [batch, width] for observations [batch, size], and the next state."""


def budget_option(default: int | None) -> Any:
    """The `budget` option of an agent."""
    return option(default, "most probes in each slot after the first", 1, 2 * MOST_BEAMS)


@dataclass_transform(frozen_default=True)
class OptionSet(Checked):
    """An agent's options, declared with `option`. Every subclass becomes a frozen dataclass that checks its values."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


class Budgeted(OptionSet):
    """The options of an agent that, without a budget, decides for itself how many probes a slot is worth."""

    budget: int | None = budget_option(None)


def probing_in(settings: Settings) -> Probing:
    """The probing that settings ask for: what `fixed_probes` fixes, or else what differs from the defaults."""
    if not settings.fixed_probes:
        return {name: getattr(settings, name) for name in PROBING if settings.is_changed(name)}
    first = "first_probes" if settings.num_first_probes is None else "num_first_probes"
    return {name: getattr(settings, name) for name in ("probe_codebook", first)}


def with_arrays(probing: Mapping[str, Any]) -> Probing:
    """The probing settings, with a user's own codebook as a plain array."""
    return {name: np.asarray(value) if isinstance(value, OwnBeams) else value for name, value in probing.items()}


class BuiltIn:
    """A built-in agent. Its state is one structured array, so `state[rows] = fresh[rows]` restarts some rows.

    Args:
        settings: the user's, before the agent's probing is applied.
        user_probing: the probing settings that the user gave, even if they equal the defaults. The agent chooses
            the others.
        options: the fields of its `Options`.
    """

    Options: ClassVar[type[OptionSet]] = OptionSet
    needs_array: ClassVar[bool] = True  # whether it computes with the beams' patterns
    needs_line: ClassVar[bool] = False  # whether it models a direction as one angle from -90 to 90 degrees
    plays_pairs: ClassVar[bool] = False  # whether it can choose the user's beam too
    reads_labels: ClassVar[bool] = False  # whether it is given the true gains
    reads_context: ClassVar[bool] = False  # whether it uses the side information when that is on
    predicts_ahead = False  # whether it decides in the slots of a prediction window; if not, it repeats its last action

    def __init__(self, settings: Settings, *, user_probing: Mapping[str, Any] | None = None, **options: Any) -> None:
        self.options: Any = self.Options(**options)
        if self.needs_array and not settings.source.has_array:
            raise InputError("it needs the beams of a known array, which a log of powers or of best beams lacks")
        if self.needs_line and settings.source.covers_sector:
            other = "active-lstm" if settings.task.designs_beams else "rsrp-tracker"
            raise InputError(f"it needs a line of elements with beams from -90 to 90 degrees; try {other}")
        if settings.pairs_per_beam > 1 and not self.plays_pairs:
            raise InputError("it chooses no beam for the user, so it cannot play beam_pairs; try rsrp-tracker")
        self.user_probing = dict(probing_in(settings) if user_probing is None else user_probing)
        self.configure(settings)
        self.rewind()

    def configure(self, settings: Settings) -> None:
        """Choose the probing for these settings, and build what depends on it."""
        probing = self.choose_probing(settings)
        self.settings = settings.replace(**dict.fromkeys(PROBING) | probing)
        named = [name for name in PROBING if name in probing or name in self.user_probing]
        self.probing = with_arrays({name: getattr(self.settings, name) for name in named})
        self.first_probes = codebook.first_probes(self.settings)
        self.probed, self.served = codebook.book(self.settings), codebook.book(self.settings, "narrow")
        self.build()

    def choose_probing(self, settings: Settings) -> Probing:
        """The probing settings that the agent needs. The others keep their defaults."""
        return {}

    def user_beams(self) -> Probing:
        """The probe codebook and the first probes, as far as the user gave them."""
        return {name: value for name, value in self.user_probing.items() if name != "rounds"}

    def wide_sweep(self, settings: Settings, name: str) -> Probing:
        """This probe codebook, with its wide beams as the first probes: with `beam_pairs`, on all the user's."""
        if settings.pairs_per_beam == 1:
            return {"probe_codebook": name}
        wide_pairs = codebook.book(settings, name).level(settings.wide_beams)
        return {"probe_codebook": name, "first_probes": tuple(wide_pairs.tolist())}

    def build(self) -> None:
        """Prepare the filters and networks. By now `settings` includes the agent's probing."""

    def rewind(self) -> None:
        """Forget earlier episodes. Each evaluation does this first, so that it does not depend on earlier ones."""

    def state_fields(self) -> StateFields:
        """The fields of the state. They start at zero."""
        return [("unused", np.int8)]

    def initial_state(self, batch: int) -> np.ndarray:
        fields = list(self.state_fields())
        if self.settings.predict_slots:
            _, actions = self.settings.task.load().spaces(self.settings)
            fields.append(("held_action", actions.dtype, actions.shape))
        return np.zeros(batch, fields)

    def act(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Copying the bytes is faster than copying a structured array field by field.
        state = state.view(np.uint8).copy().view(state.dtype) if state.flags.c_contiguous else state.copy()
        return self.act_in_place(obs, state)

    def act_in_place(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`act`, for a caller that has no more use for the state that it gives. That saves a copy."""
        holds = self.settings.predict_slots and not self.predicts_ahead
        return (self._decide_or_hold if holds else self.decide)(np.asarray(obs, np.float32), state), state

    def _decide_or_hold(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Rows in a prediction window keep their beam, and ask for the probes that they wanted next."""
        deciding = ~self.settings.is_predicted(read_align(obs, self.settings).slot)
        if deciding.any():
            part = state[deciding]
            part["held_action"] = self.decide(obs[deciding], part)
            state[deciding] = part
        return state["held_action"].copy()

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The actions. It may change `state`, which is its own copy."""
        raise NotImplementedError

    def scores(self, state: np.ndarray) -> np.ndarray | None:
        """How likely each narrow beam is the best, [batch, N], if the state has a field `scores`."""
        return state["scores"] if "scores" in (state.dtype.names or ()) else None

    def scores_field(self) -> tuple[Any, ...]:
        """The field `scores` of a state."""
        return ("scores", np.float32, (self.settings.num_narrow,))


class FixedSweep(BuiltIn):
    """Measures the first probes in every slot, and serves the beam with the highest score."""

    def choose_probing(self, settings: Settings) -> Probing:
        return self.user_beams()

    def state_fields(self) -> StateFields:
        return [self.scores_field()]

    def score_beams(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        """[batch, N]: the higher, the likelier that a beam is the best."""
        raise NotImplementedError

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        state["scores"] = self.score_beams(read_align(obs, self.settings), state)
        return align_action(self.first_probes, state["scores"].argmax(-1))


class PowerAgent(BuiltIn):
    """Probes the narrow beams, or whichever beams the user chose, and reads no phase."""

    needs_array = False
    plays_pairs = True

    def choose_probing(self, settings: Settings) -> Probing:
        narrow = {"probe_codebook": "narrow"} if settings.source.supports("probe_codebook", "narrow") else {}
        return narrow | self.user_beams()
