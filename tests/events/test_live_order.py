import dataclasses

import numpy as np
import polars as pl
import pytest

from stream_tpp.events import live_order
from stream_tpp.events.live_order import LiveOrder
from tests.tables import decoded, random_cuts, shuffled_within, trades

DAY = 86_400
YEAR = 365 * DAY


def batch_of(times):
    return decoded({"time": pl.Series(times, dtype=pl.Float64)}, time_unit="s")


def ordered(times, lateness=0, cuts=None, restarts=False):
    """The offsets that leave, in order, and those that are rejected."""
    batch, left, rejected = batch_of(times), [], []
    order = LiveOrder(batch.clock, lateness)
    for cut in cuts or [slice(None)]:
        out = order.push(dataclasses.replace(batch, events=batch.events[cut]))
        left += out.events["offset"].to_list()
        rejected += out.rejected["offset"].to_list()
        if restarts:
            order = LiveOrder(batch.clock, lateness, order.saved())
    if (until := order.last_held()) is not None:
        left += order.release(until)["offset"].to_list()
    assert order.last_held() is None
    return left, rejected


def one_by_one(times):
    return [slice(n, n + 1) for n in range(len(times))]


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_within_the_lateness_is_sorted(seed):
    times = shuffled_within(trades(300, seed), 5, seed)["time"].to_numpy()
    assert (np.diff(times) < 0).any()
    assert ordered(times, 5, random_cuts(300, seed)) == (np.argsort(times).tolist(), [])


@pytest.mark.parametrize("seed", range(5))
def test_a_lateness_of_months_is_not_taken_for_leaps(seed):
    table = pl.DataFrame({"time": np.arange(60.0) * DAY})
    times = shuffled_within(table, 90 * DAY, seed)["time"].to_numpy()
    assert ordered(times, 90 * DAY) == (np.argsort(times).tolist(), [])


@pytest.mark.parametrize("most_held", [7, 200_000])
@pytest.mark.parametrize("lateness", [0, 6])
@pytest.mark.parametrize("seed", range(4))
def test_cuts_and_restarts_change_nothing(seed, lateness, most_held, monkeypatch):
    monkeypatch.setattr(live_order, "MOST_HELD", most_held)
    random = np.random.default_rng(seed)
    times = np.floor(np.arange(120) / 2 + random.exponential(4, 120))
    times[random.integers(20, 100) :] += 20 * DAY
    times[random.integers(1, 120, 8)] += YEAR * random.integers(1, 4, 8)
    left, rejected = whole = ordered(times, lateness)
    assert rejected
    assert sorted(left + rejected) == list(range(120))
    assert ordered(times, lateness, one_by_one(times)) == whole
    assert ordered(times, lateness, random_cuts(120, seed, 30), restarts=True) == whole


def test_equal_times_keep_their_order_and_a_straggler_does_not_wait():
    assert ordered([5, 4, 5, 4, 20, 1, 19], 2) == ([1, 3, 0, 2, 5, 6, 4], [])


def test_the_buffer_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr(live_order, "MOST_HELD", 10)
    batch = batch_of(range(100))
    order = LiveOrder(batch.clock, 1000)
    assert order.push(batch).events["offset"].to_list() == list(range(90))
    assert "so they wait less" in caplog.text


def test_a_quiet_feed_releases_what_has_waited_long_enough():
    batch = batch_of([100, 106, 103])
    order = LiveOrder(batch.clock, 10)
    assert order.push(batch).events.is_empty()
    assert order.overdue(3.9) is None
    assert order.release(order.overdue(7))["time"].to_list() == [100, 103]
    assert order.release(order.overdue(500))["time"].to_list() == [106]
    assert order.overdue(1000) is None


def test_the_calendar_vouches_for_an_event_after_a_long_gap():
    start = 1.7e9
    batch = batch_of([start, start + 1, start + 60 * DAY])
    order = LiveOrder(batch.clock, 0)
    assert order.push(batch).events.height == 2
    assert order.overdue(100, wall_clock=start + 2) is None
    until = order.overdue(0, wall_clock=start + 61 * DAY)
    assert order.release(until)["offset"].to_list() == [2]


def test_a_release_with_nothing_held_gives_no_events():
    assert LiveOrder(batch_of([1]).clock, 10).release(5.0).is_empty()


@pytest.mark.parametrize(
    ("times", "wild"),
    [
        ([1, 2, YEAR, 3, 4], [2]),
        ([1, 2, YEAR, YEAR + 1, 3, 4], [2, 3]),
        ([1, 2, 50 * YEAR, YEAR, 3, 4], [2, 3]),
        ([1, 2, 2 + DAY / 2, 3 + DAY / 2], []),
        ([1, 2, 4 * DAY, 3], []),
        ([1, 2, YEAR, YEAR + 1, YEAR + 2, YEAR + 3], []),
        ([1, 2, 10 * DAY, YEAR, 10 * DAY + 1, 10 * DAY + 2], [3]),
        ([1, 2, 10 * DAY, 10 * DAY + 1, YEAR, 10 * DAY + 2], [4]),
    ],
)
def test_a_time_far_ahead_is_set_aside_and_a_real_gap_is_not(times, wild):
    expected = [n for n in range(len(times)) if n not in wild], wild
    assert ordered(times) == expected
    assert ordered(times, cuts=one_by_one(times), restarts=True) == expected
