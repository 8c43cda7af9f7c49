from uuid import UUID

import pandas as pd
import polars as pl
import pytest

from stream_tpp.errors import InputError
from stream_tpp.events import duplicates
from stream_tpp.events.decoder import label_of
from stream_tpp.events.duplicates import RecentIds
from tests.tables import decoded

ORDERS = {
    "time": [0, 1, 2, 3, 4],
    "status": ["OPEN", "CANCELLED", None, " OPEN ", "DONE"],
    "size": ["10", "9", "10.0", "", "abc"],
    "laid": ["2010/01/05 00:00:00+00", "2010/07/05 00:00:00+00", "20100105", "20100705", "soon"],
    "serial": [str(2**53 + n) for n in range(5)],
}


@pytest.mark.parametrize(
    ("tests", "kept"),
    [
        (["status=OPEN"], [0, 3]),
        (["status = OPEN, DONE"], [0, 3, 4]),
        (["status!=CANCELLED"], [0, 2, 3, 4]),
        (["status!='CANCELLED'"], [0, 2, 3, 4]),
        (["status=OPEN,cut and capped"], [0, 3]),
        (["laid>=2010-06-01"], [1, 3]),
        (["laid<'2010-06-01'"], [0, 2]),
        (["status="], [2]),
        (["status<=DONE"], [1, 4]),
        (["size=10"], [0, 2]),
        (["size>=10"], [0, 2]),
        (["size<=9"], [1]),
        (["size>9", "status=OPEN"], [0]),
        ([f"serial={2**53 + 1}"], [1]),
    ],
)
def test_filters(tests, kept):
    batch = decoded(ORDERS, where=tuple(tests))
    assert batch.events["offset"].to_list() == kept
    assert (batch.filtered, batch.rejected.height) == (5 - len(kept), 0)


def test_a_filtered_record_is_not_judged_and_does_not_choose_the_clock():
    batch = decoded({"time": ["2024-01-01", "?", "5"], "ok": [0, 0, 1]}, where=("ok=1",))
    assert (batch.events["time"].to_list(), batch.filtered, batch.rejected.height) == ([5], 2, 0)


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ([9, 10, 19.5, 20], {"since": "10", "until": "20"}),
        (
            ["2023-12-31", "2024-01-01", "2024-01-31", "2024-02-01"],
            {"since": "2024-01-01", "until": "2024-02-01", "timezone": "America/Toronto"},
        ),
        (
            ["2024-01-01T04:59Z", "2024-01-01T05:00Z", "2024-01-02T04:59Z", "2024-01-02T05:00Z"],
            {"since": "2024-01-01", "until": "2024-01-02", "timezone": "America/Toronto"},
        ),
        (
            [1_704_067_200_000_000_000 + n for n in (-1, 0, 1, 2)],
            {"since": "2024-01-01", "until": "1704067200000000002"},
        ),
    ],
)
def test_the_window_includes_its_start_and_not_its_end(times, options):
    batch = decoded({"time": list(map(str, times))}, **options)
    assert (batch.events["offset"].to_list(), batch.filtered) == ([1, 2], 2)


def test_a_window_does_not_hide_a_bad_time():
    batch = decoded({"time": ["15", "?"]}, since="10")
    assert (batch.rejected["offset"].to_list(), batch.filtered) == ([1], 0)


@pytest.mark.parametrize(
    ("time", "options", "message"),
    [
        (5, {"since": "9", "until": "3"}, "is not before"),
        (5, {"since": "2024-01-01"}, "--time-origin"),
        ("2024-01-01", {"until": "5"}, "--until must be a date"),
        ("2024-01-01", {"until": "later"}, "--until must be a time"),
        (1_700_000_000, {"since": "2023"}, "not in the unit"),
        (1_700_000_000, {"since": "20231101"}, "not in the unit"),
        (1_700_000_000_000, {"since": "1700000000"}, "not in the unit"),
        (1_700_000_000, {"until": "1700000005000"}, "not in the unit"),
        (5, {"where": ("size",)}, "is not a test"),
        (5, {"where": ("time=>4",)}, "is not one test"),
        (5, {"where": ("time<>4",)}, "is not one test"),
        (5, {"where": ("time>=4,5",)}, "is not one test"),
        (5, {"where": ("time>=4 and time<9",)}, "is not one test"),
        (5, {"timezone": "Mars/Olympus"}, "not a known zone"),
        (5, {"time_format": "%F", "time_unit": "s"}, "Give one kind"),
    ],
)
def test_unusable_settings(time, options, message):
    with pytest.raises(InputError, match=message):
        decoded({"time": [time]}, **options)


def test_labels_are_joined_and_trimmed():
    batch = decoded({"time": [1, 2], "a": [" x ", "y"], "b": [1, -1]}, mark=("a", "b"))
    assert batch.events["mark"].to_list() == ["x|1", "y|-1"]


def test_an_empty_label_is_a_fault_only_if_its_field_was_named():
    table = {"time": [1, 2], "key": ["a", " "]}
    assert decoded(table).events["key"].to_list() == ["a", None]
    assert decoded(table, key=("key",)).rejected["offset", "reason"].rows() == [
        (1, "missing_field: key is empty or absent")
    ]


def test_labels_have_a_limit():
    batch = decoded({"time": [1, 2], "key": ["k" * 1000, "é" * 501]})
    assert batch.rejected["offset", "reason"].rows() == [
        (1, "over_limit: the key exceeds 1000 bytes")
    ]


def test_struct_columns_are_reached_with_dots():
    batch = decoded({"a": [{"at": 3, "b": {"side": "buy"}}]}, time=("a.at",), mark=("a.b.side",))
    assert batch.events["time", "mark"].rows() == [(3, "buy")]


def repeats(ids, keys, numbers):
    table = pl.DataFrame({"time": range(len(keys)), "key": keys, "n": numbers})
    return ids.repeats(decoded(table, id="n").events).to_list()


def test_an_id_repeats_only_within_its_key_and_never_when_empty():
    found = repeats(RecentIds(), list("abaaa"), [17, 17, 17, None, None])
    assert found == [False, False, True, False, False]


def test_only_recent_ids_are_remembered(monkeypatch):
    monkeypatch.setattr(duplicates, "REMEMBERED", 2)
    ids = RecentIds()
    repeats(ids, list("aaa"), [1, 2, 3])
    assert repeats(RecentIds(ids.in_order), list("aaa"), [3, 2, 1]) == [True, True, False]


def test_any_object_can_be_a_label():
    assert [label_of(UUID(int=1)), label_of(pd.NA)] == [str(UUID(int=1)), None]
    batch = decoded({"time": [1, 2], "key": [UUID(int=1), None]})
    assert batch.events["key"].to_list() == [str(UUID(int=1)), None]
