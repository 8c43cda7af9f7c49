import json
import sys

import numpy as np
import polars as pl
import pytest
from scipy import stats

from stream_tpp import Hawkes
from stream_tpp.offline.evaluation import Scores, Trial, ks_p_value, verdict
from tests import streams
from tests.engines import batch_for, new_engine

FRAME = streams.merged(
    a=streams.hawkes(700, baseline=np.full(7, 0.1), adjacency=0.6 * np.eye(7)),
    b=streams.hawkes(300, seed=1),
)


def scores_of(pieces, skipped=0):
    trial = Trial(new_engine(), skipped)
    for piece in pieces:
        trial.feed(batch_for([trial.engine], piece))
    return trial.scores()


def test_the_figures_are_those_of_forecasts_made_one_event_at_a_time():
    model, forecasts, rows = Hawkes(), {}, []
    for number, event in enumerate(FRAME.to_dicts()):
        model.learn_one(event)
        if number >= 500:
            time, forecast = forecasts[event["key"]]
            chances, gap = forecast.mark_probabilities, event["time"] - time
            rank = sorted(chances, key=chances.get, reverse=True).index(str(event["mark"]))
            errors = abs(gap - forecast.quantile(0.5)), (gap - forecast.mean()) ** 2
            rows.append((rank == 0, rank < 5, *errors))
        if number > 300:
            forecasts[event["key"]] = event["time"], model.forecast(event["key"])
    top, five, absolute, squared = np.mean(rows, axis=0)
    results, found = Hawkes().process_many(FRAME)[500:], scores_of(streams.pieces(FRAME), 500)
    test = stats.kstest(results["gap_cdf"], "uniform")
    assert found.events == 500
    assert found.log_likelihood == pytest.approx(results["log_likelihood"].mean())
    assert found.coverage_90 == pytest.approx(results["gap_cdf"].is_between(0.05, 0.95).mean())
    assert (found.mark_accuracy, found.top5_accuracy, found.wait_mae) == pytest.approx(
        (top, five, absolute), rel=1e-4
    )
    assert found.wait_rmse == pytest.approx(np.sqrt(squared), rel=0.003)
    assert (found.ks, found.ks_p_value) == pytest.approx((test.statistic, test.pvalue), rel=0.03)


@pytest.mark.parametrize(
    ("distance", "count"), [(0.01, 20_000), (0.1, 100), (0.002, 50), (0.5, 1000)]
)
def test_the_p_value_is_kolmogorovs(distance, count):
    assert ks_p_value(distance, count) == pytest.approx(stats.kstwo.sf(distance, count), abs=0.005)


@pytest.mark.parametrize(
    ("gain", "events", "ks", "words"),
    [
        (
            1.0,
            10**4,
            0.005,
            "rnn fits best: 1 nats per event above a constant rate (poisson). The fit is good",
        ),
        (1.0, 10**6, 0.01, "close, though not exact"),
        (1.0, 10**6, 0.04, "rough"),
        (1.0, 10**6, 0.2, "poor, so do not rely"),
        (0.001, 10**4, 0.005, "No model does clearly better"),
        (1.0, 50, 0.005, "too few"),
    ],
)
def test_the_verdict(gain, events, ks, words):
    def scores(likelihood):
        return Scores(events, likelihood, 1, 1, 1, 1, 0.9, ks, ks_p_value(ks, events))

    assert words in verdict({"poisson": scores(0.0), "rnn": scores(gain)})


def test_the_command_puts_models_beside_poisson(cli):
    streams.clockwork(3000).write_csv("in.csv")
    report = json.loads(cli("evaluate", "in.csv", "--json", "--warm-up", 0.5).out)
    models = report["models"]
    assert list(models) == ["auto", "hawkes", "rnn", "poisson"]
    assert models["auto"]["wait_mae"] < 2 < 15 < models["poisson"]["wait_mae"]
    assert models["poisson"]["ks"] > 0.5 > 0.1 > models["auto"]["ks"]
    shown = cli("evaluate", "in.csv", "--model", "markov:2", "--model", "hawkes", "--decays", 1).out
    assert "markov:2" in shown
    assert "The fit is poor" in shown


def test_it_reads_standard_input_and_counts_unreadable_rows(cli, monkeypatch, tmp_path):
    (tmp_path / "in.jsonl").write_text(streams.poisson(300).write_ndjson() + "{oops\n")
    with (tmp_path / "in.jsonl").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        finished = cli("evaluate", "-", "--model", "poisson")
    assert "299 events" in finished.out
    assert "1 row cannot be read" in finished.err


def test_events_that_all_share_one_time_are_refused(cli):
    pl.DataFrame({"time": [5.0] * 300}).write_csv("in.csv")
    assert "two times" in cli("evaluate", "in.csv", "--model", "poisson", status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv --model oracle", "no model"),
        ("in.csv --model hawkes:2", "no variants"),
        ("in.csv --model markov:7", "order must be"),
        ("in.csv --model hawkes --head gaussian", 'the setting "head"'),
        ("in.csv --warm-up 1", "--warm-up must be"),
        ("in.csv --model poisson --key time", "nothing to evaluate"),
        ("kafka://127.0.0.1:1/events", "Record it first"),
    ],
)
def test_refusals(cli, arguments, message):
    pl.DataFrame({"time": [1.5, 2.5]}).write_csv("in.csv")
    assert message in cli("evaluate", *arguments.split(), status=2).err
