"""The lower bound."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_align.baselines.blind import Blind
from beam_env.fields import Checked, option

_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)  # Knuth's MMIX generator


class Random(Blind):
    """Serves a random narrow beam."""

    @dataclass(frozen=True)
    class Options(Checked):
        seed: int = option(0, "the agent's own seed", 0, 2**63 - 1)

    def build(self) -> None:
        self.rewind()

    def rewind(self) -> None:
        self.streams = np.random.PCG64(self.options.seed)

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [("stream", np.uint64)]

    def initial_state(self, batch: int) -> np.ndarray:
        """Each episode gets a stream of its own, so that the size of the batch changes nothing."""
        state = super().initial_state(batch)
        state["stream"] = self.streams.random_raw(batch)
        return state

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        state["stream"] = state["stream"] * _MULTIPLIER + _INCREMENT
        return self.serve(((state["stream"] >> 32) * self.settings.num_narrow >> 32).astype(np.int64))
