"""The compiled model against a twin that learns the same stream from a list of past events."""

import functools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from stream_tpp import Hawkes
from tests import naive, streams

# These pack one, two, four and eight marks into a group of lanes.
DECAYS = [None, (0.1, 1.0, 8.0), (0.5, 3.0), (1.0,)]
every_packing = pytest.mark.parametrize("decays", DECAYS, ids=str)


@functools.cache
def learned(decays):
    """The model, its results, the twin, and the twin's view of each event before learning it."""
    times, marks = streams.hawkes(600, seed=1).to_numpy().T
    times = (times - times[0]) / (times[1] - times[0])
    times[2:] = 1 + (times[2:] - 1) / np.diff(times).mean()
    marks[[30, 150, 300]] = 3, 4, 3  # rare marks, the second of which arrives late
    order = list(dict.fromkeys(marks))
    marks = [order.index(mark) for mark in marks]
    model, twin, views = Hawkes(decays, resolution=0), naive.Hawkes(decays), []
    results = model.process_many(pl.DataFrame({"time": times, "mark": marks}))
    for row, (time, mark) in enumerate(zip(times, marks, strict=True)):
        if mark in twin.marks:
            gap, law = time - twin.times[-1], twin.law()
            views.append((row, twin.intensities(gap)[mark], law.survival(gap)))
        twin.learn(time, mark)
    return model, results, twin, np.array(views).T


@every_packing
def test_each_event_is_judged_as_the_twin_judges_it(decays):
    _, results, _, (rows, intensities, survivals) = learned(decays)
    results = results[rows.astype(int)]
    ties = np.array([naive.tie_probability(np.arange(row), 1) for row in rows])
    assert_allclose(results["intensity"], intensities, rtol=1e-4)
    assert_allclose(results["gap_cdf"], 1 - (1 - ties) * survivals, atol=1e-5)
    densities = (1 - ties) * intensities * survivals
    assert_allclose(results["log_likelihood"], np.log(densities), atol=1e-4)


@every_packing
def test_blame_exposure_and_decays_are_those_of_the_twin(decays):
    model, _, twin, _ = learned(decays)
    state = model._engine.core.state.model
    (marks, terms), width = twin.exposure.shape, state.profiles["width"][0]

    def unpacked(table):
        lanes = table.reshape(*table.shape[:-2], -1, width)
        return lanes[..., :marks, :terms]

    assert_allclose(unpacked(state.blame[0, :marks]), twin.blame, rtol=1e-4)
    assert_allclose(unpacked(state.source_blame[0]), twin.blame.sum(axis=0), rtol=1e-4)
    assert_allclose(unpacked(state.exposure[0]), twin.exposure, rtol=1e-4)
    assert_allclose(model.describe()["decays"], twin.decays, rtol=1e-4)
    assert_allclose(model.adjacency, twin.average.sum(axis=2), rtol=1e-4)
    assert_allclose(model.baseline, twin.background / twin.background_exposure, rtol=1e-4)


@every_packing
@pytest.mark.parametrize("silence", [0.0, 1.5])
def test_intensities_and_next_marks_agree_with_quadrature(decays, silence):
    model, _, twin, _ = learned(decays)
    forecast = model.forecast(at=twin.times[-1] + silence)
    assert_allclose(list(forecast.intensities.values()), twin.intensities(silence), rtol=1e-4)
    probabilities = list(forecast.mark_probabilities.values())
    assert_allclose(probabilities, twin.mark_probabilities(silence), atol=0.003)
    assert sum(probabilities) == pytest.approx(1)


@every_packing
@pytest.mark.parametrize("horizon", [0.2, 3.0, 60.0])
def test_the_expected_count_agrees_with_simulation(decays, horizon):
    model, _, twin, _ = learned(decays)
    counts = twin.simulated_counts(horizon, int(50_000 / (1 + horizon)), np.random.default_rng(0))
    error = 3 * counts.std() / len(counts) ** 0.5 + 0.01 * counts.mean()
    assert model.forecast().expected_count(horizon) == pytest.approx(counts.mean(), abs=error)
