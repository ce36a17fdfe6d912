"""BeamAlign-v0 by probing the beams near a guess, after a search in slot 1."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from beam_align.agents.base import BuiltIn, budget_option, given_probing
from beam_env import Settings, codebook
from beam_env.fields import Checked
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import Heard, align_action, nearest, read_align, wide_position


class ProbeAround(BuiltIn):
    """Slot 1 is a wide sweep with the matched filter or, on measured beams, a full scan.

    Later slots probe narrow beams, and find the strongest. With `probe_codebook="wide"` they probe wide beams, and
    find the matched filter's peak.
    """

    @dataclass(frozen=True)
    class Options(Checked):
        budget: int = budget_option(7)

    needs_array: ClassVar[bool] = False

    def __init__(self, settings: Settings, options: Any) -> None:
        super().__init__(settings, options)
        self.wide = self.settings.probe_codebook == "wide"
        self.probed = codebook.level_indices(self.settings, settings.wide_beams if self.wide else settings.narrow_beams)
        self.filter = MatchedFilter(self.settings) if settings.has_array else None

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        if settings.source == "sweeps" or given_probing(settings).get("probe_codebook") == "wide":
            return {"probe_codebook": "wide"}
        if settings.has_array:
            return {"probe_codebook": "hierarchical"}
        return {"probe_codebook": "narrow", "first_probes": tuple(range(settings.narrow_beams))}

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [("beam", np.int64)]

    def found(self, heard: Heard, state: np.ndarray) -> np.ndarray:
        """The best beam by this slot's measurements, or the last one if nothing was heard."""
        magnitude = np.abs(heard.signal[:, self.probed])
        beam = np.where(magnitude.any(-1), magnitude.argmax(-1), state["beam"])
        if self.filter and (filtered := (heard.slot == 0) | self.wide).any():
            beam = np.where(filtered, self.filter.evidence(heard).argmax(-1), beam)
        state["beam"] = beam
        return beam

    def guess(self, heard: Heard, state: np.ndarray) -> np.ndarray:
        """The fractional beam to probe around in the next slot: the last one, leaning to its stronger neighbour."""
        if self.wide:
            return state["beam"]
        magnitude = np.pad(np.abs(heard.signal[:, self.probed]), ((0, 0), (1, 1)))
        sides = np.take_along_axis(magnitude, state["beam"][:, None] + [0, 2], -1)
        return state["beam"] + 0.25 * np.sign(sides[:, 1] - sides[:, 0])

    def probe(self, centre: np.ndarray, count: int | np.ndarray) -> np.ndarray:
        """Flags [batch, P] of the beams nearest to the narrow beam `centre`."""
        flags = np.zeros((len(centre), self.settings.probe_beams), bool)
        flags[:, self.probed] = nearest(
            wide_position(centre, self.settings) if self.wide else centre, len(self.probed), count
        )
        return flags

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        heard = read_align(obs, self.settings)
        serve = self.found(heard, state)
        return align_action(self.probe(self.guess(heard, state), self.options.budget), serve)
