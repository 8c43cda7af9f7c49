"""Dates, written or typed, as nanoseconds since 1970."""

import re

import polars as pl

from stream_tpp.errors import InputError

# Year first, so never ambiguous. No text fits two of them.
_WITH_ZONE = [
    f"{day}%H:%M{rest}%#z" for day in ("%FT", "%F ", "%Y/%m/%d ") for rest in (":%S%.f", "")
]
_WITHOUT_ZONE = [form.removesuffix("%#z") for form in _WITH_ZONE]
_BARE = ["%F", "%Y/%m/%d"]
# By their digits. Not 10: dates with an hour look like this century's seconds since 1970.
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S%.f", 17: "%Y%m%d%H%M%S%3f"}
_YEAR_FIRST = r"^\d{4}[-/]"
_COMPACT_DATE = (
    r"^(1[89]|2[01])\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
    r"(([01]\d|2[0-3])[0-5]\d([0-5]\d(\d{3}|\.\d+)?)?)?$"
)
_UNKNOWN_DATE = r"^(0|-1|-?9{4,})$"
_DAY_OR_MONTH_FIRST = re.compile(
    r"\d{1,2}([-/.])\d{1,2}\1(\d{4}|\d\d)( \d?\d:\d\d(:\d\d)?( [AP]M)?)?"
)
_TIME_OF_DAY = re.compile(r"%[-_0]?[HIklTRXrs+c]")
_LIMIT = 2**63 // 1000  # in microseconds: the years 1678 to 2261


def compact_format(texts: pl.Series) -> str | None:
    """The format of values like 19911220, which must not be taken for seconds."""
    dates = texts.filter(texts.str.contains(_COMPACT_DATE))
    if len(dates) <= (len(texts) - texts.str.contains(_UNKNOWN_DATE).sum()) / 2:
        return None
    return _COMPACT[min(dates.str.find(r"\.|$").mode())]


def has_time_of_day(form: str) -> bool:
    return bool(_TIME_OF_DAY.search(form))


def format_hint(text: str) -> str | None:
    """Advice for a date that could have either its day or its month first."""
    if not (match := _DAY_OR_MONTH_FIRST.fullmatch(text)):
        return None
    mark, year, clock, has_seconds, noon = match.groups()
    rest = mark + ("%Y" if len(year) == 4 else "%y")
    if clock:
        rest += (
            (" %I:%M" if noon else " %H:%M")
            + (":%S" if has_seconds else "")
            + (" %p" if noon else "")
        )
    return f"Try: --time-format '%d{mark}%m{rest}' or --time-format '%m{mark}%d{rest}'"


def _years_fit(texts: pl.Series, form: str) -> bool:
    """True only if it is plain, without parsing, that nanoseconds can hold every date."""
    return (
        form.startswith(("%F", "%Y")) and str(texts.min()) >= "1678" and str(texts.max()) < "2262"
    )


class DateReader:
    def __init__(self, timezone: str, form: str | None = None) -> None:
        self._timezone = "UTC" if form and "%s" in form else timezone
        # Python's way to write a fraction would here count nanoseconds, and .5 be five of them.
        form = form and form.replace(".%f", "%.f")
        self._forms = [form] if form else [*_WITH_ZONE, *_WITHOUT_ZONE, *_BARE]

    def read(self, values: pl.Series) -> pl.Series:
        """Null where a value is no date, or a local time that the clocks skipped or repeated."""
        if values.dtype.is_temporal():
            return self._from_typed(values)
        texts = values.cast(pl.String).str.strip_chars()
        moments = self._parsed(texts, self._forms[0])
        for form in self._forms[1:]:
            if moments.null_count() == texts.null_count():
                break
            unread = (moments.is_null() & texts.str.contains(_YEAR_FIRST)).arg_true()
            found = self._parsed(texts.gather(unread), form)
            moments.scatter(unread, found)
            if found.count() > len(texts) / 2:  # most likely the next batch's form too
                self._forms.sort(key=lambda each: each != form)
        return moments

    def _parsed(self, texts: pl.Series, form: str) -> pl.Series:
        try:
            if not has_time_of_day(form):
                return self._from_typed(texts.str.to_date(form, strict=False))
            moments = texts.str.to_datetime(form, time_unit="ns", strict=False, cache=False)
            if not _years_fit(texts, form):  # nanoseconds wrap around without a word
                coarse = texts.str.to_datetime(form, time_unit="us", strict=False, cache=False)
                moments = moments.set(self._from_typed(coarse).is_null(), None)
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f'--time-format "{form}" cannot be used: {cause}') from None
        return self._from_typed(moments)

    def _from_typed(self, values: pl.Series) -> pl.Series:
        if values.dtype == pl.Date:  # a bare date is never shifted
            values = values.cast(pl.Datetime("us"))
        elif not isinstance(values.dtype, pl.Datetime):
            return pl.Series(values.name, [None] * len(values), pl.Int64)
        elif values.dtype.time_zone is None and self._timezone != "UTC":
            values = values.dt.replace_time_zone(
                self._timezone, ambiguous="null", non_existent="null"
            )
        inside = values.dt.epoch("us").abs() < _LIMIT
        return (values if inside.all() else values.set(~inside, None)).dt.epoch("ns")
