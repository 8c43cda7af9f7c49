"""Records as JSON and as CSV."""

import io

import msgspec
import polars as pl

from stream_tpp.events.batch import JSON_VALUE
from stream_tpp.events.tables import holds_bytes

# What a spreadsheet would run as a formula, unless it is a plain number.
_FORMULA = r"^[=+\-@\t\r]"


def json_lines(frame: pl.DataFrame) -> bytes:
    frame = _without_bytes(frame)
    copied = [name for name, kind in frame.schema.items() if kind == JSON_VALUE]
    if not copied:
        buffer = io.BytesIO()
        frame.write_ndjson(buffer)
        return buffer.getvalue()
    parts = [pl.struct(pl.all().exclude(copied)).struct.json_encode().str.strip_suffix("}")]
    for name in copied:
        label = pl.DataFrame({name: [0]}).write_ndjson()[1:-3]
        parts += [pl.lit(f",{label}"), pl.nth(frame.get_column_index(name)).struct.field("json")]
    return str(frame.select(pl.concat_str(*parts, pl.lit("}\n")).str.join("")).item()).encode()


def json_messages(frame: pl.DataFrame) -> list[bytes]:
    return json_lines(frame).split(b"\n")[:-1]


def with_plain_copies(frame: pl.DataFrame) -> pl.DataFrame:
    """Outside JSON a column has one type, so fields copied from JSON become text."""
    copied = (column for column in frame.get_columns() if column.dtype == JSON_VALUE)
    return frame.with_columns(column.struct.field("text").alias(column.name) for column in copied)


def csv_rows(frame: pl.DataFrame, header: bool) -> bytes:
    frame = _without_bytes(with_plain_copies(frame))
    columns = [_inert(_flat(column)) for column in frame.get_columns()]
    names = _inert(pl.Series(frame.columns))
    buffer = io.BytesIO()
    pl.DataFrame(dict(zip(names, columns, strict=True))).write_csv(buffer, include_header=header)
    return buffer.getvalue()


def _without_bytes(frame: pl.DataFrame) -> pl.DataFrame:
    """Bytes that were copied from Parquet become base64."""
    for name, kind in frame.schema.items():
        if holds_bytes(kind):
            values = msgspec.to_builtins(frame[name].to_list())
            frame = frame.with_columns(pl.Series(name, values, strict=False))
    return frame


def _flat(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        return column.cast(pl.String)
    if isinstance(column.dtype, pl.Duration):
        return column.dt.to_string("iso")
    if not column.dtype.is_nested():
        return column
    return column.to_frame("v").to_struct().struct.json_encode().str.slice(5).str.strip_suffix("}")


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String or not (risky := column.str.contains(_FORMULA)).any():
        return column
    risky &= column.cast(pl.Float64, strict=False).is_finite().fill_null(False).not_()
    return pl.select(pl.when(risky).then("'" + column).otherwise(column)).to_series()
