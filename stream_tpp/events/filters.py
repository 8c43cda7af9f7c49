"""`--where`: which records are events at all."""

import functools
import re
from dataclasses import dataclass

import polars as pl

from stream_tpp.errors import InputError
from stream_tpp.events.dates import DateReader

_TEST = re.compile(r"\s*(.+?)\s*(!=|>=|<=|==|=|>|<)\s*(.*?)\s*")
_MISTAKEN = re.compile(r"(?i)^[<>=]\s*[-.\d]|(\s(and|or)\s|&&|\|\|)[^,]*[<>=]")
_NO_BOUND = re.compile(r"^$|^[<>=]|,")
_ORDERINGS = {">=": pl.Expr.ge, "<=": pl.Expr.le, ">": pl.Expr.gt, "<": pl.Expr.lt}


@dataclass(frozen=True)
class Filter:
    field: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Filter":
        if not (match := _TEST.fullmatch(text)):
            raise InputError(
                f'--where "{text}" is not a test. Write FIELD=a,b or FIELD!=a,b or FIELD>=1 or '
                "FIELD<=1, in quotes."
            )
        field, operator, value = match.groups()
        if _MISTAKEN.search(value) or (operator in _ORDERINGS and _NO_BOUND.search(value)):
            raise InputError(
                f'--where "{text}" is not one test. The operators are = != >= <= > <, and the '
                "last four take one value. For two tests, repeat --where."
            )
        return cls(field, operator, value)

    def passes(self, column: pl.Series) -> pl.Series:
        """Values compare as numbers where both sides are numbers, and otherwise as text.

        A bound that is a date is compared with dates, in whichever way each is written.
        """
        text = pl.first().cast(pl.String).str.strip_chars().fill_null("")
        number = text.cast(pl.Float64, strict=False).fill_nan(None)
        if compare := _ORDERINGS.get(self.operator):
            value = _unquoted(self.value)
            if (bound := _number(value)) is not None:
                test = compare(number, bound)
            elif (moment := _moment(value)) is not None:
                test = compare(pl.lit(_moments(column)), moment)
            else:
                test = compare(text, pl.lit(value)) & (text != "")
        else:
            wanted = [_unquoted(value) for value in self.value.split(",")]
            # Longer numbers are ids, which a float would confuse with their neighbours.
            numbers = [n for n in map(_number, wanted) if n is not None and abs(n) < 2**53]
            test = text.is_in(wanted)
            if numbers:
                test |= number.is_in(numbers).fill_null(False)
            if self.operator == "!=":
                test = ~test
        return column.to_frame().select(test.fill_null(False)).to_series()


def _number(text: str) -> float | None:
    number: float | None = pl.Series([text]).cast(pl.Float64, strict=False).fill_nan(None)[0]
    return number


def _unquoted(value: str) -> str:
    value = value.strip()
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value


@functools.cache
def _moment(text: str) -> int | None:
    moment: int | None = DateReader("UTC").read(pl.Series([text]))[0]
    return moment


def _moments(column: pl.Series) -> pl.Series:
    moments = DateReader("UTC").read(column)
    if not moments.null_count():
        return moments
    digits = column.cast(pl.String).str.strip_suffix(".0")
    return moments.fill_null(DateReader("UTC", "%Y%m%d").read(digits))
