import numpy as np
import polars as pl
import pytest
from scipy import stats

from stream_tpp import Hawkes, InputError, Recurrent
from tests import streams

HEADS = ["mixture", "gompertz", "exponential", "gaussian"]


def late(results, column="log_likelihood"):
    return results[column][results.height // 2 :].mean()


@pytest.mark.parametrize("head", HEADS)
def test_every_head_learns_that_the_gap_follows_the_last_mark(head):
    random = np.random.default_rng(0)
    marks = random.integers(2, size=8000)
    means = np.where(np.roll(marks, 1), 5.0, 1.0)
    gaps = means * (
        random.exponential(1, 8000) if head != "gaussian" else random.normal(1, 0.2, 8000)
    )
    results = Recurrent(head).process_many(pl.DataFrame({"time": gaps.cumsum(), "mark": marks}))
    medians = results[6000:].group_by("mark").agg(pl.col("wait_q50").median()).sort("mark")
    expected = np.array([1, 5]) * (1 if head == "gaussian" else np.log(2))
    assert medians["wait_q50"].to_numpy() == pytest.approx(expected, rel=0.12)
    assert stats.kstest(results["gap_cdf"][4000:], "uniform").statistic < 0.06


def test_the_gompertz_head_fits_a_self_correcting_stream_and_its_mean_is_finite():
    frame, model = streams.self_correcting(20_000), Recurrent("gompertz")
    assert late(model.process_many(frame)) > late(frame, "truth") - 0.04
    forecast = model.forecast()
    assert forecast.mean() == pytest.approx(forecast.sample(100_000).mean(), rel=0.01)


def test_with_a_falling_gompertz_hazard_the_event_may_never_come():
    gaps = np.random.default_rng(0).lognormal(0, 2.5, 5000)
    model = Recurrent("gompertz")
    results = model.process_many(pl.DataFrame({"time": gaps.cumsum()}))
    assert model.forecast().quantile(1 - 1e-12) == model.forecast().mean() == np.inf
    assert np.isfinite(results["log_likelihood"][1:].to_numpy()).all()


def test_the_wait_depends_on_the_mark_that_ends_it():
    random = np.random.default_rng(0)
    marks = random.integers(2, size=6000)
    gaps = np.where(marks, 100, 1) * random.lognormal(0, 0.3, 6000)
    model = Recurrent()
    model.learn_many({"time": gaps.cumsum(), "mark": marks})
    assert model.forecast().mark_probabilities["1"] == pytest.approx(0.5, abs=0.1)
    assert model.forecast(at=gaps.sum() + 10).mark_probabilities["1"] > 0.99


def test_it_learns_a_pattern_of_marks_that_hawkes_cannot():
    frame = streams.poisson(6000).with_columns(mark=np.resize(list("aaabaabb"), 6000))
    for model, least, most in ((Recurrent(), 0.99, 1), (Hawkes(), 0, 0.8)):
        results = model.process_many(frame)
        hits = results.select(hit=pl.col("next_mark").shift() == pl.col("mark"))
        assert least <= late(hits, "hit") <= most


def test_it_learns_from_keys_that_have_three_events_each():
    random = np.random.default_rng(0)
    gaps = [1e4, 1, 20] * random.lognormal(0, [1, 0.1, 0.1], (3000, 3))
    frame = pl.DataFrame({"time": gaps.cumsum(axis=1).ravel(), "key": np.arange(9000) // 3})
    model = Recurrent()
    model.learn_many(frame.sort("time"))
    results = model.process_many({"time": [1e7, 1e7 + 1], "key": ["new", "new"]})
    assert results["wait_q50"] == pytest.approx([1, 20], rel=0.15)


@pytest.mark.parametrize("keys", [30, 1000])
def test_interleaved_keys_do_not_give_their_gaps_away(keys):
    frame = streams.poisson(100_000).with_columns(
        key=np.random.default_rng(1).integers(keys, size=100_000)
    )
    results = Recurrent().process_many(frame)
    assert -0.03 < late(results) + 1 + np.log(keys) < 0.01
    assert stats.kstest(results["gap_cdf"][50_000:], "uniform").statistic < 0.05


def test_busy_keys_of_very_different_rates_share_the_network():
    slow, fast = streams.clockwork(3000, period=1000.0), streams.clockwork(3000, 1, period=1.0)
    fast = fast.with_columns(pl.col("time") + 1e6)
    results = Recurrent().process_many(streams.merged(slow=slow, fast=fast))
    for key, period in (("slow", 1000), ("fast", 1)):
        tail = results.filter(key=key).tail(500)
        assert (tail["wait_q95"] - tail["wait_q05"]).mean() < 0.12 * period


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("wild", [1e-9, 1e7])
def test_an_outlier_does_not_wreck_the_weights(head, wild):
    gaps = np.random.default_rng(0).gamma(4, 0.25, 6000)
    spoiled = gaps.copy()
    spoiled[5000] = wild
    clean, hit = (Recurrent(head).process_many({"time": each.cumsum()}) for each in (gaps, spoiled))
    loss = clean["log_likelihood"] - hit["log_likelihood"]
    assert np.isfinite(loss[1:]).all()
    assert loss[5100:].mean() < 0.05


def test_the_seed_chooses_the_first_weights():
    frame = streams.poisson(300)
    first, again, other = (Recurrent(seed=seed).process_many(frame) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_an_unknown_head_is_named():
    with pytest.raises(InputError, match="head must be one of mixture"):
        Recurrent("weibull")
