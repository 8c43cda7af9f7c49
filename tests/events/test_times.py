from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from stream_tpp.errors import InputError
from stream_tpp.events.clock import Clock, Time
from stream_tpp.events.durations import NANOSECONDS, seconds, written
from stream_tpp.events.options import EventOptions
from stream_tpp.events.times import TimeReader, locate
from tests.tables import decoded


def shown(times, **options):
    batch = decoded({"time": times}, **options)
    assert batch.rejected["reason"].to_list() == []
    return batch.clock.written(batch.events["time"]).to_list()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-01-31T09:30:15Z", "2024-01-31T09:30:15Z"),
        ("2024-01-31T09:30:15.123456789Z", "2024-01-31T09:30:15.123456789Z"),
        ("2024-01-31T09:30:15+05:30", "2024-01-31T04:00:15Z"),
        ("2024-01-31 09:30", "2024-01-31T09:30:00Z"),
        ("2017/12/01 15:15:00+00", "2017-12-01T15:15:00Z"),
        (" 2024-01-31 ", "2024-01-31"),
        ("1899/12/31", "1899-12-31"),
        ("19911220", "1991-12-20"),
        (19911220, "1991-12-20"),
        (19911220.0, "1991-12-20"),
        (20240131093015, "2024-01-31T09:30:15Z"),
        (202401310930, "2024-01-31T09:30:00Z"),
        ("20240131093015.25", "2024-01-31T09:30:15.250Z"),
        (20240131093015123, "2024-01-31T09:30:15.123Z"),
        (date(2024, 1, 31), "2024-01-31"),
        (datetime(2024, 1, 31, 9, 30), "2024-01-31T09:30:00Z"),
    ],
)
def test_dates_come_back_in_iso_8601(text, expected):
    assert shown([text]) == [expected]


def test_one_column_may_mix_forms():
    times = ["2024-01-31T09:30:00Z", "2024/02/01 10:00", "2024-02-02"]
    assert shown(times) == ["2024-01-31T09:30:00Z", "2024-02-01T10:00:00Z", "2024-02-02T00:00:00Z"]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_epoch_unit_is_told_by_size(unit):
    time = 1_700_000_000 * 10**9 // NANOSECONDS[unit] + 1
    batch = decoded({"time": [str(time)]})
    assert batch.clock == Clock("number", NANOSECONDS[unit], 0)
    assert batch.events["time"].to_list() == [time]


def test_small_numbers_are_seconds_off_the_calendar():
    assert decoded({"time": [1.5]}).clock == Clock("number", 10**9, None)


def test_a_stated_unit_overrides_the_look_of_a_date():
    assert decoded({"time": [19911220]}, time_unit="ms").clock == Clock("number", 10**6, None)


def test_an_origin_is_local_midnight():
    clock = decoded({"time": [5]}, time_origin="2012-06-21", timezone="America/New_York").clock
    assert clock.origin == datetime(2012, 6, 21, 4, tzinfo=UTC).timestamp() * 10**9


def test_nanoseconds_lose_no_digit():
    times = [1_700_000_000_000_000_001, 1_700_000_000_000_000_002]
    events = decoded({"time": times}).events
    assert [Time(*row).exact() for row in events["time value", "time rest"].rows()] == times


def test_a_zone_shifts_only_times_without_one():
    times = ["2024-01-15 12:00", "2024-07-15 12:00", "2024-07-15T12:00Z"]
    expected = ["2024-01-15T17:00:00Z", "2024-07-15T16:00:00Z", "2024-07-15T12:00:00Z"]
    assert shown(times, timezone="America/Toronto") == expected
    assert shown(["2024-01-15"], timezone="Asia/Tokyo") == ["2024-01-15"]


def test_a_format_settles_an_ambiguous_date():
    assert shown(["03/04/2024"], time_format="%d/%m/%Y") == ["2024-04-03"]
    assert shown(["03/04/2024 01:05 PM"], time_format="%m/%d/%Y %I:%M %p") == [
        "2024-03-04T13:05:00Z"
    ]


def test_date_and_time_fields_are_joined():
    batch = decoded({"d": ["2024-01-31"], "t": ["09:30:15"]}, time=("d", "t"))
    assert batch.clock.written(batch.events["time"]).to_list() == ["2024-01-31T09:30:15Z"]


