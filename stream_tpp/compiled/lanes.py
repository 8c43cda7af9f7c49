"""`Lanes`: eight float64 values that kernels treat as one number, in SIMD registers.

The usual arithmetic works on lanes, and between lanes and scalars. Eight decay rates, or eight
quantiles, then cost what one does. LLVM splits the vectors on narrower processors.

`Units` are the same for a neural layer: 32 float32 values. They have the arithmetic, comparisons
and sums, but not the functions that take a float64 apart.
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
LANE_NUMBERS = np.arange(LANES, dtype=np.float64)
UNITS = 32
Lanes: TypeAlias = NDArray[np.float64]  # how type checkers see them
Units: TypeAlias = Lanes

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023


class _VectorType(types.Type):
    def __init__(self, name: str, element: Any, vector: Any) -> None:
        super().__init__(name)
        self.element, self.vector = element, vector


_lanes = _VectorType("Lanes", types.float64, _DOUBLES)
_units = _VectorType("Units", types.float32, ir.VectorType(ir.FloatType(), UNITS))


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def _splat(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(vector(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, vector.count)(None))


def _kind(arguments: Any) -> Any:
    return _units if _units in arguments else _lanes


def _define(function: Any, arity: int, emit: Callable[..., Any], scalar: bool = False) -> None:
    """Teach numba a function of vectors, in which any scalar argument stands for copies of it."""
    is_operator = getattr(operator, function.__name__, None) is function

    def result_type(*arguments: Any) -> Any:
        kind = _kind(arguments)
        numeric = all(each == kind or isinstance(each, types.Number) for each in arguments)
        if numeric and (kind in arguments or not is_operator):
            return kind.element if scalar else kind
        return None

    # numba needs a typer whose signature it can inspect.
    typers: dict[int, Any] = {
        1: lambda a: result_type(a),
        2: lambda a, b: result_type(a, b),
        3: lambda a, b, c: result_type(a, b, c),
        4: lambda a, b, c, d: result_type(a, b, c, d),
    }
    type_callable(function)(lambda context: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        own = _kind(signature.args)
        vectors = [
            value
            if kind == own
            else _splat(builder, own.vector, context.cast(builder, value, kind, own.element))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    if is_operator and arity == 2:
        vector, number = _VectorType, types.Number
        for pair in ((vector, vector), (vector, number), (number, vector)):
            lower_builtin(function, *pair)(lower)
    else:
        lower_builtin(function, *[_VectorType if is_operator else types.Any] * arity)(lower)


def _emits(emit: Callable[..., Any], scalar: bool = False) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        _define(function, function.__code__.co_argcount, emit, scalar)
        return function

    return decorate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = vectors[0].type
        signature = ir.FunctionType(kind, [kind] * len(vectors))
        full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        return builder.call(builder.module.declare_intrinsic(full_name, (), signature), vectors)

    return emit


def _select(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


def _sum(builder: Any, vector: Any) -> Any:
    count = distance = vector.type.count
    while distance := distance // 2:
        swap = ir.VectorType(_INDEX, count)([index ^ distance for index in range(count)])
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


@_emits(_sum, scalar=True)
def total(values: Lanes) -> float:
    """The sum of the lanes, in the same order on every processor."""


def lane(values: Lanes, index: int) -> float:
    """One of the eight values."""


def load(row: NDArray[Any]) -> Lanes:
    """The first eight values of a contiguous float32 or float64 array."""


def load_units(row: NDArray[Any]) -> Units:
    """The first 32 values of a contiguous float32 array."""


def store(row: NDArray[Any], values: Lanes) -> None:
    """The reverse of `load` or `load_units`."""


type_callable(lane)(lambda context: lambda values, index: types.float64)
type_callable(load)(lambda context: lambda row: _lanes if row.layout == "C" else None)
type_callable(load_units)(lambda context: lambda row: _units if row.layout == "C" else None)
type_callable(store)(lambda context: lambda row, values: types.none if row.layout == "C" else None)


@lower_builtin(lane, _lanes, types.Integer)
def _lower_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


def _address(context: Any, builder: Any, kind: Any, row: Any, count: int) -> tuple[Any, Any]:
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    data = context.make_array(kind)(context, builder, row).data
    return builder.bitcast(data, vector.as_pointer()), vector


@lower_builtin(load, types.Array)
@lower_builtin(load_units, types.Array)
def _lower_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    wanted = signature.return_type.vector
    address, vector = _address(context, builder, signature.args[0], values[0], wanted.count)
    return builder.fpext(builder.load(address, align=4, typ=vector), wanted)


@lower_builtin(store, types.Array, _VectorType)
def _lower_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    count = values[1].type.count
    address, vector = _address(context, builder, signature.args[0], values[0], count)
    builder.store(builder.fptrunc(values[1], vector), address, align=4)
    return context.get_dummy_value()
