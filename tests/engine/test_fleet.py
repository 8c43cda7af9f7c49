import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stream_tpp import Hawkes, InputError
from stream_tpp.engine import fleet, snapshot
from stream_tpp.engine.description import describe
from stream_tpp.engine.forecast import Forecast
from stream_tpp.engine.options import ResultOptions
from tests import streams
from tests.engines import batch_for, differences, feed, new_engine, restarted, state_of

EVENTS = streams.awkward()


def is_even(key):
    return int(key[1:]) % 2 == 0


def process(engines, frame, first=0, options=ResultOptions()):  # noqa: B008
    return fleet.process(engines, batch_for(engines, frame, first), options)


@pytest.fixture
def whole():
    engine = new_engine()
    feed(engine, EVENTS[:2500])
    return engine


def test_each_engine_gets_its_own_keys_and_results_keep_their_order():
    engines, parts = [new_engine() for _ in range(3)], []
    for piece in streams.pieces(EVENTS):
        parts.append(process(engines, piece, sum(map(len, parts))).results)
    results = pl.concat(parts)
    assert results["offset"].to_list() == list(range(EVENTS.height))
    assert sum(len(each.core.keys.numbers) for each in engines) == EVENTS["key"].n_unique()
    for engine in engines:
        alone, own = new_engine(), pl.col("key").is_in(engine.core.keys.in_order)
        expected = feed(alone, EVENTS.filter(own)).results
        assert_frame_equal(results.filter(own).drop("offset"), expected.drop("offset"))
        assert not differences(state_of(engine), state_of(alone))


@pytest.mark.parametrize("options", [None, ResultOptions("5s", intensities=True)])
def test_a_fleet_accounts_for_every_record(options):
    engines = [new_engine(max_marks=4) for _ in range(2)]
    frame = EVENTS.with_columns(EVENTS["time"].clone().scatter(9, None))
    output = process(engines, frame, options=options)
    learned = describe(engines)["events"]
    assert output.rejected["offset"].is_sorted()
    assert learned + output.rejected.height == frame.height > learned + 1
    assert output.results.height == (learned if options else 0)


def test_a_share_knows_its_keys_as_the_whole_did_and_no_others(whole):
    share = restarted(fleet.share_of([whole], is_even))
    assert share.core.keys.in_order == list(filter(is_even, whole.core.keys.in_order))
    for key in share.core.keys.in_order:
        ours, theirs = Forecast(share, key), Forecast(whole, key)
        assert (ours.quantile(0.9), ours.intensities) == (theirs.quantile(0.9), theirs.intensities)


def test_shares_go_on_learning_their_keys_and_leave_the_whole_alone(whole):
    before = state_of(whole)
    shares = [fleet.share_of([whole], is_even), fleet.share_of([whole], lambda k: not is_even(k))]
    results = process(shares, EVENTS[2500:]).results
    assert not differences(state_of(whole), before)
    busy = pl.col("key") == "k0"  # it has parameters of its own, so its neighbours do not matter
    expected = feed(whole, EVENTS[2500:]).results
    assert results.filter(busy)["log_likelihood"].equals(expected.filter(busy)["log_likelihood"])


def test_a_share_with_no_keys_starts_from_the_shared_parameters(whole):
    share = restarted(fleet.share_of([whole], lambda key: False))
    assert Forecast(share, "new").intensities == Forecast(whole, "new").intensities
    assert feed(share, EVENTS[2500:]).results.height == 500


def test_engines_that_split_the_keys_another_way_are_refused(tmp_path):
    engines = [new_engine(), new_engine()]
    process(engines, EVENTS)
    with pytest.raises(InputError, match="2 partitions"):
        fleet.share_of(engines, is_even)
    snapshot.save(engines, tmp_path / "group.tpp")
    with pytest.raises(InputError, match="2 partitions"):
        Hawkes.load(tmp_path / "group.tpp")
