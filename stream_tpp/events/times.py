"""A column of times, however it is written, as exact numbers on one clock."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_tpp.errors import InputError
from stream_tpp.events.clock import Clock, Time
from stream_tpp.events.dates import DateReader, compact_format, format_hint, has_time_of_day
from stream_tpp.events.durations import DAY, NANOSECONDS, SECOND
from stream_tpp.events.options import EventOptions

# The least size at which a number is taken to count from 1970 in each unit.
_EPOCH_SIZES = {"ns": 1e17, "us": 1e14, "ms": 1e11, "s": 3e8}
_THIS_CENTURY = (1e9, 4e9)  # in seconds since 1970
_YEARS = (1900, 2100)
_CLOCK_TIME = re.compile(r"\d?\d:\d\d[\d:.]*")
_LARGEST = 1e100
_SAMPLE = 1000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Times(NamedTuple):
    native: pl.Series  # Int64 or Float64; null where unreadable
    values: NDArray[np.float64]
    rests: NDArray[np.float64]


class TimeReader:
    """Settles on a clock from the first times that it is shown, and keeps to it."""

    def __init__(self, options: EventOptions, usual: Clock | None = None) -> None:
        """`usual` is a loaded model's clock, whose unit stands where the numbers show none."""
        self.clock: Clock | None = None
        self.format = options.time_format
        self._options = options
        self._usual = usual
        self._dates = DateReader(options.timezone, self.format)
        self._other_units: list[tuple[float, float]] = []

    def settle(self, sample: pl.Series) -> None:
        """Leaves the clock unset if nothing in the sample is a time."""
        sample = sample.drop_nulls()
        sample = sample.gather_every(len(sample) // _SAMPLE + 1)
        options = self._options
        counted = options.time_unit or options.time_origin
        if isinstance(sample.dtype, pl.Duration):
            self.clock = Clock("number", 1, None)
            return
        numbers = _numbers(sample).native.drop_nulls()
        form, reader = self.format, DateReader(options.timezone, self.format)
        undecided = sample.clear() if len(numbers) > len(sample) / 2 and not form else sample
        dates = reader.read(_as_digits(undecided) if form else undecided).drop_nulls()
        mostly_numbers = len(numbers) > len(dates)
        if mostly_numbers and not (form or counted) and (form := _compact_format(numbers)):
            reader = DateReader(options.timezone, form)
            dates = reader.read(_as_digits(sample)).drop_nulls()
        if mostly_numbers and not form:
            self._settle_on_numbers(float(np.median(np.abs(numbers.to_numpy().astype(float)))))
        elif len(dates):
            self.format, self._dates = form, reader
            self.clock = Clock("date" if self._is_bare(sample, dates) else "datetime")

    def _is_bare(self, sample: pl.Series, dates: pl.Series) -> bool:
        if self.format or sample.dtype.is_temporal():
            return sample.dtype == pl.Date or not has_time_of_day(self.format or "%H")
        return bool((dates % DAY == 0).all()) and not sample.str.contains(":").any()

    def _settle_on_numbers(self, size: float) -> None:
        options, usual = self._options, self._usual
        evident = next((unit for unit, least in _EPOCH_SIZES.items() if size >= least), None)
        if options.time_origin:
            origin = read_date(options.time_origin, options.timezone, "--time-origin", local=True)
            self.clock = Clock("number", NANOSECONDS[options.time_unit or "s"], origin)
        elif options.time_unit:
            unit = NANOSECONDS[options.time_unit]
            on_calendar = size * unit >= _EPOCH_SIZES["s"] * SECOND and unit <= SECOND
            self.clock = Clock("number", unit, 0 if on_calendar else None)
        elif usual and usual.kind == "number" and (usual.origin != 0 or not evident):
            self.clock = usual
        elif evident:
            self.clock = Clock("number", NANOSECONDS[evident], 0)
        else:
            self.clock = Clock("number", SECOND, None)
        self.resume(self.clock, None)

    def resume(self, clock: Clock, form: str | None) -> None:
        """Keep to a clock and a date format that were settled before."""
        self.clock, self.format = clock, form
        self._dates = DateReader(self._options.timezone, form)
        if clock.kind == "number" and clock.origin == 0 and not self._options.time_origin:
            self._other_units = _other_units(clock)

    def read(self, column: pl.Series) -> Times:
        """A live stream's clock follows its first readable time, wherever batches are cut."""
        for part in (column.head(1), column):
            if self.clock is None:
                readable = _numbers(part).native.is_not_null()
                if not readable.all():
                    readable |= self._dates.read(part).is_not_null()
                self.settle(part.filter(readable).head(1))
        if self.clock is None or self.clock.kind != "number":
            return _split(self._dates.read(_as_digits(column) if self.format else column))
        times = _numbers(column, self.clock.unit)
        for low, high in self._other_units:
            if (foreign := (times.values >= low) & (times.values < high)).any():
                times = times._replace(native=times.native.set(pl.Series(foreign), None))
        return times

    def read_one(self, value: Any) -> Time:
        """The same as `read`, with a short way for what Python programs usually hold."""
        if self.clock is not None and self.clock.kind == "number":
            if isinstance(value, float) or type(value) is int:
                plain = abs(value) < 2**63
                for low, high in self._other_units:
                    plain = plain and not low <= value < high
                if plain:
                    rest = value - int(float(value)) if abs(value) > 2**53 else 0
                    return Time(float(value), float(rest))
        elif self.clock is not None and type(value) is datetime and self._is_plain(value):
            moment = value if value.tzinfo else value.replace(tzinfo=UTC)
            count = (moment - _EPOCH) // _MICROSECOND * 1000
            return Time(float(count), float(count - int(float(count))))
        column = column_of(value)
        times = self.read(column)
        if times.native.null_count():
            raise InputError(f"The event's time cannot be read: {self.complaints(column)[0]}.")
        return Time(float(times.values[0]), float(times.rests[0]))

    def _is_plain(self, moment: datetime) -> bool:
        return 1700 < moment.year < 2200 and bool(moment.tzinfo or self._options.timezone == "UTC")

    def complaints(self, column: pl.Series) -> list[str]:
        """Why `read` made nothing of each value."""
        texts = column.cast(pl.String).str.strip_chars()
        numeric = self.clock is not None and self.clock.kind == "number"
        near = _numbers(texts).native if numeric else DateReader("UTC", self.format).read(texts)
        return [
            f'"{text[:40]}" {self._fault(text, numeric, nearly)}' if text else "it is missing"
            for text, nearly in zip(texts, near.is_not_null(), strict=True)
        ]

    def _fault(self, text: str, numeric: bool, nearly: bool) -> str:
        if numeric:
            return (
                "is in another unit than the stream's times" if nearly else "is not a finite number"
            )
        if nearly:
            return f"was skipped or repeated by the clocks of {self._options.timezone}"
        if self.format:
            advice = "" if self._options.time_format else ". If times are numbers, give --time-unit"
            return f"does not fit the format {self.format}{advice}"
        if hint := format_hint(text):
            return f"may have its day or its month first. {hint}"
        if self.clock:
            return "is not a date from 1678 to 2261"
        if _CLOCK_TIME.fullmatch(text):
            return "is a time of day without a date. To join two fields, give --time twice"
        return (
            "is not a date from 1678 to 2261 or a finite number. "
            "For dates in another form, give --time-format"
        )


def locate(moment: Any, clock: Clock, timezone: str, setting: str) -> Time:
    """A time given as a setting, on the stream's clock: a date, or a number like the stream's."""
    column = column_of(moment)
    number = _numbers(column, clock.unit)
    if number.native.count() and clock.kind == "number":
        if clock.origin == 0 and clock.unit <= SECOND and _is_foreign(number.native, clock):
            raise InputError(
                f"{setting} {moment} is not in the unit of the stream's times, which count from "
                "1970. Give a number like theirs, or a date such as 2024-01-31."
            )
        return Time(float(number.values[0]), float(number.rests[0]))
    if number.native.count():
        reader = TimeReader(EventOptions(timezone=timezone))
        time = reader.read_one(moment)
        if reader.clock is None or reader.clock.origin is None:
            raise InputError(f"{setting} must be a date, as the stream's times are, not {moment}.")
        return clock.converted(time, reader.clock)
    instant = read_date(moment, timezone, setting, local=clock.kind != "date")
    if clock.origin is None:
        raise InputError(
            f"{setting} is a date, but the stream's times are plain numbers. "
            "Give a number, or say with --time-origin where they count from."
        )
    return clock.converted(Time.of(instant), Clock("datetime"))


def _is_foreign(number: pl.Series, clock: Clock) -> bool:
    """Whether one number is plainly a year, a date, or a count from 1970 in another unit."""
    spans = [_YEARS, *_other_units(clock)]
    return any(low <= number[0] < high for low, high in spans) or bool(_compact_format(number))


def _other_units(clock: Clock) -> list[tuple[float, float]]:
    """This century, in each epoch unit but the clock's."""
    units = [NANOSECONDS[name] for name in _EPOCH_SIZES if NANOSECONDS[name] != clock.unit]
    return [(_THIS_CENTURY[0] * SECOND / unit, _THIS_CENTURY[1] * SECOND / unit) for unit in units]


def read_date(moment: Any, timezone: str, setting: str, local: bool) -> int:
    """With `local`, a bare date means its midnight in the time zone."""
    column = column_of(moment)
    instant = DateReader(timezone).read(column)
    bare = column.dtype == pl.Date or (column.dtype == pl.String and ":" not in column[0])
    if local and bare:
        instant = DateReader(timezone).read(instant.cast(pl.Datetime("ns")))
    if instant[0] is None:
        raise InputError(
            f'{setting} must be a time such as 2024-01-31 or 2024-01-31T09:30Z, not "{moment}".'
        )
    return int(instant[0])


def column_of(value: Any) -> pl.Series:
    if isinstance(value, np.datetime64):
        return pl.Series(np.array([value], "datetime64[ns]"))
    if isinstance(value, np.timedelta64):
        return pl.Series(np.array([value], "timedelta64[ns]"))
    if isinstance(value, date) and type(value) not in (date, datetime):
        return pl.Series([value.isoformat()])  # pandas' Timestamp, with its nanoseconds
    if isinstance(value, date | timedelta) or value is None:
        return pl.Series([value])
    return pl.Series([str(value)])


def _as_digits(column: pl.Series) -> pl.Series:
    """19911220 may arrive as a float, where its column has gaps."""
    return column if column.dtype.is_temporal() else column.cast(pl.String).str.strip_suffix(".0")


def _compact_format(numbers: pl.Series) -> str | None:
    return compact_format(_as_digits(numbers))


def _split(whole: pl.Series) -> Times:
    numbers = whole.fill_null(0).to_numpy()
    values = numbers.astype(np.float64)
    with np.errstate(invalid="ignore"):
        return Times(whole, values, (numbers - values.astype(np.int64)).astype(np.float64))


def _numbers(column: pl.Series, unit: int = 1) -> Times:
    """A typed duration is counted in `unit` nanoseconds."""
    if isinstance(column.dtype, pl.Duration):
        counts = column.dt.total_nanoseconds()
        column = counts / unit if (counts % unit != 0).any() else counts // unit
    if column.dtype.is_integer():
        return _split(column.cast(pl.Int64, strict=False))
    whole = None
    if not column.dtype.is_float():
        column = column.cast(pl.String)
        whole = column.cast(pl.Int64, strict=False)
        if whole.null_count() == column.null_count():
            return _split(whole)
    numbers = column.cast(pl.Float64, strict=False)
    if whole is not None and numbers.null_count() > column.null_count():
        column = column.str.strip_chars()
        whole, numbers = (column.cast(kind, strict=False) for kind in (pl.Int64, pl.Float64))
    values = numbers.to_numpy()
    if not -_LARGEST < values.min(initial=0) <= values.max(initial=0) < _LARGEST:
        numbers = numbers.set(pl.Series(~(np.abs(values) < _LARGEST)), None)
    if whole is None or whole.count() == 0:
        return Times(numbers, values, np.zeros(len(values)))
    exact = _split(whole)
    return exact if whole.count() == numbers.count() else Times(numbers, values, exact.rests)
