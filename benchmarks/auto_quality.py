"""`auto` beside its members on real streams, and beside the truth on simulated ones."""

import json

import numpy as np
import polars as pl

from benchmarks.bench import COMMAND, measured, real, second_half, yardstick
from benchmarks.hawkes_quality import tied_streams
from stream_tpp import Auto
from tests import streams

EVENTS, SEEDS = 100_000, (41, 42, 43)


def hawkes(count, seed):
    stream = yardstick("streams").hawkes(10, count, seed)
    truth = stream.true_log_likelihood()
    return pl.DataFrame({"time": stream.time, "mark": stream.mark, "truth": truth})


if __name__ == "__main__":
    for name in ("highfrequency", "coinbase", "lobster", "bitstamp", "japan"):
        report = measured(*COMMAND, "evaluate", *real(name), "--warm-up", 0.5, "--json").out
        models = {
            each: found["log_likelihood"] for each, found in json.loads(report)["models"].items()
        }
        lead = models["auto"] - max(models["hawkes"], models["rnn"])
        print(name, *(f"{each} {value:.3f}," for each, value in models.items()), f"lead {lead:.4f}")
    for make in (hawkes, streams.self_correcting, streams.clockwork, streams.seasonal):
        for seed in SEEDS:
            frame = make(EVENTS, seed)
            results = Auto().process_many(frame)
            covered = results["gap_cdf"].is_between(0.05, 0.95).mean()
            truth = frame.get_column("truth", default=pl.Series([np.nan] * EVENTS))
            shortfall = second_half(truth - results["log_likelihood"]).mean()
            print(f"{make.__name__}: {covered:.1%} in 0.05-0.95, {shortfall:.4f} below the truth")
    tied_streams("auto")
