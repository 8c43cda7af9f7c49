import numpy as np
import polars as pl
import pytest

from stream_tpp import (
    ContinuousMarkov,
    InhomogeneousPoisson,
    InputError,
    Markov,
    Poisson,
    SelfCorrecting,
    Terminating,
)
from stream_tpp.engine.description import particulars
from stream_tpp.engine.fleet import share_of
from stream_tpp.engine.forecast import Forecast
from stream_tpp.models.protocol import BLANK
from tests import streams
from tests.engines import feed


def test_poisson_learns_each_marks_rate_and_counts_by_it():
    marks = np.random.default_rng(0).choice(["a", "b"], 8000, p=[0.75, 0.25])
    model = Poisson()
    model.learn_many(streams.poisson(8000, rate=4.0).with_columns(mark=marks))
    forecast = model.forecast()
    assert forecast.intensities == pytest.approx({"a": 3, "b": 1}, rel=0.06)
    assert forecast.expected_count(10) == pytest.approx(10 * model.describe()["rate"], rel=1e-3)


def test_poisson_gives_busy_keys_rates_of_their_own_and_forgets():
    model = Poisson(memory=500)
    model.learn_many(
        streams.merged(slow=streams.poisson(600), fast=streams.poisson(30_000, 1, 50.0))
    )
    assert [model.describe(key)["rate"] for key in ("slow", "fast")] == pytest.approx(
        [1, 50], rel=0.15
    )
    later = streams.poisson(4000, rate=5.0).with_columns(pl.col("time") + 700, key=pl.lit("slow"))
    model.learn_many(later)
    assert model.describe("slow")["rate"] == pytest.approx(5, rel=0.15)


@pytest.mark.parametrize(("order", "accuracy"), [(1, 0.5), (2, 0.5), (3, 1.0)])
def test_only_a_chain_of_high_enough_order_sees_a_pattern(order, accuracy):
    # Every triple occurs once in the cycle, so two marks say nothing of the next.
    frame = streams.poisson(4000).with_columns(mark=np.resize(list("aaababbb"), 4000))
    results = Markov(order).process_many(frame)[2000:]
    assert results["next_mark_probability"].mean() == pytest.approx(accuracy, abs=0.02)


def test_a_chain_with_more_contexts_than_room_still_gives_probabilities():
    marks = np.random.default_rng(0).integers(40, size=20_000)
    model = Markov(3)
    model.learn_many(streams.poisson(20_000).with_columns(mark=marks))
    assert sum(model.forecast().mark_probabilities.values()) == pytest.approx(1)


def test_the_continuous_chain_learns_how_long_each_state_lasts():
    marks = np.resize([0, 1, 2], 9000)
    gaps = np.random.default_rng(0).exponential(np.roll(10.0**marks, 1))
    model = ContinuousMarkov()
    model.learn_many({"time": gaps.cumsum(), "mark": marks})
    assert model.describe()["mean_stays"] == pytest.approx([1, 10, 100], rel=0.06)
    assert model.forecast().mark_probabilities["0"] > 0.99
    assert model.forecast().expected_count(11_100) == pytest.approx(300, rel=0.05)


@pytest.mark.parametrize(("growth", "relief"), [(1.0, 1.0), (1000.0, 0.2), (0.01, 3.0)])
def test_self_correcting_recovers_its_parameters(growth, relief):
    frame, model = streams.self_correcting(30_000, 1, growth, relief), SelfCorrecting()
    shortfall = frame["truth"] - model.process_many(frame)["log_likelihood"]
    assert abs(shortfall[15_000:].mean()) < 0.003
    found = model.describe()
    assert (found["growth"], found["relief"]) == pytest.approx((growth, relief), rel=0.08)


def test_self_correcting_falls_back_to_poisson_on_clustered_events():
    frame = streams.hawkes(20_000)
    ours, poisson = (
        make().process_many(frame)["log_likelihood"][5000:].mean()
        for make in (SelfCorrecting, Poisson)
    )
    assert ours == pytest.approx(poisson, abs=0.02)


