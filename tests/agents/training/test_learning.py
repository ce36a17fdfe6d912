"""Every family of learners learns, on any device."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from beam_align.agents.learner import Training
from beam_align.agents.play import play
from beam_align.agents.training import fitting
from beam_align.agents.training.muon import Muon
from beam_align.experiments import agent_names, evaluate, train
from beam_align.experiments.registry import spec_of
from beam_align.experiments.scoring.evaluation import score
from beam_align.experiments.training import Plan, prepare
from beam_env import ACCESS, ALIGN, ALIGN_3GPP, DESIGN
from beam_env.vector import make_batch

SMALL = {"antennas": 32, "narrow_beams": 32, "wide_beams": 8, "slots": 4}


def before_and_after(tmp_path, name, env, options, metric, env_id=ALIGN):
    loaded, recipe, _ = prepare(Plan(name, env_id, env, options))
    before = score(loaded, 256).mean(metric)
    loaded.agent.train(Training(tmp_path, recipe=recipe))
    return before, score(loaded, 256).mean(metric)


@pytest.mark.parametrize(
    ("name", "env", "options", "floor"),
    [
        ("cnn", {}, {"steps": 60, "batch_size": 64}, 0.45),
        ("ca-lstm-adaptive-onc", SMALL, {"steps": 48, "batch_size": 32, "budget": 4}, 0.35),
        ("learned-probes", SMALL, {"steps": 120, "batch_size": 8, "width": 16, "budget": 8}, 0.75),
        ("neural-tracker", SMALL | {"probe_codebook": "wide"}, {"steps": 120, "batch_size": 8, "width": 16}, 0.55),
        ("rsrp-mlp", {"channel": "uma"}, {"steps": 100, "batch_size": 128, "hidden": [64]}, 0.6),
        ("rsrp-tracker", {"channel": "uma", "slots": 3}, {"steps": 100, "batch_size": 16, "width": 64}, 0.6),
    ],
)
def test_a_short_training_learns_what_to_serve(tmp_path, name, env, options, floor):
    before, after = before_and_after(tmp_path, name, env, options, "gain")
    assert before < floor < after


def test_measured_moments_interpolate_better_than_assumed_ones(tmp_path):
    before, after = before_and_after(tmp_path, "rsrp-interpolation", {}, {"samples": 5000}, "top1", ALIGN_3GPP)
    assert after > before + 0.03


@pytest.mark.parametrize("budget", [None, 2])
def test_the_policy_gradient_learns_what_to_probe(tmp_path, monkeypatch, budget):
    """The shipped tracker, made to probe badly, must find its way back by that gradient alone."""
    monkeypatch.setattr("beam_align.agents.trackers.neural.RESTRAINT", 0)
    options = {"steps": 60, "batch_size": 12, "budget": budget, "lr": 0.4}
    loaded, recipe, _ = prepare(
        Plan("neural-tracker", env={"slots": 4, "probe_cost": 0.001}, options=options, init_from="shipped")
    )
    bias = loaded.agent.network.requires_grad_(False).ahead.bias
    shunned = torch.tensor([0.0, 0, 0, 0, 1, 1, 0] if budget else [0.0, 1, 1, 1, 0, 0, 0])  # levels of beams
    bias.data -= 12 * shunned
    bias.requires_grad_(True).register_hook(lambda gradient: gradient * shunned)
    before, start = score(loaded, 256).mean("gain"), (bias @ shunned).item()
    loaded.agent.train(Training(tmp_path, recipe=recipe))
    assert bias @ shunned > start + 4
    assert score(loaded, 256).mean("gain") > before


@pytest.mark.parametrize(
    ("name", "steps", "more"),
    [
        ("ppo", 16_000, {}),
        ("dqn", 30_000, {"lr": 0.003, "gamma": 0.8}),
        ("recurrent-ppo", 8_000, {"lr": 0.01}),
        ("ppo-budget", 6_000, {"lr": 0.01}),
    ],
)
def test_rl_learns_that_dear_probes_do_not_pay(name, steps, more):
    result = train(name, steps=steps, envs=32, batch_size=160, hidden=[32], episodes=64, probe_cost=0.2, **more)
    assert result.metrics["probes_converged"] < 4.2  # it can choose from 2 to 4 up to 16
    assert result.metrics["gain_converged"] > (0.7 if name == "ppo-budget" else 0.45)


def test_brnn_lstm_learns_to_predict_a_steady_move():
    starts = np.random.default_rng(0).integers(32, size=(40, 1))
    beams = (starts + np.arange(12) * np.arange(-2, 3).repeat(8)[:, None]) % 32
    noise = np.random.default_rng(1).random((40, 12, 32))
    rows = np.column_stack(
        [np.arange(40).repeat(12), (-80 + 30 * (np.arange(32) == beams[..., None]) + noise).reshape(-1, 32)]
    )
    np.savetxt("steady.csv", rows, "%g", ",", header=",".join(["pass", *(f"beam_{n}" for n in range(32))]), comments="")
    result = train("brnn-lstm", env_id=ACCESS, traces="steady.csv", steps=200, batch_size=32, window=4, lr=0.005)
    curve = result.facts["training"]["validation_losses"]
    assert curve[-1][1] < 0.6 * curve[0][1] or curve[-1][1] < 0.5
    assert result.metrics["first_try"] > evaluate("hold", ACCESS, traces="steady.csv").metrics["first_try"] + 0.3


def test_rsrp_tracker_learns_a_site_where_the_best_beam_jumps():
    rng = np.random.default_rng(0)
    best = np.tile([3, 4, 12, 13, 5, 6, 14, 15], (30, 1))
    powers = (-80 + 10 * (np.arange(16) == best[..., None]) + rng.random((30, 8, 16))).reshape(-1, 16)
    header = ",".join(["pass", *(f"beam_{n}" for n in range(16))])
    np.savetxt("site.csv", np.column_stack([np.arange(30).repeat(8), powers]), "%g", ",", header=header, comments="")
    learned = train("rsrp-tracker", traces="site.csv", budget=3, steps=160, batch_size=8, width=64, lr=0.01)
    assert learned.mean("loss_db") < 0.5 * evaluate("neighbour-search", traces="site.csv", budget=3).mean("loss_db")


class ZerosFromMeta(TorchFunctionMode):
    """The meta device holds no data, and refuses to mix with the CPU as a GPU does. Reading from it gives zeros."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        on_meta = args and isinstance(args[0], torch.Tensor) and args[0].is_meta
        if on_meta and func in (torch.Tensor.cpu, torch.Tensor.item, torch.Tensor.__bool__):
            return func(torch.zeros(args[0].shape, dtype=args[0].dtype))
        return func(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("name", "env_id"),
    [
        (name, env_id)
        for env_id in (ALIGN, ACCESS, DESIGN)
        for name in agent_names(env_id)
        if issubclass(spec_of(name, env_id).cls, fitting.NetworkLearner)
    ],
)
def test_training_keeps_its_tensors_on_the_device(tmp_path, monkeypatch, name, env_id):
    loaded, recipe, _ = prepare(Plan(name, env_id, {"slots": 3, "context": True}, {"steps": 2, "batch_size": 2}))
    devices = set()
    monkeypatch.setattr(
        torch.nn.Module,
        "cpu",
        lambda network: (
            devices.add(next(network.parameters()).device.type) or network.to_empty(device="cpu").apply(zero)
        ),
    )
    with ZerosFromMeta():
        loaded.agent.train(Training(tmp_path, recipe=recipe, device="meta"))
    assert devices == {"meta"}
    assert len(list(play(make_batch(loaded.settings, 2), loaded.agent, 0, np.arange(2)))) >= 3


