import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stream_tpp.engine.description import describe
from tests import naive, streams
from tests.engines import feed, new_engine


@pytest.mark.parametrize("cap", [1, 5, 16])
def test_a_small_engine_evicts_the_longest_quiet_key(cap):
    keys, engine = np.random.default_rng(0).zipf(1.4, 2000).astype(str), new_engine(max_keys=cap)
    for piece in streams.pieces(streams.poisson(2000).with_columns(key=keys)):
        feed(engine, piece)
    found = set(engine.core.keys.numbers), describe([engine])["evictions"]
    assert found == naive.surviving_keys(keys, cap)


def test_a_busy_key_outlives_a_flood_of_new_ones():
    keys = [str(row) if row % 10 else "busy" for row in range(10_000)]
    engine = new_engine(max_keys=100)
    results = feed(engine, streams.poisson(10_000).with_columns(key=pl.Series(keys))).results
    assert results.filter(key="busy")["log_likelihood"].null_count() == 1


def test_a_new_key_inherits_nothing_from_the_row_that_it_takes():
    events, results = streams.awkward(), []
    newcomer = streams.hawkes(50).with_columns(pl.col("time") + 10**6, key=pl.lit("new"))
    keys = events["key"].n_unique()
    for cap in (keys, keys + 1):
        engine = new_engine(max_keys=cap, resolution="0s")
        feed(engine, events)
        engine.freeze(True)
        results.append(feed(engine, newcomer).results)
        assert describe([engine])["evictions"] == (cap == keys)
    assert_frame_equal(*results)


def test_own_parameters_pass_from_a_key_gone_quiet_to_a_busy_one():
    engine = new_engine(max_busy_keys=1)
    keys = ["rare"] + ["first"] * 600 + ["second"] * 600
    frame = streams.poisson(len(keys)).with_columns(key=pl.Series(keys))
    for piece, owner in ((frame[:600], "first"), (frame[600:], "second")):
        feed(engine, piece)
        core = engine.core
        assert [key for key, row in core.keys.numbers.items() if core.place(row).profile] == [owner]


def test_a_key_is_warm_once_both_it_and_the_stream_have_a_history():
    keys = pl.Series(["early"] * 300 + ["new"] * 12)
    results = feed(new_engine(), streams.poisson(312).with_columns(key=keys)).results
    assert not results["warm"][:100].any()
    assert results["warm"][299:].to_list() == [True] + [False] * 10 + [True] * 2
