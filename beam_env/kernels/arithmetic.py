"""Arithmetic for both channel models. An explicit fused multiply-add leaves the compiler no choice of rounding."""

from math import log
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from beam_env.kernels.compiling import kernel

LIGHT_MPS = 299_792_458.0
LN_10 = log(10)
ROOT_OF_HALF_BITS = int(np.sqrt(0.5).view(np.int64))


@intrinsic
def _multiply_add(_typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c in float32, as one instruction on processors that have it."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        single = values[0].type
        function = builder.module.declare_intrinsic("llvm.fmuladd", [single], ir.FunctionType(single, [single] * 3))
        return builder.call(function, values)

    return types.float32(types.float32, types.float32, types.float32), generate


multiply_add: Any = _multiply_add


@kernel
def exp_of_negative(x: np.float32) -> np.float32:
    """exp(x) for -40 <= x <= 0, to 1e-5: a series for its 64th root, squared. It vectorises, unlike np.exp."""
    x = x * np.float32(1 / 64)
    root = multiply_add(
        x, multiply_add(x, multiply_add(x, multiply_add(x, 1 / 40320, 1 / 5040), 1 / 720), 1 / 120), 1 / 24
    )
    root = multiply_add(x, multiply_add(x, multiply_add(x, multiply_add(x, root, 1 / 6), 1 / 2), 1), 1)
    for _ in range(6):
        root *= root
    return root


@kernel
def logarithm(x: float) -> float:
    """The natural logarithm of a positive number, to 1e-13. It vectorises, unlike np.log."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - ROOT_OF_HALF_BITS) >> 52
    rest = np.int64(bits - (exponent << 52)).view(np.float64)  # between the roots of 1/2 and of 2
    z = (rest - 1) / (rest + 1)
    q = z * z
    low, high = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7))), 1 / 9 + q * (1 / 11 + q * (1 / 13 + q * (1 / 15)))
    return np.int32(exponent) * log(2) + 2 * z * (low + (q * q) * (q * q) * high)  # the series of 2 artanh(z)