def zero(module):
    for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
        tensor.data.zero_()


def test_our_muon_is_torchs_in_either_precision():
    torch.manual_seed(0)
    start, gradients, ends = torch.randn(40, 24), torch.randn(3, 40, 24), []
    theirs = {"weight_decay": 0.01, "momentum": 0.9, "ns_steps": 3, "adjust_lr_fn": "match_rms_adamw"}
    for make in (lambda p: torch.optim.Muon(p, 0.1, **theirs), lambda p: Muon(p, 0.1, torch.float32)):
        optimizer = make([matrix := start.clone().requires_grad_()])
        for matrix.grad in gradients.clone():
            optimizer.step()
        ends.append(matrix.detach() - start)
    assert (ends[0] - ends[1]).norm() < 0.03 * ends[0].norm()


def test_muon_computes_in_float32_where_bfloat16_is_emulated(monkeypatch):
    monkeypatch.setattr(fitting, "_has_bfloat16", lambda device: False)
    assert fitting.muon_and_adam(torch.nn.Linear(32, 32), 0.1)[0].dtype == torch.float32


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["ppo", "dqn", "ppo-budget"])
def test_rl_training_keeps_its_tensors_on_the_device(tmp_path, name):
    """recurrent-ppo shares this code, but its library picks rows by a mask, which needs data."""
    loaded, recipe, _ = prepare(Plan(name, options={"steps": 80, "envs": 2, "batch_size": 20, "hidden": [8]}))
    with ZerosFromMeta():
        loaded.agent.train(Training(tmp_path, recipe=recipe, device="meta"))
    assert not any(array.any() for key, array in loaded.agent.weights().items() if key.startswith("policy."))
