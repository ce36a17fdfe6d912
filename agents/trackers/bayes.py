"""`bayes-wide` and `bayes-tracker`: grid filters over the user's angle and its rate. They need no training."""

import numpy as np

from beam_align.agents.base import Budgeted, BuiltIn, OptionSet, Probing, StateFields
from beam_align.agents.trackers.filter import CELLS_PER_BEAM, AngleFilter, Motion, beam_gains, typical_rate
from beam_env import Settings, codebook
from beam_env.blas import product
from beam_env.fields import option
from beam_env.observation import align_action, read_access, read_align

RATES = 49  # the angular rates in the belief of BayesAccess
WORST_DB = 20.0
PATH_GAIN_DB = -89.86  # a vague guess for slot 1, which puts a beam's peak 40 dB over the noise by default
FREEDOM = 4.0  # degrees of freedom of Student's t distribution of a try's error


class BayesTracker(BuiltIn):
    """Serves the beam of highest expected gain, and greedily probes the beams that cover the predicted mass."""

    class Options(Budgeted):
        eagerness: float = option(1.1, "without a budget: the G_N that covering the whole belief is worth", 0, 1_000)

    needs_line = predicts_ahead = True

    def choose_probing(self, settings: Settings) -> Probing:
        return {"probe_codebook": "hierarchical"} | self.user_beams()

    def build(self) -> None:
        self.filter = AngleFilter(self.settings)

    def state_fields(self) -> StateFields:
        return [*self.filter.state_fields(), self.scores_field()]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        now, ahead = self.filter.update(read_align(obs, self.settings), state)
        state["scores"] = product(self.filter.when_scored(now, state), self.filter.gains)
        o = self.options
        least = 0 if o.budget else self.settings.probe_cost / max(o.eagerness, 1e-12)
        flags, _ = self.filter.propose(ahead, state, o.budget, least)
        return align_action(flags, state["scores"].argmax(-1))


class BayesWide(BayesTracker):
    """The same on the wide track."""

    def choose_probing(self, settings: Settings) -> Probing:
        return self.user_beams() | {"probe_codebook": "wide"}


