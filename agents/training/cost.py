"""The size of a network, and the arithmetic of one of its decisions."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn


def network_cost(networks: list[nn.Module], decide: Callable[[], Any]) -> dict[str, int]:
    """`parameters` and `flops` of the layers that `decide` uses, at two for a multiply-add in a weight matrix."""
    used: dict[nn.Module, int] = {}

    def count(layer: nn.Module, inputs: Any, output: Any) -> None:
        matrices = sum(weight.numel() for weight in layer.parameters(recurse=False) if weight.ndim > 1)
        used[layer] = used.get(layer, 0) + 2 * matrices * (inputs[0].numel() // inputs[0].shape[-1])

    layers = [layer for network in networks for layer in network.modules() if list(layer.parameters(recurse=False))]
    hooks = [layer.register_forward_hook(count) for layer in layers]
    try:
        with torch.inference_mode():
            decide()
    finally:
        for hook in hooks:
            hook.remove()
    return {"parameters": sum(p.numel() for layer in used for p in layer.parameters()), "flops": sum(used.values())}
