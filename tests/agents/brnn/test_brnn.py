"""brnn-lstm: its history, its windows and its access time."""

import numpy as np
import pytest
import torch

from beam_align.agents.brnn.network import BrnnNetwork
from beam_align.agents.play import play
from beam_align.experiments.runs.loading import load_agent
from beam_align.experiments.scoring.evaluation import score
from beam_env import ACCESS
from beam_env.observation import read_access
from beam_env.vector import make_batch


def test_the_network_is_the_papers():
    agent = load_agent("brnn-lstm", None, ACCESS, {}, {}).agent
    lstm = agent.network.lstm
    assert (lstm.num_layers, lstm.hidden_size, lstm.bidirectional, lstm.dropout) == (4, 50, True, 0.2)
    assert agent.network(agent.tensor(np.ones((3, 60)))).shape == (3, 1)


def test_each_window_holds_only_the_beams_that_it_found_in_the_past():
    # At this power its findings often differ from the labels.
    loaded = load_agent("brnn-lstm", None, ACCESS, {"slots": 70, "tx_power_dbm": -25}, {})
    steps = list(play(make_batch(loaded.settings, 1), loaded.agent, 0, np.arange(1), with_labels=True))
    seen = [read_access(step.obs[0], loaded.settings) for step in steps]
    found = list({one.slot: one.last_beam for one in seen}.values())[1:]
    for step, one in zip(steps, seen, strict=True):
        assert (step.state["history"][0] - 1).tolist() == ([-1] * 60 + found[: one.slot])[-60:]
    assert found != [step.labels[0].argmax() for step in steps if step.scored[0]][:-1]


def test_it_scans_in_mode_1_and_is_quick_in_mode_2():
    result = score(load_agent("brnn-lstm", None, ACCESS, {}, {}), 48)
    metrics = result.metrics
    assert (result.probes[:, :60] == 64).all()
    assert metrics["access_time_ms"] == pytest.approx(0.2 * result.probes[:, 60:].mean())
    assert metrics["access_time_ms"] <= 0.8
    assert metrics["loss_db"] <= 1


@pytest.mark.parametrize("name", ["hold", "brnn-lstm"])
def test_the_margins_follow_beams_that_differ_by_a_few_db(site_file, name):
    np.save(site_file, np.load(site_file) + 0.6)  # the best beam is 4 dB above the worst
    assert score(load_agent(name, None, ACCESS, {"traces": site_file}, {})).mean("loss_db") < 0.3


@pytest.mark.parametrize(("final_states", "sees_the_past"), [(True, True), (False, False)])
def test_only_the_final_state_of_the_backward_direction_has_seen_the_window(final_states, sees_the_past):
    torch.manual_seed(0)
    network, read = BrnnNetwork(64, False, final_states).eval(), []
    network.lstm.register_forward_hook(lambda _, __, output: read.append(output[1][0][-1]))
    network.dense.register_forward_hook(lambda _, inputs, __: read.append(inputs[0][:, 50:]))
    network(torch.arange(1.0, 9)[None])
    assert torch.equal(*read) == sees_the_past


def test_a_lost_slot_does_not_drown_the_loss():
    network, window = BrnnNetwork(64, False, True).eval(), torch.full((3, 5), 11.0)
    assert network.loss(window, torch.tensor([11.0, 12, 40])).item() == pytest.approx(
        network.loss(window[:2], torch.tensor([11.0, 12])).item()
    )
