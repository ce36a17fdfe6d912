"""`rsrp-interpolation`: a linear MMSE estimate of every beam from the measured ones."""

import numpy as np

from beam_align.agents.base import FixedSweep, OptionSet
from beam_align.agents.learner import Training
from beam_align.agents.rsrp.features import PowerLearner
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_env import codebook
from beam_env.array import shape_of
from beam_env.beam_sets import Codebook
from beam_env.blas import product
from beam_env.fields import option
from beam_env.observation import AlignObservation, read_align
from beam_env.settings import NO_WINDOWS

USER_LENGTH = 1.25  # untrained, with pairs: over how many of the user's beams the powers are alike


class RsrpInterpolation(PowerLearner, FixedSweep):
    """A Gaussian process over the beams: y = C_yx (C_xx + ridge)^-1 x, for the measured amplitudes x of Set B.

    Training measures the moments C. Without it they follow from the beams' patterns or, on a log, from their grid.
    """

    class Options(OptionSet):
        exponent: float = option(1.0, "it interpolates amplitudes to this power", 0.1, 4)
        ridge: float = option(0.01, "variance of a measurement's error, over that of a beam", 1e-9, 1_000)
        length: float = option(2.5, "untrained on a log: over how many beams the powers are alike", 0.01, 1_000)

    class Recipe(OptionSet):
        samples: int = option(100_000, "slots to measure the moments on", 1, 10_000_000)

    plays_untrained = True
    tied_options = ("exponent",)

    def build(self) -> None:
        s, o = self.settings, self.options
        if s.source.has_array:
            sides = shape_of(s.narrow_beams if s.serve_codebook == "narrow" else s.antennas)
            rows, columns = (4 * side if side > 1 else 1 for side in sides)
            directions = codebook.grid_directions(s, (rows, columns))
            moments = self._moments(*(np.abs(codebook.patterns(s, directions, name)) for name in (None, "narrow")))
        else:
            moments = dict.fromkeys(("probes", "served"), _alike(codebook.base_book(s), o.length))
        at_user = _alike(codebook.user_book(s), USER_LENGTH) if s.pairs_per_beam > 1 else np.ones((1, 1))
        self.load({name: np.kron(part, at_user) for name, part in moments.items()})

    def _moments(self, probed: np.ndarray, served: np.ndarray) -> dict[str, np.ndarray]:
        """The second moments of amplitudes [samples, beams]."""
        x, y = ((part / part.max(-1, keepdims=True).clip(1e-30)) ** self.options.exponent for part in (probed, served))
        return {"probes": product(x.T, x) / len(x), "served": product(x.T, y) / len(x)}

    def train(self, run: Training) -> None:
        every = self.settings.replace(first_probes=range(self.settings.probe_beams), **NO_WINDOWS)
        episodes = TrainingEpisodes(every, run, max(run.recipe.samples // every.slots, 1))
        data = episodes.swept(episodes.numbers(0)[: episodes.count])
        played = data.gains.any(-1)
        self.load(self._moments(np.abs(read_align(data.obs[played], every).signal), np.sqrt(data.gains[played])))

    def load(self, weights: dict[str, np.ndarray]) -> None:
        self.arrays, measured = weights, np.flatnonzero(self.first_probes)
        among = weights["probes"].astype(float)[np.ix_(measured, measured)]
        ridge = self.options.ridge * weights["probes"].astype(float).diagonal().mean() * np.eye(len(measured))
        self.estimator = np.linalg.solve(among + ridge, weights["served"][measured].astype(float))

    def cost(self) -> dict[str, int]:
        return {"parameters": self.estimator.size, "flops": 2 * self.estimator.size}

    def score_beams(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        amplitudes = np.abs(observation.signal[:, self.first_probes]).astype(float)
        estimate = product(amplitudes**self.options.exponent, self.estimator)
        return np.where(self.allowed(observation), estimate, -1e9)


def _alike(beams: Codebook, length: float) -> np.ndarray:
    """A Gaussian kernel [beams, beams] over their grid."""
    return np.exp(-0.5 * (beams.distances(beams.places) / length) ** 2)
