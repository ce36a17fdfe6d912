"""Arithmetic for both channel models. An explicit fused multiply-add leaves the compiler no choice of rounding."""

from math import log
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LIGHT_MPS = 299_792_458.0
LN_10 = log(10)


@intrinsic
def _multiply_add(_typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c in float32, as one instruction on processors that have it."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        single = values[0].type
        function = builder.module.declare_intrinsic("llvm.fmuladd", [single], ir.FunctionType(single, [single] * 3))
        return builder.call(function, values)

    return types.float32(types.float32, types.float32, types.float32), generate


multiply_add: Any = _multiply_add
