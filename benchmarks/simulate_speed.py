"""`simulate` of a learned Hawkes model, beside hawkes-rs with the true one. CPU time per event."""

import json
import tempfile
import time

import numpy as np
import polars as pl
from scipy import stats

from benchmarks.bench import COMMAND, measured, peer, results_of, yardstick
from stream_tpp import Hawkes, simulate

EVENTS, TESTED = 3_000_000, 100_000


def compare(marks, folder):
    stream = yardstick("streams").hawkes(marks, 500_000, seed=61)
    gap = stream.time[-1] / len(stream.time)
    np.savez(f"{folder}/true.npz", baseline=stream.baseline, adjacency=stream.adjacency)
    theirs = json.loads(
        measured(*peer("hawkes_rs_simulate.py"), f"{folder}/true.npz", EVENTS * gap).out
    )
    theirs = theirs["seconds"] / theirs["events"]
    print(f"{marks} marks: hawkes-rs {1e9 * theirs:.0f} ns an event")
    model = Hawkes()
    model.learn_many({"time": stream.time, "mark": stream.mark})
    model.save(f"{folder}/model.tpp")
    for method, count in (("branching", EVENTS), ("inverse", TESTED), ("thinning", TESTED)):
        simulate(model, gap, method=method)
        started = time.process_time()
        frame = simulate(model, count * gap, method=method)
        ours = (time.process_time() - started) / frame.height
        frame.head(TESTED).select(
            frame["time"].head(TESTED) + stream.time[-1], "mark"
        ).write_parquet(f"{folder}/events.parquet")
        results = results_of(
            f"{folder}/events.parquet", "--load", f"{folder}/model.tpp", "--frozen"
        )
        passed = stats.kstest(results["gap_cdf"], "uniform").pvalue
        print(
            f"  {method}: {1e9 * ours:.0f} ns, {theirs / ours:.2f}x; KS p = {passed:.2f}",
            flush=True,
        )
    options = ["--load", f"{folder}/model.tpp", "--until", 10 * EVENTS * gap]
    whole = measured(*COMMAND, "simulate", *options, "--out", f"{folder}/out.parquet").cpu
    ours = whole / pl.scan_parquet(f"{folder}/out.parquet").select(pl.len()).collect().item()
    print(f"  the whole command, to Parquet: {1e9 * ours:.0f} ns, {theirs / ours:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for marks in (10, 100):
            compare(marks, folder)
