"""`fit`, then `run --frozen`, on three published splits. Figures are in the files' own units."""

import contextlib
import tempfile

import numpy as np
import polars as pl

from benchmarks.bench import COMMAND, measured, results_of, shared

SEEDS = (0, 1, 2)


def converted(folder, part):
    """From one sequence a line to one event a row."""
    times, marks = (
        shared(f"data/{folder}/{kind}-1-{part}.txt").read_text().strip().splitlines()
        for kind in ("time", "event")
    )
    rows = [
        (sequence, float(time), mark)
        for sequence, lines in enumerate(zip(times, marks, strict=True))
        for time, mark in zip(*map(str.split, lines), strict=True)
    ]
    pl.DataFrame(rows, ["sequence", "time", "mark"], orient="row").write_csv(f"{folder}-{part}.csv")
    return f"{folder}-{part}.csv"


def report(name, train, test, *options, models=("rnn",)):
    for model in models:
        figures = []
        for seed in SEEDS:
            chosen = ["--key", "sequence", "--model", model, "--seed", seed]
            fitting = measured(*COMMAND, "fit", train, *chosen, *options, "--save", "fit.tpp")
            results = results_of(test, *chosen, "--load", "fit.tpp", "--frozen")
            hits = results.select(pl.col("next_mark").shift().over("key") == pl.col("mark"))
            figures.append((results["log_likelihood"].mean(), hits.mean().item(), fitting.cpu))
        likelihoods, accuracies, seconds = np.transpose(figures)
        print(
            f"{name}, {model}: {likelihoods.mean():.3f} {likelihoods.round(3)}, "
            f"next mark {accuracies.mean():.1%}, fitted in {np.median(seconds):.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    train, dev, test = (shared(f"data/tpp-taxi/{part}.csv") for part in ("train", "dev", "test"))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        report("taxi, by clock tick", train, test, "--validate", dev, models=("rnn", "hawkes"))
        report("taxi, as a density", train, test, "--validate", dev, "--resolution", "0")
        for name in ("tpp-mimic2", "tpp-nyse-bookorder"):
            parts = converted(name, "train"), converted(name, "test")
            report(name, *parts, models=("rnn", "hawkes"))
