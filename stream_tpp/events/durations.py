"""Spans of time as people write them: 500ms, 2s, 1h, 30d, 1y."""

import math
import re
from datetime import timedelta
from typing import TypeAlias

from stream_tpp.errors import InputError

Duration: TypeAlias = str | float | timedelta

SECOND = 10**9
DAY = 86_400 * SECOND
NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "min": 60 * SECOND,
    "h": 3600 * SECOND,
    "d": DAY,
    "w": 7 * DAY,
    "y": 365 * DAY + DAY // 4,
}
_WRITTEN = re.compile(r"(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+) ?([a-z]*)")


def seconds(duration: Duration, setting: str) -> float:
    """A duration of zero or more. A bare number is in seconds."""
    span = math.nan
    if isinstance(duration, timedelta):
        span = duration.total_seconds()
    elif not isinstance(duration, str):
        span = float(duration)
    elif (match := _WRITTEN.fullmatch(duration.strip())) and (match[2] or "s") in NANOSECONDS:
        span = float(match[1]) * NANOSECONDS[match[2] or "s"] / SECOND
    if not 0 <= span < math.inf:
        raise InputError(
            f"{setting} must be a duration such as 500ms, 2s, 1h, 30d or 1y, not {duration!r}."
        )
    return span


def written(span: float) -> str:
    """Seconds, to three digits, in the largest unit that keeps them at 1 or more."""
    fitting = [unit for unit, size in NANOSECONDS.items() if size <= span * SECOND * 1.0001]
    unit = next((unit for unit in reversed(fitting) if unit != "w"), "ns" if span else "s")
    return f"{float(f'{span * SECOND / NANOSECONDS[unit]:.3g}'):g}{unit}"
