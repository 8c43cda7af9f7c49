import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stream_tpp.engine import snapshot
from tests import streams


def sequences(count, seed):
    """Each starts at 0, and its gaps are 1 after an "a" and 4 after a "b"."""
    random = np.random.default_rng(seed)
    marks = random.choice(["a", "b"], (count, 12))
    gaps = np.where(np.roll(marks, 1, axis=1) == "a", 1, 4) * random.lognormal(0, 0.2, marks.shape)
    times = gaps.cumsum(axis=1) - gaps[:, :1]
    keys = np.repeat(np.arange(count), 12)
    return pl.DataFrame({"time": times.ravel(), "key": keys, "mark": marks.ravel()})


def frozen_log_likelihood(cli, name):
    cli("run", name, "--load", "fit.tpp", "--frozen", "--out", "out.parquet")
    return pl.read_parquet("out.parquet")["log_likelihood"].mean()


@pytest.mark.parametrize("model", ["rnn", "auto"])
def test_it_keeps_the_pass_that_did_best_on_the_validation_file(cli, model):
    sequences(200, 0).write_csv("train.csv")
    sequences(100, 1).write_csv("dev.csv")
    said = cli(
        "fit", "train.csv", "--validate", "dev.csv", "--save", "fit.tpp", "--model", model
    ).err
    best, claimed = re.search(r"Pass (\d+) was the best.* of (-?[\d.]+)\.", said).groups()
    assert 1 < int(best) < 200
    # The same keys and times as in training: no key's history is kept, so none is "already seen".
    assert frozen_log_likelihood(cli, "dev.csv") == pytest.approx(float(claimed), abs=1e-3)
    truth = -np.log(2 * 0.2 * 2 * np.sqrt(2 * np.pi * np.e))
    assert float(claimed) == pytest.approx(truth, abs=0.1)
    assert json.loads(cli("inspect", "fit.tpp", "--json").out)["keys"] == 0


def test_a_fit_holds_none_of_the_events_and_goes_on_learning_online(cli):
    sequences(100, 0).write_csv("train.csv")
    cli("fit", "train.csv", "--save", "fit.tpp", "--model", "rnn", "--max-passes", 2)
    (engine,) = snapshot.load(Path("fit.tpp")).engines
    assert not engine.core.state.model.ring["inputs"].any()
    streams.clockwork(10_000).with_columns(key=0, mark=pl.lit("a")).write_csv("new.csv")
    cli("run", "new.csv", "--load", "fit.tpp", "--out", "out.csv")
    assert pl.read_csv("out.csv")["wait_q50"][-1] == pytest.approx(60, rel=0.1)


def test_passes_do_not_count_as_more_events(cli):
    sequences(5, 0).write_csv("train.csv")
    sequences(5, 1).write_csv("dev.csv")
    said = cli("fit", "train.csv", "--validate", "dev.csv", "--save", "fit.tpp", "--model", "rnn")
    assert "Pass 1 was" not in said.err
    assert "60 events, 0 keys, 2 marks.\nA fit" in cli("inspect", "fit.tpp").out
    cli("run", "dev.csv", "--load", "fit.tpp", "--frozen", "--out", "out.parquet")
    assert not pl.read_parquet("out.parquet")["warm"].any()


def test_lifetimes_are_fitted_though_no_key_has_a_second_event(cli):
    lives = 10 * np.random.default_rng(0).weibull(2, 2000)
    pl.DataFrame({"time": lives, "key": np.arange(2000)}).write_csv("in.csv")
    window = "--since", 0, "--until", 100
    said = cli("fit", "in.csv", "--save", "fit.tpp", "--model", "terminating", *window).err
    assert "2,000 sequences" in said
    cli("simulate", "--load", "fit.tpp", "--until", 100, "--sequences", 1000, "--out", "out.csv")
    drawn = pl.read_csv("out.csv").unique()  # nothing has been learned about ties
    assert drawn["key"].n_unique() == drawn.height > 990
    assert drawn["time"].median() == pytest.approx(np.median(lives), rel=0.08)


def test_hawkes_is_fitted_to_one_long_sequence(cli):
    streams.hawkes(20_000).write_csv("train.csv")
    cli("fit", "train.csv", "--save", "fit.tpp", "--model", "hawkes")
    report = json.loads(cli("inspect", "fit.tpp", "--json").out)
    order = np.argsort(report["marks"])
    assert np.array(report["adjacency"])[np.ix_(order, order)] == pytest.approx(
        streams.ADJACENCY, abs=0.06
    )


def test_quiet_time_counts_only_within_a_stated_window(cli):
    random = np.random.default_rng(0)
    pl.DataFrame({"time": random.uniform(0, 5, 5000), "key": np.arange(5000) // 10}).write_csv(
        "in.csv"
    )
    rates = []
    for window in (["--since", 0, "--until", 20], []):
        cli("fit", "in.csv", "--save", "fit.tpp", "--model", "poisson", *window)
        rates.append(json.loads(cli("inspect", "fit.tpp", "--json").out)["rate"])
    assert rates == pytest.approx([0.5, 2.2], rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv", "--save FILE"),
        ("in.csv --save in.csv", "would be overwritten"),
        ("in.csv --save fit.tpp --validate missing.csv", "missing.csv cannot be read"),
        ("in.csv --save fit.tpp --model poisson --key time", "nothing to fit"),
        ("in.csv --save fit.tpp --model poisson", "nothing to validate on"),
        ("in.csv --save fit.tpp --model rnn --decays 1", 'no setting "decays"'),
    ],
)
def test_refusals(cli, arguments, message):
    pl.DataFrame({"time": [1.5, 2.5]}).write_csv("in.csv")
    assert message in cli("fit", *arguments.split(), status=2).err
    assert not Path("fit.tpp").exists()


def test_a_fit_to_named_sequences_refuses_input_without_a_key(cli):
    sequences(30, 0).rename({"key": "sequence"}).write_csv("in.csv")
    cli("fit", "in.csv", "--key", "sequence", "--save", "fit.tpp", "--model", "poisson")
    assert "Name it with --key" in cli("run", "in.csv", "--load", "fit.tpp", status=2).err
