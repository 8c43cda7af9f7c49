"""A simulated market with known dynamics, for the demo."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

SIDES = ("buy", "sell")
ADJACENCY = np.array([[0.5, 0.1], [0.25, 0.4]])  # [target, source]
REACTION_SECONDS = 0.2
TRADES_PER_SECOND = {"ACME": 1.5, "BOLT": 0.4, "CORK": 0.1}  # unprovoked, on each side
OPENING = datetime(2025, 3, 3, 14, 30, tzinfo=UTC)
SECONDS = 3 * 3600
OUTAGE = ("ACME", 9000, 9040)  # the symbol, and the seconds between which its feed is silent


def simulated_trades(seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    trades = pl.concat(
        pl.DataFrame({"second": seconds}).with_columns(symbol=pl.lit(symbol), side=pl.lit(side))
        for symbol, rate in TRADES_PER_SECOND.items()
        for side, seconds in zip(SIDES, _cascades(rate, random), strict=True)
    )
    symbol, start, end = OUTAGE
    lost = (pl.col("symbol") == symbol) & pl.col("second").is_between(start, end)
    time = pl.lit(OPENING) + pl.duration(microseconds=(pl.col("second") * 1e6).cast(pl.Int64))
    kept = trades.filter(~lost & (pl.col("second") < SECONDS)).sort("second")
    return kept.select(time.alias("time"), "symbol", "side")


def _cascades(rate: float, random: np.random.Generator) -> list[NDArray[np.float64]]:
    """Each side's times: unprovoked trades, their offspring, and so on."""
    generation = [random.uniform(0, SECONDS, random.poisson(rate * SECONDS)) for _ in SIDES]
    generations = [generation]
    while any(map(len, generation)):
        parents = [
            np.concatenate(
                [
                    np.repeat(t, random.poisson(a, len(t)))
                    for a, t in zip(row, generation, strict=True)
                ]
            )
            for row in ADJACENCY
        ]
        generation = [each + random.exponential(REACTION_SECONDS, len(each)) for each in parents]
        generations.append(generation)
    return [np.concatenate(side) for side in zip(*generations, strict=True)]
