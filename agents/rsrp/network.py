"""The network of `rsrp-tracker`."""

import torch
from torch import Tensor, nn

from beam_align.agents.rsrp.features import PowerFeatures
from beam_align.agents.training.probing_policy import Prediction
from beam_env import Settings
from beam_env.observation import AlignObservation

SCALARS = 3


class AcrossUserBeams(nn.Module):
    """Tells each of the user's beams which one it is, and what the others have measured and concluded."""

    def __init__(self, inputs: int, width: int, user_beams: int) -> None:
        super().__init__()
        self.places = nn.Parameter(0.1 * torch.randn(user_beams * width))
        self.strongest, self.neighbours, self.whole = (
            nn.Linear(inputs, width),
            nn.Linear(2 * width, width),
            nn.Linear(width, width),
        )

    def read(self, inputs: Tensor) -> Tensor:
        """What to add to the first layer, from its inputs [batch, U, values]."""
        return self.strongest(inputs.amax(1, keepdim=True)) + self.places.view(inputs.shape[1], -1)

    def forward(self, mixed: Tensor) -> Tensor:
        beside = torch.cat([mixed.roll(1, 1), mixed.roll(-1, 1)], -1)
        return mixed + nn.functional.gelu(self.neighbours(beside) + self.whole(mixed.amax(1, keepdim=True)))


class PowerNetwork(nn.Module):
    """Two layers read the report, a gated memory keeps the past, and one more layer joins them.

    With beam pairs, the same layers run for each of the user's U beams, on the pairs of that beam. Otherwise U is 1.
    """

    def __init__(self, settings: Settings, width: int) -> None:
        super().__init__()
        self.user_beams = settings.pairs_per_beam
        probes, beams = settings.probe_beams // self.user_beams, settings.num_narrow // self.user_beams
        inputs = 3 * probes + 1 + SCALARS
        self.features, self.dropout = PowerFeatures(settings.context_size, width), nn.Dropout(0.0)
        self.read = nn.Sequential(nn.Linear(inputs, width), nn.GELU())
        self.mix = nn.Sequential(nn.Linear(2 * width, width), nn.GELU())
        self.update = nn.Linear(width, 2 * width)
        self.join = nn.Sequential(nn.Linear(2 * width, width), nn.GELU())
        self.beams = nn.Linear(width, 2 * beams)
        self.choice = nn.Linear(width, 2 * probes)
        self.worth = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, 2))
        self.direct = nn.Linear(3, 2, bias=False) if probes == beams else None  # a beam's own power counts for it
        self.across = AcrossUserBeams(inputs, width, self.user_beams) if self.user_beams > 1 else None
        with torch.no_grad():
            self.choice.weight.zero_()

    def forward(
        self, observation: AlignObservation, scalars: Tensor, setup: Tensor, memory: Tensor
    ) -> tuple[Prediction, Tensor]:
        """One slot, with memory [batch, U, width]."""
        report = self.features(observation)
        by_user_beam = report[:, :-1].unflatten(1, (-1, self.user_beams)).transpose(1, 2)
        of_slot = torch.cat([report[:, -1:], scalars], -1)[:, None].expand(-1, self.user_beams, -1)
        inputs, (linear, activation) = torch.cat([by_user_beam, of_slot], -1), self.read
        first = linear(inputs) + self.features.side_input(observation.context, setup)[:, None]
        evidence = activation(first + self.across.read(inputs) if self.across else first)
        mixed = self.mix(self.dropout(torch.cat([evidence, memory.to(evidence.dtype)], -1)))
        mixed = self.across(mixed) if self.across else mixed
        gate, candidate = self.update(mixed).float().chunk(2, -1)
        memory = torch.lerp(memory, candidate.tanh(), gate.sigmoid())
        joined = self.join(self.dropout(torch.cat([mixed, memory.to(mixed.dtype)], -1)))
        logits, choice = (_by_pair(layer(joined)) for layer in (self.beams, self.choice))
        if self.direct:
            logits = logits + self.direct(report[:, :-1].unflatten(1, (3, -1)).transpose(1, 2)).transpose(1, 2)
        return Prediction(logits[:, 0], logits[:, 1], choice, self.worth(joined.detach().amax(1)).float()), memory


def _by_pair(outputs: Tensor) -> Tensor:
    """[batch, 2, beams * U] from a layer's [batch, U, 2 * beams]."""
    return outputs.float().transpose(1, 2).reshape(len(outputs), 2, -1)
