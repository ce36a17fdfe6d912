"""Between a line's elements and a grid of directions, which is uniform in the sine and wraps round at endfire.

Direction d of D has the sine 2 d / D, less 2 if that is over 1. So a beam's pattern is the FFT of its weights.
"""

from typing import NamedTuple

import torch
from torch import Tensor

SUBCELLS = 4  # directions for each element, and so in the width of one beam
# Hypotheses on a slot: the other paths' power in one beam over that of the path, and its amplitude's relative spread.
HYPOTHESES = ((0.05, 0.3), (0.5, 0.3), (0.2, 3.0))


def power_of(values: Tensor) -> Tensor:
    """|values|^2."""
    return values.real.square() + values.imag.square()


def patterns_of(vectors: Tensor) -> Tensor:
    """What vectors [..., antennas] hear of a unit path from each direction, complex [..., directions]."""
    return torch.fft.fft(vectors, SUBCELLS * vectors.shape[-1]) if vectors.numel() else vectors.repeat(1, 1, SUBCELLS)


def vectors_of(weights: Tensor) -> Tensor:
    """The weighted sum [..., antennas] of the beams towards all directions, in phase at the array's middle."""
    antennas = weights.shape[-1] // SUBCELLS
    return torch.fft.ifft(weights, norm="forward").roll(antennas // 2, -1)[..., :antennas]


class Evidence(NamedTuple):
    """How well one path from each direction explains a slot's measurements y, for the patterns a."""

    match: Tensor  # [batch, directions] |a^H y|
    pattern_energy: Tensor  # [batch, directions] |a|^2
    energy: Tensor  # [batch, 1] |y|^2

    def shortfalls(self, amplitude: Tensor) -> Tensor:
        """[batch, HYPOTHESES, directions]: the log likelihood's distance below its peak, for this amplitude."""
        clutter, spread = torch.tensor(HYPOTHESES, device=amplitude.device).T[..., None]
        expected = amplitude[:, None]
        noise, stiffness = 1 + clutter * expected**2, 1 / (2 * (spread * expected) ** 2)
        pull = self.match[:, None] / noise + stiffness * expected
        curvature = self.pattern_energy[:, None] / noise + stiffness
        logs = pull.square() / curvature - 0.5 * curvature.log()
        return logs.amax(-1, keepdim=True) - logs


def evidence_of(patterns: Tensor, received: Tensor, has_phase: bool) -> Evidence:
    """From the patterns [batch, vectors, directions] of the measured vectors, and what they received."""
    powers = power_of(patterns)
    if has_phase:
        match = (power_of((received[:, None] @ patterns.conj())[:, 0]) + 1e-12).sqrt()
    else:
        match = (received.real[:, None] @ (powers + 1e-9).sqrt())[:, 0]
    return Evidence(match, powers.sum(1), power_of(received).sum(-1, keepdim=True))


def linear_estimate(patterns: Tensor, received: Tensor, variances: Tensor) -> Tensor:
    """The conjugate [batch, antennas] of the channel's linear MMSE estimate, if the paths have these variances."""
    weighted = patterns * variances[:, None]
    covariance = weighted @ patterns.mH
    # The noise has unit power. At a very high SNR, a little more keeps the solution within the precision of float32.
    noise = 1 + 1e-4 * covariance.diagonal(0, 1, 2).real.sum(-1).detach()
    identity = torch.eye(received.shape[1], device=received.device)
    whitened = torch.linalg.solve_ex(covariance + noise[:, None, None] * identity, received).result
    conjugate_gains = (whitened.conj()[:, None] @ weighted)[:, 0]
    return torch.fft.ifft(conjugate_gains, norm="forward")[:, : patterns.shape[-1] // SUBCELLS]


def quantiles_of(chances: Tensor) -> Tensor:
    """The share [batch, directions] of the chances that lies before each direction, from opposite their peak."""
    before = chances.cumsum(-1) - chances / 2
    opposite = (chances.argmax(-1, keepdim=True) + chances.shape[-1] // 2) % chances.shape[-1]
    directions = torch.arange(chances.shape[-1], device=chances.device)
    return before - before.gather(-1, opposite) + (directions < opposite)
