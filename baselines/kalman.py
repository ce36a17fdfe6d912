"""`ekf`: an extended Kalman filter over the angle of the strongest path and its rate."""

import numpy as np

from beam_align.agents.base import BuiltIn, OptionSet, Probing, StateFields, budget_option
from beam_align.agents.trackers.filter import CELLS_PER_BEAM, beam_gains, typical_rate
from beam_env import Settings, codebook
from beam_env.beam_sets import highest
from beam_env.blas import product
from beam_env.fields import option
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import AlignObservation, align_action, likely_level_db, read_align

ANGLE, RATE = range(2)
TRANSITION = np.array([[1.0, 1.0], [0.0, 1.0]])  # from one slot to the next, at a constant rate
UNKNOWN = 10.0  # the variance of an angle about which nothing is known, in square radians
AMPLITUDE_MEMORY = 0.5


class ExtendedKalman(BuiltIn):
    """Keeps a Gaussian belief over (angle, rate), in radians and radians a slot.

    The measured beams are y = g a(angle) + noise, with the beams' patterns a and an unknown gain g. A pattern has
    many lobes, so y is linearised at the peak of the posterior, as in an iterated filter. It probes the `budget` beams
    nearest to its prediction, from the finest level of the codebook on which they span its uncertainty.
    """

    class Options(OptionSet):
        budget: int = budget_option(4)
        first_rate: float = option(1.0, "standard deviation of the rate in slot 1, in typical rates", 0, 1_000)
        swerve: float = option(0.4, "standard deviation of the rate's change in a slot, in typical rates", 0, 1_000)
        fast_swerve: float = option(0.6, "what is added to that, as a share of the rate itself", 0, 1_000)
        clutter: float = option(0.004, "assumed power of the other paths in one beam, over the path's", 0, 100)
        fading: float = option(0.23, "relative change of the path's amplitude from slot to slot", 0.001, 100)
        span: float = option(1.4, "standard deviations of the predicted angle that the probes span", 0, 1_000)
        lost: float = option(0.05, "below this share of the expected amplitude, a slot counts as a miss", 0, 1)
        widening: float = option(2.8, "factor on the covariance after a miss", 1, 1_000)
        floor: float = option(0.1, "least error of a measured angle, in narrow beams", 0.001, 100)

    needs_line = predicts_ahead = True

    def choose_probing(self, settings: Settings) -> Probing:
        return {"probe_codebook": "hierarchical"} | self.user_beams()

    def build(self) -> None:
        s = self.settings
        beams = s.num_narrow if s.serve_codebook == "narrow" else s.num_antennas
        self.filter = MatchedFilter(s, CELLS_PER_BEAM * beams, "angle")
        self.angles = np.arcsin(self.filter.sines)
        self.gains = beam_gains(s, self.filter.sines)
        self.typical_rate = typical_rate(s, len(self.angles)) * np.pi / len(self.angles)
        self.least_variance = (self.options.floor * np.pi / beams) ** 2
        # The patterns [directions, P] and their derivatives by the angle. Without phase, those of their magnitudes.
        below, above = (codebook.patterns(s, np.sin(self.angles + step)) for step in (-1e-5, 1e-5))
        if s.measurement != "complex":
            below, above = np.abs(below), np.abs(above)
        self.patterns, self.slopes = (above + below) / 2, (above - below) / 2e-5
        self.probe_angles = np.arcsin(self.probed.directions[:, 1])
        self.level_sizes = np.array([columns for _, columns in self.probed.grids])
        self.level_of_probe = np.arange(len(self.level_sizes)).repeat(self.level_sizes)

    def state_fields(self) -> StateFields:
        belief = [("mean", np.float64, (2,)), ("covariance", np.float64, (2, 2)), ("amplitude", np.float64)]
        return [*belief, self.scores_field()]

    def initial_state(self, batch: int) -> np.ndarray:
        state = super().initial_state(batch)
        state["covariance"] = np.diag([UNKNOWN, (self.options.first_rate * self.typical_rate) ** 2])
        return state

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        self._update(read_align(obs, self.settings), state)
        when_scored = state["mean"], state["covariance"]
        for _ in range(self.settings.delay_slots):
            when_scored = self._predict(*when_scored)
        state["scores"] = product(np.exp(self._log_density(*when_scored)).astype(np.float32), self.gains)
        state["mean"], state["covariance"] = self._predict(state["mean"], state["covariance"])
        return align_action(self._probes(state["mean"], state["covariance"]), state["scores"].argmax(-1))

    def _log_density(self, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The logarithm [batch, directions] of the belief over the angle, with its peak at 0."""
        variance = covariance[:, ANGLE, ANGLE, None] + self.least_variance
        logs = -0.5 * (self.angles - mean[:, ANGLE, None]) ** 2 / variance
        return np.maximum(logs - logs.max(-1, keepdims=True), -60)

    def _predict(self, mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The belief one slot later. What passes endfire comes back mirrored, at the opposite rate."""
        swerve = self.options.swerve * self.typical_rate + self.options.fast_swerve * np.abs(mean[:, RATE])
        process_noise = swerve[:, None, None] ** 2 * np.array([[1 / 3, 1 / 2], [1 / 2, 1]])
        angle, rate = (mean @ TRANSITION.T).T
        mirrored = np.column_stack([np.arcsin(np.sin(angle)), np.where(np.cos(angle) < 0, -rate, rate)])
        return mirrored, TRANSITION @ covariance @ TRANSITION.T + process_noise

    def _update(self, observation: AlignObservation, state: np.ndarray) -> None:
        """The measurement step. Amplitudes are in units of the strongest measured beam."""
        o, mean, covariance = self.options, state["mean"], state["covariance"]
        peak = 10 ** (np.clip(likely_level_db(observation, self.settings), -40, 80) / 20)
        is_first = state["amplitude"] == 0
        expected = np.where(is_first, self.settings.num_wide**-0.5, state["amplitude"] / peak)
        noise = peak**-2 + o.clutter * expected**2
        cell = self._posterior_peak(observation, expected, noise, state)

        # The gain takes up whatever lies along the pattern, so only the rest of the slope says anything of the angle.
        pattern, slope = self.patterns[cell] * observation.measured, self.slopes[cell] * observation.measured
        energy = np.vecdot(pattern, pattern).real + 1e-9
        gain = np.vecdot(pattern, observation.signal) / energy
        jacobian = gain[:, None] * (slope - pattern * (np.vecdot(pattern, slope) / energy)[:, None])
        steepness = np.vecdot(jacobian, jacobian).real + 1e-9
        measured_angle = self.angles[cell] + np.vecdot(jacobian, observation.signal).real / steepness
        measured_variance = noise / (2 * steepness) + self.least_variance

        is_measured = observation.signal.any(-1)
        is_hit = is_measured & (is_first | (np.abs(gain) > o.lost * expected))
        kalman_gain = covariance[:, ANGLE] * (is_hit / (covariance[:, ANGLE, ANGLE] + measured_variance))[:, None]
        mean += kalman_gain * (measured_angle - mean[:, ANGLE])[:, None]
        covariance -= kalman_gain[:, :, None] * covariance[:, None, ANGLE]
        covariance[is_measured & ~is_hit & (covariance[:, ANGLE, ANGLE] < UNKNOWN)] *= o.widening
        amplitude = np.where(is_first, np.abs(gain), np.clip(np.abs(gain), 0.5 * expected, 2 * expected))
        smoothed = np.where(is_first, amplitude, expected**AMPLITUDE_MEMORY * amplitude ** (1 - AMPLITUDE_MEMORY))
        state["amplitude"] = np.where(is_measured, smoothed * peak, state["amplitude"])

    def _posterior_peak(
        self, observation: AlignObservation, expected: np.ndarray, noise: np.ndarray, state: np.ndarray
    ) -> np.ndarray:
        """The direction [batch] at which to linearise. The path's amplitude is Gaussian around the `expected` one."""
        correlation_energy, pattern_energy = self.filter(observation)
        expected, noise = expected[:, None], noise[:, None]
        stiffness = 1 / (2 * (self.options.fading * expected) ** 2)
        pull = np.sqrt(correlation_energy * pattern_energy) / noise + stiffness * expected
        log_likelihood = pull**2 / (pattern_energy / noise + stiffness)
        return (log_likelihood + self._log_density(state["mean"], state["covariance"])).argmax(-1)

    def _probes(self, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Flags [batch, P] of the beams to measure in the slot of this belief."""
        budget, spread = self.options.budget, self.options.span * np.sqrt(covariance[:, ANGLE, ANGLE, None])
        is_wide_enough = (budget * np.pi / self.level_sizes >= spread) | (self.level_sizes <= budget)
        level = np.maximum(is_wide_enough.sum(-1) - 1, 0)
        on_level = self.level_of_probe == level[:, None]
        return (
            highest(np.where(on_level, -np.abs(self.probe_angles - mean[:, ANGLE, None]), -np.inf), budget) & on_level
        )
