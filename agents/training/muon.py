"""Muon (Jordan et al., 2024): momentum whose update is made nearly orthogonal.

torch's own always multiplies in bfloat16, which is 50 times slower where the processor has no instructions for it.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
WEIGHT_DECAY = 0.01
ITERATIONS = 3
QUINTIC = (3.4445, -4.775, 2.0315)  # of the Newton-Schulz iteration, from Jordan et al.


class Muon(torch.optim.Optimizer):
    """For weight matrices. The step is scaled to the size of Adam's, so both take the same learning rate."""

    def __init__(self, matrices: list[Any], lr: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        lr = self.param_groups[0]["lr"]
        for matrix in self.param_groups[0]["params"]:
            if matrix.grad is not None:
                state = self.state[matrix]
                if not state:
                    state["momentum_buffer"] = torch.zeros_like(matrix)
                velocity = state["momentum_buffer"].lerp_(matrix.grad, 1 - MOMENTUM)
                update = _orthogonal(matrix.grad.lerp(velocity, MOMENTUM).to(self.dtype))
                matrix.mul_(1 - lr * WEIGHT_DECAY).add_(update, alpha=-0.2 * lr * max(matrix.shape) ** 0.5)


def _orthogonal(update: Tensor) -> Tensor:
    """The matrix with its singular values moved towards 1."""
    a, b, c = QUINTIC
    tall = len(update) > update.shape[1]
    wide = (update.T if tall else update) / update.norm().clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide.T if tall else wide
