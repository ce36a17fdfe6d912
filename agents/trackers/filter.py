"""A grid filter over the angle of the strongest path and its rate, on a line of elements."""

import numpy as np

from beam_align.agents.base import StateFields
from beam_align.agents.trackers import filter_kernels as kernels
from beam_env import InputError, Settings, codebook
from beam_env.beam_sets import highest
from beam_env.blas import product
from beam_env.kernels.compiling import aligned_zeros, record
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import AlignObservation, likely_level_db

CELLS_PER_BEAM = 4
RATES = 33
RATE_DRIFT = 0.2  # chance of moving on to each neighbouring rate in a slot
LEAP = 3  # rates: a tailored filter lets a fast user's rate change by so many too, with a chance of up to RATE_DRIFT
JUMP = 1e-2  # chance that the user is anywhere else in the next slot; it lets the filter find a lost user again
# Hypotheses on a slot: prior weight, clutter power over that of the path, and the relative spread of its amplitude.
HYPOTHESES = ((0.5, 0.05, 0.3), (0.35, 0.4, 0.3), (0.15, 0.4, 1.5), (0.05, 2.0, 0.5))
AMPLITUDE_MEMORY = 0.35
# A user who stands still keeps its angle and its amplitude from slot to slot.
STANDING_RATE, STANDING_JUMP = 0.01, 1e-3
STEADINESS = 0.999  # the share of what it knows of the amplitude at each angle that the filter keeps
STANDING_FADING = (0.02, 0.02, 1.0, 0.02)  # the share of each hypothesis's spread that is left
DETECTION = 0.9  # the highest chance that one probe detects a path
HALF_DETECTION = 0.08  # the share of the best beam's gain at which that chance is halved
# A tailored filter puts that share at CLEAR_SHARE + NEEDED_SNR / the SNR on the best beam, in these steps.
CLEAR_SHARE, NEEDED_SNR = 0.05, 3.0
HALF_DETECTIONS = np.geomspace(CLEAR_SHARE, 1, 8)
MOST_PROBES = 16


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
        kernels.shift_all(product(self.drift, belief), self.rates, np.empty(3 * belief.shape[2], np.float32), moved)
        return moved


def typical_rate(settings: Settings, cells: int) -> float:
    """The angular rate of a typical user, in cells per slot. A source without speeds uses the default ones."""
    s = settings
    return max(float(np.mean(s.speed_mps)) * s.slot_ms / 1000 / max(s.site_radius_m, 1) * cells / np.pi, 0.2)


def beam_gains(settings: Settings, sines: np.ndarray) -> np.ndarray:
    """G_N [directions, N] of the narrow beams for a lone path from each direction."""
    gains = np.abs(codebook.patterns(settings, sines, "narrow")) ** 2
    return (gains / gains.max(-1, keepdims=True)).astype(np.float32)


