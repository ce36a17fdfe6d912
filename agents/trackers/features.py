"""What the trackers' network sees: features for each narrow beam's direction, which ignore the carrier's phase."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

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


def correlate(heard: Measured, patterns: Tensor, has_phase: bool) -> tuple[Tensor, Tensor]:
    """`beam_env.matched_filter.MatchedFilter` for patterns [P, directions] that may have a gradient."""
    power = patterns.real.square() + patterns.imag.square()
    reach = heard.measured @ power
    if not has_phase:
        return (heard.signal.real @ (power + 1e-9).sqrt()).square() / (reach + 1e-6), reach
    match = heard.signal @ patterns.conj()
    return (match.real.square() + match.imag.square()) / (reach + 1e-6), reach


def as_tensors(heard: AlignObservation, device: torch.device) -> Measured:
    """An observation of the environment, for the same code as a measurement in torch."""
    parts = heard.measured, heard.level_db, heard.slot
    signal = torch.from_numpy(heard.signal).to(device)
    return Measured(signal, *(torch.from_numpy(part.astype(np.float32)).to(device) for part in parts))


class Cells:
    """The narrow beams in the order of their directions, which is the order that the network convolves along."""

    def __init__(self, settings: Settings) -> None:
        served, (rows, columns) = codebook.book(settings, "narrow"), shape_of(settings.narrow_beams)
        self.beams = np.lexsort(served.places.T[::-1])  # the beam of each cell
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
        self.steering = torch.from_numpy(settings.array.steering(directions).T.astype(np.complex64))  # [M, directions]
        position = torch.linspace(-1, 1, len(served))
        self.position = torch.stack([position, position**2 * 2, position**8 * 2], -1)

    def patterns(self, weights: Tensor) -> Tensor:
        """[P, directions] of probe beams [antennas, P]."""
        return weights.T @ self.steering.to(weights.device)

    def features(self, heard: Measured, patterns: Tensor, own: Tensor) -> Tensor:
        """[batch, N, FEATURES], with the agent's own features [batch, N, OWN] among them."""
        explained, reach = (part.unflatten(1, (-1, SUBCELLS)) for part in correlate(heard, patterns, self.has_phase))
        energy = torch.view_as_real(heard.signal).square().sum((1, 2))
        share = (explained / (energy + 1e-6)[:, None, None]).clamp(max=1)
        level_db = heard.level_db.clamp(-20, 60)
        misfit = -0.5 * (1.005 - share).log()
        over_noise = 0.4 * (explained * 10 ** (level_db / 10)[:, None, None]).log1p()
        coverage = 0.4 * (0.2 + reach).log()
        of_slot = torch.stack([level_db / 20, heard.measured.sum(-1).log1p() - 2, 2 / (1 + heard.slot)], -1)
        everywhere = (part.expand(*share.shape[:2], -1) for part in (of_slot[:, None], self.position.to(share.device)))
        behind_best = 2 * share - 2 * share.amax((1, 2), keepdim=True)
        return torch.cat([2 * share, misfit, over_noise, coverage, own, *everywhere, behind_best], -1)
