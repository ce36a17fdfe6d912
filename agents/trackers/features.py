"""The input of the trackers' network: features for each narrow beam's direction, which ignore the carrier's phase."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from beam_align.agents.trackers.filter_kernels import correlate_all
from beam_env import Settings, codebook
from beam_env.array import level_direction, shape_of
from beam_env.observation import AlignObservation

SUBCELLS = 4  # matched-filter directions in each narrow beam
OWN = 6  # features that each agent supplies itself
FEATURES = 32


class Measured(NamedTuple):
    """`beam_env.observation.AlignObservation` as tensors."""

    signal: Tensor  # complex [batch, P] over its largest magnitude
    measured: Tensor  # [batch, P] of 0 and 1
    level_db: Tensor  # [batch]
    slot: Tensor  # [batch]


def correlate(observation: Measured, patterns: Tensor, has_phase: bool) -> tuple[Tensor, Tensor]:
    """The correlation energy and the pattern's energy, as in `MatchedFilter`, with gradients for the patterns."""
    power = patterns.real.square() + patterns.imag.square()
    pattern_energy = observation.measured @ power
    if not has_phase:
        return (observation.signal.real @ (power + 1e-9).sqrt()).square() / (pattern_energy + 1e-6), pattern_energy
    match = observation.signal @ patterns.conj()
    return (match.real.square() + match.imag.square()) / (pattern_energy + 1e-6), pattern_energy


def as_tensors(observation: AlignObservation, device: torch.device) -> Measured:
    """An observation of the environment as tensors on a device."""
    parts = observation.measured, observation.level_db, observation.slot
    signal = torch.from_numpy(observation.signal).to(device)
    return Measured(signal, *(torch.from_numpy(part.astype(np.float32)).to(device) for part in parts))


def beams_by_direction(settings: Settings) -> np.ndarray:
    """The numbers of the narrow beams, in the order of their directions."""
    return np.lexsort(codebook.book(settings, "narrow").places.T[::-1])


class Cells:
    """The narrow beams in the order of their directions, which is the order that the network convolves along."""

    def __init__(self, settings: Settings) -> None:
        served, (rows, columns) = codebook.book(settings, "narrow"), shape_of(settings.narrow_beams)
        self.beams = beams_by_direction(settings)  # the beam of each cell
        self.cells = self.beams.argsort()  # the cell of each beam
        self.has_phase = settings.measurement == "complex"
        if settings.serve_codebook == "narrow" and rows == 1:
            directions = codebook.grid_directions(settings, SUBCELLS * columns)
        elif settings.serve_codebook == "narrow":
            directions = codebook.grid_directions(settings, (2 * rows, 2 * columns))
            directions = directions.reshape(rows, 2, columns, 2, 2).swapaxes(1, 2).reshape(-1, 2)
        elif settings.array.rows == 1:
            between = (np.arange(SUBCELLS * len(served)) + 0.5) / SUBCELLS - 0.5
            directions = level_direction(np.interp(between, np.arange(len(served)), served.directions[self.beams, 1]))
        else:
            directions = served.directions[self.beams].repeat(SUBCELLS, 0)
        self.directions = directions
        by_subcell = directions.reshape(-1, SUBCELLS, 2).swapaxes(0, 1).reshape(-1, 2)
        self.steering = torch.from_numpy(settings.array.steering(by_subcell).T.astype(np.complex64))
        self.probe_patterns = self.patterns(torch.from_numpy(codebook.book(settings).weights.astype(np.complex64)))
        patterns = self.probe_patterns.numpy()
        conjugate = patterns.conj() if self.has_phase else np.abs(patterns)
        self.kernel_patterns = np.ascontiguousarray(
            np.stack([conjugate.real, conjugate.imag, np.abs(patterns) ** 2], 1)
        )
        position = torch.linspace(-1, 1, len(served))
        self.position = torch.stack([position, position**2 * 2, position**8 * 2])[None]

    def patterns(self, weights: Tensor) -> Tensor:
        """[P, SUBCELLS * N] of probe beams [antennas, P]."""
        return weights.T @ self.steering.to(weights.device)

    def correlate_measured(self, observation: AlignObservation) -> tuple[np.ndarray, np.ndarray]:
        """`correlate` for the probe codebook, without gradients. It is faster, since it skips unmeasured beams."""
        sums = np.empty((len(observation.slot), 3, self.kernel_patterns.shape[-1]), np.float32)
        correlate_all(observation.signal, observation.measured, self.kernel_patterns, sums)
        real, imag, pattern_energy = sums.swapaxes(0, 1)
        return (real**2 + imag**2) / (pattern_energy + 1e-6), pattern_energy

    def features(self, observation: Measured, energies: Iterable[Tensor], own: Tensor, *more: Tensor) -> Tensor:
        """[batch, N, features], from the output of `correlate`. The agent adds [batch, OWN, N], and may add more."""
        correlation_energy, pattern_energy = (part.unflatten(1, (SUBCELLS, -1)) for part in energies)
        energy = torch.view_as_real(observation.signal).flatten(1).square().sum(-1)
        share = (correlation_energy / (energy + 1e-6)[:, None, None]).clamp(max=1)
        level_db = observation.level_db.clamp(-20, 60)
        misfit = -0.5 * (1.005 - share).log()
        over_noise = 0.4 * (1 + correlation_energy * 10 ** (level_db / 10)[:, None, None]).log()
        coverage = 0.4 * (0.2 + pattern_energy).log()
        of_slot = torch.stack([level_db / 20, observation.measured.sum(-1).log1p() - 2, 2 / (1 + observation.slot)], -1)
        behind_best = 2 * share - 2 * share.amax((1, 2), keepdim=True)
        everywhere = of_slot[..., None], self.position.to(share.device)
        parts = 2 * share, misfit, over_noise, coverage, own, *everywhere, behind_best, *more
        # Joining whole rows of cells is several times as fast as joining the few features of each cell.
        return torch.cat([part.expand(len(share), -1, share.shape[-1]) for part in parts], 1).mT
