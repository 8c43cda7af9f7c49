import math
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from stream_tpp import Hawkes, InputError
from tests import naive, streams

EVENTS = streams.hawkes(3000)
NOW = EVENTS["time"][-1]
DAYS = streams.poisson(2000, rate=0.4)["time"].cast(pl.Int32).cast(pl.Date).to_frame()


def learned(frame, **settings):
    model = Hawkes(**settings)
    model.learn_many(frame)
    return model


@pytest.fixture(scope="module")
def model():
    return learned(EVENTS)


@pytest.fixture(params=[0.0, 2.0], ids=["at once", "after a silence"])
def forecast(model, request):
    return model.forecast(at=NOW + request.param)


def test_density_cdf_survival_and_quantiles_describe_one_law(forecast):
    levels = np.array([0.01, 0.5, 0.999])
    waits = forecast.quantile(levels)
    assert_allclose(forecast.cdf(waits), levels, rtol=1e-6)
    assert_allclose(forecast.survival(waits), 1 - levels, rtol=1e-6)
    area = naive.integral(forecast.density, 0, waits[1])
    assert forecast.cdf(0) + area == pytest.approx(0.5)
    rate = sum(forecast.intensities.values())
    assert forecast.density(0) / forecast.survival(0) == pytest.approx(rate)


def test_the_mean_is_the_area_under_survival(forecast):
    assert forecast.mean() == pytest.approx(naive.integral(forecast.survival, 0, 200), rel=1e-4)


def test_a_tail_too_heavy_for_a_mean_says_so():
    random = np.random.default_rng(0)
    rates = random.gamma(0.3, size=1000)  # a new key may be all but silent
    frame = streams.poisson(20_000).with_columns(
        key=random.choice(1000, 20_000, p=rates / sum(rates))
    )
    forecast = learned(frame, decays=(1.0,)).forecast("unseen")
    assert forecast.mean() == math.inf
    assert forecast.quantile(0.99) < math.inf


def test_samples_follow_the_cdf_and_their_seed(forecast):
    assert stats.kstest(forecast.sample(20_000, seed=1), forecast.cdf).pvalue > 0.01
    assert forecast.sample(3, seed=1).tolist() == forecast.sample(3, seed=1).tolist()
    assert forecast.sample(3).tolist() != forecast.sample(3).tolist()


def test_a_later_forecast_conditions_on_the_silence(model):
    now, later, waits = model.forecast(), model.forecast(at=NOW + 2), np.array([0.1, 1, 10])
    assert_allclose(later.survival(waits), now.survival(2 + waits) / now.survival(2), rtol=1e-9)


@pytest.mark.parametrize("silence", [timedelta(0), timedelta(days=2)])
def test_on_a_coarse_clock_the_law_is_one_of_whole_days(silence):
    forecast = learned(DAYS).forecast(at=DAYS["time"][-1] + silence)
    days = np.arange(400) * 86_400.0
    chances = forecast.density(days) * 86_400
    assert_allclose(chances.cumsum(), forecast.cdf(days), atol=1e-9)
    assert forecast.mean() == pytest.approx(chances @ days, rel=1e-6)
    shares = np.bincount((forecast.sample(20_000) / 86_400).astype(int), minlength=400) / 20_000
    assert_allclose(shares, chances, atol=0.01)


@pytest.mark.parametrize("frame", [EVENTS, streams.awkward()], ids=["continuous", "awkward"])
def test_a_result_repeats_the_forecast_of_its_moment(frame):
    model = Hawkes()
    result = model.process_many(frame, horizon="20s", intensities=True).row(-1, named=True)
    forecast = model.forecast(result["key"])
    marks = forecast.mark_probabilities
    expected = {f"wait_q{q:02}": forecast.quantile(q / 100) for q in (5, 50, 95)} | {
        "probability_within": forecast.probability_within(20),
        "expected_count": forecast.expected_count(timedelta(seconds=20)),
        "next_mark_probability": max(marks.values()),
        **{f"intensity_{mark}": rate for mark, rate in forecast.intensities.items()},
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert result["next_mark"] == max(marks, key=marks.get)


def test_answers_take_the_shape_of_the_question(forecast):
    for method in (forecast.cdf, forecast.survival, forecast.density, forecast.quantile):
        assert type(method(0.5)) is float
        assert method(np.full((3, 5), 0.5)).shape == (3, 5)
        assert method([]).shape == (0,)


def test_the_ends_of_the_law(forecast):
    assert (forecast.cdf(-1), forecast.survival(-1), forecast.density(-1)) == (0, 1, 0)
    assert forecast.cdf(math.inf) == pytest.approx(1)
    assert forecast.quantile([0, 1]).tolist() == pytest.approx([0, math.inf], abs=1e-9)
    assert forecast.expected_count(0) == pytest.approx(0, abs=1e-4)


def test_a_forecast_does_not_change_as_the_model_learns():
    model, twin = learned(EVENTS[:2000]), learned(EVENTS[:2000]).forecast()
    forecast = model.forecast()
    model.learn_many(EVENTS[2000:])
    assert (forecast.mean(), forecast.intensities) == (twin.mean(), twin.intensities)


def test_an_unseen_key_gets_the_shared_baseline(model):
    forecast = model.forecast("unseen")
    assert not forecast.known
    assert_allclose(list(forecast.intensities.values()), model.baseline)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: Hawkes().forecast(), "no forecast until"),
        (lambda model: model.forecast(at=NOW - 1), "before the key's last event"),
        (lambda model: model.forecast(at="2024-01-31"), "plain numbers"),
        (lambda model: model.forecast().quantile(1.5), "from 0 to 1"),
        (lambda model: model.forecast().quantile(math.nan), "from 0 to 1"),
        (lambda model: model.forecast().cdf(math.nan), "NaN"),
        (lambda model: model.forecast().expected_count(-1), "horizon"),
    ],
)
def test_an_impossible_question_is_explained(model, ask, message):
    with pytest.raises(InputError, match=message):
        ask(model)
