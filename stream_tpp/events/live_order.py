"""`--lateness`: holding a live feed's events until nothing earlier should still come.

What leaves, and in which order, depends on the arrivals and the releases alone, never on batches.
"""

import dataclasses
import io
import logging
import math
from collections.abc import Mapping

import msgspec
import numpy as np
import polars as pl

from stream_tpp.events.batch import REST, VALUE, Batch, joined
from stream_tpp.events.clock import Clock
from stream_tpp.events.durations import SECOND
from stream_tpp.events.leaps import LEAST_LEAP, LeapGuard

MOST_HELD = 200_000  # an event waits for at most this many later arrivals
_ARRIVAL, _LEAVES = "arrival", "leaves at"
_log = logging.getLogger(__name__)


class _Counters(msgspec.Struct):
    latest: float | None
    longest_gap: float
    watermark: float | None
    arrivals: int


class LiveOrder:
    def __init__(
        self, clock: Clock, lateness: float, saved: Mapping[str, bytes] | None = None
    ) -> None:
        self._clock, self._lateness = clock, clock.from_seconds(lateness)
        # An event that is merely ahead of its late neighbours must not look like a leap.
        self._guard = LeapGuard(clock.from_seconds(max(float(LEAST_LEAP), 2 * lateness)))
        self._held = pl.DataFrame()  # in order of arrival
        self._watermark = -math.inf  # events up to this time do not wait
        self._arrivals = 0
        self._warned = False
        if saved:
            self._restore(saved)

    def push(self, batch: Batch) -> Batch:
        events, wild = self._guard.screen(batch.events)
        events = self._reordered(events) if self._lateness and events.height else events
        return dataclasses.replace(batch, events=events, rejected=joined(batch.rejected, wild))

    def release(self, until: float) -> pl.DataFrame:
        doubted = self._guard.doubted
        trusted = self._guard.trust() if doubted.height and until >= self._last(doubted) else None
        events = _stacked(self._held, trusted)
        self._watermark = max(self._watermark, until)
        if not events.height:
            return events
        leaving = events[VALUE] <= until
        self._held = events.filter(~leaving)
        return (
            events.filter(leaving)
            .sort(VALUE, REST, maintain_order=True)
            .drop(_ARRIVAL, strict=False)
        )

    def overdue(self, idle_seconds: float, wall_clock: float = math.nan) -> float | None:
        """While the feed is quiet, its time is taken to move on with the wall clock's."""
        if self._guard.doubted.height and self._clock.origin is not None:
            last = self._last(self._guard.doubted)
            if (
                abs(self._clock.to_seconds(last) + self._clock.origin / SECOND - wall_clock)
                < LEAST_LEAP
            ):
                return last  # the calendar is its witness: a slow feed may have no other for weeks
        if not self._held.height or self._guard.latest is None:
            return None
        until = self._guard.latest + min(
            self._clock.from_seconds(idle_seconds) - self._lateness, 0.0
        )
        return until if (self._held[VALUE] <= until).any() else None

    def last_held(self) -> float | None:
        return max(map(self._last, self.frames().values()), default=None)

    def frames(self) -> dict[str, pl.DataFrame]:
        frames = {"held": self._held, "doubted": self._guard.doubted}
        return {name: frame for name, frame in frames.items() if frame.height}

    @staticmethod
    def _last(events: pl.DataFrame) -> float:
        return float(events[VALUE].to_numpy().max())

    def _reordered(self, arriving: pl.DataFrame) -> pl.DataFrame:
        first, count = self._arrivals, arriving.height
        events = _stacked(
            self._held, arriving.with_columns(pl.Series(_ARRIVAL, first + np.arange(count)))
        )
        times, steps = events[VALUE].to_numpy(), events[_ARRIVAL].to_numpy() - first
        marks = times[-count:] - self._lateness
        forced = steps + MOST_HELD < count
        if forced.any():
            self._warn_if_early(
                times[forced], np.maximum.accumulate(marks)[steps[forced] + MOST_HELD]
            )
            np.maximum.at(marks, steps[forced] + MOST_HELD, times[forced])
        marks = np.maximum(np.maximum.accumulate(marks), self._watermark)
        leaves = np.maximum(np.searchsorted(marks, times), steps)
        self._arrivals, self._watermark = first + count, float(marks[-1])
        self._held = events.filter(leaves >= count)
        leaving = events.with_columns(pl.Series(_LEAVES, leaves)).filter(leaves < count)
        return leaving.sort(_LEAVES, VALUE, REST, maintain_order=True).drop(_LEAVES, _ARRIVAL)

    def _warn_if_early(self, times: np.ndarray, marks: np.ndarray) -> None:
        if not self._warned and (times > marks).any():
            self._warned = True
            _log.warning(
                "More than %s events came within --lateness, so they wait less.", f"{MOST_HELD:,}"
            )

    def saved(self) -> dict[str, bytes]:
        watermark = self._watermark if math.isfinite(self._watermark) else None
        counters = _Counters(self._guard.latest, self._guard.longest_gap, watermark, self._arrivals)
        frames = {
            f"{name}.arrow": frame.write_ipc(None).getvalue()
            for name, frame in self.frames().items()
        }
        return frames | {"order.json": msgspec.json.encode(counters)}

    def _restore(self, saved: Mapping[str, bytes]) -> None:
        counters = msgspec.json.decode(saved["order.json"], type=_Counters)
        self._guard.latest, self._guard.longest_gap = counters.latest, counters.longest_gap
        self._watermark = -math.inf if counters.watermark is None else counters.watermark
        self._arrivals = counters.arrivals
        self._held, self._guard.doubted = (
            pl.read_ipc(io.BytesIO(saved[name])) if name in saved else pl.DataFrame()
            for name in ("held.arrow", "doubted.arrow")
        )


def _stacked(first: pl.DataFrame, second: pl.DataFrame | None) -> pl.DataFrame:
    if second is None or not first.height:
        return first if second is None else second
    return pl.concat([first, second], how="diagonal_relaxed", rechunk=True)
