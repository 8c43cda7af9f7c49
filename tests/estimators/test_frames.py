import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from stream_tpp import Hawkes, InputError
from tests import streams
from tests.engines import differences, state_of

EVENTS = streams.awkward(300)
LISTS = EVENTS.to_dict(as_series=False)
FRAMES = {
    "lists": LISTS,
    "arrays": {name: np.array(values) for name, values in LISTS.items()},
    "series": EVENTS.to_dict(),
    "pandas": pd.DataFrame(LISTS),
    "pandas objects": pd.DataFrame(LISTS, dtype=object),
    "pandas extensions": pd.DataFrame(LISTS).astype({"time": "Int64", "key": "category"}),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_every_kind_of_frame_gives_the_same_results_in_its_own_kind(frame):
    results, expected = Hawkes().process_many(frame), Hawkes().process_many(EVENTS)
    assert type(results) is type(frame)
    assert list(results) == expected.columns
    for column in expected.get_columns():
        assert_array_equal(results[column.name], column.to_numpy())


def test_pandas_results_keep_the_index():
    frame = pd.DataFrame(LISTS, index=np.arange(300)[::-1])
    assert Hawkes().process_many(frame).index.equals(frame.index)


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
@pytest.mark.parametrize("zone", [None, "America/Toronto"])
def test_pandas_times_are_the_same_instants_row_by_row(unit, zone):
    times = pd.to_datetime(np.array(LISTS["time"]) + 1_700_000_000, unit="s").as_unit(unit)
    frame = pd.DataFrame({"time": times.tz_localize("UTC").tz_convert(zone)})
    one, many = Hawkes(), Hawkes()
    for event in frame.to_dict("records"):
        one.learn_one(event)
    assert many.process_many(frame)["time"][0] == f"{times[0].isoformat()}Z"
    assert not differences(state_of(one._engine), state_of(many._engine))


@pytest.mark.parametrize(
    "marks",
    [
        [1, 2, 1],
        [1.0, 2.0, 1.0],
        [1.5, np.nan, 1.5],
        [True, False, True],
        ["a", None, ""],
        [1, "a", 2],
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_labels_are_the_same_text_in_a_frame_and_in_an_event(marks, kind):
    one, many = Hawkes(), Hawkes()
    for time, mark in enumerate(marks):
        one.learn_one({"time": time, "mark": mark})
    many.learn_many(kind({"time": [0, 1, 2], "mark": marks}))
    assert one.marks == many.marks


def test_named_fields_are_joined():
    frame = EVENTS.select(at="time", symbol="key", side="mark", venue=pl.lit("x"))
    one, many = (Hawkes(time="at", key="symbol", mark=("venue", "side")) for _ in range(2))
    for event in frame.to_dicts():
        one.learn_one(event)
    results = many.process_many(frame)
    assert results["mark"].to_list() == [f"x|{mark}" for mark in LISTS["mark"]]
    assert not differences(state_of(one._engine), state_of(many._engine))


@pytest.mark.parametrize("empty", [EVENTS.clear(), {"time": []}, pd.DataFrame(LISTS)[:0]])
def test_an_empty_frame_has_the_usual_columns_and_changes_nothing(empty):
    model, expected = Hawkes(), Hawkes().process_many(EVENTS)
    for piece, results in zip(EVENTS.iter_slices(150), expected.iter_slices(150), strict=True):
        nothing = model.process_many(empty)
        assert [len(nothing[name]) for name in expected.columns] == [0] * expected.width
        assert_frame_equal(model.process_many(piece), results)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"when": [1, 2]}, 'no column "time".*when'),
        ({"time": [1, 2], "mark": ["a"]}, "time has 2, mark has 1"),
        ([1.0, 2.0], "dict of arrays, not list"),
        (None, "dict of arrays, not NoneType"),
        ({"time": 1.0}, "learn_one"),
        ({"time": [1, 2], "mark": "ab"}, "learn_one"),
    ],
)
def test_an_unusable_frame_is_explained(frame, message):
    with pytest.raises(InputError, match=message):
        Hawkes().learn_many(frame)


@pytest.mark.parametrize("event", [{}, {"time": None}, {"time": np.nan}, {"time": "soon"}])
def test_an_event_without_a_time_is_explained(event):
    with pytest.raises(InputError, match="time"):
        Hawkes().learn_one(event)


def test_a_frame_that_is_newest_first_is_refused_whole():
    model = Hawkes()
    with pytest.raises(InputError, match="sort them by time"):
        model.learn_many({"time": np.arange(100.0)[::-1]})
    model.learn_many({"time": np.tile(np.arange(10.0), 10), "key": np.repeat(np.arange(10), 10)})
    assert model.describe()["events"] == 100


def test_whole_floats_are_the_same_labels_as_integers():
    model = Hawkes()
    model.learn_many({"time": [1, 2], "mark": np.array([1, 2])})
    model.learn_many({"time": [3, 4, 5], "mark": np.array([1, 2.5, np.nan])})
    model.learn_one({"time": 6, "mark": 2.0})
    assert model.marks == ["1", "2", "2.5", None]


def test_a_zoned_index_is_read_as_times():
    times = pd.date_range("2024-01-31 09:00", periods=3, freq="h", tz="Asia/Tokyo")
    assert Hawkes().process_many({"time": times})["time"][0].startswith("2024-01-31T00:00")
