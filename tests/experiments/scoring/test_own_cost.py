"""The parameters and FLOPs of users' torch agents, against counts by hand."""

import numpy as np
import pytest
import torch
from torch import nn

from beam_align.experiments import evaluate
from beam_env.observation import align_action

LSTM_FLOPS = 2 * 4 * 8 * (3 + 8)


class Holder:
    def __init__(self, network, shape, mode):
        self.parts, self.shape, self.mode = {"networks": [network.eval(), nn.Linear(9, 9)]}, shape, mode

    def initial_state(self, batch):
        return None

    def act(self, obs, state):
        with self.mode():
            self.parts["networks"][0](torch.ones(len(obs), *self.shape))
        return align_action(np.ones(16, bool), np.zeros(len(obs))), state


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize(
    ("network", "shape", "flops"),
    [
        (nn.Sequential(nn.Linear(5, 7), nn.ReLU(), nn.Linear(7, 3)), (5,), 2 * (35 + 21)),
        (nn.Conv1d(2, 6, 3), (2, 16), 2 * 2 * 6 * 3 * 14),
        (nn.Conv2d(2, 6, 3, stride=2), (2, 9, 9), 2 * 2 * 6 * 9 * 16),
        (nn.LSTM(3, 8, batch_first=True), (5, 3), 5 * LSTM_FLOPS),
        (nn.GRU(3, 8, batch_first=True), (5, 3), 5 * LSTM_FLOPS * 3 // 4),
        (nn.LSTMCell(3, 8), (3,), LSTM_FLOPS),
        # Four projections and two layers for each of 5 tokens, and the attention's two products.
        (nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (5, 8), 2 * 5 * (4 * 64 + 2 * 128) + 2 * 2 * 25 * 8),
    ],
)
def test_the_layers_that_a_users_agent_runs_are_counted(network, shape, flops, mode):
    metrics = evaluate(Holder(network, shape, mode), episodes=3, slots=4).metrics
    assert (metrics["parameters"], metrics["flops"]) == (sum(p.numel() for p in network.parameters()), flops)


def test_a_network_that_cannot_be_counted_keeps_its_result(capsys):
    class OfFive(Holder):
        def act(self, obs, state):
            return super().act(obs.reshape(5, 51), state)

    result = evaluate(OfFive(nn.Linear(2, 2), (2,), torch.no_grad), episodes=5)
    assert (result.mean("probes"), result.mean("flops")) == (16, None)
    assert "could not be counted" in capsys.readouterr().err