class BayesAccess(BuiltIn):
    """Initial access: keeps a belief over the path's angle and rate, and for each angle the path's level in dB.

    A try of beam b measures level + pattern(b, angle) + noise. The next try is the beam that most lowers the expected
    loss of the best beam tried, and it settles when that is less than `worth_db`.
    """

    class Options(OptionSet):
        worth_db: float = option(0.8, "try another beam if that is expected to save this much loss", 0, 100)
        fading_db: float = option(3.0, "how much the path's level changes from slot to slot", 0.01, 100)
        noise_db: float = option(0.6, "how far a try at a beam's peak lies from its pattern", 0.01, 100)
        clutter_db: float = option(-26.0, "a beam's power away from the path, relative to its peak", -100, 0)
        swerve: float = option(0.35, "scale of a change of the angle's rate in a slot, in typical rates", 0.001, 100)
        jump: float = option(3e-3, "chance that the path is anywhere else in the next slot", 1e-12, 1)

    needs_line = True

    def choose_probing(self, settings: Settings) -> Probing:
        return {"probe_codebook": "narrow"}

    def build(self) -> None:
        s, o = self.settings, self.options
        self.cells = CELLS_PER_BEAM * s.num_narrow
        sines = codebook.beam_sines(self.cells, "angle")
        power = np.abs(codebook.patterns(s, sines, "narrow").T) ** 2 / s.num_antennas  # [N, cells]
        clutter = 10 ** (o.clutter_db / 10)
        self.pattern_db = (10 * np.log10(power + clutter)).astype(np.float32)
        self.try_variance = (o.noise_db**2 + 50 * clutter / (power + clutter)).astype(np.float32)
        self.loss_db = np.minimum(-10 * np.log10(beam_gains(s, sines).T + 1e-9), WORST_DB)
        element_snr_db = s.link_budget_db + PATH_GAIN_DB
        if s.element_snr_db is not None:  # too low a guess makes the first search give up early
            element_snr_db = max(element_snr_db, s.element_snr_db)
        self.first_level_db = element_snr_db + 10 * np.log10(s.num_antennas)
        self.tie_break = 2e-5 * np.arange(s.num_narrow, dtype=np.float32)  # or rounding would choose among equal beams
        typical = typical_rate(s, self.cells)
        rates = typical * np.sinh(np.linspace(-3.2, 3.2, RATES))
        scale = o.swerve * typical * (0.3 + 0.25 * np.abs(rates) / typical)
        drift = np.gradient(rates)[:, None] / (1 + ((rates[:, None] - rates) / scale) ** 2)
        self.move = Motion(self.cells, rates, drift / drift.sum(0))
        prior = np.gradient(rates) / (1 + (rates / typical) ** 2)
        self.anywhere = (prior / prior.sum() / self.cells).astype(np.float32)[:, None]

    def state_fields(self) -> StateFields:
        by_cell = [(name, np.float32, (self.cells,)) for name in ("prior", "chance", "level", "variance")]
        rest = [("last", np.int64), self.scores_field()]
        return [("belief", np.float32, (RATES, self.cells)), *by_cell, *rest]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        observation, every = read_access(obs, self.settings), np.arange(len(obs))
        starting, trying = np.flatnonzero(observation.tries == 0), np.flatnonzero(observation.tries > 0)
        if len(starting):
            self._start_slot(state, starting)
        if len(trying):
            self._update(state, trying, observation.power_db[trying, state["last"][trying]])
        chance = state["chance"]
        expected = product(chance, self.loss_db.T) + self.tie_break
        best = np.where(observation.tried, expected, np.inf).argmin(-1)
        saving = np.zeros(expected.shape, np.float32)
        for beam in np.unique(best):
            rows = np.flatnonzero(best == beam)
            saving[rows] = product(chance[rows], np.maximum(self.loss_db[beam] - self.loss_db, 0).T)
        untried = np.where(observation.tried, -np.inf, saving - self.tie_break)
        wanted = np.where(observation.tries[:, None] == 0, -expected, untried).argmax(-1)
        settle = (observation.tries > 0) & (saving[every, wanted] < self.options.worth_db) | observation.tried.all(-1)
        state["last"], state["scores"] = wanted, -expected
        return np.stack([np.where(settle, best, wanted), settle], -1)

    def _start_slot(self, state: np.ndarray, rows: np.ndarray) -> None:
        """Weigh the belief by the last slot's tries, and move it on."""
        chance, level, o = state["chance"][rows], state["level"][rows], self.options
        belief = state["belief"][rows] * (chance / (state["prior"][rows] + 1e-30))[:, None]
        state["belief"][rows] = belief = self.move(belief) + o.jump * self.anywhere
        state["prior"][rows] = prior = belief.sum(1)
        state["chance"][rows] = prior / prior.sum(-1, keepdims=True)
        mean = (chance * level).sum(-1, keepdims=True)
        variance = (chance * (state["variance"][rows] + (level - mean) ** 2)).sum(-1, keepdims=True) + o.fading_db**2
        first = ~chance.any(-1, keepdims=True)
        state["level"][rows] = np.where(first, self.first_level_db, mean)
        state["variance"][rows] = np.where(first, 15.0**2, variance)

    def _update(self, state: np.ndarray, rows: np.ndarray, power_db: np.ndarray) -> None:
        """One step of a Kalman filter on the level, for each angle."""
        beam, level, variance = state["last"][rows], state["level"][rows], state["variance"][rows]
        signal_db = level + self.pattern_db[beam]
        noise = 1 / (1 + 10 ** (signal_db / 10))  # its share of the measured power
        miss = power_db[:, None] - (signal_db - 10 * np.log10(1 - noise + 1e-12))
        total = variance * (1 - noise) ** 2 + self.try_variance[beam] + 40 * noise
        heavy = 1 + miss**2 / (FREEDOM * total)
        chance = state["chance"][rows] * heavy ** (-(FREEDOM + 1) / 2) / np.sqrt(total) + 1e-30
        state["chance"][rows] = chance / chance.sum(-1, keepdims=True)
        gain = variance * (1 - noise) / total
        state["level"][rows], state["variance"][rows] = level + gain * miss, variance * (1 - gain * (1 - noise))
