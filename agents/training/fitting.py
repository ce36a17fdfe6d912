"""Gradient training that resumes exactly, for every agent with a torch network."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beam_align.agents.checkpoint import prefixed, under
from beam_align.agents.cost import network_cost
from beam_align.agents.learner import Learner, Training
from beam_align.agents.training.muon import Muon
from beam_env import InputError

WARMUP_SHARE = 0.03
DECAY_SHARE = 0.7
STEP_LIMIT_BYTES = 16 * 2**30
Losses = Callable[[int, np.random.Generator], Iterator[Tensor]]


def to_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    """A network's weights and buffers."""
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def from_arrays(module: nn.Module, arrays: dict[str, np.ndarray]) -> None:
    """Load the output of `to_arrays`."""
    try:
        module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    except RuntimeError as error:
        raise InputError(f"the weights do not fit this network: {str(error).splitlines()[1].strip()[:200]}") from None


def progress_arrays(module: nn.Module, optimizers: list[torch.optim.Optimizer]) -> dict[str, np.ndarray]:
    """The state of a network and its optimisers."""
    arrays = prefixed("network.", to_arrays(module))
    for number, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            arrays |= {f"optimizer{number}.{index}.{name}": value.cpu().numpy() for name, value in state.items()}
    return arrays


def restore_progress(module: nn.Module, optimizers: list[torch.optim.Optimizer], arrays: dict[str, np.ndarray]) -> None:
    """Load the output of `progress_arrays`."""
    from_arrays(module, under("network.", arrays))
    for number, optimizer in enumerate(optimizers):
        state: dict[int, dict[str, Tensor]] = {}
        for key, array in under(f"optimizer{number}.", arrays).items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = torch.from_numpy(array)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _has_bfloat16(device: Any) -> bool:
    """Whether the processor has instructions for bfloat16, and torch may use them."""
    if torch.device(device).type == "cpu":
        return bool(torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return torch.device(device).type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def low_precision(device: Any) -> AbstractContextManager[Any]:
    """A context that computes in bfloat16 where that is faster."""
    return torch.autocast(torch.device(device).type, torch.bfloat16) if _has_bfloat16(device) else nullcontext()


def full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """A context that switches `low_precision` off."""
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", enabled=False)


def muon_and_adam(network: nn.Module, lr: float) -> list[torch.optim.Optimizer]:
    """Muon for the hidden weight matrices, where it needs far fewer steps, and Adam for the rest."""
    hidden = {name for name, p in network.named_parameters() if p.ndim == 2 and min(p.shape) >= 16}
    matrices = [p for name, p in network.named_parameters() if name in hidden]
    others = [p for name, p in network.named_parameters() if name not in hidden]
    dtype = torch.bfloat16 if _has_bfloat16(others[0].device) else torch.float32
    optimizer = adam(others, lr, 0.99)
    return [Muon(matrices, lr, dtype), optimizer] if matrices else [optimizer]


def adam(parameters: Any, lr: float, second_moment: float = 0.999) -> torch.optim.Optimizer:
    """Adam, in one fused kernel on the devices that have it."""
    parameters = list(parameters)
    return torch.optim.Adam(parameters, lr, (0.9, second_moment), fused=parameters[0].device.type in ("cpu", "cuda"))


def check_step_size(size: int) -> None:
    """Refuse a training step whose activations would take about this many bytes, if that is too much."""
    if size > STEP_LIMIT_BYTES:
        sizes = f"about {size / 2**30:,.0f} GiB, past the limit of {STEP_LIMIT_BYTES >> 30} GiB"
        raise InputError(f"one training step would take {sizes}; use a smaller --batch_size")


def soft_cross_entropy(logits: Tensor, gains: Tensor, sharpness: float = 1.0) -> Tensor:
    """Cross entropy [...] against labels in proportion to gain ** sharpness; 0 where all gains are 0."""
    labels = gains**sharpness
    return -(labels * logits.float().log_softmax(-1)).sum(-1) / labels.sum(-1).clamp(min=1e-9)


class NetworkLearner(Learner):
    """A learner whose weights are one torch network."""

    network: Any

    @property
    def device(self) -> torch.device:
        """Where the network is."""
        return next(self.network.parameters()).device

    def cost(self) -> dict[str, int]:
        return network_cost(self.blank_decision)

    def weights(self) -> dict[str, np.ndarray]:
        return to_arrays(self.network)

    def load(self, weights: dict[str, np.ndarray]) -> None:
        # Weights that were trained without the context leave its input at zero.
        fresh = {name: array for name, array in to_arrays(self.network).items() if ".context." in name}
        from_arrays(self.network, (fresh if self.reads_context else {}) | weights)

    def tensor(self, array: np.ndarray) -> Tensor:
        """A NumPy array as float32 on the network's device."""
        return torch.from_numpy(np.array(array, np.float32)).to(self.device)

    def make_optimizers(self, recipe: Any) -> list[torch.optim.Optimizer]:
        """The network's optimisers, at their peak learning rates."""
        return muon_and_adam(self.network, recipe.lr)

    def learning_rate_share(self, recipe: Any, progress: float) -> float:
        """The learning rate's share of its peak: a short rise, a plateau, and a straight fall to zero."""
        return min(progress / WARMUP_SHARE, 1.0, (1 - progress) / DECAY_SHARE)

    def fit(self, run: Training, losses: Losses, validate: Callable[[], Tensor] | None = None) -> None:
        """Take the recipe's optimiser steps. `losses(step, rng)` collects fresh data and yields the next few losses.

        After each such round, `validate` gives the loss on fixed validation data.
        """
        self.network.to(run.device)
        optimizers, steps = self.make_optimizers(run.recipe), run.recipe.steps
        peaks = [optimizer.param_groups[0]["lr"] for optimizer in optimizers]
        step, stored = run.resume()
        if stored:
            restore_progress(self.network, optimizers, stored)
        while step < steps:
            torch.manual_seed(run.derived_seed(1, step))
            values = []
            for loss in losses(step, np.random.default_rng(run.derived_seed(2, step))):
                self.network.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(self.network.parameters(), 5.0)
                for optimizer, peak in zip(optimizers, peaks, strict=True):
                    optimizer.param_groups[0]["lr"] = peak * self.learning_rate_share(run.recipe, (step + 0.5) / steps)
                    optimizer.step()
                values.append(loss.detach())
                step += 1
                if step == steps:
                    break
            metrics = {"validation_loss": validate().item()} if validate else {}
            run.report(step, steps, loss=torch.stack(values).mean().item(), **metrics)
            run.save_progress(step, lambda: progress_arrays(self.network, optimizers))
        self.network.cpu().eval()
