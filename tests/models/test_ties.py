import numpy as np
import polars as pl
import pytest

from stream_tpp import Hawkes
from stream_tpp.models.ties import ANY_SPELL, tie_probability, tied_mark_probability, ties_to_come
from tests import naive, streams


def learned_ties(frame):
    model = Hawkes()
    model.learn_many(frame)
    return model._engine.core.state.ties


@pytest.fixture(scope="module")
def runs():
    random = np.random.default_rng(0)
    times = np.repeat(streams.poisson(800)["time"].to_numpy(), random.geometric(0.25, 800))
    return pl.DataFrame({"time": times, "mark": [0, 1, 2, *random.integers(0, 3, len(times) - 3)]})


@pytest.mark.parametrize("run", [1, 2, 5, 12, 40])
def test_the_chance_of_a_tie_is_the_share_of_such_runs_that_went_on(runs, run):
    ties = learned_ties(runs)
    chances = [naive.tie_probability(runs["time"], min(each, 12)) for each in range(run, run + 13)]
    assert tie_probability(ties, 0, run, ANY_SPELL) == pytest.approx(chances[0])
    to_come = np.cumprod(chances + chances[-1:] * 1000).sum()
    assert ties_to_come(ties, 0, run, ANY_SPELL) == pytest.approx(to_come)


def test_a_tied_mark_follows_the_counts_of_pairs(runs):
    ties, pairs = learned_ties(runs), runs.with_columns(previous=pl.col("mark").shift())
    for previous in range(3):
        marks = pairs.filter(pl.col("time").diff() == 0, previous=previous)["mark"]
        counts = np.bincount(marks) + 0.5 / 3 + 0.5 * np.eye(3)[previous]
        found = [tied_mark_probability(ties, 0, previous, mark, 3) for mark in range(3)]
        assert found == pytest.approx(counts / counts.sum())


@pytest.mark.parametrize("at", [0, 2000])
def test_fifty_trades_at_one_time_are_counted_and_nothing_runs_away(at):
    times = streams.poisson(3000)["time"].to_numpy()
    model, plain = Hawkes(), Hawkes()
    results = model.process_many(pl.DataFrame({"time": np.insert(times, at, [times[at]] * 49)}))
    plain.learn_many({"time": times})
    assert model.describe()["events"] == results.height == 3049
    assert results["log_likelihood"].max() < 15
    assert results["log_likelihood"][-500:].mean() == pytest.approx(-1, abs=0.1)
    assert max(model.describe()["decays"]) < 3 * max(plain.describe()["decays"])


@pytest.mark.parametrize("rate", [0.3, 4.0])
def test_dates_without_times_are_calibrated_and_counted(rate):
    days = streams.poisson(12_000, rate=rate)["time"].cast(pl.Int32).cast(pl.Date)
    model = Hawkes()
    results = model.process_many(days.to_frame(), horizon="30d")[6000:]
    assert model.describe()["resolution"] == 86_400
    for level in (0.05, 0.5, 0.95):
        assert (results["gap_cdf"] <= level).mean() == pytest.approx(level, abs=0.02)
    assert results["expected_count"].mean() == pytest.approx(30 * rate, rel=0.1)
    assert (results["wait_q95"] % 86_400 == 0).all()
    assert (results["score"] >= 2).mean() < 0.015


def test_a_spell_of_long_runs_raises_the_expected_count():
    rates = np.tile(np.repeat([2, 15], 30), 60)
    days = np.repeat(np.arange(len(rates)), np.random.default_rng(0).poisson(rates))
    results = Hawkes(time_unit="d").process_many(pl.DataFrame({"time": days}), horizon="1d")
    late = results.filter(pl.col("time") > 1800, pl.col("time") % 30 > 10)
    busy, calm = (late.filter(pl.col("time") // 30 % 2 == each) for each in (1, 0))
    assert busy["expected_count"].mean() > 3 * calm["expected_count"].mean()


def test_a_finer_clock_ends_the_expectation_of_ties():
    times, model = streams.poisson(3050, rate=3)["time"].to_numpy(), Hawkes()
    model.learn_many({"time": np.floor(times[:3000])})
    assert model.describe()["tie_probability"] > 0.7
    model.learn_many({"time": times[3000:]})
    assert model.describe()["tie_probability"] < 0.1
