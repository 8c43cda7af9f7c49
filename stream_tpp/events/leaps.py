"""Catching a time far in the future on a live feed, before it makes every later event late."""

import numpy as np
import polars as pl

from stream_tpp.events.batch import NO_REJECTIONS, VALUE, Cause, rejections

LEAST_LEAP = 7 * 86_400  # seconds; nights, weekends and holidays are never doubted
_LEAP_FACTOR = 5  # times the longest gap so far
_WITNESSES = 2  # events after a leap that make it real
_REASON = Cause.BAD_TIME.because("it is far ahead of the events before and after it")


class LeapGuard:
    """An event after an unheard-of gap is held until the next ones show whether time has moved."""

    def __init__(self, least_leap: float) -> None:
        self.latest: float | None = None
        self.longest_gap = 0.0
        self.doubted = pl.DataFrame()
        self._least_leap = least_leap

    def screen(self, events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The events that may go on, and the rejections."""
        if not events.height:
            return events, NO_REJECTIONS
        if self.doubted.height:
            events = pl.concat([self.doubted, events], how="diagonal_relaxed")
        times = events[VALUE].to_numpy()
        self.latest = float(times[0]) if self.latest is None else self.latest
        rising = np.maximum.accumulate(np.append(self.latest, times))
        if (longest := float(np.diff(rising).max())) <= self._leap:
            self.latest, self.longest_gap = float(rising[-1]), max(self.longest_gap, longest)
            self.doubted = pl.DataFrame()
            return events, NO_REJECTIONS

        wild, doubted = self._judge(times.tolist())
        passed = len(times) - doubted
        self.doubted, events, wild = events[passed:], events[:passed], wild[:passed]
        reasons = pl.Series([_REASON if each else None for each in wild], dtype=pl.String)
        return events.filter(reasons.is_null()), rejections(events, reasons)

    def trust(self) -> pl.DataFrame:
        """Nothing more is coming, so the doubted events go on."""
        events, self.doubted = self.doubted, pl.DataFrame()
        for time in events.get_column(VALUE, default=pl.Series([])):
            self._accept(time)
        return events

    @property
    def _leap(self) -> float:
        return max(self._least_leap, _LEAP_FACTOR * self.longest_gap)

    def _judge(self, times: list[float]) -> tuple[list[bool], int]:
        """Which times are wild, and how many at the end are still in doubt."""
        wild = [False] * len(times)
        for index, time in enumerate(times):
            assert self.latest is not None
            if (leap := time - self.latest) > self._leap:
                witnesses = times[index + 1 : index + 1 + _WITNESSES]
                wild[index] = min(witnesses, default=time) < time - leap / 2
                if not wild[index] and len(witnesses) < _WITNESSES:
                    return wild, len(times) - index
            if not wild[index]:
                self._accept(time)
        return wild, 0

    def _accept(self, time: float) -> None:
        assert self.latest is not None
        self.longest_gap = max(self.longest_gap, time - self.latest)
        self.latest = max(self.latest, time)
