import numpy as np
import polars as pl
import pytest

from stream_tpp.events.batch import VALUE
from stream_tpp.events.merging import Merger
from tests.tables import random_cuts


def events(times, partition=0):
    frame = pl.DataFrame({VALUE: pl.Series(times, dtype=pl.Float64)})
    return frame.with_row_index("offset").with_columns(partition=partition)


def times_of(frame):
    return [] if frame is None else frame[VALUE].to_list()


def merged(partitions, seed):
    """Partitions are fetched in pieces, in a random order, and merged after each fetch."""
    random, merger, parts = np.random.default_rng(seed), Merger(len(partitions)), []
    unread = [
        [events(times, number)[cut] for cut in random_cuts(len(times), seed + number)]
        for number, times in enumerate(partitions)
    ]
    while any(unread):
        number = random.choice([n for n, pieces in enumerate(unread) if pieces])
        merger.add(number, unread[number].pop(0), now=0.0)
        parts.append(merger.pop([n for n, pieces in enumerate(unread) if not pieces], 1.0))
    return pl.concat(part for part in parts if part is not None)


@pytest.mark.parametrize("seed", range(6))
def test_sorted_partitions_merge_in_time_order(seed):
    random = np.random.default_rng(seed)
    partitions = [np.sort(random.integers(0, 80, count)) for count in (100, 40, 3)]
    assert times_of(merged(partitions, seed)) == sorted(np.concatenate(partitions))


@pytest.mark.parametrize("seed", range(6))
def test_each_partition_keeps_its_own_order(seed):
    random = np.random.default_rng(seed)
    frame = merged([np.arange(60) + random.normal(0, 5, 60) for _ in range(3)], seed)
    for number in range(3):
        assert frame.filter(partition=number)["offset"].to_list() == list(range(60))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("wild", [[10], [10, 11]])
def test_wild_times_do_not_hold_back_their_partition(seed, wild):
    evens, odds = np.arange(0.0, 100, 2), np.arange(1.0, 100, 2)
    evens[wild] = 1e9
    found = times_of(merged([evens, odds], seed))
    assert found.index(1e9) < 25
    assert [time for time in found if time < 1e9] == [n for n in range(100) if n / 2 not in wild]


def test_an_unread_partition_is_waited_for():
    merger = Merger(2)
    merger.add(0, events([1, 2, 3]), now=0.0)
    assert merger.pop(exhausted=[0], arrived_by=100.0) is None
    assert merger.waiting(0).height == 3


def test_an_empty_partition_holds_events_only_for_the_grace():
    merger = Merger(2)
    merger.add(0, events([1, 2]), now=10.0)
    merger.add(0, events([3]), now=11.0)
    assert times_of(merger.pop([0, 1], arrived_by=9.0)) == []
    assert times_of(merger.pop([0, 1], arrived_by=10.5)) == [1, 2]
    assert times_of(merger.pop([0, 1], arrived_by=11.0)) == [3]
