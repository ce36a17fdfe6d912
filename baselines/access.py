"""The searches that `brnn-lstm` is compared with on BeamAccess-v0."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_align.agents.access_search import GuessAndSearch, around, try_or_settle
from beam_align.agents.base import BuiltIn, budget_option
from beam_env import InputError, Settings, codebook
from beam_env.fields import Checked, option
from beam_env.observation import highest, read_access


def _only(flags: np.ndarray) -> np.ndarray:
    return np.where(flags, 0.0, -np.inf)


class Exhaustive(BuiltIn):
    """Tries every beam."""

    needs_array = False

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        tries = read_access(obs, self.settings).tries
        return np.stack([tries, np.zeros_like(tries)], -1)


class TwoLevel(BuiltIn):
    """Tries the wide beams, and then the narrow beams inside the strongest."""

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        if settings.wide_beams == settings.narrow_beams:
            raise InputError("it needs fewer wide beams than narrow ones")
        return {"probe_codebook": "hierarchical"}

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s, seen = self.settings, read_access(obs, self.settings)
        wide, narrow = codebook.level_indices(s, s.wide_beams), codebook.level_indices(s, s.narrow_beams)
        wanted = np.full(seen.tried.shape, -np.inf)
        wanted[:, wide] = 1
        parent = np.arange(s.narrow_beams) * s.wide_beams // s.narrow_beams
        wanted[:, narrow] = _only(parent == seen.power_db[:, wide].argmax(-1)[:, None])
        seen.power_db[:, wide] = -np.inf
        return try_or_settle(seen, wanted)


class Hold(GuessAndSearch):
    """Tries the last beam first."""


class NeighbourSearch(BuiltIn):
    """After a full scan in slot 1, tries the `budget` beams nearest to the last one."""

    @dataclass(frozen=True)
    class Options(Checked):
        budget: int = budget_option(9)

    needs_array = False

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        seen, beams = read_access(obs, self.settings), self.settings.narrow_beams
        nearness = -np.abs(around(seen.last_beam, beams))
        chosen = highest(nearness, np.where(seen.slot == 0, beams, self.options.budget))
        return try_or_settle(seen, nearness + _only(chosen))


class HookeJeeves(BuiltIn):
    """A pattern search with no memory of earlier slots.

    It tries `starts` evenly spaced beams. From the strongest it explores one step to either side, repeats a move
    that paid, and halves the step when none does.
    """

    @dataclass(frozen=True)
    class Options(Checked):
        starts: int = option(16, "evenly spaced beams to try before the search", 1, 1_024)

    needs_array = False

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [("base", np.int64), ("step", np.int64), ("move", np.int64)]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        seen, beams = read_access(obs, self.settings), self.settings.narrow_beams
        spacing, best = max(beams // self.options.starts, 1), seen.power_db.argmax(-1)
        starts = (np.arange(beams) % spacing == spacing // 2) & ~seen.tried
        searching = seen.tries > beams // spacing
        moved = searching & (best != state["base"])
        state["move"] = np.where(moved, best - state["base"], state["move"] * searching)
        state["step"] = np.where(searching, state["step"], max(spacing // 2, 1))
        state["base"], steps = best, np.arange(beams) - best[:, None]
        for _ in range(spacing.bit_length()):
            exploring = (np.abs(steps) == state["step"][:, None]) & ~seen.tried
            pattern = (steps == state["move"][:, None]) & ~seen.tried
            state["step"] //= np.where((exploring | pattern).any(-1) | ~searching & starts.any(-1), 1, 2)
        return try_or_settle(seen, np.select([starts, pattern, exploring], [2.0, 1.0, 0.0], -np.inf))