def _drift(leaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Grid.origins` and `Grid.shares`, for each rate's chance of a leap to either side."""
    own = np.arange(RATES)
    matrix = np.zeros((RATES, RATES), np.float32)  # [to, from]
    for distance, chances in ((1, RATE_DRIFT), (LEAP, leaps)):
        for to in (own - distance, own + distance):
            matrix[np.where((to >= 0) & (to < RATES), to, own), own] += chances
    matrix[own, own] += 1 - matrix.sum(0)
    origins = np.ascontiguousarray((-matrix).argsort()[:, :5])
    return origins, np.take_along_axis(matrix, origins, 1)


class AngleFilter:
    """The filter for beam alignment. It keeps its belief, and the path's amplitude, in an agent's state."""

    def __init__(self, settings: Settings, tailored: bool = False) -> None:
        self.settings = settings
        beams = settings.num_narrow if settings.serve_codebook == "narrow" else settings.num_antennas
        self.cells = CELLS_PER_BEAM * (max(beams, settings.num_antennas) if tailored else beams)
        self.filter = MatchedFilter(settings, self.cells, "angle")
        self.gains = beam_gains(settings, self.filter.sines)
        patterns, power = self.filter.conjugate_patterns, self.filter.pattern_power
        self.peak_power, self.halves = power.max(), HALF_DETECTIONS if tailored else np.array([HALF_DETECTION])
        detections = [DETECTION * power.T / (power.T + half * self.peak_power) for half in self.halves]
        self.detection = np.array(detections, np.float32, order="C")  # [halves, cells, P]
        self.is_standing = not any(settings.speed_mps) and not settings.acceleration_mps2
        # The assumed gain of the first sweep's best beam.
        first = power[codebook.first_probes(settings)].max(0, initial=1).mean()
        self.model = record(
            first_gain=float(settings.num_wide if isinstance(settings.probe_codebook, str) else first),
            amplitude_memory=AMPLITUDE_MEMORY,
            steadiness=STEADINESS if self.is_standing else 0.0,
        )
        # The rates are dense near zero. For a user that is uniform in a disc they have a heavy tail.
        steps = np.linspace(-3.2, 3.2, RATES)
        prior = np.cosh(steps) / (1 + (0.6 * np.sinh(steps)) ** 2) ** 1.5
        rate, jump, fading = typical_rate(settings, self.cells), JUMP, np.array(HYPOTHESES)[:, -1]
        if self.is_standing:
            rate, jump, fading = STANDING_RATE, STANDING_JUMP, fading * STANDING_FADING
        rates = np.clip(0.8 * rate * np.sinh(steps), 1 - self.cells / 2, self.cells / 2 - 1)
        # A user who passes close by turns fast, and the faster, the more its rate changes.
        origins, shares = _drift(np.minimum(np.abs(rates) * np.pi / self.cells, RATE_DRIFT) * tailored)
        self.known: dict[str, np.ndarray] = {
            "patterns": np.stack([patterns.real, patterns.imag, power], 1),
            "hypotheses": np.column_stack([HYPOTHESES, fading]).astype(np.float32),
            "jump": (prior / prior.sum() * jump / self.cells).astype(np.float32),
            "rates": rates,
            "origins": origins,
            "shares": shares,
        }

    def _grid(self) -> kernels.Grid:
        """The kernels' input. Each call has its own working memory, so that threads may share an agent."""
        return kernels.Grid(
            **self.known,
            sums=aligned_zeros(3, self.cells),
            terms=aligned_zeros(4, len(HYPOTHESES), self.cells),
            likelihood=aligned_zeros(3, self.cells),
            drifted=aligned_zeros(RATES, self.cells),
            line=aligned_zeros(3 * self.cells),
        )

    def state_fields(self) -> StateFields:
        """The belief [rates, cells] for the coming slot, and three more rows about the path's amplitude."""
        return [("filter", np.float32, (RATES + 3, self.cells))]

    def update(self, observation: AlignObservation, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Update the belief. Returns the probability [batch, cells] of each angle now, and in the next slot."""
        peaks = 10 ** (np.clip(likely_level_db(observation, self.settings), -40, 80) / 20)
        if len(peaks) != len(state):
            raise InputError(f"obs has {len(peaks)} rows, and the state {len(state)}; they must have as many")
        now, ahead = np.empty((2, len(state), self.cells), np.float32)
        # The kernel works in place, on the state's own memory.
        numbers = state.view(np.float32).reshape(len(state), -1)
        first = dict(state.dtype.fields or {})["filter"][1] // numbers.itemsize
        kernels.update(
            self.model, self._grid(), observation.signal, observation.measured, peaks, numbers, first, now, ahead
        )
        return now, ahead

    def when_scored(self, angle: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The chance of each angle `delay_slots` after the slot of the last `update`."""
        if not self.settings.delay_slots:
            return angle
        chances = np.empty_like(angle)
        kernels.predict(self._grid(), state["filter"][:, :RATES].copy(), self.settings.delay_slots - 1, chances)
        return chances

    def propose(
        self, chance: np.ndarray, state: np.ndarray, budget: int | None, least: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next probes' flags, and each beam's worth, both [batch, P], for the chance [batch, cells] of each angle.

        It picks, one after the other, the probe that covers most of the chance that is still uncovered, and none that
        covers less than `least`. A beam's worth is what it covered when it was picked, or would cover after the picks.
        """
        if budget and self.is_standing:  # there is no user to lose, so it measures what it knows least
            variance = self._uncertainty(chance, state)
            return highest(variance, budget), variance / variance.sum(-1, keepdims=True)
        snr = self.peak_power * state["filter"][:, kernels.TRACKED, 0] ** 2
        steps = np.abs(np.log((CLEAR_SHARE + NEEDED_SNR / snr)[:, None] / self.halves)).argmin(-1)
        shape = len(chance), self.detection.shape[-1]
        flags, covered = np.zeros(shape, bool), np.empty(shape, np.float32)
        for step in np.unique(steps):
            covered[steps == step] = product(chance[steps == step], self.detection[step])
        memory = aligned_zeros(self.cells + shape[1])
        kernels.cover(chance, self.detection, steps, budget or MOST_PROBES, float(least), memory, flags, covered)
        return flags, covered

    def _uncertainty(self, chance: np.ndarray, state: np.ndarray) -> np.ndarray:
        """[batch, P]: the variance, over the belief, of the magnitude that each beam would receive."""
        means, power = state["filter"][:, kernels.MEAN], self.filter.pattern_power.T
        return np.maximum(product(chance * means**2, power) - product(chance * means, np.sqrt(power)) ** 2, 1e-12)
