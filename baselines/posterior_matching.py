"""Posterior matching (Chiu et al.), without the true path gain that the published figures gave it."""

from typing import Any

import numpy as np

from beam_align.agents.base import BuiltIn, OptionSet, budget_option
from beam_env import InputError, Settings
from beam_env.fields import option
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import align_action, read_align

SUBCELLS = 4
SNRS = (0.3, 3.0, 30.0, 300.0)  # at one element; the unknown gain is complex Gaussian at one of these levels


class PosteriorMatching(BuiltIn):
    """In each round, measures the beam of the binary hierarchy whose posterior mass is nearest to one half."""

    class Options(OptionSet):
        budget: int = budget_option(31)  # 16 measurements, and the feedback between them
        clutter: float = option(0.03, "assumed power of the clusters in one beam, over that of the path", 0, 100)
        grid: int | None = option(None, f"directions of the posterior; {SUBCELLS} to a narrow beam if unset", 2, 8_192)

    needs_line = True

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        if settings.serve_codebook != "narrow":
            raise InputError("it needs the usual narrow beams, which the hierarchy divides evenly")
        self.rounds = (self.options.budget + 1) // 2
        return {"probe_codebook": "hierarchical", "rounds": self.rounds, "first_probes": (0,)}

    def build(self) -> None:
        cells = self.options.grid or SUBCELLS * self.settings.num_narrow
        self.filter = MatchedFilter(self.settings, cells)
        middles = (np.arange(cells) + 0.5) / cells
        sectors = [np.eye(beams)[(middles * beams).astype(int)] for _, beams in self.probed.grids]
        self.sectors = np.hstack(sectors).astype(np.float32)  # [cells, P]

    def state_fields(self) -> list[tuple[Any, ...]]:
        cells = (len(self.sectors),)
        return [
            ("beam", np.int64),
            ("match", np.complex64, cells),
            ("reach", np.float32, cells),
            ("energy", np.float32),
        ]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        heard, beam = read_align(obs, self.settings), state["beam"]
        value = heard.signal[np.arange(len(obs)), beam] * 10 ** (np.clip(heard.level_db, -40, 80) / 20)
        state["match"] += value[:, None] * self.filter.taps[beam]
        state["reach"] += self.filter.power[beam]
        state["energy"] += np.abs(value) ** 2
        matched, logs = np.abs(state["match"]) ** 2, []
        count, energy = (heard.round[:, None] + 1).astype(np.float32), state["energy"][:, None]
        for level in SNRS:
            snr = level * np.maximum(energy / count / SNRS[-1], 1)  # they follow a signal that is stronger still
            noise = 1 + self.options.clutter * snr
            spread = 1 + state["reach"] * (snr / noise)
            logs.append((matched * (snr / noise) / spread - energy) / noise - np.log(spread) - count * np.log(noise))
        stacked = np.stack(logs)
        posterior = np.exp(np.maximum(stacked - stacked.max((0, 2), keepdims=True), -40)).sum(0)
        mass = posterior @ self.sectors / posterior.sum(-1, keepdims=True)
        # Of sectors that are equally near one half, the finest has the most gain.
        state["beam"] = (np.abs(mass - 0.5) - 1e-5 * np.arange(mass.shape[1])).argmin(-1)
        state[heard.round == self.rounds - 1] = np.zeros((), state.dtype)
        flags = np.arange(mass.shape[1]) == state["beam"][:, None]
        return align_action(flags, mass[:, -self.settings.num_narrow :].argmax(-1))
