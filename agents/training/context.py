"""The side information as the input of a network."""

import numpy as np
import torch
from torch import Tensor, nn

LARGEST_INPUT = 6.0  # in standard deviations, so that a stray value does no harm
HIDDEN = 64


class Standardise(nn.Module):
    """Gives each value of the context a mean of 0 and a spread of 1, as measured on the training data."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.zeros(size))  # 0 until it is fitted

    def fit(self, context: np.ndarray) -> None:
        """Take the scale from the context [slots, C]. Fine-tuning keeps the old one, unless the site is another."""
        mean = torch.from_numpy(context.mean(0, dtype=float))
        spread = torch.from_numpy(np.where(np.ptp(context, axis=0) > 0, context.std(0, dtype=float), 1))
        still_fits = ((mean - self.mean).abs() < self.spread) & (spread < 2 * self.spread) & (self.spread < 2 * spread)
        self.mean.copy_(self.mean.where(still_fits, mean))
        self.spread.copy_(self.spread.where(still_fits, spread))

    def forward(self, context: Tensor) -> Tensor:
        return ((context - self.mean) / self.spread.where(self.spread > 0, 1)).clamp(-LARGEST_INPUT, LARGEST_INPUT)


class ContextInput(nn.Module):
    """What the context adds to a hidden layer. That is nothing at first, so weights without it can be fine-tuned."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.standardise = Standardise(size)
        self.hidden = nn.Sequential(nn.Linear(size, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, HIDDEN), nn.GELU())
        self.output = nn.Linear(HIDDEN, width, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, context: Tensor) -> Tensor:
        return self.output(self.hidden(self.standardise(context)))
