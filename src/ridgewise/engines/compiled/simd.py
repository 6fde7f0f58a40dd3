"""A SIMD vector type for Numba, so that register blocking does not depend on the auto-vectoriser.

The vectors are LLVM's portable ones: 64 bytes become one AVX-512, two AVX2 or four NEON registers.
`load` and `store` address a C-contiguous array by flat offset, and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from ridgewise.engines.compiled.building import built_in
from ridgewise.kernels import profiles

VECTOR_BYTES = 64
# Numba's annotations keep an intrinsic's first parameter, the typing context, which callers never pass.
intrinsic: Any = extending.intrinsic
_CONTRACT = ("contract",)  # allows fused multiply-add, and nothing that reorders sums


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


@intrinsic
def scratch(_: Any, like: Any, shape: Any) -> Any:
    """An array of zeros that starts on a cache line. `like` is an array of its type, or that type."""
    array = types.Array(like.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        extents = cgutils.unpack_tuple(builder, arguments[1])
        sizes = [context.get_constant(types.intp, like.dtype.bitwidth // 8)]
        for extent in reversed(extents):
            sizes.insert(0, builder.mul(sizes[0], extent))
        memory = context.nrt.meminfo_alloc_aligned(builder, sizes[0], VECTOR_BYTES)
        start = context.nrt.meminfo_data(builder, memory)
        cgutils.memset(builder, start, sizes[0], 0)
        made = context.make_array(array)(context, builder)
        data = builder.bitcast(start, made.data.type)
        context.populate_array(
            made, data=data, shape=extents, strides=sizes[1:], itemsize=sizes[-1], meminfo=memory
        )
        return made._getvalue()

    return array(like, types.UniTuple(types.intp, len(shape))), emit


def _lanewise(function: Any, emit: Callable[..., Any]) -> None:
    """Define a function of two operands, at least one a vector, by `emit(builder, vector, a, b)`."""

    def typer(a: Any, b: Any) -> Any:
        vector = a if isinstance(a, Vector) else b
        return vector(a, b) if isinstance(vector, Vector) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, operands = signature.return_type, zip(arguments, signature.args, strict=True)
        return emit(builder, vector, *(vector.coerce(context, builder, *each) for each in operands))

    built_in(function, typer, lower, (Vector, Vector), (Vector, types.Number), (types.Number, Vector))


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


@cache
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


@dataclass(frozen=True)
class _Traced:
    """A vector whose arithmetic emits instructions, so that a profile compiles by being run."""

    builder: Any
    vector: Vector
    value: Any

    def apply(self, emit: Callable[..., Any], other: "Self | float") -> Self:
        operand = other.value if isinstance(other, _Traced) else self.vector.constant(other)
        return type(self)(self.builder, self.vector, emit(self.builder, self.vector, self.value, operand))

    def __add__(self, other: "Self | float") -> Self:
        return self.apply(_ARITHMETIC[operator.add], other)

    def __mul__(self, other: "Self | float") -> Self:
        return self.apply(_ARITHMETIC[operator.mul], other)

    def __truediv__(self, other: "Self | float") -> Self:
        return self.apply(_ARITHMETIC[operator.truediv], other)

    def sqrt(self) -> Self:
        return type(self)(self.builder, self.vector, self.vector.call(self.builder, "sqrt", self.value))


@intrinsic
def evaluate(_: Any, position: Any, statistic: Any) -> Any:
    """The value and the slope of `PROFILES[position]`. A function argument would defeat the disk cache."""
    names = vars(profiles) | {"decay": lambda x, rate: x.apply(_decay, rate)}
    pair = types.UniTuple(statistic, 2)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = cgutils.alloca_once(builder, context.get_value_type(pair))
        done = builder.append_basic_block()
        switch = builder.switch(arguments[0], done)
        for index, profile in enumerate(profiles.PROFILES):
            case = builder.append_basic_block()
            switch.add_case(index, case)
            builder.position_at_end(case)
            traced = _Traced(builder, statistic, arguments[1])
            # A bare exponential stops by itself.
            if profile not in (profiles.gaussian, profiles.exponential):
                traced = traced.apply(_smaller, profiles.FAR)
            value, slope = FunctionType(profile.__code__, names)(traced)
            builder.store(context.make_tuple(builder, pair, [value.value, slope.value]), result)
            builder.branch(done)
        builder.position_at_end(done)
        return builder.load(result)

    return pair(types.intp, statistic), emit


def minimum(a: Any, b: Any) -> Any:
    """The smaller of each pair of lanes."""


_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    operator.add: lambda builder, _, a, b: builder.fadd(a, b, flags=_CONTRACT),
    operator.sub: lambda builder, _, a, b: builder.fsub(a, b, flags=_CONTRACT),
    operator.mul: lambda builder, _, a, b: builder.fmul(a, b, flags=_CONTRACT),
    operator.truediv: lambda builder, _, a, b: builder.fdiv(a, b, flags=_CONTRACT),
    minimum: _smaller,
}
for _function, _emit in _ARITHMETIC.items():
    _lanewise(_function, _emit)
total = _fold(lambda builder, _, a, b: builder.fadd(a, b))
smallest = _fold(_smaller)
sign = _unary(_sign)
magnitude = _unary(lambda builder, vector, value: vector.call(builder, "fabs", value))
sqrt = _unary(lambda builder, vector, value: vector.call(builder, "sqrt", value))
