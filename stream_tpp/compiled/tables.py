"""State is a NamedTuple of arrays that declare their axes, so growing and saving are written once.

    class Counts(NamedTuple):
        seen: Annotated[Array, Table(np.int64, "keys", "marks")]

An axis is a fixed length or one of `Sizes`. A field may also be another such NamedTuple.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_type_hints

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array
State = TypeVar("State", bound=tuple[Any, ...])

_CACHE_LINE = 64


class Sizes(NamedTuple):
    keys: int
    marks: int
    profiles: int


class Table:
    def __init__(self, dtype: DTypeLike, *axes: str | int, saved: bool = True) -> None:
        self.dtype = np.dtype(dtype)
        self.axes = axes
        self.saved = saved

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(getattr(sizes, axis) if isinstance(axis, str) else axis for axis in self.axes)

    def zeros(self, sizes: Sizes) -> Array:
        """Aligned, so that no row of lanes straddles two cache lines."""
        shape = self.shape(sizes)
        length = math.prod(shape) * self.dtype.itemsize
        memory = np.zeros(length + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        return memory[start : start + length].view(self.dtype).reshape(shape)


class Row:
    """One record, with its fields as attributes, as kernels have them. NumPy's own is slow."""

    __slots__ = ("_record",)
    _record: Record

    def __init__(self, table: Array, index: int) -> None:
        object.__setattr__(self, "_record", table[index])

    def __getattr__(self, name: str) -> Any:
        return self._record[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self._record[name] = value

    __getitem__, __setitem__ = __getattr__, __setattr__


def record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


@functools.cache
def _tables(kind: type) -> dict[str, Table | None]:
    hints = get_type_hints(kind, include_extras=True)
    return {name: getattr(hint, "__metadata__", [None])[0] for name, hint in hints.items()}


def allocate(kind: Any, sizes: Sizes, **parts: Any) -> Any:
    """Zeroed state. Nested states are given as `parts`."""
    tables = _tables(kind).items()
    return kind(*(table.zeros(sizes) if table else parts[name] for name, table in tables))


def walk(state: tuple[Any, ...], prefix: str = "") -> Iterator[tuple[str, Table, Array]]:
    """Every array, with its dotted name."""
    for (name, table), value in zip(_tables(type(state)).items(), state, strict=True):
        if table:
            yield prefix + name, table, value
        else:
            yield from walk(value, f"{prefix}{name}.")


def class_names(state: tuple[Any, ...]) -> Iterator[str]:
    """Of a state and those nested in it. Kernels are compiled once for each such list."""
    yield type(state).__name__
    for part in state:
        if isinstance(part, tuple):
            yield from class_names(part)


def corner(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(length) for length in shape)


def _rebuilt(state: State, change: Any) -> State:
    tables = _tables(type(state)).values()
    parts = zip(tables, state, strict=True)
    return type(state)(*(change(t, value) if t else _rebuilt(value, change) for t, value in parts))


def grown(state: State, sizes: Sizes) -> State:
    """The same state with more room. Arrays that need none are shared, not copied."""

    def grow(table: Table, array: Array) -> Array:
        if table.shape(sizes) == array.shape:
            return array
        larger = table.zeros(sizes)
        larger[corner(array.shape)] = array
        return larger

    return _rebuilt(state, grow)


def extract(state: State, **rows: Any) -> State:
    """A copy that holds only some rows of each named leading axis, such as `keys=[7]`."""

    def copy(table: Table, array: Array) -> Array:
        chosen = rows.get(str(table.axes[0]))
        return array.copy() if chosen is None else array[chosen]

    return _rebuilt(state, copy)
