"""The Hawkes model's likelihood and calibration, with default settings."""

import dataclasses

import numpy as np
import polars as pl

from benchmarks.bench import real, results_of, second_half, yardstick
from stream_tpp import Hawkes

SEEDS = (21, 22, 23)
streams = yardstick("streams")


def likelihoods(**events):
    return Hawkes().process_many(events)["log_likelihood"]


def shortfall(decay, seed):
    stream = streams.hawkes(10, 200_000, seed, decay)
    ours = likelihoods(time=stream.time, mark=stream.mark)
    return second_half(stream.true_log_likelihood() - ours).mean()


def shortfall_after(change, seed):
    """Over the 20,000 events that follow the first 100,000 since the change."""
    before = streams.hawkes(10, 200_000, seed)
    if change == "influence":
        after, scale = streams.hawkes(10, 120_000, seed + 100), 1.0
    else:
        whole, scale = streams.hawkes(10, 320_000, seed), change
        before = dataclasses.replace(whole, time=whole.time[:200_000], mark=whole.mark[:200_000])
        rest = whole.time[200_000:] - before.time[-1]
        after = dataclasses.replace(whole, time=rest, mark=whole.mark[200_000:])
    time = np.append(before.time, before.time[-1] + after.time * scale)
    ours = likelihoods(time=time, mark=np.append(before.mark, after.mark))
    return (after.true_log_likelihood()[-20_000:] - np.log(scale) - ours[-20_000:]).mean()


def loss_by_sharing(seed):
    """The most that any key loses, from its 5,000th event on, by sharing a stream."""
    frames = []
    for number, (scale, count) in enumerate([(1, 1_000_000), (30, 300_000), (1000, 10_000)]):
        stream = streams.hawkes(3, count, seed + number)
        frames.append(
            pl.DataFrame({"time": stream.time * scale, "mark": stream.mark, "key": number})
        )
    together = Hawkes().process_many(pl.concat(frames).sort("time"))
    shared = (together.filter(key=str(number)) for number in range(len(frames)))
    alone = (Hawkes().process_many(frame) for frame in frames)
    pairs = zip(alone, shared, strict=True)
    return max((a["log_likelihood"] - b["log_likelihood"])[5000:].mean() for a, b in pairs)


def real_streams():
    ours = results_of(*real("highfrequency"), "--model", "hawkes")["log_likelihood"]
    print(f"highfrequency, second half: {second_half(ours).mean():.3f}")
    tied_streams("hawkes")


def tied_streams(model):
    lobster = results_of(*real("lobster"), "--model", model)
    covered = lobster["time"].diff() <= lobster["wait_q95"].shift()
    print(f"lobster, second half: {second_half(covered).mean():.1%} of gaps within wait_q95")
    for name in ("nasdaq", "toronto"):
        results = results_of(*real(name), "--model", model, "--horizon", "1d")
        low, high = ((results["gap_cdf"] <= level).mean() for level in (0.5, 0.95))
        print(f"{name}: gap_cdf at most 0.5 for {low:.1%}, and at most 0.95 for {high:.1%}")
    days = results["time"].str.to_date().cast(pl.Int64).to_numpy()
    actual = np.searchsorted(days, days + 1, side="right") - np.arange(len(days)) - 1
    expected, first_of_day = results["expected_count"].to_numpy(), np.diff(days, prepend=0) != 0
    for name, rows in (("event", slice(None)), ("day's first event", first_of_day)):
        ratio = np.nanmean(expected[rows]) / actual[rows].mean()
        print(f"toronto: after each {name}, a day's expected count is {ratio:.3f} of the actual")


if __name__ == "__main__":
    for decay in (0.01, 1, 100):
        print(
            f"decay {decay}: below the truth by", np.round([shortfall(decay, s) for s in SEEDS], 4)
        )
    for change in ("influence", 0.001, 1000):
        shortfalls = np.round([shortfall_after(change, seed) for seed in SEEDS], 4)
        print(f"change {change}: below the truth by", shortfalls)
    print("keys 1,000-fold apart lose at most", np.round([loss_by_sharing(s) for s in SEEDS], 4))
    real_streams()
