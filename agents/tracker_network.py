"""The network of `neural-tracker`: a recurrent network that is convolutional over angle."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from beam_env import Settings, codebook
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import Heard

SUBCELLS = 4  # matched-filter directions in each narrow beam
LEVELS = 3  # the finest levels of the codebook are the ones that it reads and probes
FEATURES = 32
FORECAST_WEIGHT = 3.0
COARSER_PENALTY = 3.0


class Outlook(NamedTuple):
    """What the network makes of the slots so far."""

    serve: Tensor  # [batch, N] logits of the best narrow beam now
    forecast: Tensor  # [batch, N] and in the next slot
    choice: Tensor  # [batch, N, 2 * LEVELS] learned corrections to the probes' scores
    worth: Tensor  # [batch, 2] (a, b): with K probes in the next slot, the gain to come is about a - b / K


class Frontend:
    """Turns an observation into features for each narrow beam's direction. They ignore the carrier's phase."""

    def __init__(self, settings: Settings) -> None:
        self.cells = cells = settings.narrow_beams
        self.filter = MatchedFilter(settings, SUBCELLS * cells)
        self.levels = [beams for beams, _ in codebook.levels(settings)][::-1][:LEVELS]
        self.covering = [codebook.level_indices(settings, beams).repeat(cells // beams) for beams in self.levels]
        self.position = np.linspace(-1, 1, cells)

    def __call__(self, heard: Heard) -> np.ndarray:
        explained, reach = (part.reshape(len(part), self.cells, SUBCELLS) for part in self.filter(heard))
        magnitude = np.abs(heard.signal)
        share = np.minimum(explained / ((magnitude**2).sum(-1) + 1e-6)[:, None, None], 1)
        level_db = np.clip(heard.level_db, -20, 60)[:, None]
        features = np.zeros((len(share), self.cells, FEATURES), np.float32)
        features[..., 0:4] = 2 * share
        features[..., 4:8] = -0.5 * np.log(1.005 - share)
        features[..., 8:12] = 0.4 * np.log(1 + explained * 10 ** (level_db[..., None] / 10))
        features[..., 12:16] = 0.4 * np.log(0.2 + reach)
        for level, beams in enumerate(self.covering):
            features[..., 16 + 2 * level] = 2 * magnitude[:, beams]
            features[..., 17 + 2 * level] = heard.measured[:, beams]
        features[..., 22] = level_db / 20
        features[..., 23] = np.log1p(heard.measured.sum(-1))[:, None] - 2
        features[..., 24] = 2 / (1 + heard.slot[:, None])
        features[..., 25:28] = np.stack([self.position, self.position**2 * 2, self.position**8 * 2], -1)
        features[..., 28:32] = 2 * share - 2 * share.max((1, 2), keepdims=True)
        return features


class AngleConvolution(nn.Linear):
    """A convolution along the angle of [batch, N, channels]. Its weight is a matrix, so that Muon takes it."""

    def __init__(self, inputs: int, outputs: int, taps: int, dilation: int = 1) -> None:
        super().__init__(taps * inputs, outputs)
        self.taps, self.dilation = taps, dilation

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight.view(self.out_features, 1, self.taps, -1).permute(0, 3, 1, 2)
        image, padding = input[:, None].permute(0, 3, 1, 2), (0, self.dilation * (self.taps // 2))
        return (
            functional.conv2d(image, weight, self.bias, 1, padding, (1, self.dilation)).permute(0, 2, 3, 1).squeeze(1)
        )


class TrackerNetwork(nn.Module):
    """Keeps a memory for each direction. Each slot weighs the evidence against it, and then moves it on in time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(FEATURES, width)
        self.compare = AngleConvolution(2 * width, width, 3)
        self.context = nn.Linear(width, width)
        self.widen = AngleConvolution(width, width, 3, 3)
        self.gate = nn.Linear(width, width)
        self.candidate = nn.Linear(width, width)
        self.move_near = AngleConvolution(width, width, 5)
        self.move_far = AngleConvolution(width, width, 3, 2)
        self.now = nn.Linear(width, 1)
        self.ahead = nn.Linear(width, 1 + 2 * LEVELS)
        self.worth = nn.Sequential(nn.Linear(width + 2, width), nn.ReLU(), nn.Linear(width, 2))
        with torch.no_grad():
            self.ahead.weight[1:] = 0

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Outlook, Tensor]:
        """One slot: features [batch, N, FEATURES] and memory [batch, N, width]."""
        evidence = self.embed(features).relu()
        memory = memory.to(evidence.dtype)
        mixed = self.compare(torch.cat([evidence, memory], -1)).relu()
        strongest = functional.max_pool2d(mixed[:, None].permute(0, 3, 1, 2), (1, mixed.shape[1])).flatten(1)
        mixed = mixed + (self.widen(mixed) + self.context(strongest)[:, None]).relu()
        updated = torch.lerp(memory, self.candidate(mixed).tanh(), self.gate(mixed).sigmoid())
        moving = self.move_near(updated).relu()
        memory = updated + self.move_far(moving)
        ahead = self.ahead(moving).float()
        forecast = ahead[..., 0]
        belief = forecast.detach().softmax(-1)
        spread = torch.stack([belief.amax(-1), torch.special.entr(belief).sum(-1)], -1)
        worth = self.worth(
            torch.cat([torch.bmm(belief[:, None], updated.detach().float())[:, 0].float(), spread], -1)
        ).float()
        return Outlook(self.now(mixed)[..., 0].float(), forecast, ahead[..., 1:], worth), memory


def probe_scores(outlook: Outlook, levels: list[int], count: Tensor) -> Tensor:
    """A score for each beam of the given levels, coarse to fine: its forecast mass plus the learned correction."""
    belief = outlook.forecast.detach().softmax(-1)
    correction = outlook.choice[..., :LEVELS] + outlook.choice[..., LEVELS:] * (4 / count[:, None, None] - 1)
    scores = []
    for level, beams in enumerate(levels):
        mass = belief.unflatten(1, (beams, -1)).sum(-1)
        learned = correction[..., level].unflatten(1, (beams, -1)).mean(-1)
        scores.append(FORECAST_WEIGHT * (mass + 1e-6).log() + 2 * learned - COARSER_PENALTY * level)
    return torch.cat(scores[::-1], -1)
