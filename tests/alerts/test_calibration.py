import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_tpp.alerts.calibration import CALIBRATION, learn_tail, score_of, start_calibration
from stream_tpp.compiled.jit import entry
from tests import naive


@entry
def score_then_learn(calibration, tails, weight, scores):
    for index in range(len(tails)):
        scores[index] = score_of(calibration[0], tails[index])
        learn_tail(calibration[0], tails[index], weight)


@pytest.fixture
def calibration():
    calibration = np.zeros(1, CALIBRATION)
    start_calibration(calibration[0])
    return calibration


def scores(calibration, tails, weight=1.0):
    out = np.empty(len(tails))
    score_then_learn(calibration, np.array(tails, float), weight, out)
    return out


def test_a_new_calibration_takes_the_model_at_its_word(calibration):
    tails = np.geomspace(1, 1e-30, 100)
    assert_allclose(scores(calibration, tails, weight=0.0), -np.log10(tails), atol=1e-12)


@pytest.mark.parametrize("boldness", [0.7, 1, 3])
def test_scores_mean_what_they_say_however_bold_the_model(calibration, boldness):
    found = scores(calibration, np.random.default_rng(0).random(400_000) ** boldness)[100_000:]
    assert_allclose([np.mean(found >= score) for score in (1, 2, 3)], [0.1, 0.01, 0.001], rtol=0.15)


def test_scores_interpolate_between_the_streams_own_quantiles(calibration):
    tails = np.random.default_rng(0).random(200_000) ** 2
    scores(calibration, tails)
    thresholds = calibration["thresholds"][0, :3].copy()
    assert_allclose(np.log(thresholds), np.log(np.quantile(tails, [0.1, 0.01, 0.001])), rtol=0.12)
    probes = np.geomspace(1, thresholds[2], 50)
    expected = [naive.score(thresholds, tail) for tail in probes]
    assert_allclose(scores(calibration, probes, weight=0.0), expected, atol=1e-12)


@pytest.mark.parametrize("constant", [0.0, 1e-5, 1.0])
def test_scores_stay_finite_and_ordered_after_a_degenerate_stream(calibration, constant):
    scores(calibration, np.full(50_000, constant))
    found = scores(calibration, [2.0, *np.geomspace(1, 1e-300, 500), 0.0], weight=0.0)
    assert found[0] == 0
    assert np.isfinite(found).all()
    assert np.all(np.diff(found) >= 0)


def test_a_stream_without_surprises_does_not_make_a_slight_one_grave(calibration):
    scores(calibration, np.ones(50_000))
    assert scores(calibration, [0.4])[0] < 1
