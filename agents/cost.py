"""The size of a torch network, and the arithmetic that it does."""

from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry, sdpa_flop_count

aten = torch.ops.aten
# torch's formulas for the FLOPs of an operation, and those that it lacks on a CPU.
_FORMULAS: dict[Any, Any] = flop_registry | {
    aten.mkldnn_rnn_layer: lambda steps, inner, outer, *_, **__: (
        2 * prod(steps.shape[:-1]) * (inner.numel() + outer.numel())
    ),
    aten.mv: lambda matrix, *_, **__: 2 * matrix.numel(),
    aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, v, *_, **__: sdpa_flop_count(
        q.shape, k.shape, v.shape
    ),
}


class _Counter(TorchDispatchMode):
    """Sees every operation of torch. Unlike torch's own counter, it also notes the parameters that they read."""

    def __init__(self) -> None:
        super().__init__()
        self.flops = 0
        self.parameters: dict[int, int] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which saves the second that importing torch's compiler takes

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, formula = kwargs or {}, _FORMULAS.get(operation.overloadpacket)
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, Tensor)]
        self.parameters |= {id(tensor): tensor.numel() for tensor in tensors if isinstance(tensor, nn.Parameter)}
        if formula is None:
            with self:  # a whole layer, such as `linear`, is counted by its parts
                result = operation.decompose(*args, **kwargs)
            return operation(*args, **kwargs) if result is NotImplemented else result
        result = operation(*args, **kwargs)
        self.flops += formula(*args, **kwargs, out_val=result) * (4 if tensors[0].is_complex() else 1)
        return result


def network_cost(decide: Callable[[], Any]) -> dict[str, int]:
    """The `parameters` that `decide` uses, and the `flops` of its matrix products and convolutions in torch.

    A multiply-add counts as two, and a complex one as eight.
    """
    was_fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # a fused transformer layer would hide its products
    try:
        with _Counter() as counter:
            decide()
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)
    return {"parameters": sum(counter.parameters.values()), "flops": counter.flops}
