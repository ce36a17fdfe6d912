"""A grid filter over the angle of the strongest path and its rate, on a line of elements."""

import numpy as np

from beam_align.agents.base import StateFields
from beam_env import Settings, codebook
from beam_env.blas import product
from beam_env.kernels.compiling import kernel
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import AlignObservation, likely_level_db

CELLS_PER_BEAM = 4
RATES = 33
RATE_DRIFT = 0.2  # chance of moving on to each neighbouring rate in a slot
JUMP = 1e-2  # chance that the user is anywhere else in the next slot; it lets the filter find a lost user again
# Hypotheses on a slot: prior weight, clutter power over that of the path, and the relative spread of its amplitude.
HYPOTHESES = ((0.5, 0.05, 0.3), (0.35, 0.4, 0.3), (0.15, 0.4, 1.5), (0.05, 2.0, 0.5))
AMPLITUDE_MEMORY = 0.35
DETECTION = 0.9  # the highest chance that one probe detects a path
HALF_DETECTION = 0.08  # the share of the best beam's gain at which that chance is halved


class Motion:
    """How a belief [batch, rates, cells] moves on in one slot. The cells divide -90 to 90 degrees evenly.

    Args:
        rates: in cells a slot, rising, and symmetric about zero.
        drift: [to, from], the chance of changing from one rate to another.
    """

    def __init__(self, cells: int, rates: np.ndarray, drift: np.ndarray) -> None:
        self.rates, self.drift = np.clip(rates, 1 - cells / 2, cells / 2 - 1), drift.astype(np.float32)

    def __call__(self, belief: np.ndarray) -> np.ndarray:
        """The belief one slot later. What passes endfire comes back mirrored, at the opposite rate."""
        moved = np.empty(belief.shape, np.float32)
        _shift(product(self.drift, belief), self.rates, np.empty(3 * belief.shape[2], np.float32), moved)
        return moved


@kernel
def _shift(belief: np.ndarray, rates: np.ndarray, line: np.ndarray, moved: np.ndarray) -> None:
    cells = belief.shape[2]
    for row in range(len(belief)):
        for index, rate in enumerate(rates):
            own, mirrored, out = belief[row, index], belief[row, len(rates) - 1 - index], moved[row, index]
            whole, part = int(np.floor(rate)), np.float32(rate % 1)
            for cell in range(abs(whole) + 1):
                line[cells - 1 - cell], line[2 * cells + cell] = mirrored[cell], mirrored[cells - 1 - cell]
            middle, near, far = line[cells:], line[cells - whole :], line[cells - whole - 1 :]
            for cell in range(cells):
                middle[cell] = own[cell]
            for cell in range(cells):
                out[cell] = (np.float32(1) - part) * near[cell] + part * far[cell]


def typical_rate(settings: Settings, cells: int) -> float:
    """The angular rate of a typical user, in cells per slot. A source without speeds uses the default ones."""
    s = settings
    return max(float(np.mean(s.speed_mps)) * s.slot_ms / 1000 / max(s.site_radius_m, 1) * cells / np.pi, 0.2)


def beam_gains(settings: Settings, sines: np.ndarray) -> np.ndarray:
    """G_N [directions, N] of the narrow beams for a lone path from each direction."""
    gains = np.abs(codebook.patterns(settings, sines, "narrow")) ** 2
    return (gains / gains.max(-1, keepdims=True)).astype(np.float32)


