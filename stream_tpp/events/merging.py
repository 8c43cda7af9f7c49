"""Merging several partitions by time, keeping each one's own order."""

import math
from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_tpp.events.batch import VALUE

_ARRIVED, _RANK = "arrived", "rank"
_WITNESSES = 3


class _Queue:
    def __init__(self) -> None:
        self.events = pl.DataFrame()
        self._passed = -math.inf  # the rank of the last event that left

    def ranks(self) -> NDArray[np.float64]:
        """Rising stand-ins for the times. One that most of the next three precede does not wait."""
        if not self.events.height:
            return np.empty(0)
        times = self.events[VALUE].to_numpy()
        padded = np.append(times[1:], [math.inf] * _WITNESSES)
        earlier = sum(padded[step : step + len(times)] < times for step in range(_WITNESSES))
        return np.maximum.accumulate(np.where(earlier >= 2, -math.inf, times))

    def frontier(self, ranks: NDArray[np.float64]) -> float:
        """Nothing earlier is to come. The last events may be wild ones, so they do not count."""
        return float(ranks[-1 - _WITNESSES]) if len(ranks) > _WITNESSES else self._passed

    def pop(self, ranks: NDArray[np.float64], count: int) -> pl.DataFrame:
        settled = min(count, len(ranks) - _WITNESSES)
        self._passed = float(ranks[settled - 1]) if settled > 0 else self._passed
        leaving, self.events = self.events[:count], self.events[count:]
        return leaving.with_columns(pl.Series(_RANK, ranks[:count]))


class Merger:
    def __init__(self, partitions: int) -> None:
        self._queues = [_Queue() for _ in range(partitions)]

    def add(self, number: int, events: pl.DataFrame, now: float) -> None:
        queue, events = self._queues[number], events.with_columns(pl.lit(now).alias(_ARRIVED))
        queue.events = (
            pl.concat([queue.events, events], how="vertical_relaxed")
            if queue.events.height
            else events
        )

    def waiting(self, number: int) -> pl.DataFrame:
        return self._queues[number].events

    def pop(self, exhausted: Collection[int], arrived_by: float) -> pl.DataFrame | None:
        """The events that nothing earlier can follow, in order.

        An `exhausted` partition has been read to its end. It holds back only the events that
        arrived after `arrived_by`, since an earlier one may still be on its way to the broker.
        """
        ranks = [queue.ranks() for queue in self._queues]
        frontiers = [queue.frontier(each) for queue, each in zip(self._queues, ranks, strict=True)]
        unread = min((f for n, f in enumerate(frontiers) if n not in exhausted), default=math.inf)
        overdue = max(
            (
                each[queue.events[_ARRIVED].to_numpy() <= arrived_by].max(initial=-math.inf)
                for queue, each in zip(self._queues, ranks, strict=True)
                if len(each)
            ),
            default=-math.inf,
        )
        # Equal times leave together, unless waiting for the last of them would never end.
        limit = max(np.nextafter(min(frontiers), -math.inf), min(overdue, unread))
        counts = [int(np.searchsorted(each, limit, side="right")) for each in ranks]
        parts = [
            q.pop(each, n) for q, each, n in zip(self._queues, ranks, counts, strict=True) if n
        ]
        if not parts:
            return None
        merged = pl.concat(parts, how="vertical_relaxed").sort(_RANK, maintain_order=True)
        return merged.drop(_RANK, _ARRIVED)
