"""`ucb` and `thompson`: each narrow beam or pair is the arm of a bandit, and its measured amplitude is the reward."""

import numpy as np

from beam_align.agents.base import BuiltIn, OptionSet, Probing, StateFields, budget_option
from beam_align.agents.trackers.filter import typical_rate
from beam_align.baselines.blind import Seeded, seed_option
from beam_env import InputError, Settings
from beam_env.array import shape_of
from beam_env.beam_sets import highest
from beam_env.fields import option, with_default
from beam_env.kernels.draws import draw_normals
from beam_env.observation import align_action, read_align
from beam_env.settings import FIRST_PROBES

MOST_MEMORY = 0.98  # of the discount, so that even a user who stands still is found again after a blockage


class Bandit(BuiltIn):
    """Keeps each beam's mean reward, in which older measurements count less, and serves the beam with the highest.

    Slot 1 is a sweep of the wide beams, whose rewards count a little for the narrow beams near their peaks. On measured
    beams it is a full scan.
    """

    class Options(OptionSet):
        budget: int = budget_option(4)
        forgetting: float = option(
            3.4, "a reward's weight falls by e to this power as a typical user passes a beam", 0, 1e3
        )
        prior: float = option(0.77, "the reward expected of an unmeasured beam, over that of the best", 0, 10)
        prior_weight: float = option(0.01, "how many measurements that expectation counts for", 1e-6, 1_000)
        wide_weight: float = option(
            0.01, "how many a wide beam counts for, for the narrow beam at its peak", 1e-6, 1_000
        )
        exploration: float = option(0.03, "the weight of a mean's uncertainty, over the best beam's reward", 0, 1_000)

    needs_array = False
    plays_pairs = True

    def choose_probing(self, settings: Settings) -> Probing:
        if not settings.source.supports("probe_codebook", "narrow"):
            raise InputError(f"its arms are the narrow beams, which {settings.source.title} cannot measure")
        named = self.user_probing.get("probe_codebook")
        if not isinstance(named, str | None) or named == "wide":
            raise InputError("its arms are the narrow beams, so probe_codebook must be narrow or hierarchical")
        if not settings.source.has_array:
            return {"probe_codebook": "narrow", "first_probes": tuple(range(settings.num_narrow))} | self.user_beams()
        if named == "narrow" or self.user_probing.keys() & FIRST_PROBES:
            return {"probe_codebook": "hierarchical"} | self.user_beams()
        return self.wide_sweep(settings, "hierarchical")

    def build(self) -> None:
        s, o, beams = self.settings, self.options, self.settings.num_narrow
        self.distances = self.served.distances(self.served.places)
        columns = self.served.grids[0][1]
        beams_a_slot = typical_rate(s, columns) if max(s.speed_mps) else 0.0
        if s.pairs_per_beam > 1:  # a panel's beams cover 180 degrees
            beams_a_slot += abs(s.ue_rotation_dps) * s.slot_ms / 1_000 * shape_of(s.ue_beams)[1] / 180
        self.discount = min(np.exp(-o.forgetting * beams_a_slot), MOST_MEMORY)
        # [P, N]: the weight of each probe beam's reward for each arm, and the factor that makes it a narrow beam's.
        self.weights, self.factors = np.zeros((len(self.probed), beams)), np.ones(len(self.probed))
        self.weights[-beams:] = np.eye(beams)
        for grid in self.probed.grids[:-1]:
            level = self.probed.level(grid)
            width = np.max(np.divide(self.probed.grids[-1], grid))  # of a beam of this level, in narrow beams
            nearness = 1 - self.served.distances(self.probed.places[level]) / width
            same_user_beam = level[:, None] % s.pairs_per_beam == np.arange(beams) % s.pairs_per_beam
            self.weights[level] = o.wide_weight * np.maximum(nearness, 0) * same_user_beam
            self.factors[level] = np.sqrt(beams / len(level))

    def state_fields(self) -> StateFields:
        by_arm = [(name, np.float64, (self.settings.num_narrow,)) for name in ("counts", "totals")]
        return [*super().state_fields(), *by_arm, ("floor", np.float64), self.scores_field()]

    def choose_arms(self, means: np.ndarray, uncertainty: np.ndarray, state: np.ndarray) -> np.ndarray:
        """[batch, N]: the beams with the highest values are measured next. The best beam's mean is about 1."""
        raise NotImplementedError

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        o, observation = self.options, read_align(obs, self.settings)
        rewards = np.abs(observation.signal) * 10 ** (observation.level_db[:, None].astype(float) / 20) * self.factors
        counts = state["counts"] = self.discount * state["counts"] + observation.measured @ self.weights
        totals = state["totals"] = self.discount * state["totals"] + rewards @ self.weights
        # Measured beams can lie within a few dB of each other, so rewards count from the weakest of the first sweep.
        weakest = rewards.min(-1, where=observation.measured, initial=np.inf)
        state["floor"] = np.where((observation.slot == 0) & (observation.measured.sum(-1) > 1), weakest, state["floor"])
        totals = totals - counts * state["floor"][:, None]
        best = np.maximum((totals / (counts + o.prior_weight)).max(-1, keepdims=True), 1e-30)
        means = (np.maximum(totals / best, 0) + o.prior * o.prior_weight) / (counts + o.prior_weight)
        state["scores"] = means
        flags = np.zeros(observation.measured.shape, bool)
        values = self.choose_arms(means, o.exploration / np.sqrt(counts + o.prior_weight), state)
        flags[:, -means.shape[1] :] = highest(values, o.budget)
        return align_action(flags, state["scores"].argmax(-1))


class Ucb(Bandit):
    """Discounted UCB for rewards with one peak: it explores only near the leader (after Combes and Proutiere)."""

    class Options(Bandit.Options):
        nearness: float = option(1.0, "what each beam of distance from the leader takes off an upper bound", 0, 1_000)

    def choose_arms(self, means: np.ndarray, uncertainty: np.ndarray, state: np.ndarray) -> np.ndarray:
        return means + uncertainty - self.options.nearness * self.distances[means.argmax(-1)]


class Thompson(Bandit, Seeded):
    """Draws each beam's reward from a Gaussian posterior that forgets, and measures those with the highest draws."""

    class Options(Bandit.Options):
        forgetting: float = with_default(Bandit.Options, "forgetting", 1.5)
        prior: float = with_default(Bandit.Options, "prior", 0.3)
        prior_weight: float = with_default(Bandit.Options, "prior_weight", 0.1)
        wide_weight: float = with_default(Bandit.Options, "wide_weight", 0.1)
        exploration: float = with_default(Bandit.Options, "exploration", 0.075)
        seed: int = seed_option()

    def choose_arms(self, means: np.ndarray, uncertainty: np.ndarray, state: np.ndarray) -> np.ndarray:
        normals = np.empty((len(means), means.shape[1] // 2 + 1, 2))
        draw_normals(self.next_keys(state).view(np.int64), 0, normals)
        return means + uncertainty * normals.reshape(len(means), -1)[:, : means.shape[1]]
