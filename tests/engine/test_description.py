import json

import msgspec
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from stream_tpp import InputError
from stream_tpp.engine.description import branching_ratio, describe
from tests import streams
from tests.engines import feed, new_engine


def fed(frame, **reading):
    engine = new_engine()
    feed(engine, frame, **reading)
    return engine


def test_a_description_tells_what_was_seen():
    frame = streams.awkward()
    found = json.loads(json.dumps(describe([fed(frame, time_unit="ms")]), allow_nan=False))
    expected = {
        "model": "hawkes",
        "events": 3000,
        "first": frame["time"][0],
        "until": frame["time"][-1],
        "resolution": 0.001,
        "keys": frame["key"].n_unique(),
        "marks": frame["mark"].unique(maintain_order=True).to_list(),
    }
    assert {name: found[name] for name in expected} == expected
    assert set(found["busiest_keys"][:3]) == {"k0", "k1", "k2"}
    assert np.shape(found["adjacency"]) == (5, 5)
    assert sum(found["decay_shares"]) == pytest.approx(1)


def test_rates_are_per_second():
    frame = streams.hawkes(500)
    seconds, minutes = (describe([fed(frame, time_unit=unit)]) for unit in ("s", "min"))
    for name in ("baseline", "decays"):
        assert_allclose(np.array(minutes[name]) * 60, seconds[name])


def test_each_key_has_its_own_baseline():
    engine = fed(streams.merged(a=streams.poisson(20_000, 1, 10), b=streams.poisson(2000, 2, 1)))
    for key, rate in (("a", 10), ("b", 1)):
        found = describe([engine], key)
        implied = found["baseline"][0] / (1 - found["branching_ratio"])
        assert implied == pytest.approx(rate, rel=0.3)
    with pytest.raises(InputError, match=r'no key "c".*a, b'):
        describe([engine], "c")


def test_engines_are_pooled_by_mark_and_weighted_by_events():
    large = fed(streams.poisson(3000).with_columns(mark=pl.lit("x"), key=pl.lit("a")))
    small = fed(streams.poisson(1000).with_columns(mark=pl.lit("y"), key=pl.lit("b")))
    pooled = describe([small, new_engine(), large])
    assert (pooled["events"], pooled["keys"], pooled["marks"]) == (4000, 2, ["x", "y"])
    alone = [describe([each])["baseline"][0] for each in (large, small)]
    assert_allclose(pooled["baseline"], np.multiply(alone, [0.75, 0.25]))


@pytest.mark.parametrize("times", [[], [1], [1, 1]], ids=str)
def test_rates_that_cannot_be_known_yet_are_null_in_json(times):
    engine = fed(pl.DataFrame({"time": times})) if times else new_engine()
    found = json.loads(msgspec.json.encode(describe([engine])))
    assert found["events"] == len(times)
    assert {*found["baseline"], *found["decays"]} == {None}


@pytest.mark.parametrize("size", [3, 100])
def test_the_branching_ratio_is_the_spectral_radius(size):
    dense = np.random.default_rng(0).random((size, size)) / size
    assert branching_ratio(dense) == pytest.approx(np.abs(np.linalg.eigvals(dense)).max())
    assert branching_ratio(0.7 * np.roll(np.eye(size), 1, axis=0)) == pytest.approx(0.7)