class AngleFilter:
    """The filter for beam alignment. It keeps its belief, and the path's amplitude, in an agent's state."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        beams = settings.num_narrow if settings.serve_codebook == "narrow" else settings.num_antennas
        self.cells = CELLS_PER_BEAM * beams
        self.filter = MatchedFilter(settings, self.cells, "angle")
        self.gains = beam_gains(settings, self.filter.sines)
        power = self.filter.pattern_power
        self.detection = DETECTION * power / (power + HALF_DETECTION * power.max())  # [P, cells]
        # The assumed gain of the first sweep's best beam.
        first = power[codebook.first_probes(settings)].max(0, initial=1).mean()
        self.first_gain = settings.num_wide if isinstance(settings.probe_codebook, str) else first
        # The rates are dense near zero. For a user that is uniform in a disc they have a heavy tail.
        steps = np.linspace(-3.2, 3.2, RATES)
        prior = np.cosh(steps) / (1 + (0.6 * np.sinh(steps)) ** 2) ** 1.5
        self.jump = (prior / prior.sum()).astype(np.float32)[:, None] * (JUMP / self.cells)
        drift = RATE_DRIFT * (np.eye(RATES, k=1) + np.eye(RATES, k=-1))
        rates = 0.8 * typical_rate(settings, self.cells) * np.sinh(steps)
        self.move = Motion(self.cells, rates, drift + np.diag(1 - drift.sum(0)))

    def state_fields(self) -> StateFields:
        """The belief for the coming slot, and the tracked amplitude."""
        return [("belief", np.float32, (RATES, self.cells)), ("amplitude", np.float32)]

    def update(self, observation: AlignObservation, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Update the belief. Returns the probability [batch, cells] of each angle now, and in the next slot."""
        belief = state["belief"] + self.jump
        likelihood, amplitude = self._likelihood(observation, state["amplitude"])
        angle = belief.sum(1) * likelihood
        total = angle.sum(-1, keepdims=True)
        belief *= (likelihood / total)[:, None]
        angle /= total
        estimate = np.exp((angle * np.log(amplitude)).sum(-1))
        smoothed = state["amplitude"] ** AMPLITUDE_MEMORY * estimate ** (1 - AMPLITUDE_MEMORY)
        state["amplitude"] = np.where(state["amplitude"] > 0, smoothed, estimate)
        state["belief"] = belief = self.move(belief)
        return angle, belief.sum(1)

    def when_scored(self, angle: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The chance of each angle `delay_slots` after the slot of the last `update`."""
        belief = state["belief"]
        for _ in range(self.settings.delay_slots - 1):
            belief = self.move(belief)
        return belief.sum(1) if self.settings.delay_slots else angle

    def cover(self, chance: np.ndarray, most: int, least: float) -> tuple[np.ndarray, np.ndarray]:
        """Pick, one after the other, the probe that covers most of the chance [batch, cells] that is still uncovered.

        It picks at most `most`, and none that covers less than `least`. Returns their
        flags, and what each beam covered when it was picked or would cover now, both [batch, P].
        """
        detection, rows = self.detection, np.arange(len(chance))
        flags, covered = np.zeros((len(rows), len(detection)), bool), product(chance, detection.T)
        for _ in range(min(most, len(detection))):
            best = np.where(flags[rows], -1, covered[rows]).argmax(-1)
            worthwhile = covered[rows, best] >= least
            rows, best, chance = rows[worthwhile], best[worthwhile], chance[worthwhile]
            if not len(rows):
                break
            flags[rows, best], chance = True, chance * (1 - detection[best])
            covered[rows] = np.where(flags[rows], covered[rows], product(chance, detection.T))
        return flags, covered

    def _likelihood(self, observation: AlignObservation, tracked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood [batch, cells] of y = A exp(j phi) a + noise + clutter, and the likeliest A.

        The phase is integrated out exactly, and the amplitude A, Gaussian around the tracked one, at its peak.
        """
        peak = (10 ** (np.clip(likely_level_db(observation, self.settings), -40, 80) / 20))[:, None]
        correlation_energy, pattern_energy = self.filter(observation)
        match = np.sqrt(correlation_energy * pattern_energy) * peak
        energy = (np.abs(observation.signal) ** 2).sum(-1, keepdims=True) * peak**2
        count = observation.measured.sum(-1, keepdims=True, dtype=np.float32)
        mean = np.where(tracked[:, None] > 0, tracked[:, None], peak / np.float32(self.first_gain**0.5))
        logs, amplitudes = [], []
        for weight, clutter, spread in HYPOTHESES:
            noise, stiffness = 1 + clutter * mean**2, 1 / (2 * (spread * mean) ** 2)
            pull, curvature = match / noise + stiffness * mean, pattern_energy / noise + stiffness
            amplitude = pull / curvature
            constant = float(np.log(weight)) - count * np.log(noise) - energy / noise - stiffness * mean**2
            width = curvature / stiffness * (1 + 4 * np.pi / noise * amplitude * match)
            logs.append(constant + amplitude * pull - 0.5 * np.log(width))
            amplitudes.append(amplitude)
        stacked = np.stack(logs)
        chances = np.exp(np.maximum(stacked - stacked.max((0, 2), keepdims=True), -40))
        likelihood = chances.sum(0)
        return likelihood, np.maximum((chances * np.stack(amplitudes)).sum(0) / likelihood, 0.03)
