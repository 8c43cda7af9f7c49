import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from stream_tpp import Auto, Hawkes, Recurrent
from tests import streams

STREAMS = {
    "hawkes": streams.hawkes(20_000, seed=3),
    "self-correcting": streams.self_correcting(20_000, seed=3),
    "clockwork": streams.clockwork(20_000, seed=3),
    "seasonal": streams.seasonal(20_000, seed=3),
}


@pytest.mark.parametrize("frame", STREAMS.values(), ids=STREAMS)
def test_it_is_calibrated_and_about_as_good_as_its_better_member(frame):
    auto, *members = (make().process_many(frame)[10_000:] for make in (Auto, Hawkes, Recurrent))
    assert 0.88 <= auto["gap_cdf"].is_between(0.05, 0.95).mean() <= 0.92
    best = max(each["log_likelihood"].mean() for each in members)
    assert auto["log_likelihood"].mean() > best - 0.005


def test_it_is_near_the_truth_on_a_self_correcting_stream():
    frame = STREAMS["self-correcting"]
    shortfall = frame["truth"] - Auto().process_many(frame)["log_likelihood"]
    assert -0.005 < shortfall[10_000:].mean() < 0.03


def test_the_weights_switch_after_a_change_and_back():
    model, now, weights = Auto(), 0.0, []
    bursts = streams.hawkes(6000, baseline=np.full(3, 0.02), adjacency=0.9 * np.eye(3), decay=50)
    for frame in (bursts, streams.clockwork(6000, period=1.0).with_columns(mark=0), bursts[:300]):
        model.learn_many(frame.with_columns(pl.col("time") + now + 1))
        now = model.describe()["until"]
        weights.append(model.weights["hawkes"])
    assert weights[1] < 0.05 < 0.4 < min(weights[0], weights[2])


def test_its_members_learn_what_they_would_alone_even_on_a_coarse_clock():
    auto, hawkes, rnn = Auto(), Hawkes(), Recurrent()
    for model in (auto, hawkes, rnn):
        model.learn_many(streams.awkward())
    assert_array_equal(auto.adjacency, hawkes.adjacency)
    assert_array_equal(
        auto._engine.core.state.model.rnn.blocks, rnn._engine.core.state.model.blocks
    )


def test_when_every_gap_is_1_so_is_the_median_wait():
    for resolution in (None, 0):
        results = Auto(resolution=resolution).process_many({"time": np.arange(3000.0)})
        assert results["wait_q50"][-1] == pytest.approx(1, rel=0.01)
        assert np.isfinite(results["log_likelihood"][1:]).all()


def test_a_slightly_late_tick_is_no_anomaly_but_a_missed_beat_is():
    model = Auto()
    model.learn_many({"time": 60.0 * np.arange(10_001)})
    assert model.score_one({"time": 600_060.01}) < 2 < 4 < model.score_one({"time": 600_600})


def test_the_expected_count_knows_the_rhythm():
    model = Auto()
    model.learn_many(streams.clockwork(4000))
    counts = [model.forecast().expected_count(span) for span in (30, 90, 210, 60_000)]
    assert counts == pytest.approx([0, 1, 3, 1000], rel=0.02, abs=0.02)


@pytest.mark.parametrize("make", [Auto, Recurrent])
@pytest.mark.parametrize("length", [30, 300, 3000])
def test_forecasts_stay_finite_in_an_explosive_burst(make, length):
    scales = np.append(np.ones(3000), np.geomspace(1, 1e-9, length))
    model = make()
    model.learn_many({"time": np.random.default_rng(0).exponential(scales).cumsum()})
    forecast = model.forecast()
    assert np.isfinite(
        [forecast.mean(), forecast.quantile(0.999), forecast.expected_count(60)]
    ).all()
