"""Rows of a table as records."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from stream_tpp.events.batch import Records


def offsets(first: int, count: int) -> pl.DataFrame:
    return pl.DataFrame({"offset": np.arange(first, first + count)})


def flat_columns(table: pl.DataFrame, prefix: str = "") -> Iterator[pl.Series]:
    """Every column, and the fields of structs as `a.b`."""
    for column in table.get_columns():
        yield column.alias(prefix + column.name)
        if column.dtype == pl.Struct:
            yield from flat_columns(column.struct.unnest(), f"{prefix}{column.name}.")


def holds_bytes(kind: object) -> bool:
    """Such a column cannot be written as JSON or CSV as it stands."""
    if isinstance(kind, pl.Struct):
        return any(holds_bytes(field.dtype) for field in kind.fields)
    return holds_bytes(kind.inner) if isinstance(kind, pl.List | pl.Array) else kind == pl.Binary


def table_records(table: pl.DataFrame, first: int, faults: pl.Series | None = None) -> Records:
    if pl.Object in table.dtypes:  # such as UUIDs, with which polars can do nothing
        table = table.with_columns(_as_text(each) for each in table if each.dtype == pl.Object)
    fields = {column.name: column for column in flat_columns(table)}
    printable = table.drop(name for name, kind in table.schema.items() if holds_bytes(kind))
    return Records(offsets(first, table.height), fields, printable.to_struct(), faults)


def _as_text(column: pl.Series) -> pl.Series:
    texts = [None if each is None else str(each) for each in column]
    return pl.Series(column.name, texts, pl.String)
