"""The classical searches of beam alignment."""

import numpy as np

from beam_align.agents.base import BuiltIn, FixedSweep, OptionSet, Probing, StateFields, budget_option
from beam_align.agents.probing.local import ProbeAround
from beam_env import InputError, Settings
from beam_env.fields import option
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import AlignObservation, align_action, likely_level_db, read_align

SUBCELLS = 4  # directions of the posterior in each narrow beam
SNRS = (0.3, 3.0, 30.0, 300.0)  # at one element; the unknown gain is complex Gaussian at one of these levels


class Exhaustive(FixedSweep):
    """Measures every narrow beam, and serves the strongest."""

    needs_array = False
    plays_pairs = True

    def choose_probing(self, settings: Settings) -> Probing:
        return {"probe_codebook": "narrow", "first_probes": tuple(range(settings.num_narrow))}

    def score_beams(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        return np.abs(observation.signal)


class TwoLevel(BuiltIn):
    """Measures the wide beams, then the narrow beams inside the strongest, and serves the strongest of those."""

    plays_pairs = True

    def choose_probing(self, settings: Settings) -> Probing:
        return self.wide_sweep(settings, "hierarchical") | {"rounds": 2}

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s, observation = self.settings, read_align(obs, self.settings)
        magnitude, narrow = np.abs(observation.signal), self.probed.level(s.narrow_beams)
        parent = self.probed.parents(np.flatnonzero(self.first_probes))
        inside = np.zeros(magnitude.shape, bool)
        inside[:, narrow] = parent == magnitude[:, self.first_probes].argmax(-1)[:, None]
        flags = np.where(observation.round[:, None] == 0, inside, self.first_probes)
        return align_action(flags, magnitude[:, narrow].argmax(-1))


class TwoStage(BuiltIn):
    """Measures all the base station's beams on the user's last beam, and then all the user's on the strongest."""

    needs_array = False
    plays_pairs = True

    def choose_probing(self, settings: Settings) -> Probing:
        if settings.pairs_per_beam == 1:
            raise InputError("it searches at both ends, so it needs beam_pairs=True and a user with several beams")
        on_first_user_beam = range(0, settings.num_narrow, settings.pairs_per_beam)
        return {"probe_codebook": "narrow", "rounds": 2, "first_probes": tuple(on_first_user_beam)}

    def state_fields(self) -> StateFields:
        return [("pair", np.int64)]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        observation, per_beam = read_align(obs, self.settings), self.settings.pairs_per_beam
        magnitude = np.abs(observation.signal)
        # If nothing was heard, the search goes on from the next pair.
        pair = state["pair"] = np.where(magnitude.any(-1), magnitude.argmax(-1), (state["pair"] + 1) % len(self.served))
        beam, user_beam = np.divmod(np.arange(len(self.served)), per_beam)
        same_beam, same_user_beam = beam == beam[pair, None], user_beam == user_beam[pair, None]
        return align_action(np.where(observation.round[:, None] == 0, same_beam, same_user_beam), pair)


class Hold(ProbeAround):
    """Probes the last beam. If that has lost power, it probes its neighbours in a second round."""

    class Options(OptionSet):
        budget: int = budget_option(8)
        accept_db: float = option(-3.0, "loss up to which a beam is kept unchecked; below 0, it must gain", -100, 200)

    def choose_probing(self, settings: Settings) -> Probing:
        probing = super().choose_probing(settings)
        if probing["probe_codebook"] == "wide":
            raise InputError("it probes the narrow beam that it holds, so it cannot keep to wide beams")
        return probing | {"rounds": 2}

    def state_fields(self) -> StateFields:
        return [*super().state_fields(), ("reference", np.float32)]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        observation = read_align(obs, self.settings)
        beam, ending = self.best_beam(observation, state), observation.round == 1
        # A beam that the wide sweep gave has no power to compare with, so its neighbours are always probed.
        unproven = (observation.slot == 1) & self.settings.source.has_array
        weaker = observation.level_db < state["reference"] - self.options.accept_db
        failed = (observation.slot > 0) & (unproven | weaker)
        searched = ending & (observation.measured.sum(-1) > 1)
        state["reference"] = np.where(searched, observation.level_db, state["reference"])
        place = self.served.places[beam]
        own = self.probe(place, 1)
        neighbours = self.probe(place, failed * (self.options.budget - 1)) & ~own
        return align_action(np.where(ending[:, None], own, neighbours), beam)


class PosteriorMatching(BuiltIn):
    """Chiu et al.: each round measures the beam of the binary hierarchy whose posterior mass is nearest to one half.

    It is not given the true path gain, which the published results assume.
    """

    class Options(OptionSet):
        budget: int = budget_option(31)  # 16 measurements, and the feedback between them
        clutter: float = option(0.03, "assumed power of the clusters in one beam, over that of the path", 0, 100)
        grid: int | None = option(None, f"directions of the posterior; {SUBCELLS} to a narrow beam if unset", 2, 8_192)

    needs_line = True

    def choose_probing(self, settings: Settings) -> Probing:
        if settings.serve_codebook != "narrow":
            raise InputError("it needs the usual narrow beams, which the hierarchy divides evenly")
        return {"probe_codebook": "hierarchical", "rounds": (self.options.budget + 1) // 2, "first_probes": (0,)}

    def build(self) -> None:
        cells = self.options.grid or SUBCELLS * self.settings.num_narrow
        self.filter = MatchedFilter(self.settings, cells)
        middles = (np.arange(cells) + 0.5) / cells
        sectors = [np.eye(beams)[(middles * beams).astype(int)] for _, beams in self.probed.grids]
        self.sectors = np.hstack(sectors).astype(np.float32)  # [cells, P]

    def state_fields(self) -> StateFields:
        cells = (len(self.sectors),)
        sums = [("correlation", np.complex64, cells), ("pattern_energy", np.float32, cells), ("energy", np.float32)]
        return [("beam", np.int64), *sums]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        observation, beam = read_align(obs, self.settings), state["beam"]
        value = observation.signal[np.arange(len(obs)), beam] * 10 ** (
            np.clip(likely_level_db(observation, self.settings), -40, 80) / 20
        )
        state["correlation"] += value[:, None] * self.filter.conjugate_patterns[beam]
        state["pattern_energy"] += self.filter.pattern_power[beam]
        state["energy"] += np.abs(value) ** 2
        matched, logs = np.abs(state["correlation"]) ** 2, []
        count, energy = (observation.round[:, None] + 1).astype(np.float32), state["energy"][:, None]
        for level in SNRS:
            snr = level * np.maximum(energy / count / SNRS[-1], 1)  # raised if the signal exceeds the highest
            noise = 1 + self.options.clutter * snr
            spread = 1 + state["pattern_energy"] * (snr / noise)
            logs.append((matched * (snr / noise) / spread - energy) / noise - np.log(spread) - count * np.log(noise))
        stacked = np.stack(logs)
        posterior = np.exp(np.maximum(stacked - stacked.max((0, 2), keepdims=True), -40)).sum(0)
        mass = posterior @ self.sectors / posterior.sum(-1, keepdims=True)
        # Of sectors that are equally near one half, the finest has the most gain.
        state["beam"] = (np.abs(mass - 0.5) - 1e-5 * np.arange(mass.shape[1])).argmin(-1)
        state[observation.round == self.settings.rounds - 1] = np.zeros((), state.dtype)
        flags = np.arange(mass.shape[1]) == state["beam"][:, None]
        return align_action(flags, mass[:, -self.settings.num_narrow :].argmax(-1))
