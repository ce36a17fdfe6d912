"""The searches that `brnn-lstm` is compared with on BeamAccess-v0."""

import numpy as np

from beam_align.agents.base import BuiltIn, OptionSet, Probing, StateFields, budget_option
from beam_align.agents.probing.access import try_or_settle
from beam_env import InputError, Settings
from beam_env.array import cells_of, shape_of
from beam_env.beam_sets import highest
from beam_env.fields import option
from beam_env.observation import read_access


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

    def choose_probing(self, settings: Settings) -> Probing:
        if settings.num_wide == settings.num_narrow:
            raise InputError("it needs fewer wide beams than narrow ones")
        return {"probe_codebook": "hierarchical"}

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s, observation = self.settings, read_access(obs, self.settings)
        wide, narrow = self.probed.level(s.wide_beams), self.probed.level(s.narrow_beams)
        wanted = np.full(observation.tried.shape, -np.inf)
        wanted[:, wide] = 1
        wanted[:, narrow] = _only(self.probed.parents(wide) == observation.power_db[:, wide].argmax(-1)[:, None])
        observation.power_db[:, wide] = -np.inf
        return try_or_settle(observation, wanted)


class NeighbourSearch(BuiltIn):
    """After a full scan in slot 1, tries the `budget` beams nearest to the last one."""

    class Options(OptionSet):
        budget: int = budget_option(9)

    needs_array = False

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        observation, beams = read_access(obs, self.settings), self.settings.num_narrow
        nearness = -self.served.distances(self.served.places[observation.last_beam], wrap=True)
        chosen = highest(nearness, np.where(observation.slot == 0, beams, self.options.budget))
        return try_or_settle(observation, nearness + _only(chosen))


class HookeJeeves(BuiltIn):
    """A pattern search with no memory of earlier slots.

    It tries `starts` evenly spaced beams. From the strongest it explores one step to each side, repeats a move
    that found more power, and halves the step when none does.
    """

    class Options(OptionSet):
        starts: int = option(16, "evenly spaced beams to try before the search", 1, 1_024)

    needs_array = False

    def build(self) -> None:
        grid, self.cells = np.array(shape_of(self.settings.narrow_beams)), cells_of(self.settings.narrow_beams)
        self.spacing = max(int((len(self.cells) / self.options.starts) ** (1 / (grid > 1).sum()) + 1e-9), 1)
        self.starts = (self.cells % self.spacing == np.minimum(self.spacing, grid) // 2).all(-1)

    def state_fields(self) -> StateFields:
        return [("base", np.int64), ("step", np.int64), ("move", np.int64, (2,))]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        observation, cells = read_access(obs, self.settings), self.cells
        best, starts = observation.power_db.argmax(-1), self.starts & ~observation.tried
        searching = observation.tries > self.starts.sum()
        moved = (searching & (best != state["base"]))[:, None]
        state["move"] = np.where(moved, cells[best] - cells[state["base"]], state["move"] * searching[:, None])
        state["step"] = np.where(searching, state["step"], max(self.spacing // 2, 1))
        state["base"] = best
        down, across = (cells[:, axis] - cells[best, axis, None] for axis in (0, 1))
        along_axes = np.where(down * across == 0, np.abs(down + across), -1)  # the distance, in the same row or column
        pattern = (down == state["move"][:, :1]) & (across == state["move"][:, 1:]) & ~observation.tried
        for _ in range(self.spacing.bit_length()):
            exploring = (along_axes == state["step"][:, None]) & ~observation.tried
            state["step"] //= np.where((exploring | pattern).any(-1) | ~searching & starts.any(-1), 1, 2)
        return try_or_settle(observation, np.select([starts, pattern, exploring], [2.0, 1.0, 0.0], -np.inf))
