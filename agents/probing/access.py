"""Initial access from a first guess: judge each try by its measured power, and search on if it fails."""

import numpy as np

from beam_align.agents.base import BuiltIn, OptionSet, StateFields
from beam_env.fields import option
from beam_env.observation import AccessObservation, read_access

# Measured beams can lie within a few dB of each other. The margins shrink where the first scan's best beam stands
# out from the median by less than this.
FULL_CONTRAST_DB = 20.0
SHRINKING = 1.5


def try_or_settle(observation: AccessObservation, wanted: np.ndarray) -> np.ndarray:
    """Try the untried beam that is `wanted` most, or settle on the strongest if none is wanted.

    `wanted` is [batch, beams], and -inf for the beams not to try.
    """
    wanted = np.where(observation.tried, -np.inf, wanted)
    settle = np.isneginf(wanted.max(-1))
    return np.stack([np.where(settle, observation.power_db.argmax(-1), wanted.argmax(-1)), settle], -1)


class GuessAndSearch(BuiltIn):
    """`hold`: scans every beam at first. Later it tries its guess, and more neighbours the weaker the best is.

    It compares each try with a reference: the power of the beams that it settled on in the last slots.
    """

    class Options(OptionSet):
        accept_db: float = option(0.0, "settle at once on a beam at most this far below the reference", -100, 200)
        second_db: float = option(0.0, "what a second try adds to that margin", 0, 200)
        widen_db: float = option(5.0, "for each such step further below, try one more beam on either side", 0.001, 200)
        lost_db: float = option(20.0, "further below than this, try every beam", 0, 200)
        fading_db: float = option(1.0, "how fast the reference falls in each slot", 0, 200)

    needs_array = False
    scan_slots = 1

    def state_fields(self) -> StateFields:
        return [("guess", np.float32, (2,)), ("reference", np.float32), ("scale", np.float32), ("slot", np.int64)]

    def guess(self, observation: AccessObservation, state: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The place [rows, 2] to start from, in the rows that begin a slot."""
        return self.served.places[observation.last_beam[rows]]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        o, beams = self.options, self.settings.num_narrow
        observation = read_access(obs, self.settings)
        rows = np.flatnonzero(observation.slot > state["slot"])  # those that begin a slot
        if len(rows):
            last_db, scale = observation.last_db[rows], state["scale"][rows]
            faded = state["reference"][rows] - scale * o.fading_db
            searched = (observation.slot[rows] == 1) | (last_db < faded - scale * o.lost_db)
            state["reference"][rows] = np.where(searched, last_db, np.maximum(last_db, faded))
            state["guess"][rows], state["slot"] = self.guess(observation, state, rows), observation.slot
        rows = np.flatnonzero((observation.slot == 0) & (observation.tries == beams - 1))  # at the first scan's end
        if len(rows):
            contrast_db = observation.power_db[rows].max(-1) - np.sort(observation.power_db[rows])[:, beams // 2]
            state["scale"][rows] = np.minimum(contrast_db / FULL_CONTRAST_DB, 1) ** SHRINKING
        strongest_db = observation.power_db.max(-1)
        below = np.minimum((state["reference"] - strongest_db) / np.maximum(state["scale"], 1e-3), 1e3)
        if not self.settings.source.has_gains:  # only the best beam has any power
            below = np.where(strongest_db > -100, -np.inf, np.inf)
        scanning = (below > o.lost_db) | ((observation.slot < self.scan_slots) & np.isfinite(below))
        good = below <= o.accept_db + o.second_db * (observation.tries > 1) + 1e-3
        radius = np.select([scanning, good], [beams, 0], np.ceil((below - o.accept_db) / o.widen_db))
        from_best = self.served.distances(self.served.places[observation.power_db.argmax(-1)], wrap=True)
        from_guess = self.served.distances(state["guess"], wrap=True)
        wanted = -np.where(scanning[:, None], from_guess, from_best + from_guess / beams)
        return try_or_settle(observation, np.where(from_best <= radius[:, None], wanted, -np.inf))
