"""`omp`: random probes, and orthogonal matching pursuit for the channel's paths."""

import numpy as np

from beam_align.agents.base import OptionSet, StateFields, budget_option
from beam_align.agents.design.base import FIRST_VECTORS, Designer
from beam_align.baselines.blind import seed_option
from beam_env import InputError, Settings, codebook
from beam_env.array import cells_of
from beam_env.blas import product
from beam_env.fields import option
from beam_env.observation import design_action, read_design


class Omp(Designer):
    """Estimates the channel of each slot from that slot's measurements alone, and serves its conjugate.

    Every slot measures the same vectors of random phases. It finds one path after the other, on a grid of directions,
    and fits all their gains by least squares.
    """

    class Options(OptionSet):
        budget: int | None = budget_option(None)
        paths: int = option(4, "most paths that it looks for", 1, 64)
        threshold: float = option(8.0, "least energy that a further path must explain, over the noise's", 0, 1e6)
        false_alarm: float = option(
            0.05, "accepted chance that a further path only fits what is left by luck", 1e-12, 1
        )
        oversampling: int = option(8, "directions of its grid for each element", 1, 16)
        seed: int = seed_option()

    usual_probes = 16

    def _random_vectors(self, settings: Settings, stream: int, count: int) -> np.ndarray:
        turns = np.random.default_rng([self.options.seed, stream]).random((count, settings.num_antennas))
        return codebook.applied(np.exp(2j * np.pi * turns), settings).astype(np.complex64)

    def own_vectors(self, settings: Settings) -> np.ndarray:
        return self._random_vectors(settings, 0, max(FIRST_VECTORS, self.user_probing.get("num_first_probes") or 0)).T

    def build(self) -> None:
        s = self.settings
        if s.measurement != "complex":
            raise InputError(f"it needs the phase of each measurement, which measurement={s.measurement!r} lacks")
        self.probes = np.zeros((s.rounds, s.max_probes, s.num_antennas), np.complex64)
        drawn = self._random_vectors(s, 1, s.rounds * self.probes_a_round)
        self.probes[:, : self.probes_a_round] = drawn.reshape(s.rounds, self.probes_a_round, -1)
        rows, columns = (self.options.oversampling * side if side > 1 else 1 for side in s.array.shape)
        directions = 2 * cells_of((rows, columns)) / (rows, columns) - (rows > 1, 1)
        self.steering = s.array.steering(directions[np.hypot(*directions.T) <= 1]).astype(np.complex64)
        # The vectors that a slot may measure: the first ones, and then those of each round.
        self.num_first = int(self.first_probes.sum())
        self.patterns = product(np.vstack([self.first_vectors(), drawn]), self.steering.T)  # [vectors, directions]

    def state_fields(self) -> StateFields:
        return [("received", np.complex64, (len(self.patterns),)), ("measured", bool, (len(self.patterns),))]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s, observation = self.settings, read_design(obs, self.settings)
        starting = observation.round == 0
        state["received"][starting], state["measured"][starting] = 0, False
        is_first_sweep = (starting & (observation.slot == 0)) | s.fixed_probes
        first = np.where(is_first_sweep, 0, self.num_first + observation.round * self.probes_a_round)
        rows, places = np.nonzero(observation.measured)
        received = observation.signal * 10 ** (observation.level_db[:, None] / 20)
        state["received"][rows, first[rows] + places] = received[rows, places]
        state["measured"][rows, first[rows] + places] = True
        serve, ending = np.zeros((len(obs), s.num_antennas), np.complex64), observation.round == s.rounds - 1
        if ending.any():
            serve[ending] = self._estimate(state["received"][ending], state["measured"][ending]).conj()
        return design_action(self.probes[(observation.round + 1) % s.rounds], serve)

    def _estimate(self, received: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """The channel [batch, antennas] from the measurements [batch, vectors], in units of the noise."""
        o, rows = self.options, np.arange(len(received))
        energies = product(measured.astype(np.float32), np.abs(self.patterns) ** 2) + 1e-9
        residual, is_searching = received, np.ones(len(rows), bool)
        found, columns = [], []
        for path in range(o.paths):
            explained = np.abs(product(residual, self.patterns.conj())) ** 2 / energies
            found.append(explained.argmax(-1))
            if path:
                # A random direction explains over a share s of n values with the chance (1 - s)^(n - 1).
                freedom = np.maximum(measured.sum(-1) - path - 1, 1e-3)
                share = 1 - (o.false_alarm / self.settings.num_antennas) ** (1 / freedom)
                least = np.maximum(o.threshold, share * np.vecdot(residual, residual).real)
                is_searching &= explained[rows, found[-1]] > least
            columns.append(self.patterns.T[found[-1]] * measured * is_searching[:, None])
            basis = np.stack(columns, -1).astype(complex)
            gram = basis.conj().mT @ basis + 1e-6 * np.eye(path + 1)
            gains = np.linalg.solve(gram, basis.conj().mT @ received[..., None])
            residual = (received - (basis @ gains)[..., 0]).astype(np.complex64)
        return (self.steering[np.stack(found, -1)] * gains).sum(1)
