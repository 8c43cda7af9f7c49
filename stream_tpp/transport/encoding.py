"""Records as JSON and as CSV."""

import io

import msgspec
import polars as pl

from stream_tpp.events.batch import JSON_VALUE
from stream_tpp.events.tables import holds_bytes

# What a spreadsheet would run as a formula, unless it is a plain number.
_FORMULA = r"^[=+\-@\t\r]"


def json_lines(frame: pl.DataFrame) -> bytes:
    if JSON_VALUE in frame.dtypes:
        return b"".join(each + b"\n" for each in json_messages(frame))
    buffer = io.BytesIO()
    _without_bytes(frame).write_ndjson(buffer)
    return buffer.getvalue()


def json_messages(frame: pl.DataFrame) -> list[bytes]:
    if not frame.height:
        return []
    copied = [column for column in frame.get_columns() if column.dtype == JSON_VALUE]
    own = _without_bytes(
        frame.select(each for each in frame if each.dtype != JSON_VALUE) if copied else frame
    )
    texts = own.to_struct().struct.json_encode()
    for column in copied:
        label = msgspec.json.encode(column.name).decode()
        values = column.struct.field("json").fill_null("null")  # held since before --keep was given
        texts = texts.str.strip_suffix("}") + f",{label}:" + values + "}"
    return texts.cast(pl.Binary).to_list()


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
