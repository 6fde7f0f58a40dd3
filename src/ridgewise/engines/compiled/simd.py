"""A SIMD vector type for Numba, so that register blocking does not depend on the auto-vectoriser.

The vectors are LLVM's portable ones: 64 bytes become one AVX-512, two AVX2 or four NEON registers.
`load` and `store` address a C-contiguous array by flat offset, and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from ridgewise.kernels import profiles

VECTOR_BYTES = 64
_CONTRACT = ("contract",)  # allows fused multiply-add, and nothing that reorders sums


def routine(function: Callable[..., Any]) -> Any:
    """Compile an entry point, and cache it on disk where some folder is writable."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:
        return njit(**options)(function)


def step(function: Callable[..., Any]) -> Any:
    """Compile a part of a routine. It allocates nothing, so it can skip reference counting."""
    return njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")(function)  # type: ignore[call-overload]


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = VECTOR_BYTES * 8 // dtype.bitwidth
        self.llvm = ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.count)
        self.bits = ir.VectorType(ir.IntType(dtype.bitwidth), self.count)
        super().__init__(f"Vector({dtype})")

    def constant(self, value: float) -> Any:
        return ir.Constant(self.llvm, [float(value)] * self.count)

    def call(self, builder: Any, name: str, *arguments: Any) -> Any:
        signature = ir.FunctionType(self.llvm, [self.llvm] * len(arguments))
        full_name = f"llvm.{name}.v{self.count}f{self.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), arguments)

    def coerce(self, context: Any, builder: Any, value: Any, source: Any) -> Any:
        """Repeat a scalar in every lane, in this vector's precision."""
        if isinstance(source, Vector):
            return value
        scalar = context.cast(builder, value, source, self.dtype)
        first = builder.insert_element(ir.Constant(self.llvm, None), scalar, ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * self.count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    pointer = builder.gep(array.data, [arguments[1]])
    return builder.bitcast(pointer, Vector(signature.args[0].dtype).llvm.as_pointer())


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).count)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return (Vector(array.dtype)(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return (types.none(array, types.intp, Vector(array.dtype)), emit) if array.layout == "C" else None


@intrinsic
def splat(_: Any, array: Any, offset: Any) -> Any:
    """The element at a flat offset, in every lane."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(
            _address(context, builder, signature, arguments), vector.llvm.element.as_pointer()
        )
        return vector.coerce(context, builder, builder.load(pointer), array.dtype)

    return vector(array, types.intp), emit


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    return Vector(array.dtype)(array), lambda *_: Vector(array.dtype).constant(0)


def _lanewise(emit: Callable[..., Any]) -> Any:
    """An intrinsic of two operands, at least one a vector, from `emit(builder, vector, a, b)`."""

    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, Vector) else b

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = zip(arguments, signature.args, strict=True)
            return emit(builder, vector, *(vector.coerce(context, builder, *each) for each in operands))

        return vector(types.unliteral(a), types.unliteral(b)), lower

    return operation


def _unary(emit: Callable[..., Any], reduces: bool = False) -> Any:
    @intrinsic
    def operation(_: Any, a: Any) -> Any:
        return (a.dtype if reduces else a)(a), lambda _, builder, __, values: emit(builder, a, values[0])

    return operation


def _smaller(builder: Any, _: Vector, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _fold(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, vector: Vector, value: Any) -> Any:
        count = vector.count
        while count > 1:
            count //= 2
            halves = (_shuffle(builder, value, list(range(at, at + count))) for at in (0, count))
            value = combine(builder, vector, *halves)
        return builder.extract_element(value, ir.IntType(32)(0))

    return _unary(emit, reduces=True)


def _sign(builder: Any, vector: Vector, value: Any) -> Any:
    zero, unit = vector.constant(0), vector.call(builder, "copysign", vector.constant(1), value)
    return builder.select(builder.fcmp_ordered("==", value, zero), zero, unit)


def _exp_polynomial(degree: int) -> list[float]:
    """Nearly minimax coefficients of exp on [-ln(2)/2, ln(2)/2], with exp(0) exactly 1."""
    series = np.array([1 / math.factorial(power + 1) for power in range(20)])
    for power in range(len(series) - 1, degree - 1, -1):
        chebyshev = np.polynomial.chebyshev.cheb2poly([0] * power + [1])
        chebyshev /= (math.log(2) / 2) ** np.arange(power + 1)
        series[: power + 1] -= series[power] / chebyshev[-1] * chebyshev
    return [1.0, *series[:degree]]


def _exp(builder: Any, vector: Vector, x: Any) -> Any:
    """exp(x) for x <= 0, flushed to zero well above the subnormals, which are slow to multiply."""
    mantissa, degree, cutoff = (23, 5, -50.0) if vector.dtype.bitwidth == 32 else (52, 11, -600.0)

    def multiply_add(a: Any, b: Any, c: Any) -> Any:
        return vector.call(builder, "fmuladd", a, b, c)

    # Adding this constant rounds to an integer, and leaves that integer in the lowest bits.
    rounder = vector.constant(1.5 * 2.0**mantissa)
    shifted = multiply_add(x, vector.constant(1 / math.log(2)), rounder)
    rest = multiply_add(builder.fsub(shifted, rounder), vector.constant(-math.log(2)), x)
    *lower, value = (vector.constant(coefficient) for coefficient in _exp_polynomial(degree))
    for coefficient in reversed(lower):
        value = multiply_add(value, rest, coefficient)
    exponent = builder.shl(builder.bitcast(shifted, vector.bits), vector.bits([mantissa] * vector.count))
    value = builder.bitcast(builder.add(builder.bitcast(value, vector.bits), exponent), vector.llvm)
    return builder.select(builder.fcmp_ordered("<", x, vector.constant(cutoff)), vector.constant(0), value)


minimum = _lanewise(_smaller)
total = _fold(lambda builder, _, a, b: builder.fadd(a, b))
smallest = _fold(_smaller)
sign = _unary(_sign)
magnitude = _unary(lambda builder, vector, value: vector.call(builder, "fabs", value))


def _define_operator(symbol: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, _, a, b: getattr(builder, instruction)(a, b, flags=_CONTRACT))

    # Numba wants the signatures of this function and of its lambda to match, annotations included.
    @overload(symbol)
    def _(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) or isinstance(b, Vector) else None


def _define_function(function: Any, emit: Callable[..., Any]) -> None:
    apply = _unary(emit)

    @overload(function)
    def _(x):  # type: ignore[no-untyped-def]
        return (lambda x: apply(x)) if isinstance(x, Vector) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
_define_function(profiles.exp, _exp)
_define_function(profiles.sqrt, lambda builder, vector, value: vector.call(builder, "sqrt", value))
