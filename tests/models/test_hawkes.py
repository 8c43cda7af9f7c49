"""What the Hawkes model learns, in the situations that have troubled others."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from stream_tpp import Hawkes, InputError
from stream_tpp.engine.description import describe
from stream_tpp.events.clock import Time
from stream_tpp.models.registry import make_model
from tests import naive, streams
from tests.engines import feed, new_engine
from tests.streams import ADJACENCY, BASELINE

QUANTILES = ["wait_q05", "wait_q50", "wait_q95"]


def assert_finite_and_ordered(results):
    numbers = results[2:].select(pl.col(pl.Float64)).to_numpy()
    assert np.isfinite(numbers).all()
    assert np.all(np.diff(results[2:].select(QUANTILES).to_numpy(), prepend=0) >= 0)


def shortfall(results, frame, *truth):
    """Of the mean log-likelihood, against the true model's, in the last third."""
    true = naive.hawkes_log_likelihoods(frame["time"].to_numpy(), frame["mark"].to_list(), *truth)
    third = frame.height // 3
    return true[-third:].mean() - results["log_likelihood"][-third:].mean()


def test_the_true_parameters_are_recovered():
    model = Hawkes(decays=(1.0,))
    model.learn_many(streams.hawkes(200_000))
    order = [int(mark) for mark in model.marks]
    assert_allclose(model.adjacency, ADJACENCY[np.ix_(order, order)], atol=0.02)
    assert_allclose(model.baseline, BASELINE[order], rtol=0.2)
    assert model.branching_ratio == pytest.approx(max(np.linalg.eigvals(ADJACENCY).real), abs=0.02)


@pytest.mark.parametrize("decay", [0.01, 1, 100])
def test_any_true_decay_is_matched_by_default(decay):
    frame = streams.hawkes(60_000, decay=decay)
    results = Hawkes().process_many(frame)
    assert -0.002 < shortfall(results, frame, BASELINE, ADJACENCY, decay) < 0.01


@pytest.mark.parametrize(
    ("speed", "adjacency"), [(1, ADJACENCY.T), (1e3, ADJACENCY), (1e-3, ADJACENCY)]
)
def test_the_model_recovers_from_a_change(speed, adjacency):
    model, before = Hawkes(), streams.hawkes(30_000)
    model.learn_many(before)
    after = streams.hawkes(60_000, 1, BASELINE * speed, adjacency, speed)
    results = model.process_many(after.with_columns(pl.col("time") + before["time"][-1]))
    assert shortfall(results, after, BASELINE * speed, adjacency, speed) < 0.02


def test_keys_a_thousandfold_apart_score_as_they_do_alone():
    slow = streams.hawkes(8000, 1, BASELINE / 1000, decay=0.001)
    fast = streams.hawkes(8000, 2).with_columns(pl.col("time") + slow["time"][100])
    together = Hawkes().process_many(streams.merged(slow=slow, fast=fast))
    for key, frame in (("slow", slow), ("fast", fast)):
        alone = Hawkes().process_many(frame)["log_likelihood"][5000:].mean()
        assert together.filter(key=key)["log_likelihood"][5000:].mean() > alone - 0.03


def test_a_burst_shortens_the_wait_and_silence_lengthens_it():
    frame, model = streams.merged(a=streams.hawkes(3000, 1), b=streams.hawkes(3000, 2)), Hawkes()
    model.learn_many(frame)
    burst = frame["time"][-1] + 50 + np.random.default_rng(0).exponential(0.05, 10).cumsum()
    model.learn_many({"time": burst, "key": ["a"] * 10, "mark": [0] * 10})
    now, idle = (model.forecast(key).quantile(0.5) for key in "ab")
    assert now < idle / 3
    assert model.forecast("a", at=burst[-1] + 10).quantile(0.5) > 3 * now


