"""The classical searches of beam alignment."""

from typing import Any

import numpy as np

from beam_align.agents.base import BuiltIn, FixedSweep, OptionSet, budget_option
from beam_align.agents.probing.local import ProbeAround
from beam_env import InputError, Settings
from beam_env.fields import option
from beam_env.observation import AlignObservation, align_action, read_align


class Exhaustive(FixedSweep):
    """Measures every narrow beam, and serves the strongest."""

    needs_array = False

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        return {"probe_codebook": "narrow", "first_probes": tuple(range(settings.num_narrow))}

    def score_beams(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        return np.abs(observation.signal)


class TwoLevel(BuiltIn):
    """Measures the wide beams, then the narrow beams inside the strongest, and serves the strongest of those."""

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        return {"probe_codebook": "hierarchical", "rounds": 2}

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s, heard = self.settings, read_align(obs, self.settings)
        magnitude, narrow = np.abs(heard.signal), self.probed.level(s.narrow_beams)
        parent = self.probed.parents(np.flatnonzero(self.first_probes))
        inside = np.zeros(magnitude.shape, bool)
        inside[:, narrow] = parent == magnitude[:, self.first_probes].argmax(-1)[:, None]
        flags = np.where(heard.round[:, None] == 0, inside, self.first_probes)
        return align_action(flags, magnitude[:, narrow].argmax(-1))


class NeighbourSearch(ProbeAround):
    """Probes the `budget` narrow beams nearest to the last one, and serves the strongest."""


class Hold(ProbeAround):
    """Probes the last beam. If that has lost power, it probes its neighbours in a second round."""

    class Options(OptionSet):
        budget: int = budget_option(8)
        accept_db: float = option(
            -3.0, "most power that a beam may lose and be kept unchecked; below 0, it must gain", -100, 200
        )

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        probing = super().choose_probing(settings)
        if probing["probe_codebook"] == "wide":
            raise InputError("it probes the narrow beam that it holds, so it cannot keep to wide beams")
        return probing | {"rounds": 2}

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [*super().state_fields(), ("reference", np.float32)]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        heard = read_align(obs, self.settings)
        beam, ending = self.found(heard, state), heard.round == 1
        # A beam that the wide sweep gave has no power to compare with, so its neighbours are always probed.
        unproven = (heard.slot == 1) & self.settings.source.has_array
        failed = (heard.slot > 0) & (unproven | (heard.level_db < state["reference"] - self.options.accept_db))
        searched = ending & (heard.measured.sum(-1) > 1)
        state["reference"] = np.where(searched, heard.level_db, state["reference"])
        own = self.probe(place := self.served.places[beam], 1)
        neighbours = self.probe(place, failed * (self.options.budget - 1)) & ~own
        return align_action(np.where(ending[:, None], own, neighbours), beam)