@pytest.mark.parametrize(
    ("good", "bad", "complaint"),
    [
        ("1.5", "NaN", "not a finite number"),
        ("1.5", "inf", "not a finite number"),
        ("1.5", "1e300", "not a finite number"),
        ("1.5", "", "missing"),
        ("1.5", None, "missing"),
        ("1700000000", "1700000000000", "another unit"),
        ("1700000000000", "1700000000", "another unit"),
        ("2024-01-31", "2024-02-30", "not a date"),
        ("2024-01-31", "9999-12-31", "not a date"),
        ("2024-01-31 10:00", "9999-12-31 23:59:59", "not a date"),
        ("2024-01-31 10:00", "0001-01-01T00:00:00Z", "not a date"),
        ("2024-01-31", "03/04/2024", "--time-format '%d/%m/%Y'"),
        ("2024-01-31 10:00", "2024-03-10 02:30", "skipped or repeated"),
        ("2024-01-31 10:00", "2024-11-03 01:30", "skipped or repeated"),
        ("19911220", "19911320", "does not fit the format"),
    ],
)
def test_a_bad_time_is_rejected_alone(good, bad, complaint):
    batch = decoded({"time": [good, bad, good]}, timezone="America/Toronto")
    assert batch.events["offset"].to_list() == [0, 2]
    ((offset, reason, _),) = batch.rejected.rows()
    assert offset == 1
    assert reason.startswith("bad_time: ")
    assert complaint in reason


@pytest.mark.parametrize(
    "value", [12.5, 1_700_000_000_000_000_001, -(2**60) - 1, datetime(2024, 1, 31, 9, 30, 0, 7)]
)
def test_one_time_is_read_as_in_a_column(value):
    reader = TimeReader(EventOptions())
    times = reader.read(pl.Series([value]))
    assert reader.read_one(value) == (times.values[0], times.rests[0])


@pytest.mark.parametrize(
    ("duration", "span"),
    [("500ms", 0.5), ("2", 2), ("1.5 h", 5400), ("1y", 31_557_600), (timedelta(days=1), 86_400)],
)
def test_durations(duration, span):
    assert seconds(duration, "x") == span
    assert seconds(written(span), "x") == span


@pytest.mark.parametrize("duration", ["", "-1s", "5m", "soon", "1e999s", float("nan")])
def test_a_bad_duration_names_its_setting(duration):
    with pytest.raises(InputError, match="--horizon must be a duration"):
        seconds(duration, "--horizon")


def test_a_year_out_of_range_does_not_wrap_around_in_any_format():
    batch = decoded({"time": ["31/12/2024 10:00", "31/12/9999 10:00"]}, time_format="%d/%m/%Y %R")
    assert batch.rejected["offset"].to_list() == [1]


def test_typed_durations_are_times():
    batch = decoded({"time": [timedelta(seconds=2), None]})
    assert batch.clock.to_seconds(batch.events["time"][0]) == 2
    assert batch.rejected["reason"].to_list() == ["bad_time: it is missing"]


@pytest.mark.parametrize(
    "times",
    [
        ["19911220", "19911221", "0", "0", "99999999", "-1"],
        ["19911220", "19911221", "19911200"],
        ["1991-12-20", "1991-12-21", "19911222"],
    ],
)
def test_a_few_odd_values_do_not_choose_the_clock(times):
    reader = TimeReader(EventOptions())
    reader.settle(pl.Series(times))
    read = reader.read(pl.Series(times)).native.drop_nulls()
    assert reader.clock.written(read).to_list() == ["1991-12-20", "1991-12-21"]


@pytest.mark.parametrize(
    ("text", "form", "expected"),
    [
        ("31/01/2024 09:30:15.25", "%d/%m/%Y %H:%M:%S.%f", "2024-01-31T14:30:15.250Z"),
        ("2024-01-31 09:30:15,250", "%F %T,%3f", "2024-01-31T14:30:15.250Z"),
        ("2024-01-31 09:30:15 EST", "%F %T %Z", "2024-01-31T14:30:15Z"),
        ("1706711415", "%s", "2024-01-31T14:30:15Z"),
    ],
)
def test_formats_mean_what_they_do_in_python(text, form, expected):
    assert shown([text], time_format=form, timezone="America/Toronto") == [expected]


@pytest.mark.parametrize(("form", "advice"), [("%F %T,%f", "%3f"), ("%F %T %Z", "--timezone")])
def test_a_format_that_would_misread_is_refused(form, advice):
    with pytest.raises(InputError, match=advice):
        EventOptions(time_format=form)


@pytest.mark.parametrize("span", [timedelta(seconds=2.5), np.timedelta64(2500, "ms")])
def test_a_typed_duration_is_counted_in_the_unit_of_the_clock(span):
    reader = TimeReader(EventOptions(time_unit="ms"))
    reader.read_one(1000)
    assert reader.read_one(span) == locate(span, reader.clock, "UTC", "at") == (2500, 0)
