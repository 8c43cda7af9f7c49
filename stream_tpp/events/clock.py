"""What a stream's times count, and how one is held without losing a digit."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_tpp.events.durations import DAY, SECOND

Span = TypeVar("Span", float, NDArray[np.float64])


class Time(NamedTuple):
    """The sum of two floats, which holds both an int64 and a float64 exactly."""

    value: float
    rest: float

    @classmethod
    def of(cls, number: float | Fraction) -> "Time":
        value = float(number)
        return cls(value, float(Fraction(number) - Fraction(value)))

    def exact(self) -> Fraction:
        return Fraction(self.value) + Fraction(self.rest)


@dataclass(frozen=True)
class Clock:
    """Numbers stay in their own unit. Dates become nanoseconds since 1970, in UTC."""

    kind: Literal["number", "date", "datetime"]
    unit: int = 1  # in nanoseconds
    origin: int | None = 0  # in nanoseconds since 1970; None if the times are not on a calendar

    def to_seconds(self, span: Span) -> Span:
        return span * self.unit / SECOND

    def from_seconds(self, span: Span) -> Span:
        return span * SECOND / self.unit

    def converted(self, time: Time, source: "Clock") -> Time:
        """A time of another clock, on this one."""
        shift = (
            0 if None in (self.origin, source.origin) else (source.origin or 0) - (self.origin or 0)
        )
        return Time.of((time.exact() * source.unit + shift) / self.unit)

    def written(self, times: pl.Series) -> pl.Series:
        """Numbers as they came, dates in ISO 8601."""
        if self.kind == "number":
            return times
        moments = times.cast(pl.Datetime("ns"))
        if self.kind == "date" and (times % DAY == 0).all():
            return moments.dt.date().cast(pl.String)
        full = moments.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
        return full.str.strip_suffix("T00:00:00Z") if self.kind == "date" else full

    def show(self, time: Time) -> str | float:
        """One time, as results would write it."""
        exact = time.exact()
        if self.kind == "number":
            return int(exact) if exact.denominator == 1 else float(exact)
        return str(self.written(pl.Series([round(exact)]))[0])
