"""Choosing a beam without measuring: the random agent, and what the oracle shares with it."""

from typing import Any

import numpy as np

from beam_align.agents.base import BuiltIn, OptionSet, Probing, StateFields
from beam_env import Settings
from beam_env.fields import option
from beam_env.settings import FIRST_PROBES

_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)  # Knuth's MMIX generator


class Blind(BuiltIn):
    """Measures nothing, except for the one try that initial access always charges."""

    needs_array = False
    predicts_ahead = plays_pairs = True

    def choose_probing(self, settings: Settings) -> Probing:
        if "first_probes" in settings.task.unused or self.user_probing.keys() & FIRST_PROBES:
            return self.user_probing
        return self.user_probing | {"first_probes": ()}

    def serve(self, beam: np.ndarray) -> np.ndarray:
        """The actions that serve these narrow beams, in any environment."""
        return self.settings.task.load().actions_to_serve(self.settings, beam)


def seed_option() -> Any:
    """The `seed` option of an agent that draws random numbers."""
    return option(0, "the agent's own seed", 0, 2**63 - 1)


class Seeded(BuiltIn):
    """Gives each episode a random stream of its own, so that the size of the batch changes nothing."""

    def rewind(self) -> None:
        self.streams = np.random.PCG64(self.options.seed)

    def state_fields(self) -> StateFields:
        return [("stream", np.uint64)]

    def initial_state(self, batch: int) -> np.ndarray:
        state = super().initial_state(batch)
        state["stream"] = self.streams.random_raw(batch)
        return state

    def next_keys(self, state: np.ndarray) -> np.ndarray:
        """The next 64 random bits [batch] of each row's stream."""
        state["stream"] = keys = state["stream"] * _MULTIPLIER + _INCREMENT
        return keys


class Random(Blind, Seeded):
    """Serves a random narrow beam."""

    class Options(OptionSet):
        seed: int = seed_option()

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        return self.serve(((self.next_keys(state) >> 32) * self.settings.num_narrow >> 32).astype(np.int64))
