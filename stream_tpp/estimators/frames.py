"""pandas, polars and dicts of arrays, to polars and back. Needs neither pandas nor pyarrow."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from stream_tpp.errors import InputError


def column_names(frame: Any) -> list[str]:
    if isinstance(frame, pl.LazyFrame) or not (
        isinstance(frame, Mapping) or hasattr(frame, "columns")
    ):
        raise InputError(
            "Events must be a pandas or polars frame or a dict of arrays, "
            f"not {type(frame).__name__}."
        )
    return [str(name) for name in (frame if isinstance(frame, Mapping) else frame.columns)]


def to_polars(frame: Any, names: Iterable[str]) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    given = {name: frame[name] for name in names if name in frame}
    for name, values in given.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f'"{name}" is one value, not a column. For one event, use learn_one.')
    columns = {name: _series(values) for name, values in given.items()}
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise InputError(f"The columns differ in length: {lengths}.")
    return pl.DataFrame(columns)


def like(results: pl.DataFrame, frame: Any) -> Any:
    """The results in the events' kind of frame. Outside polars, null is NaN or None."""
    if isinstance(frame, pl.DataFrame):
        return results
    columns = {column.name: _array(column) for column in results.get_columns()}
    if isinstance(frame, Mapping):
        return columns
    index = frame.index if len(frame) == results.height else None
    return sys.modules["pandas"].DataFrame(columns, index=index)


def _array(column: pl.Series) -> Any:
    if column.null_count() == len(column) and column.dtype == pl.String:
        return np.full(len(column), None)
    return column.to_numpy(writable=True)


def _series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "to_numpy"):
        if getattr(values.dtype, "tz", None):
            return _series(getattr(values, "dt", values).tz_convert(None)).dt.replace_time_zone(
                "UTC"
            )
        plain = isinstance(values.dtype, np.dtype) and values.dtype != object
        values = values.to_numpy() if plain else values.to_numpy(object, na_value=None)
    if isinstance(values, np.ndarray) and values.dtype.kind in "Mm":
        supported = (
            np.datetime_data(values.dtype)[0] in ("ms", "us", "ns") or values.dtype == "M8[D]"
        )
        return pl.Series(values if supported else values.astype(f"{values.dtype.kind}8[us]"))
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(values)
    return pl.Series(list(values), strict=False)
