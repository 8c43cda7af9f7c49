"""`Hawkes.learn_many` beside tick, on a million simulated events: CPU time and adjacency error."""

import functools
import json
import tempfile

import numpy as np

from benchmarks.bench import cpu_seconds, measured, peer, yardstick
from stream_tpp import Hawkes

SEEDS = (11, 12, 13, 14)


def compare(marks, seed):
    stream = yardstick("streams").hawkes(marks, 1_000_000, seed)
    events = {"time": stream.time, "mark": stream.mark}
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **events)
        theirs = json.loads(measured(*peer("tick_fit.py"), file.name).out)
    model = Hawkes(decays=(1.0,))
    seconds = cpu_seconds(functools.partial(model.learn_many, events))
    order = np.argsort([int(mark) for mark in model.marks])
    errors = model.adjacency[np.ix_(order, order)], np.array(theirs["adjacency"])
    return seconds, theirs["seconds"], *map(stream.adjacency_error, errors)


if __name__ == "__main__":
    Hawkes(decays=(1.0,)).learn_many({"time": np.arange(9.0), "mark": np.arange(9)})
    for marks in (10, 100):
        ours, theirs, error, their_error = np.mean([compare(marks, seed) for seed in SEEDS], axis=0)
        print(
            f"{marks} marks: {ours:.3f} s against tick's {theirs:.3f} s, {theirs / ours:.1f}x; "
            f"error {error:.3f} against {their_error:.3f}, {error / their_error:.2f}x"
        )
