"""`--where`: which records are events at all."""

import re
from dataclasses import dataclass

import polars as pl

from stream_tpp.errors import InputError

_TEST = re.compile(r"\s*(.+?)\s*(!=|>=|<=|==|=|>|<)\s*(.*?)\s*")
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
        return cls(*match.groups())

    def passes(self, column: pl.Series) -> pl.Series:
        """Values compare as numbers where both sides are numbers, and otherwise as text."""
        text = pl.first().cast(pl.String).str.strip_chars().fill_null("")
        number = text.cast(pl.Float64, strict=False).fill_nan(None)
        if compare := _ORDERINGS.get(self.operator):
            bound = _number(self.value)
            test = (
                compare(text, pl.lit(self.value)) & (text != "")
                if bound is None
                else compare(number, bound)
            )
        else:
            wanted = [value.strip() for value in self.value.split(",")]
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
