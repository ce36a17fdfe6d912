"""`active-lstm`: an LSTM that puts out its next sensing vector (after Sohrabi, Chen and Yu)."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from beam_align.agents.base import OptionSet, StateFields, budget_option
from beam_align.agents.design.learner import Decision, DesignLearner, DesignNetwork, Memory, Rollout, Round
from beam_align.agents.training.fitting import low_precision, soft_cross_entropy
from beam_env import Settings
from beam_env.fields import option

SCALARS = 4


class ActiveNetwork(DesignNetwork):
    """An LSTM, with one dense network for the next probes and one for the served vector."""

    def __init__(self, settings: Settings, width: int) -> None:
        super().__init__(settings)
        self.width, self.shape = width, settings.array.shape

    def add_layers(self, observed: int, probes: int) -> None:
        """The layers, whose sizes depend on the vectors that a round measures."""
        width, outputs = self.width, 2 * self.shape[0] * self.shape[1]
        self.read = nn.Sequential(nn.Linear(4 * observed + SCALARS, width), nn.ReLU())
        self.lstm = nn.LSTMCell(width, width)
        self.guess = nn.Linear(width, outputs // 2)  # of the strongest DFT beam, only for training
        self.probes, self.serve = (
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, count * outputs))
            for count in (probes, 1)
        )

    def vectors(self, outputs: Tensor) -> Tensor:
        """Complex [batch, vectors, antennas], from the weights of DFT beams, which are easier to learn."""
        beams = torch.view_as_complex(outputs.float().view(len(outputs), -1, *self.shape, 2))
        return torch.fft.fftshift(torch.fft.ifft2(beams), (-2, -1)).flatten(2)


class ActiveLstm(DesignLearner):
    """It sees only what it measured: it knows nothing of directions, nor of its own earlier vectors.

    The paper has one slot. Here the LSTM's state goes on from slot to slot.
    """

    class Options(OptionSet):
        budget: int | None = budget_option(None)
        width: int = option(128, "size of the LSTM and of each layer", 8, 2_048)

    class Recipe(OptionSet):
        steps: int = option(4_000, "optimiser steps", 1, 10**9)
        batch_size: int = option(128, "episodes in a step", 1, 65_536)
        lr: float = option(0.03, "peak learning rate", 1e-12, 1e38)

    tied_options = ("width",)
    learns_to_predict = True
    usual_probes = 4
    bytes_a_round = 1_000

    def new_network(self, settings: Settings) -> DesignNetwork:
        return ActiveNetwork(settings, self.options.width)

    def build(self) -> None:
        self.observed = max(self.probes_a_round, int(self.first_probes.sum()))
        if not hasattr(self.network, "lstm"):
            self.network.add_layers(self.observed, self.probes_a_round)

    def tied_settings(self) -> dict[str, Any]:
        s = self.settings
        first: dict[str, Any] = {"first_probes": np.flatnonzero(self.first_probes).tolist()}
        first |= {} if self.brings_vectors else {"probe_codebook": s.probe_codebook}
        return super().tied_settings() | first | {"probes a round": self.probes_a_round, "rounds": s.rounds}

    def memory_fields(self) -> StateFields:
        return [("lstm", np.float32, (2, self.options.width)), ("strongest", np.complex64)]

    def advance(self, measured: Round, memory: Memory) -> tuple[Decision, Memory]:
        network, padding = self.network, (0, self.observed - measured.received.shape[1])
        received = functional.pad(measured.received, padding)
        flags = functional.pad((measured.vectors != 0).any(-1).float(), padding)
        # The carrier's phase is unknown, so each value is taken relative to the slot's strongest so far.
        earlier = memory["strongest"] * (measured.number > 0)
        known = torch.cat([earlier[:, None], received.detach()], -1)
        strongest = known.gather(-1, known.abs().argmax(-1, keepdim=True))[:, 0]
        level = strongest.abs().clamp(min=1e-3)
        phase = torch.where(earlier != 0, earlier, strongest).sgn().conj()
        relative = received * (phase / level)[:, None]
        scalars = [level.log10(), (earlier.abs() / level), 2 / (1 + measured.slot), 0 * level + (measured.number == 0)]
        inputs = torch.cat(
            [2 * relative.real, 2 * relative.imag, 2 * relative.abs(), flags, torch.stack(scalars, -1)], -1
        )
        is_last = measured.number == self.settings.rounds - 1
        with low_precision(self.device) if network.training else nullcontext():
            output, cell = network.lstm(network.read(inputs), memory["lstm"].unbind(1))
            # With the probes' gradients in the LSTM too, training over many rounds is unstable.
            probes, serve = network.probes(output.detach()), network.serve(output) if is_last else None
            guess = network.guess(output) if network.training else None
        decision = Decision(network.vectors(probes), None if serve is None else network.vectors(serve)[:, 0], guess)
        return decision, {"lstm": torch.stack([output, cell], 1).float(), "strongest": strongest}

    def loss(self, rollout: Rollout) -> Tensor:
        """The paper's loss is the gain alone. It learns far faster if each round also guesses the strongest beam."""
        channels = rollout.channels[:, : rollout.playing.shape[1]].unflatten(-1, self.network.shape)
        powers = torch.fft.ifft2(channels).abs().square().flatten(-2)
        powers = powers if powers.ndim == 3 else powers.sum(2)
        labels = powers / powers.amax(-1, keepdim=True).clamp(min=1e-30) * rollout.playing[..., None]
        guesses = torch.stack([torch.stack(rounds, 1) for rounds in rollout.details], 1)
        return soft_cross_entropy(guesses, labels[:, :, None], 2).mean() - (rollout.mrt_gain + 0.2).log().mean()
