"""A SIMD vector type for Numba, so that register blocking does not depend on the auto-vectoriser.

The vectors are LLVM's portable ones: 64 bytes become one AVX-512, two AVX2 or four NEON registers.
`load` and `store` address a C-contiguous array by flat offset, and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils, compiler, config
from numba.extending import models, overload, register_model

from ridgewise.engines.compiled.cache_key import cache_key
from ridgewise.kernels import profiles

VECTOR_BYTES = 64
# Numba's annotations keep an intrinsic's first parameter, the typing context, which callers never pass.
intrinsic: Any = extending.intrinsic
_CONTRACT = ("contract",)  # allows fused multiply-add, and nothing that reorders sums


class _Compiler(compiler.Compiler):
    """The loops here are vectorised by hand. Trying again would add a quarter to the compile time."""

    def compile_extra(self, function: Any) -> Any:
        # Numba compiles under a global lock, so no one else's code sees this setting.
        settings = vars(config)
        usual, settings["LOOP_VECTORIZE"] = settings["LOOP_VECTORIZE"], 0
        try:
            return super().compile_extra(function)
        finally:
            settings["LOOP_VECTORIZE"] = usual


def routine(function: Callable[..., Any]) -> Any:
    """Compile an entry point, and cache it on disk where some folder is writable."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "pipeline_class": _Compiler}
    if key := cache_key():
        # Numba names its cache files after this, so no other version's machine code is ever opened.
        function.__qualname__ += f"_{key}"
        with suppress(RuntimeError):
            return njit(cache=True, **options)(function)
    return njit(**options)(function)


def step(function: Callable[..., Any]) -> Any:
    """Compile a part of a routine. It allocates nothing, so it can skip reference counting."""
    return njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")(function)  # type: ignore[call-overload]


class Vector(types.Type):
    def __init__(self, dtype: Any, widths: int = 1) -> None:
        self.dtype = dtype
        self.count = widths * VECTOR_BYTES * 8 // dtype.bitwidth
        self.llvm = ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.count)
        self.bits = ir.VectorType(ir.IntType(dtype.bitwidth), self.count)
        super().__init__(f"Vector({dtype}, {self.count})")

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


def _address(context: Any, builder: Any, signature: Any, arguments: Any, target: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), target.as_pointer())


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).count)


def _loader(widths: int) -> Any:
    @intrinsic
    def loader(_: Any, array: Any, offset: Any) -> Any:
        vector = Vector(array.dtype, widths)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, signature, arguments, vector.llvm), align=1)

        return (vector(array, types.intp), emit) if array.layout == "C" else None

    return loader


# A long chain of dependent operations needs several registers in flight to hide its latency.
LONG = 2
load, load_long = _loader(1), _loader(LONG)


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, value.llvm), align=1)

    return (types.none(array, types.intp, value), emit) if array.layout == "C" else None


@intrinsic
def splat(_: Any, array: Any, offset: Any) -> Any:
    """The element at a flat offset, in every lane."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scalar = builder.load(_address(context, builder, signature, arguments, vector.llvm.element))
        return vector.coerce(context, builder, scalar, array.dtype)

    return vector(array, types.intp), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused even where the same product is used twice."""
    return a(a, b, c), lambda _, builder, __, values: a.call(builder, "fmuladd", *values)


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


def _power_of_two_polynomial(degree: int) -> list[float]:
    """Nearly minimax coefficients of 2^x on [-1/2, 1/2], with 2^0 exactly 1."""
    series = np.array([math.log(2) ** power / math.factorial(power) for power in range(1, 21)])
    for power in range(len(series) - 1, degree - 1, -1):
        chebyshev = np.polynomial.chebyshev.cheb2poly([0] * power + [1]) * 2.0 ** np.arange(power + 1)
        series[: power + 1] -= series[power] / chebyshev[-1] * chebyshev
    return [1.0, *series[:degree]]


def _decay(builder: Any, vector: Vector, x: Any, rate: Any) -> Any:
    """exp(-rate * x) for x >= 0. It stops well above the subnormals, which are slow to multiply."""
    single = vector.dtype.bitwidth == 32
    mantissa, degree, cutoff = (23, 5, 50.0) if single else (52, 11, 600.0)

    def fused(a: Any, b: Any, c: Any) -> Any:
        return vector.call(builder, "fmuladd", a, b, c)

    # The rate is a constant, so the compiler works these two out.
    limit = builder.fdiv(vector.constant(cutoff), rate)
    in_octaves = builder.fmul(rate, vector.constant(-1 / math.log(2)))
    # float32 is only used for iterating, where a floor of e^-50 is as good as zero, and cheaper.
    x = _smaller(builder, vector, x, limit) if single else x
    # Adding this constant rounds to an integer, and leaves that integer in the lowest bits.
    rounder = vector.constant(1.5 * 2.0**mantissa)
    shifted = fused(x, in_octaves, rounder)
    fraction = fused(x, in_octaves, builder.fsub(rounder, shifted))
    *lower, value = (vector.constant(coefficient) for coefficient in _power_of_two_polynomial(degree))
    for coefficient in reversed(lower):
        value = fused(value, fraction, coefficient)
    exponent = builder.shl(builder.bitcast(shifted, vector.bits), vector.bits([mantissa] * vector.count))
    value = builder.bitcast(builder.add(builder.bitcast(value, vector.bits), exponent), vector.llvm)
    return value if single else builder.select(builder.fcmp_ordered(">", x, limit), vector.constant(0), value)


minimum = _lanewise(_smaller)
total = _fold(lambda builder, _, a, b: builder.fadd(a, b))
smallest = _fold(_smaller)
sign = _unary(_sign)
magnitude = _unary(lambda builder, vector, value: vector.call(builder, "fabs", value))


def _define_binary(function: Any, emit: Callable[..., Any]) -> None:
    apply = _lanewise(emit)

    # Numba wants the signatures of this function and of its lambda to match, annotations included.
    # The lambdas share a name, so left as calls, routines cached by two processes could swap them.
    @overload(function, jit_options={"forceinline": True})
    def _(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) or isinstance(b, Vector) else None


_define_binary(operator.add, lambda builder, _, a, b: builder.fadd(a, b, flags=_CONTRACT))
_define_binary(operator.sub, lambda builder, _, a, b: builder.fsub(a, b, flags=_CONTRACT))
_define_binary(operator.mul, lambda builder, _, a, b: builder.fmul(a, b, flags=_CONTRACT))
_define_binary(operator.truediv, lambda builder, _, a, b: builder.fdiv(a, b, flags=_CONTRACT))
_decay_lanes = _lanewise(_decay)
_sqrt_lanes = _unary(lambda builder, vector, value: vector.call(builder, "sqrt", value))
# Inlined, so that the rate stays a constant.
overload(profiles.decay, inline="always")(lambda x, rate: lambda x, rate: _decay_lanes(x, rate))
overload(profiles.sqrt)(lambda x: lambda x: _sqrt_lanes(x))
