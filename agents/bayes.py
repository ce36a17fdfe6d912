"""`bayes-wide` and `bayes-tracker`: a grid filter over the user's angle and its rate. They need no training."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_align.agents.base import Budgeted, BuiltIn
from beam_env import Settings, codebook
from beam_env.fields import option
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import Heard, align_action, likely_level_db, read_align

CELLS_A_BEAM = 4
RATES = 33
RATE_DRIFT = 0.2  # chance of moving on to each neighbouring rate in a slot
JUMP = 1e-2  # chance that the user is anywhere else in the next slot; it lets the filter find a lost user again
# Hypotheses on a slot: prior weight, clutter power over that of the path, and the relative spread of its amplitude.
HYPOTHESES = ((0.5, 0.05, 0.3), (0.35, 0.4, 0.3), (0.15, 0.4, 1.5), (0.05, 2.0, 0.5))
AMPLITUDE_MEMORY = 0.35
DETECTION = 0.9  # the most that one probe tells about a direction
HALF_DETECTION = 0.08  # the share of the array's full gain at which it tells half of that
MOST_PROBES = 16


class BayesTracker(BuiltIn):
    """Serves the beam of highest expected gain, and greedily probes the beams that cover the predicted mass."""

    @dataclass(frozen=True)
    class Options(Budgeted):
        eagerness: float = option(1.1, "without a budget: the G_N that covering the whole belief is worth", 0, 1_000)

    def __init__(self, settings: Settings, options: Any, probe_codebook: str) -> None:
        self.probe_codebook = probe_codebook
        super().__init__(settings, options)
        s, self.cells = self.settings, CELLS_A_BEAM * settings.narrow_beams
        self.filter = MatchedFilter(s, self.cells, "angle")
        gains = np.abs(codebook.patterns(s, self.filter.sines, "narrow")) ** 2
        self.gains = (gains / gains.max(-1, keepdims=True)).astype(np.float32)
        self.detection = DETECTION * self.filter.power / (self.filter.power + HALF_DETECTION * self.filter.power.max())

        # Rates in cells a slot, dense near zero. For a user that is uniform in a disc they have a heavy tail.
        typical = max(np.mean(s.speed_mps) * s.slot_ms / 1000 / max(s.radius_m, 1) * self.cells / np.pi, 0.2)
        steps = np.linspace(-3.2, 3.2, RATES)
        self.rates = np.clip(0.8 * typical * np.sinh(steps), 1 - self.cells / 2, self.cells / 2 - 1)
        prior = np.cosh(steps) / (1 + (0.6 * np.sinh(steps)) ** 2) ** 1.5
        self.rate_prior = (prior / prior.sum()).astype(np.float32)[:, None]
        drift = RATE_DRIFT * (np.eye(RATES, k=1) + np.eye(RATES, k=-1))
        self.drift = (drift + np.diag(1 - drift.sum(0))).astype(np.float32)

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        return {"probe_codebook": self.probe_codebook}

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [("belief", np.float32, (RATES, self.cells)), ("amplitude", np.float32)]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        heard, belief = read_align(obs, self.settings), state["belief"]
        belief += self.rate_prior * (JUMP / self.cells)
        likelihood, amplitude = self._likelihood(heard, state["amplitude"])
        angle = belief.sum(1) * likelihood
        total = angle.sum(-1, keepdims=True)
        belief *= (likelihood / total)[:, None]
        angle /= total
        estimate = np.exp((angle * np.log(amplitude)).sum(-1))
        known = state["amplitude"] > 0
        state["amplitude"] = np.where(
            known, state["amplitude"] ** AMPLITUDE_MEMORY * estimate ** (1 - AMPLITUDE_MEMORY), estimate
        )
        self._predict(belief)
        return align_action(self._probes(belief.sum(1)), (angle @ self.gains).argmax(-1))

    def _likelihood(self, heard: Heard, tracked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood [batch, cells] of y = A exp(j phi) a + noise + clutter, and the likeliest A.

        The phase is integrated out exactly, and the amplitude A, Gaussian around the tracked one, at its peak.
        """
        peak = (10 ** (np.clip(likely_level_db(heard, self.settings), -40, 80) / 20))[:, None]
        explained, reach = self.filter(heard)
        match = np.sqrt(explained * reach) * peak
        energy = (np.abs(heard.signal) ** 2).sum(-1, keepdims=True) * peak**2
        count = heard.measured.sum(-1, keepdims=True, dtype=np.float32)
        mean = np.where(tracked[:, None] > 0, tracked[:, None], peak / np.float32(self.settings.wide_beams**0.5))
        logs, amplitudes = [], []
        for weight, clutter, spread in HYPOTHESES:
            noise, stiffness = 1 + clutter * mean**2, 1 / (2 * (spread * mean) ** 2)
            pull, curvature = match / noise + stiffness * mean, reach / noise + stiffness
            amplitude = pull / curvature
            constant = float(np.log(weight)) - count * np.log(noise) - energy / noise - stiffness * mean**2
            width = curvature / stiffness * (1 + 4 * np.pi / noise * amplitude * match)
            logs.append(constant + amplitude * pull - 0.5 * np.log(width))
            amplitudes.append(amplitude)
        stacked = np.stack(logs)
        chances = np.exp(np.maximum(stacked - stacked.max((0, 2), keepdims=True), -40))
        likelihood = chances.sum(0)
        return likelihood, np.maximum((chances * np.stack(amplitudes)).sum(0) / likelihood, 0.03)

    def _predict(self, belief: np.ndarray) -> None:
        """Move each rate's cells on by a slot. What passes endfire comes back mirrored, at the opposite rate."""
        drifted, cells = self.drift @ belief, self.cells
        for index, rate in enumerate(self.rates):
            whole, part = int(np.floor(rate)), float(rate % 1)
            pad, mirrored = abs(whole) + 1, drifted[:, RATES - 1 - index, ::-1]
            line = np.concatenate([mirrored[:, cells - pad :], drifted[:, index], mirrored[:, :pad]], -1)
            start = pad - whole
            belief[:, index] = (1 - part) * line[:, start : start + cells] + part * line[
                :, start - 1 : start + cells - 1
            ]

    def _probes(self, uncovered: np.ndarray) -> np.ndarray:
        """Flags of the beams that, one after the other, cover most of the predicted mass that is still uncovered."""
        o, rows = self.options, np.arange(len(uncovered))
        flags = np.zeros((len(rows), len(self.detection)), bool)
        for _ in range(min(o.budget or MOST_PROBES, flags.shape[1])):
            covered = np.where(flags, -1, uncovered @ self.detection.T)
            best = covered.argmax(-1)
            worthwhile = bool(o.budget) | (o.eagerness * covered[rows, best] >= self.settings.probe_cost)
            if not worthwhile.any():
                break
            flags[rows, best] |= worthwhile
            uncovered = uncovered * (1 - self.detection[best])
        return flags
