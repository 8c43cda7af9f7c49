"""JSON messages as records. Each is parsed alone, so a bad one cannot shift its neighbours."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import msgspec
import numpy as np
import polars as pl

from stream_tpp.errors import InputError
from stream_tpp.events.batch import JSON_VALUE, Cause, Records, reasons_at
from stream_tpp.events.decoder import Decoder
from stream_tpp.events.tables import offsets

Message = bytes | None
LONGEST_MESSAGE = 400_000  # bytes; so that a result with copied fields fits a Kafka record
DEEPEST = 256

_NESTING = bytes(1 if byte in b"[{" else 255 if byte in b"]}" else 0 for byte in range(256))
_parse = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder().encode


def message_records(
    messages: Sequence[Message], position: pl.DataFrame, decoder: Decoder
) -> Records:
    parser = _parser(*decoder.wanted_fields)
    objects, faults = _parsed(messages, parser.parse)
    values = {name: parser.column(objects, name) for name in decoder.wanted_fields}
    fields = {name: _column(column, name == decoder.bare_time) for name, column in values.items()}
    copies = {name: _json_values(values[name], fields[name]) for name in decoder.options.keep}
    if copies:  # numbers can grow as they are written anew
        sizes: Any = sum(each.struct.field("json").str.len_bytes() for each in copies.values())
        if (excess := sizes > LONGEST_MESSAGE).any():
            reason = Cause.OVER_LIMIT.because(f"the kept fields exceed {LONGEST_MESSAGE:,} bytes")
            found = reasons_at(excess.arg_true(), reason, len(messages))
            faults = found if faults is None else faults.fill_null(found)
    return Records(position, fields, pl.Series(messages, dtype=pl.Binary), faults, copies)


def field_names(messages: Sequence[Message]) -> list[str]:
    """Every field that any of the messages has, nested ones as `a.b`."""

    def names(parent: dict[str, Any], prefix: str) -> Iterator[str]:
        for name, value in parent.items():
            yield prefix + name
            if isinstance(value, dict):
                yield from names(value, f"{prefix}{name}.")

    return list(
        dict.fromkeys(name for each in _parsed(messages, _parse)[0] for name in names(each, ""))
    )


def refuse_messages(messages: Sequence[Message], decoder: Decoder, source: str) -> NoReturn:
    """Say why none of these messages is an event."""
    if fields := field_names(messages):
        decoder.require_fields(fields, source, "field")
    batch = decoder.decode(message_records(messages, offsets(0, len(messages)), decoder))
    raise InputError(
        f"{source} has no record that is an event. The first: {batch.rejected['reason'][0]}"
    )


class _Parser:
    """Skips all but the wanted fields, and makes structs, which cost half of what dicts do."""

    def __init__(self, *fields: str) -> None:
        names = dict.fromkeys([*fields, *(each.partition(".")[0] for each in fields)])
        self._slots = slots = {name: f"field{number}" for number, name in enumerate(names)}
        layout = [(slot, Any, None) for slot in slots.values()]
        self.parse: Callable[[bytes], Any]
        if any(_encode(name) != f'"{name}"'.encode() for name in names):  # msgspec refuses these
            plain = msgspec.defstruct("Wanted", layout)
            self.parse = lambda message: plain(*map(_parse(message).get, names))
        else:
            rename = {slot: name for name, slot in slots.items()}
            wanted = msgspec.defstruct("Wanted", layout, rename=rename, gc=False)
            self.parse = msgspec.json.Decoder(wanted).decode

    def column(self, objects: list[Any], name: str) -> list[Any]:
        values = list(map(operator.attrgetter(self._slots[name]), objects))
        head, dot, rest = name.partition(".")
        if not dot:
            return values
        return [
            field_of(parent, rest) if value is None and isinstance(parent, dict) else value
            for value, parent in zip(values, self.column(objects, head), strict=True)
        ]


_parser = functools.cache(_Parser)


def _parsed(
    messages: Sequence[Message], parse: Callable[[bytes], Any]
) -> tuple[list[Any], pl.Series | None]:
    objects: list[Any] = []
    faults: dict[int, str] = {}
    remaining: Iterator[Any] = iter(messages)
    if max(map(len, filter(None, messages)), default=0) > 2 * DEEPEST:
        remaining = (None if each and _excess(each) else each for each in messages)
    while len(objects) < len(messages):
        try:
            objects.extend(map(parse, remaining))  # keeps what it parsed before a failure
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError) as error:
            faults[len(objects)] = _fault(messages[len(objects)], error)
            objects.append(parse(b"{}"))
    if not faults:
        return objects, None
    return objects, reasons_at(list(faults), list(faults.values()), len(messages))


def _excess(message: bytes) -> str | None:
    if len(message) > LONGEST_MESSAGE:
        return f"the message exceeds {LONGEST_MESSAGE:,} bytes"
    if message.count(b"[") + message.count(b"{") > DEEPEST:
        # Without escapes, every second piece between quotes is outside the strings.
        pieces = message.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')
        steps = np.frombuffer(b"".join(pieces[::2]).translate(_NESTING), np.int8)
        if steps.cumsum().max(initial=0) > DEEPEST:
            return f"the JSON is nested more than {DEEPEST} deep"
    return None


def _fault(message: Message, error: Exception) -> str:
    if message is None:
        return Cause.MALFORMED.because("the message is a tombstone")
    if excess := _excess(message):
        return Cause.OVER_LIMIT.because(excess)
    if not message.strip():
        return Cause.MALFORMED.because("the message is empty")
    try:
        message.decode()
    except UnicodeDecodeError:
        return Cause.MALFORMED.because("the text is not UTF-8")
    return Cause.MALFORMED.because(f"not one JSON object ({error})")


def field_of(parent: dict[str, Any], name: str) -> Any:
    """`a.b` reaches into `a`, unless there is a field of that very name."""
    if name in parent:
        return parent[name]
    head, _, rest = name.partition(".")
    child = parent.get(head)
    return field_of(child, rest) if isinstance(child, dict) else None


def _column(values: list[Any], is_time: bool) -> pl.Series:
    """As text, so that a value's meaning does not depend on the others in its batch."""
    kinds = set(map(type, values)) - {type(None)}
    if is_time and kinds == {float}:  # their text would only be read back
        return pl.Series(values, dtype=pl.Float64)
    if kinds <= {str}:
        return pl.Series(values, dtype=pl.String)
    if kinds <= {int, float}:
        listed = _encode(values).decode()[1:-1]
        texts: pl.Series = pl.Series([listed]).str.split(",")[0]
        return texts.set(texts == "null", None)
    written = [
        each if each is None or isinstance(each, str) else _encode(each).decode() for each in values
    ]
    return pl.Series(written, dtype=pl.String)


def _json_values(values: list[Any], texts: pl.Series) -> pl.Series:
    encoded = pl.Series([_encode(each) for each in values], dtype=pl.Binary).cast(pl.String)
    return pl.DataFrame({"text": texts, "json": encoded}).to_struct().cast(JSON_VALUE)
