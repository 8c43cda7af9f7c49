"""Seeded streams whose true laws are known."""

import math

import numpy as np
import polars as pl

BASELINE = np.array([0.3, 0.1, 0.2])
ADJACENCY = np.array([[0.4, 0.0, 0.1], [0.3, 0.2, 0.0], [0.0, 0.1, 0.3]])


def hawkes(count, seed=0, baseline=BASELINE, adjacency=ADJACENCY, decay=1.0):
    """The first events of a Hawkes process, drawn one generation at a time. Marks are numbers."""
    random, baseline, adjacency = np.random.default_rng(seed), *map(np.array, (baseline, adjacency))
    rate = np.linalg.solve(np.eye(len(baseline)) - adjacency, baseline).sum()
    end = 1.5 * (count + 1000) / rate
    marks = np.repeat(np.arange(len(baseline)), random.poisson(baseline * end))
    times, generations = random.uniform(0, end, len(marks)), []
    while len(times):
        generations.append(pl.DataFrame({"time": times, "mark": marks}))
        children = random.poisson(adjacency[:, marks])
        marks, parents = (np.repeat(each, children[children > 0]) for each in children.nonzero())
        times = times[parents] + random.exponential(1 / decay, len(parents))
    return pl.concat(generations).filter(pl.col("time") < end).sort("time").head(count)


def poisson(count, seed=0, rate=1.0):
    return pl.DataFrame({"time": np.random.default_rng(seed).exponential(1 / rate, count).cumsum()})


def merged(**by_key):
    frames = [frame.with_columns(key=pl.lit(key)) for key, frame in by_key.items()]
    return pl.concat(frames).sort("time", maintain_order=True)


def awkward(count=3000, seed=0):
    """Whole-number times with ties, a clock that gets finer, and keys and marks that come late.

    Three keys are busy, one after another, and dozens are rare.
    """
    random, progress = np.random.default_rng(seed), np.arange(count) / count
    gaps = np.rint(random.exponential(1, count) * random.choice([0, 2, 30], count))
    busy = np.where(random.random(count) < 0.7, (3 * progress).astype(int), 0)
    keys = np.where(random.random(count) < 0.85, busy, random.integers(3, 60, count))
    return pl.DataFrame(
        {
            "time": (gaps * np.where(progress < 0.4, 10, 1)).cumsum().astype(np.int64),
            "key": [f"k{key}" for key in keys],
            "mark": [f"m{mark}" for mark in random.integers(0, 2 + 4 * progress)],
        }
    )


def with_late_events(frame, seed=0):
    delays = (np.random.default_rng(seed).random(frame.height) < 0.03) * 200
    return frame.with_columns(pl.col("time") - delays)


def pieces(frame, seed=0):
    """Cut at random, and around each of the first few events, where most is inferred."""
    cuts = sorted({*range(6), *np.random.default_rng(seed).integers(0, frame.height, 12).tolist()})
    return [frame[start:end] for start, end in zip(cuts, [*cuts[1:], frame.height], strict=True)]


def self_correcting(count, seed=0, growth=1.0, relief=1.0):
    """With the true log-likelihood of each event, in `truth`."""
    levels, level, rows = np.random.default_rng(seed).exponential(1, count), 0.0, []
    for spent in levels.tolist():
        gap = math.log1p(growth * spent * math.exp(-level)) / growth
        level += growth * gap
        rows.append((gap, level - spent))
        level -= relief
    gaps, truth = np.array(rows).T
    return pl.DataFrame({"time": gaps.cumsum(), "truth": truth})


def clockwork(count, seed=0, period=60.0, jitter=0.02):
    """Events on a grid, each a little early or late."""
    return pl.DataFrame(
        {"time": period * (np.arange(count) + np.random.default_rng(seed).normal(0, jitter, count))}
    )


def seasonal(count, seed=0, period=500.0, swing=0.8):
    """A Poisson process whose rate is 1 + swing * sin(2 pi t / period)."""
    random = np.random.default_rng(seed)
    times = random.exponential(1 / (1 + swing), 3 * count + 100).cumsum()
    rates = 1 + swing * np.sin(2 * np.pi * times / period)
    return pl.DataFrame({"time": times[random.random(len(times)) * (1 + swing) < rates][:count]})
