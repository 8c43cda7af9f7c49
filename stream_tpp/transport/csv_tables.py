"""CSV as tables of text. A broken row is set aside, and its neighbours are read as they stand."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from stream_tpp.errors import InputError
from stream_tpp.events.batch import SURPLUS, Cause, reasons_at
from stream_tpp.events.messages import LONGEST_MESSAGE

_LONGEST_ROW = 100  # lines; a quote that stays open longer was never meant to be one
_OTHER_SEPARATOR = re.compile(r"[;\t|]")
_UNCLOSED = Cause.MALFORMED.because("a quote is not closed")
_TOO_LONG = Cause.OVER_LIMIT.because(f"the line exceeds {LONGEST_MESSAGE:,} bytes")


class Rows(NamedTuple):
    table: pl.DataFrame
    faults: pl.Series | None


class CsvReader:
    def __init__(self, blocks: Iterable[bytes], source: str, columns: str | None) -> None:
        self._blocks = iter(blocks)
        self._unread = b""  # the start of a row that goes on in the next block
        names = columns.split(",") if columns else self._header(source)
        self.names: list[str] = []
        for name in (name.strip() for name in names):
            self.names.append(f"{name}.{len(self.names) + 1}" if name in self.names else name)
        self._schema = dict.fromkeys([*self.names, SURPLUS], pl.String)

    def _header(self, source: str) -> list[str]:
        block = next((block.lstrip() for block in self._blocks if block.strip()), None)
        if block is None:
            raise InputError(f"{source} is empty.")
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InputError(f"{source} is UTF-16 text. Save it as UTF-8.")
        lines = io.BytesIO(block)
        try:
            names = next(csv.reader(line.decode(errors="replace") for line in lines))
        except csv.Error as error:
            raise InputError(f"{source} does not start with a CSV header: {error}") from None
        if len(names) == 1 and (separator := _OTHER_SEPARATOR.search(names[0].strip())):
            raise InputError(
                f"{source} has {separator[0]!r} between its columns. Save it with commas."
            )
        self._unread = lines.read()
        return names

    def __iter__(self) -> Iterator[Rows]:
        for block in self._blocks:
            if block:
                yield self._rows(self._unread + block, last=False)
        yield self._rows(self._unread, last=True)

    def _rows(self, block: bytes, last: bool) -> Rows:
        self._unread = b""
        table = None if _has_overlong_line(block) else self._one_row_a_line(block)
        broken: dict[int, str] = {}
        if table is None:
            table, broken = self._row_by_row(block, last)
        faults = None
        if table[SURPLUS].count():
            surplus = Cause.MALFORMED.because(f"the row has more than {len(self.names)} fields")
            faults = reasons_at(table[SURPLUS].is_not_null().arg_true(), surplus, table.height)
            faults.scatter(list(broken), pl.Series(list(broken.values()), dtype=pl.String))
        if table[self.names[0]].null_count():
            filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            table, faults = table.filter(filled), None if faults is None else faults.filter(filled)
        return Rows(table, faults)

    def _one_row_a_line(self, block: bytes) -> pl.DataFrame | None:
        try:
            table = pl.read_csv(
                block,
                has_header=False,
                schema=self._schema,
                encoding="utf8-lossy",
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
            )
        except pl.exceptions.PolarsError:
            return None
        whole = table.height == block.count(b"\n") and (
            b'"' not in block or block.count(b'"') % 2 == 0
        )
        return table if whole else None

    def _row_by_row(self, block: bytes, last: bool) -> tuple[pl.DataFrame, dict[int, str]]:
        """For quoted line breaks, stray quotes or overlong lines. Says why rows broke."""
        lines = block.split(b"\n")[:-1]
        width, position = len(self._schema), 0
        rows: list[list[str | None]] = []
        broken = {}
        while position < len(lines):
            span = range(position, min(position + _LONGEST_ROW, len(lines)))
            reader = csv.reader(
                (lines[n].decode(errors="replace") + "\n" for n in span), strict=True
            )
            try:
                if overlong := len(lines[position]) > LONGEST_MESSAGE:
                    raise csv.Error
                cells = next(reader)
                position += reader.line_num
            except csv.Error:
                if not (last or overlong) and position + reader.line_num == len(lines):
                    self._unread = b"\n".join(lines[position:]) + b"\n"
                    break
                cells = [""] * (width - 1) + [lines[position].decode(errors="replace")]
                broken[len(rows)] = _TOO_LONG if overlong else _UNCLOSED
                position += 1
            rows.append([cell or None for cell in (cells + [""] * width)[:width]])
        return pl.DataFrame(rows, schema=self._schema, orient="row"), broken


def _has_overlong_line(block: bytes) -> bool:
    """Such a line may have lost its middle on the way here."""
    start = 0
    while len(block) - start > LONGEST_MESSAGE:
        start = block.rfind(b"\n", start, start + LONGEST_MESSAGE + 1) + 1
        if not start:
            return True
    return False
