from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from stream_tpp import Auto, Hawkes, simulate
from stream_tpp.models.registry import MODELS, make_model
from stream_tpp.offline.simulation import example, simulated_frames, starts_of
from tests import streams
from tests.engines import feed, saved


def drawn(engine, until, method=None, sequences=1, seed=0, key=None):
    return pl.concat(simulated_frames(starts_of([engine], key), until, sequences, seed, method))


def assert_follows(engine, frame, **reading):
    """The frozen model finds its own gaps uniform, and its likeliest marks as common as it says."""
    engine.freeze(True)
    results = feed(engine, frame, **reading).results
    assert stats.kstest(results["gap_cdf"].drop_nulls(), "uniform").pvalue > 1e-3
    hits = results.select(pl.col("next_mark").shift().over("key") == pl.col("mark")).mean().item()
    assert hits == pytest.approx(results["next_mark_probability"].mean(), abs=0.015)


@pytest.mark.parametrize("method", ["inverse", "thinning"])
@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"terminating"}))
def test_every_model_passes_its_own_time_rescaling_test(name, method):
    engine = example(make_model(name), marks=3, seed=1)
    frame = drawn(engine, 20_000, method)
    assert 5000 < frame.height < 80_000
    assert_follows(engine, frame, since="0")


@pytest.mark.parametrize("method", ["branching", "inverse", "thinning"])
def test_a_learned_hawkes_model_is_carried_on(method):
    model, past = Hawkes(), streams.hawkes(5000)
    model.learn_many(past)
    frame = drawn(model._engine, 20_000, method).drop("key")
    assert_follows(model._engine, frame.with_columns(pl.col("time") + past["time"][-1]))


@pytest.mark.parametrize("method", ["inverse", "thinning"])
def test_a_terminating_sequence_has_at_most_one_event(method):
    frame = drawn(example(make_model("terminating"), 1, 0), 1.0, method, sequences=2000)
    assert frame["key"].is_unique().all()
    assert 0.4 < frame.height / 2000 < 0.7


@pytest.mark.parametrize("make", [Hawkes, Auto])
@pytest.mark.parametrize("frame", [streams.hawkes(3000), streams.awkward()], ids=["fine", "tied"])
def test_the_expected_count_agrees_with_simulation(make, frame):
    model, frame = make(), frame.drop("key", strict=False)
    model.learn_many(frame)
    horizon = 20 * frame["time"].diff().tail(1000).mean()
    forecast = model.forecast()
    simulated = drawn(model._engine, horizon, sequences=3000).height / 3000
    assert simulated == pytest.approx(forecast.expected_count(horizon), rel=0.1)


def test_a_coarse_clock_and_its_ties_are_kept():
    model = Auto()
    model.learn_many({"time": np.random.default_rng(0).poisson(0.7, 5000).cumsum() * 60})
    gaps = drawn(model._engine, 200_000)["time"].diff().drop_nulls()
    assert (gaps % 60 == 0).all()
    assert (gaps == 0).mean() == pytest.approx(np.exp(-0.7), abs=0.03)


def test_sequences_take_the_keys_in_turn_and_leave_the_model_alone():
    model = Hawkes()
    model.learn_many(streams.merged(slow=streams.poisson(1000), fast=streams.poisson(9000, 1, 9.0)))
    before = model.describe("slow")
    counts = drawn(model._engine, 1000, sequences=3)["key"].value_counts().sort("key")["count"]
    assert counts.to_list() == pytest.approx([9000, 1000, 9000], rel=0.2)
    assert simulate(model, 1000, key="slow").height == pytest.approx(1000, rel=0.2)
    assert model.describe("slow") == before


def test_the_command_is_seeded_and_its_output_can_be_run(cli):
    outputs = [
        cli(
            "simulate", "--model", "hawkes", "--until", "5min", "--sequences", 2, "--seed", seed
        ).out
        for seed in (1, 1, 2)
    ]
    assert outputs[0] == outputs[1] != outputs[2]
    Path("out.jsonl").write_text(outputs[0])
    assert pl.read_ndjson("out.jsonl").columns == ["time", "key", "mark"]
    assert "2 keys, 3 marks" in cli("run", "out.jsonl", "--model", "hawkes", "--save", "m.tpp").err
    cli("simulate", "--load", "m.tpp", "--until", 50, "--out", "again.parquet")
    assert 0 < pl.read_parquet("again.parquet")["time"].max() <= 50


@pytest.mark.parametrize("name", ["hawkes", "auto"])
@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_an_explosive_model_is_refused(cli, name, out):
    engine = example(make_model(name), 3, 0)
    state = engine.core.state.model
    for table in ("blame", "source_blame"):
        getattr(getattr(state, "hawkes", state), table)[:] *= 3
    if name == "auto":
        state.shares[:] = 1 - 1e-9
    Path("m.tpp").write_bytes(saved(engine))
    refusal = cli("simulate", "--load", "m.tpp", "--until", "1y", "--out", out, status=2)
    assert "explosive" in refusal.err
    assert list(Path().iterdir()) == [Path("m.tpp")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--until 5", "Name a model"),
        ("--model hawkes", "--until 1000"),
        ("--model hawkes --until soon", "--until must be a duration"),
        ("--model hawkes --until 5 --sequences 0", "--sequences must be"),
        ("--model hawkes --until 5 --marks 0", "--marks must be"),
        ("--model hawkes --until 5 --key a", "Add --load"),
        ("--model poisson --until 5 --method branching", "needs hawkes"),
    ],
)
def test_refusals(cli, arguments, message):
    assert message in cli("simulate", *arguments.split(), status=2).err
