"""The float32 numbers that a kernel adds or multiplies at once, in one of the processor's vector registers.

The compiler vectorises long, plain loops by itself, but it does not keep a block of sums in registers. Loops written
with these functions do. A processor with narrower registers takes several instructions for each.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

from beam_env.kernels.compiling import VECTOR_LANES, kernel

Complex = tuple[Any, Any]  # lanes of real and of imaginary parts; their own type exists only inside kernels
_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A pointer to the lanes that start at array[index], these being the first two arguments."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, part, part_type, types.intp) for part, part_type in parts]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, array_type, array, index), _VECTOR.as_pointer())


@intrinsic
def load(_typing_context: Any, array: Any, index: Any) -> Any:
    """The numbers from array[index] on, along the last axis of a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _LANES(array, index), generate


@intrinsic
def store(_typing_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write the lanes where `load` reads them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.none(array, index, _LANES), generate


@intrinsic
def repeat(_typing_context: Any, number: Any) -> Any:
    """One number in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, VECTOR_LANES)(None))

    return _LANES(types.float32), generate


def _call(builder: Any, name: str, values: Any) -> Any:
    """Call one of LLVM's own functions on lanes."""
    function_type = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{VECTOR_LANES}f32")
    return builder.call(function, values)


@intrinsic
def fused(_typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, as one instruction on processors that have it."""
    return _LANES(_LANES, _LANES, _LANES), lambda _context, builder, _types, values: _call(builder, "fmuladd", values)


@intrinsic
def wrap(_typing_context: Any, turns: Any) -> Any:
    """Angles in turns, brought to between -1/2 and 1/2."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.fsub(values[0], _call(builder, "rint", values))

    return _LANES(_LANES), generate


def _define(operation: Any, operands: int, instruction: str) -> None:
    """Let a Python operator work on lanes."""
    signature = _LANES(*[_LANES] * operands)
    templates.infer_global(operation)(type(instruction, (templates.ConcreteTemplate,), {"cases": [signature]}))
    lower_builtin(operation, *signature.args)(
        lambda _context, builder, _signature, values: getattr(builder, instruction)(*values)
    )


_define(operator.add, 2, "fadd")
_define(operator.mul, 2, "fmul")
_define(operator.neg, 1, "fneg")


@kernel
def plus(a: Complex, b: Complex) -> Complex:
    """a + b, in complex arithmetic."""
    return a[0] + b[0], a[1] + b[1]


@kernel
def times(a: Complex, b: Complex) -> Complex:
    """a * b, in complex arithmetic."""
    return fused(a[0], b[0], -a[1] * b[1]), fused(a[0], b[1], a[1] * b[0])


@kernel
def plus_times(total: Complex, a: Complex, b: Complex) -> Complex:
    """total + a * b, in complex arithmetic."""
    return fused(-a[1], b[1], fused(a[0], b[0], total[0])), fused(a[0], b[1], fused(a[1], b[0], total[1]))