@pytest.mark.parametrize("horizon", [0.1, 10, 1000])
def test_without_excitation_the_expected_count_is_rate_times_horizon(horizon):
    model = Hawkes(decays=(5.0,))
    model.learn_many(streams.poisson(50_000, rate=2.0))
    assert model.forecast().expected_count(horizon) == pytest.approx(2 * horizon, rel=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_short_nearly_critical_history_keeps_parameters_finite_and_positive(seed):
    model = Hawkes()
    for row, event in enumerate(streams.hawkes(150, seed, [0.01], [[0.8]], 0.025).to_dicts()):
        model.learn_one(event)
        if row:
            found = model.describe()
            values = np.array([*found["baseline"], *found["adjacency"][0], *found["decays"]])
            assert np.all(np.isfinite(values) & (values > 0))


def test_an_explosive_burst_leaves_forecasts_finite():
    calm = streams.poisson(300)["time"].to_numpy()
    ever_faster = np.random.default_rng(0).exponential(1 / np.arange(1, 5000) ** 1.5).cumsum()
    model = Hawkes()
    frame = pl.DataFrame({"time": np.append(calm, calm[-1] + ever_faster)})
    assert_finite_and_ordered(model.process_many(frame, horizon="1h"))
    assert 0.9 < model.describe()["branching_ratio"] < 10
    assert model.forecast().expected_count("1h") < model.forecast().expected_count("1y") < np.inf


def test_quiet_time_counts():
    year, rates = 365 * 86_400, {}
    for years in (1, 20):
        engine = new_engine()
        feed(engine, pl.DataFrame({"time": [0.21 * year, 0.73 * year], "key": "pipe"}), since="0")
        engine.end(Time.of(years * year))
        rates[years] = [describe([engine], key)["baseline"][0] for key in ("pipe", None)]
    assert np.all(np.array(rates[20]) < np.array(rates[1]) / 3)


def test_of_two_pipes_with_two_failures_the_longer_watched_has_the_lower_rate():
    model = Hawkes(time_unit="d")
    model.learn_many({"time": [0, 3650.3, 6935.7, 7300.1], "key": ["old", "old", "new", "new"]})
    old, new = (model.forecast(key).intensities[None] for key in ("old", "new"))
    assert old < new


def test_keys_that_fall_quiet_lower_the_shared_rate():
    steady = streams.poisson(10_000).with_columns(
        key=np.random.default_rng(0).integers(0, 100, 10_000)
    )
    quiet = pl.DataFrame({"time": 0.0, "key": range(100, 200)})
    alone, together = Hawkes(decays=(1.0,)), Hawkes(decays=(1.0,))
    alone.learn_many(steady)
    together.learn_many(pl.concat([quiet, steady]))
    assert together.baseline[0] < 0.8 * alone.baseline[0]


def test_many_sparse_keys_teach_the_shared_rate():
    random, model = np.random.default_rng(0), Hawkes(decays=(1.0,))
    keys, events, span = 2000, 10_000, 1e6
    times = np.sort(random.uniform(0, span, events))
    model.learn_many({"time": times, "key": random.integers(0, keys, events)})
    assert model.baseline[0] == pytest.approx(events / (keys * span), rel=0.1)


def test_gaps_of_exactly_one_keep_the_likelihood_finite():
    results = Hawkes().process_many(pl.DataFrame({"time": np.arange(20_000.0)}), horizon=10)
    assert_finite_and_ordered(results)
    assert results["log_likelihood"][10:].max() <= 0  # the probability of a tick of width 1


@pytest.mark.parametrize("tail", [0.3, 0.7])
def test_heavy_tails_leave_quantiles_finite_and_ordered(tail):
    frame = pl.DataFrame({"time": np.random.default_rng(0).pareto(tail, 5000).cumsum()})
    model = Hawkes()
    assert_finite_and_ordered(model.process_many(frame, horizon=100))
    waits = model.forecast().quantile([0.001, 0.5, 0.99, 0.999999])
    assert np.isfinite(waits).all()
    assert np.all(np.diff(waits) >= 0)


@pytest.mark.parametrize(
    "setting",
    [
        *({"decays": bad} for bad in [(0,), (np.nan,), (np.inf,), (1, -1), (), 1.0, "12", [1] * 9]),
        *({"memory": bad} for bad in [0, np.nan, "many"]),
        *({name: 0} for name in ["max_keys", "max_marks", "max_busy_keys"]),
        *({"resolution": bad} for bad in ["soon", -1]),
        *({"seed": bad} for bad in [-1, 0.5]),
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Hawkes(**setting)


def test_an_unknown_setting_or_model_is_named():
    with pytest.raises(TypeError, match="decay_rate"):
        Hawkes(decay_rate=1)
    with pytest.raises(InputError, match='no setting "decay_rate"'):
        make_model("hawkes", decay_rate=1)
    with pytest.raises(InputError, match=r'no model "hawks".*hawkes'):
        make_model("hawks")
