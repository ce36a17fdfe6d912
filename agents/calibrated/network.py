"""The network of the channel-attention paper (its Table 1), with switches for each of its schemes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 256
LAYERS = 2


class CalibratedNetwork(nn.Module):
    """CNN, then optionally channel attention, an LSTM, and an auxiliary LSTM that predicts the next wide beam.

    Table 1 pools before the attention block, so that the block's average runs over one position. Section 3.3 has it
    work on a feature map, which is `before_pooling`. The convolutions are linear layers on patches, which is the same
    arithmetic and faster on a CPU.
    """

    def __init__(
        self, narrow: int, wide: int, attention: bool, recurrent: bool, auxiliary: bool, before_pooling: bool = False
    ) -> None:
        super().__init__()
        self.before_pooling = before_pooling
        self.first = nn.Sequential(nn.Linear(3 * 2, 64), nn.BatchNorm1d(64), nn.ReLU())
        self.second = nn.Sequential(nn.Linear(3 * 64, WIDTH), nn.BatchNorm1d(WIDTH))
        self.value = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH)) if attention else None
        self.gate = nn.Linear(WIDTH, WIDTH) if attention else None
        num_lstms = int(recurrent) + int(auxiliary)
        self.lstms = nn.ModuleList(nn.LSTM(WIDTH, WIDTH, LAYERS, batch_first=True) for _ in range(num_lstms))
        self.narrow = nn.Linear(WIDTH, narrow)
        self.wide = nn.Linear(WIDTH, wide) if auxiliary else None
        self.output_dropout = nn.Dropout(0.0)

    def use_dropout(self, on: bool) -> None:
        """Switch to Table 1's dropout rates, or to none."""
        self.output_dropout.p = 0.3 if on else 0.0
        for lstm in self.lstms:
            lstm.dropout = 0.2 if on else 0.0  # type: ignore[assignment]

    def features(self, signal: Tensor) -> Tensor:
        """[n, WIDTH] from the real and imaginary parts [n, beams, 2] of one slot's measurements."""
        count, positions = len(signal), (signal.shape[1] + 2) // 3
        padded = functional.pad(signal, (0, 0, 1, 1))[:, : 3 * positions]
        hidden = self.first(padded.reshape(count * positions, -1)).view(count, positions, -1)
        padded = functional.pad(hidden, (0, 0, 1, 1))
        patches = torch.cat([padded[:, :-2], hidden, padded[:, 2:]], -1)
        maps = self.second(patches.view(count * positions, -1)).view(count, positions, -1)
        if self.before_pooling:
            return _strongest(self._attend(maps.relu()))
        return self._attend(_strongest(maps).relu()[:, None])[:, 0]

    def _attend(self, maps: Tensor) -> Tensor:
        """Equations 15 to 18 on maps [n, positions, WIDTH]: SiLU(BN(Conv(r)) * sigmoid(Conv(mean of r)))."""
        if self.value is None or self.gate is None:
            return maps
        values = self.value(maps.flatten(0, 1)).view(maps.shape)
        return functional.silu(values * self.gate(maps.mean(1)).sigmoid()[:, None])

    def forward(self, signal: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Logits of the narrow beams and of the next slot's wide beams, and the LSTMs' memory.

        `signal` is [batch, slots, beams, 2], and `memory` is [batch, LSTMs, 2, LAYERS, WIDTH].
        """
        features = self.features(signal.flatten(0, 1)).view(*signal.shape[:2], -1)
        outputs, memories = [], []
        for number, lstm in enumerate(self.lstms):
            before = None if memory is None else tuple(memory[:, number].permute(1, 2, 0, 3).contiguous())
            output, after = lstm(features, before)
            outputs.append(output)
            memories.append(torch.stack(after).permute(2, 0, 1, 3))
        narrow = self.narrow(self.output_dropout(outputs[0] if outputs else features))
        wide = None if self.wide is None else self.wide(self.output_dropout(outputs[1]))
        return narrow, wide, torch.stack(memories, 1) if memories else None


def _strongest(maps: Tensor) -> Tensor:
    """Max-pooling over the positions of [n, positions, channels]."""
    return functional.max_pool2d(maps[:, :, None].permute(0, 3, 1, 2), (maps.shape[1], 1)).flatten(1)
