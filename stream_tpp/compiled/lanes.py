"""`Lanes`: eight float64 values that kernels treat as one number, in SIMD registers.

The usual arithmetic works on lanes, and between lanes and scalars. Eight decay rates, or eight
quantiles, then cost what one does. LLVM splits the vectors on narrower processors.
"""

# The functions are declarations, whose code is emitted through numba's untyped extension API.
# mypy: disable-error-code="empty-body, untyped-decorator, no-untyped-call"

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from stream_tpp.compiled.jit import Function

LANES = 8
Lanes: TypeAlias = NDArray[np.float64]  # how type checkers see them

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_DOUBLES(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _define(function: Any, arity: int, emit: Callable[..., Any], returns: Any = _lanes) -> None:
    """Teach numba a function of lanes, in which any scalar argument stands for eight copies."""
    is_operator = getattr(operator, function.__name__, None) is function

    def result_type(*arguments: Any) -> Any:
        numeric = all(each == _lanes or isinstance(each, types.Number) for each in arguments)
        return returns if numeric and (_lanes in arguments or not is_operator) else None

    # numba needs a typer whose signature it can inspect.
    typers: dict[int, Any] = {
        1: lambda a: result_type(a),
        2: lambda a, b: result_type(a, b),
        3: lambda a, b, c: result_type(a, b, c),
        4: lambda a, b, c, d: result_type(a, b, c, d),
    }
    type_callable(function)(lambda context: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if kind == _lanes
            else _splat(builder, context.cast(builder, value, kind, types.f8))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    if is_operator and arity == 2:
        for pair in ((_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)):
            lower_builtin(function, *pair)(lower)
    else:
        lower_builtin(function, *[_lanes if is_operator else types.Any] * arity)(lower)


def _emits(emit: Callable[..., Any], returns: Any = _lanes) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        _define(function, function.__code__.co_argcount, emit, returns)
        return function

    return decorate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        signature = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(vectors))
        function = builder.module.declare_intrinsic(f"llvm.{name}.v{LANES}f64", (), signature)
        return builder.call(function, vectors)

    return emit


def _select(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


def _sum(builder: Any, vector: Any) -> Any:
    for distance in (4, 2, 1):
        swap = ir.VectorType(_INDEX, LANES)([index ^ distance for index in range(LANES)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, swap))
    return builder.extract_element(vector, _INDEX(0))


def _power_of_two(builder: Any, exponent: Any) -> Any:
    # Adding 2^52 leaves a small whole number in the lowest bits.
    biased = builder.fadd(exponent, _DOUBLES(2.0**_MANTISSA_BITS + _EXPONENT_BIAS))
    bits = builder.shl(builder.bitcast(biased, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
    return builder.bitcast(bits, _DOUBLES)


def _exponent(builder: Any, vector: Any) -> Any:
    biased = builder.lshr(builder.bitcast(vector, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
    return builder.sitofp(builder.sub(biased, _INTEGERS(_EXPONENT_BIAS)), _DOUBLES)


for _plain, _in_place, _emit in (
    (operator.add, operator.iadd, ir.IRBuilder.fadd),
    (operator.sub, operator.isub, ir.IRBuilder.fsub),
    (operator.mul, operator.imul, ir.IRBuilder.fmul),
    (operator.truediv, operator.itruediv, ir.IRBuilder.fdiv),
):
    _define(_plain, 2, _emit)
    _define(_in_place, 2, _emit)
_define(operator.neg, 1, ir.IRBuilder.fneg)


@_emits(lambda builder, vector: vector)
def splat(value: float) -> Lanes:
    """Eight copies of a value."""


@_emits(_llvm("fmuladd"))
def multiply_add(left: Lanes | float, right: Lanes | float, addend: Lanes | float) -> Lanes:
    """`left * right + addend`, in one instruction."""


@_emits(_select)
def if_less(
    left: Lanes | float, right: Lanes | float, then: Lanes | float, otherwise: Lanes | float
) -> Lanes:
    """Lane by lane, `then if left < right else otherwise`."""


@_emits(lambda builder, left, right: _select(builder, right, left, left, right))
def at_least(values: Lanes, floor: Lanes | float) -> Lanes:
    """The greater in each lane; NaN becomes the floor."""


@_emits(lambda builder, left, right: _select(builder, left, right, left, right))
def at_most(values: Lanes, ceiling: Lanes | float) -> Lanes:
    """The lesser in each lane; NaN becomes the ceiling."""


@_emits(_llvm("floor"))
def floor(values: Lanes) -> Lanes:
    """Rounded down."""


@_emits(_llvm("sqrt"))
def sqrt(values: Lanes) -> Lanes:
    """Square roots."""


@_emits(_power_of_two)
def power_of_two(exponents: Lanes) -> Lanes:
    """Two to the power of whole numbers from -1022 to 1023."""


@_emits(_exponent)
def binary_exponent(values: Lanes) -> Lanes:
    """The whole part of the binary logarithm of positive values."""


@_emits(_sum, returns=types.float64)
def total(values: Lanes) -> float:
    """The sum of the lanes, in the same order on every processor."""


def lane(values: Lanes, index: int) -> float:
    """One of the eight values."""


def load(row: NDArray[Any]) -> Lanes:
    """The first eight values of a contiguous float32 or float64 array."""


def store(row: NDArray[Any], values: Lanes) -> None:
    """The reverse of `load`."""


type_callable(lane)(lambda context: lambda values, index: types.float64)
type_callable(load)(lambda context: lambda row: _lanes if row.layout == "C" else None)
type_callable(store)(lambda context: lambda row, values: types.none if row.layout == "C" else None)


@lower_builtin(lane, _lanes, types.Integer)
def _lower_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


def _address(context: Any, builder: Any, kind: Any, row: Any) -> tuple[Any, Any]:
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    data = context.make_array(kind)(context, builder, row).data
    return builder.bitcast(data, vector.as_pointer()), vector


@lower_builtin(load, types.Array)
def _lower_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, vector = _address(context, builder, signature.args[0], values[0])
    return builder.fpext(builder.load(address, align=4, typ=vector), _DOUBLES)


@lower_builtin(store, types.Array, _lanes)
def _lower_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, vector = _address(context, builder, signature.args[0], values[0])
    builder.store(builder.fptrunc(values[1], vector), address, align=4)
    return context.get_dummy_value()
