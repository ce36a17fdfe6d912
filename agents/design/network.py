"""The network of `design-tracker`: a learned Bayes filter over direction and rate, and what reads and steers it."""

import torch
from torch import Tensor, nn

from beam_align.agents.design.directions import SUBCELLS
from beam_align.agents.design.learner import DesignNetwork
from beam_env import Settings

RATES = 33
MOST_PROBES = 16
READ_FEATURES = 9 * SUBCELLS + 5
PROBE_FEATURES = 9 * SUBCELLS + 5
PLACE_FEATURES = 3
READ_OUTPUTS = 4
COUNT_FEATURES = 5


class RingConvolution(nn.Linear):
    """A convolution with three taps along the cells of [batch, cells, channels], whose two ends are neighbours."""

    def __init__(self, inputs: int, outputs: int, dilation: int = 1) -> None:
        super().__init__(3 * inputs, outputs)
        self.dilation = dilation

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(torch.cat([input.roll(self.dilation, 1), input, input.roll(-self.dilation, 1)], -1))


class Mixer(nn.Module):
    """Joins each cell's features with its memory, with its neighbours, and with the strongest of all cells."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features + PLACE_FEATURES + width, width)
        self.near = RingConvolution(width, width)
        self.far = RingConvolution(width, width, 3)
        self.whole = nn.Linear(width, width)

    def forward(self, features: Tensor, memory: Tensor) -> Tensor:
        sines = 2 * torch.fft.fftfreq(features.shape[1], device=features.device)
        places = torch.stack([sines, 2 * sines**2, 2 * sines**8], -1).expand(len(features), -1, -1)
        mixed = self.embed(torch.cat([features, places, memory], -1)).relu()
        mixed = mixed + self.near(mixed).relu()
        return mixed + (self.far(mixed) + self.whole(mixed.amax(1))[:, None]).relu()


class Motion(nn.Module):
    """How a belief [batch, rates, directions] moves on in one slot. The rates are dense near zero."""

    steps: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("steps", torch.linspace(-3.2, 3.2, RATES), persistent=False)
        apart = (torch.arange(RATES)[:, None] - torch.arange(RATES)).float()
        # All are logarithms, divided by 4 so that they learn faster than the network's weights.
        self.drift = nn.Parameter(-2 * (1 + apart**2).log().flatten() / 4)
        self.first_rates = nn.Parameter((self.steps.cosh() / (1 + self.steps.sinh() ** 2) ** 1.5).log() / 4)
        self.blur = nn.Parameter((0.8 + 0.15 * self.steps.sinh().abs()).log() / 4)
        self.jump = nn.Parameter(torch.tensor(-5.0 / 4))

    def anywhere(self, directions: int) -> Tensor:
        """The belief [rates, directions] about a new user, who is as likely at one angle as at another."""
        sines = 2 * torch.fft.fftfreq(directions, device=self.steps.device)
        density = (1.01 - sines**2).rsqrt()
        return (4 * self.first_rates).softmax(0)[:, None] * density / density.sum()

    def forward(self, belief: Tensor, typical_rate: float) -> Tensor:
        """`typical_rate` is in directions a slot."""
        directions = belief.shape[-1]
        rates = 0.8 * typical_rate * self.steps.sinh()
        offsets = torch.arange(directions, device=belief.device) - rates[:, None]
        offsets = (offsets + directions / 2) % directions - directions / 2
        kernels = (-2.5 * (offsets / (4 * self.blur).exp()[:, None]).square().log1p()).softmax(-1)
        drifted = (4 * self.drift).view(RATES, RATES).softmax(0) @ belief
        moved = torch.fft.irfft(torch.fft.rfft(drifted) * torch.fft.rfft(kernels), directions).clamp(min=0)
        return moved + (4 * self.jump).exp().clamp(min=1e-4) * self.anywhere(directions)


class TrackerNetwork(DesignNetwork):
    """Its layers work on cells of `SUBCELLS` directions, and keep a memory for each."""

    def __init__(self, settings: Settings, width: int) -> None:
        super().__init__(settings)
        self.motion = Motion()
        self.reader, self.prober = Mixer(READ_FEATURES, width), Mixer(PROBE_FEATURES, width)
        self.update = nn.Linear(width, 2 * width)
        self.by_direction = nn.Linear(width, READ_OUTPUTS * SUBCELLS)
        self.trust = nn.Linear(width, 2)
        self.shapes = nn.Linear(width, MOST_PROBES * 3 * SUBCELLS)
        self.count = nn.Sequential(nn.Linear(COUNT_FEATURES + width, width), nn.ReLU(), nn.Linear(width, 1))
        # Untrained, it is the plain filter with fixed shapes of probes.
        for layer in (self.by_direction, self.trust, self.shapes, self.count[-1]):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def read(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Corrections [batch, READ_OUTPUTS, directions], two numbers for the whole slot, and the next memory."""
        mixed = self.reader(features, memory)
        gate, candidate = self.update(mixed).float().chunk(2, -1)
        memory = torch.lerp(memory, candidate.tanh(), gate.sigmoid())
        return by_direction(self.by_direction(mixed)), self.trust(mixed.amax(1)).float(), memory

    def probe_shapes(self, features: Tensor, memory: Tensor, count: int) -> Tensor:
        """[batch, count, 3, directions]: each probe's corrections to a log amplitude, a real and an imaginary part."""
        used = count * 3 * SUBCELLS
        outputs = nn.functional.linear(
            self.prober(features, memory), self.shapes.weight[:used], self.shapes.bias[:used]
        )
        return by_direction(outputs).unflatten(1, (count, 3))


def by_cell(features: list[Tensor], of_slot: list[Tensor]) -> Tensor:
    """[batch, cells, features] from features [batch, directions], and from those of the whole slot [batch, 1]."""
    fine = torch.stack(features, -1).unflatten(1, (-1, SUBCELLS)).flatten(2)
    return torch.cat([fine, torch.cat(of_slot, -1)[:, None].expand(-1, fine.shape[1], -1)], -1)


def by_direction(outputs: Tensor) -> Tensor:
    """[batch, outputs, directions] from a layer's [batch, cells, outputs * SUBCELLS]."""
    return outputs.float().unflatten(2, (-1, SUBCELLS)).transpose(1, 2).flatten(2)
