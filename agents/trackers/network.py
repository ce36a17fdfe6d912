"""The network of `neural-tracker` and `learned-probes`: recurrent, and convolutional over angle."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from beam_align.agents.training.probing_policy import Prediction

LEVELS = 3  # the finest levels of the codebook are the ones that it reads and probes


class AngleConvolution(nn.Linear):
    """A convolution along the angle of [batch, N, channels]. Its weight is a matrix, so that Muon takes it."""

    def __init__(self, inputs: int, outputs: int, taps: int, dilation: int = 1) -> None:
        super().__init__(taps * inputs, outputs)
        self.taps, self.dilation = taps, dilation

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight.view(self.out_features, 1, self.taps, -1).permute(0, 3, 1, 2)
        image, padding = input[:, None].permute(0, 3, 1, 2), (0, self.dilation * (self.taps // 2))
        output = functional.conv2d(image, weight, self.bias, 1, padding, (1, self.dilation))
        return output.permute(0, 2, 3, 1).squeeze(1)


class TrackerNetwork(nn.Module):
    """Keeps a memory for each direction. Each slot weighs the evidence against it, and then moves it on in time.

    `stride` is the dilation of its wider convolution: on a grid of beams, the length of a row.
    """

    def __init__(self, width: int, features: int, stride: int = 3) -> None:
        super().__init__()
        self.embed = nn.Linear(features, width)
        self.compare = AngleConvolution(2 * width, width, 3)
        self.context = nn.Linear(width, width)
        self.widen = AngleConvolution(width, width, 3, stride)
        self.gate = nn.Linear(width, width)
        self.candidate = nn.Linear(width, width)
        self.move_near = AngleConvolution(width, width, 5)
        self.move_far = AngleConvolution(width, width, 3, 2)
        self.now = nn.Linear(width, 1)
        self.ahead = nn.Linear(width, 1 + 2 * LEVELS)
        self.worth = nn.Sequential(nn.Linear(width + 2, width), nn.ReLU(), nn.Linear(width, 2))
        with torch.no_grad():
            self.ahead.weight[1:] = 0

    def serve(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One slot, for an agent that chooses no probes: the logits [batch, N], and the next memory."""
        logits, updated, moving = self._step(features, memory)
        return logits, updated + self.move_far(moving)

    def _step(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weights = self.embed.weight.T.expand(len(features), -1, -1)  # so that transposed features need no copy
        evidence = torch.baddbmm(self.embed.bias, features, weights).relu_()
        memory = memory.to(evidence.dtype)
        mixed = self.compare(torch.cat([evidence, memory], -1)).relu_()
        strongest = functional.max_pool2d(mixed[:, None].permute(0, 3, 1, 2), (1, mixed.shape[1])).flatten(1)
        mixed = mixed + (self.widen(mixed) + self.context(strongest)[:, None]).relu_()
        candidate = self.candidate(mixed).mul_(2).sigmoid_().mul(2).sub_(1)  # tanh, in a third of its time
        updated = torch.lerp(memory, candidate, self.gate(mixed).sigmoid_())
        return self.now(mixed)[..., 0].float(), updated, self.move_near(updated).relu_()

    def forward(self, features: Tensor, memory: Tensor, with_worth: bool = True) -> tuple[Prediction, Tensor]:
        """One slot: features [batch, N, features] and memory [batch, N, width]."""
        serve, updated, moving = self._step(features, memory)
        ahead = self.ahead(moving).float()
        forecast = ahead[..., 0]
        worth = self._worth(forecast, updated) if with_worth else forecast[:, :0]
        return Prediction(serve, forecast, ahead[..., 1:], worth), updated + self.move_far(moving)

    def _worth(self, forecast: Tensor, updated: Tensor) -> Tensor:
        belief = forecast.detach().softmax(-1)
        spread = torch.stack([belief.amax(-1), torch.special.entr(belief).sum(-1)], -1)
        mean_memory = torch.bmm(belief[:, None], updated.detach().float())[:, 0].float()
        return self.worth(torch.cat([mean_memory, spread], -1)).float()
