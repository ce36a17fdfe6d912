"""The network of the BRNN-LSTM paper."""

import torch
from torch import Tensor, nn

CELLS, LAYERS, DROPOUT = 50, 4, 0.2  # the paper's Table 2
STEP_SCALE = 3.0  # a typical large change of beam
LOST = 8  # a larger change of beam means that the search had lost the user


def _steps(start: Tensor, end: Tensor, beams: int) -> Tensor:
    """The change from one beam to another, the short way round."""
    return (end - start + beams // 2) % beams - beams // 2


class BrnnNetwork(nn.Module):
    """Four bidirectional LSTM layers and a dense one. A window holds only the past, and gives one output."""

    def __init__(self, beams: int, classify: bool, final_states: bool) -> None:
        super().__init__()
        self.beams, self.final_states = beams, final_states
        self.lstm = nn.LSTM(3, CELLS, LAYERS, batch_first=True, dropout=DROPOUT, bidirectional=True)
        self.dense = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(2 * CELLS, beams if classify else 1))

    def forward(self, window: Tensor) -> Tensor:
        """The change of beam, or its logits, from a window [batch, steps] of beams + 1, oldest first; 0 is no entry."""
        known = window > 0
        before = torch.cat([window[:, :1], window[:, :-1]], 1)
        change = torch.tanh(_steps(before, window, self.beams) / STEP_SCALE) * (before > 0)
        features = torch.stack([(2 * window - 1) / self.beams - 1, 2 * change, torch.ones_like(change)], -1)
        outputs = self.lstm(features * known[..., None])[0]
        # The backward direction ends at the oldest step; at the newest it has seen only that one.
        backward = outputs[:, 0 if self.final_states else -1, CELLS:]
        return self.dense(torch.cat([outputs[:, -1, :CELLS], backward], -1)).float()

    def predict(self, window: Tensor) -> Tensor:
        """The next beam, as a fractional number."""
        output = self(window)
        change = output[:, 0] if output.shape[1] == 1 else output.argmax(-1) - self.beams // 2
        return window[:, -1] - 1 + change

    def loss(self, window: Tensor, beam: Tensor) -> Tensor:
        """Squared error (equation 12), or cross entropy with the classification head.

        The squared error leaves out the slots in which the user was lost: one of them would outweigh a whole batch.
        """
        output, change = self(window), _steps(window[:, -1] - 1, beam, self.beams)
        if output.shape[1] == 1:
            tracked = change.abs() <= LOST
            return ((output[:, 0] - change).square() * tracked).sum() / tracked.sum().clamp(min=1)
        return nn.functional.cross_entropy(output, change.long() + self.beams // 2)
