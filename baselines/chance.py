"""The lower bound."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_align.agents.base import BuiltIn, given_probing
from beam_env import ACCESS, Settings
from beam_env.fields import Checked, option
from beam_env.observation import align_action

_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)  # Knuth's MMIX generator


class Random(BuiltIn):
    """Serves a random narrow beam, and measures nothing that it need not."""

    @dataclass(frozen=True)
    class Options(Checked):
        seed: int = option(0, "the agent's own seed", 0, 2**63 - 1)

    needs_array = False

    def __init__(self, settings: Settings, options: Any) -> None:
        super().__init__(settings, options)
        self.streams = np.random.PCG64(options.seed)

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        return ({} if settings.env_id == ACCESS else {"first_probes": ()}) | given_probing(settings)

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [("stream", np.uint64)]

    def initial_state(self, batch: int) -> np.ndarray:
        """Each episode gets a stream of its own, so that the size of the batch changes nothing."""
        state = super().initial_state(batch)
        state["stream"] = self.streams.random_raw(batch)
        return state

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s = self.settings
        state["stream"] = state["stream"] * _MULTIPLIER + _INCREMENT
        beam = ((state["stream"] >> 32) * s.narrow_beams >> 32).astype(np.int64)
        if s.env_id == ACCESS:
            return np.stack([beam + s.probe_beams - s.narrow_beams, np.ones_like(beam)], -1)
        return align_action(np.zeros(s.probe_beams, bool), beam)