def test_inhomogeneous_learns_a_cycle():
    frame, model = streams.seasonal(40_000), InhomogeneousPoisson("500s")
    model.learn_many(frame)
    start = 500 * np.ceil(frame["time"][-1] / 500)
    rates = [model.forecast(at=start + phase).intensities[None] for phase in (125, 375)]
    assert rates == pytest.approx([1.8, 0.2], rel=0.25)
    assert model.forecast(at=start).expected_count(250) == pytest.approx(
        250 + 400 / np.pi, rel=0.04
    )


@pytest.mark.parametrize("period", [None, "300s"])
@pytest.mark.parametrize("keys", [30, 1000])
def test_inhomogeneous_finds_no_curve_in_many_steady_keys(period, keys):
    random = np.random.default_rng(0)
    frame = {
        "time": np.sort(random.uniform(0, 1000, 30_000)),
        "key": random.integers(keys, size=30_000),
    }
    curved, flat = (
        model.process_many(frame) for model in (InhomogeneousPoisson(period), Poisson())
    )
    for name in ("log_likelihood", "gap_cdf"):
        assert np.mean(curved[name][15_000:] - flat[name][15_000:]) == pytest.approx(0, abs=0.04)


def test_inhomogeneous_stops_watching_keys_that_go_to_another_engine():
    random = np.random.default_rng(0)
    keys = random.integers(200, size=20_000)
    frame = pl.DataFrame({"time": np.sort(random.uniform(0, 1000, 20_000)), "key": keys})
    model = InhomogeneousPoisson()
    model.learn_many(frame[:10_000])
    engine = share_of([model._engine], lambda key: int(key) < 100)
    feed(engine, frame[10_000:].filter(pl.col("key") < 100))
    rates = [rate for start, rate in particulars(engine, BLANK)["rates"] if start > 600]
    assert np.mean(rates) == pytest.approx(0.1, rel=0.1)


def test_inhomogeneous_learns_a_curve_from_many_sequences():
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"time": 10 * random.beta(2, 1, 40_000), "key": np.arange(40_000) // 40})
    engine = InhomogeneousPoisson()._engine
    feed(engine, frame.sort("time"), since="0")
    starts, rates = np.transpose(particulars(engine, BLANK)["rates"])
    inner = (starts > 3) & (starts < 9)
    assert rates[inner].mean() == pytest.approx(0.8 * starts[inner].mean(), rel=0.15)
    assert rates[inner][-1] > 2 * rates[inner][0]


def test_terminating_learns_the_time_to_failure_and_expects_no_second():
    ages = np.sort(10 * np.random.default_rng(0).weibull(2, 3000))
    engine = Terminating()._engine
    results = feed(engine, pl.DataFrame({"time": ages, "key": np.arange(3000)}), since="0").results
    assert results["wait_q05"].null_count() == 3000
    assert Forecast(engine, "7").probability_within(1000) < 1e-9
    assert Forecast(engine, "7").expected_count(1000) < 1e-9
    assert Forecast(engine, "unseen", at=0).quantile(0.5) == pytest.approx(
        np.median(ages), rel=0.08
    )


def test_terminating_learns_a_renewal_law_where_keys_do_fire_again():
    gaps = np.random.default_rng(0).gamma(6, 1, 5000)
    model = Terminating()
    model.learn_many({"time": gaps.cumsum()})
    levels = [0.1, 0.5, 0.9]
    assert model.forecast().quantile(levels) == pytest.approx(np.quantile(gaps, levels), rel=0.08)


@pytest.mark.parametrize(
    ("make", "setting"),
    [(Markov, {"order": 4}), (Poisson, {"memory": 0}), (InhomogeneousPoisson, {"period": "0s"})],
)
def test_a_bad_setting_is_named(make, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        make(**setting)
