"""The supervised family of the channel-attention paper."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from beam_align.agents.calibrated.agent import maximum_probability, optimal_neighbours
from beam_align.agents.calibrated.network import CalibratedNetwork
from beam_align.agents.play import play
from beam_align.experiments.runs.loading import load_agent
from beam_align.experiments.scoring.evaluation import score
from beam_env import make_settings
from beam_env.observation import read_align
from beam_env.vector import make_batch


def test_the_layers_are_those_of_table_1():
    network, signal = (
        CalibratedNetwork(64, 16, attention=True, recurrent=True, auxiliary=True).eval(),
        torch.randn(5, 16, 2),
    )

    def convolve(block, maps, stride, padding, taps=3):
        weight = block[0].weight.view(len(block[0].weight), taps, -1).transpose(1, 2)
        return block[1](functional.conv1d(maps, weight, block[0].bias, stride, padding))

    maps = convolve(network.second, convolve(network.first, signal.transpose(1, 2), 3, 1).relu(), 1, 1).relu()
    pooled = maps.amax(-1, keepdim=True)
    expected = functional.silu(
        convolve(network.value, pooled, 1, 0, 1)[..., 0] * network.gate(pooled.mean(-1)).sigmoid()
    )
    assert maps.shape == (5, 256, 6)
    torch.testing.assert_close(network.features(signal), expected)
    assert [(lstm.num_layers, lstm.hidden_size) for lstm in network.lstms] == [(2, 256)] * 2


@pytest.mark.parametrize("name", ["ca-lstm", "ca-lstm-enhanced-onc"])
def test_acting_step_by_step_equals_the_pass_over_the_whole_sequence(name):
    loaded = load_agent(name, None, None, {}, {})
    envs = make_batch(loaded.settings, 16)
    steps = list(play(envs, loaded.agent, 0, np.arange(16), with_labels=True))
    signal = read_align(np.stack([step.obs for step in steps], 1), loaded.settings).signal
    logits, _, memory = loaded.agent.network(torch.view_as_real(torch.from_numpy(signal)))
    np.testing.assert_allclose(steps[-1].state["memory"], memory.detach(), atol=1e-4)
    for step, served in zip(steps, logits.argmax(-1).T, strict=True):
        np.testing.assert_array_equal(step.gain, step.labels[np.arange(16), served])


@pytest.mark.parametrize(
    ("serve", "count", "expected"),
    [
        (33, 7, range(5, 12)),
        (0, 7, range(7)),
        (63, 3, [13, 14, 15]),
        (33, 2, [7, 8]),
        (34, 2, [8, 9]),
        (5, 4, range(4)),
    ],
)
def test_onc_takes_the_wide_beams_nearest_to_the_served_beam(serve, count, expected):
    assert np.flatnonzero(optimal_neighbours(np.eye(64)[[serve]], None, make_settings(), count)).tolist() == list(
        expected
    )


def test_mpc_sums_the_narrow_beams_and_the_auxiliary_lstm_overrules_both():
    chances = np.full((1, 64), 1e-4)
    chances[0, [0, 1, 2, 3]], chances[0, 63], chances[0, 30], chances[0, 40] = 0.07, 0.3, 0.2, 0.21
    settings, wide = make_settings(), -abs(np.arange(16.0) - 15)[None]
    wide[0, 2] = -0.5
    assert np.flatnonzero(maximum_probability(np.log(chances), None, settings, 2)).tolist() == [0, 15]
    assert np.flatnonzero(maximum_probability(np.log(chances), wide, settings, 3)).tolist() == [2, 14, 15]
    assert np.flatnonzero(optimal_neighbours(np.eye(64)[[9]], wide, settings, 3)).tolist() == [13, 14, 15]


def test_top_k_refinement_is_charged_and_plays_the_open_track():
    plain, refined = (score(load_agent("ca-lstm", None, None, {}, {"top_k": k}), 256) for k in (0, 3))
    assert (plain.track, refined.track) == ("wide", "open")
    assert (refined.probes == 16 + 3 + 1).all()
    assert refined.mean("gain") > plain.mean("gain") + 0.1
    np.testing.assert_array_equal(score(load_agent("ca-lstm", None, None, {}, {"top_k": 1}), 256).gain, plain.gain)


def test_an_adaptive_agent_keeps_its_budget():
    result = score(load_agent("ca-lstm-enhanced-onc", None, None, {}, {"budget": 5}), 8)
    assert result.by_slot("probes") == [16] + [5] * 9


def test_attention_before_the_pooling_averages_over_the_positions():
    network, maps = CalibratedNetwork(64, 16, True, True, False, before_pooling=True).eval(), []
    network.second.register_forward_hook(lambda _, __, output: maps.append(output.view(5, 6, 256).relu()))
    features = network.features(torch.randn(5, 16, 2))
    gate = network.gate(maps[0].mean(1)).sigmoid()
    expected = torch.stack([functional.silu(network.value(maps[0][:, at]) * gate) for at in range(6)]).amax(0)
    torch.testing.assert_close(features, expected)
