"""The clock's resolution, inferred from the gaps seen so far.

The tick is the greatest span that divides every recent gap. It shrinks the moment a gap does not
fit, and may grow again at a regular review, so that one stray time does no lasting harm.
"""

import math

import numpy as np

from stream_tpp.compiled.jit import counting_entry, kernel
from stream_tpp.compiled.tables import Array, Record, record

RECENT = 64
_LONGEST_REVIEW = 8192
_CONVINCING = 1e6  # odds against the gaps fitting a tick by chance

TICKS = record(
    tick=np.float64,  # 0 while the clock looks continuous
    error=np.float64,  # of the tick, when times are rounded decimal fractions
    declared=np.bool_,
    finest=np.float64,  # the shortest gap so far
    count=np.int64,
    former=np.float64,  # the last long-standing tick that gave way to a finer one
    changed=np.int64,  # the count when the tick last shrank
    review=np.int64,  # the count at the next review
    recent=(np.float64, RECENT),
)


@kernel
def rounding_error(time: float) -> float:
    """The most that float64 can add to a gap which ends at this time."""
    return abs(time) * 2.0**-51


@kernel
def fits(ticks: Record, gap: float, noise: float) -> bool:
    """Whether a gap is a whole number of ticks."""
    count = np.rint(gap / ticks.tick)
    slack = noise + count * ticks.error if ticks.error > 0 else 0.0
    return bool(abs(gap - count * ticks.tick) <= slack)


@kernel
def observe_gap(ticks: Record, gap: float, noise: float) -> bool:
    """Take in a positive gap, and say whether it ends a long-standing tick.

    `noise` is the gap's rounding error: 0 between whole numbers.
    """
    ticks.finest = gap if ticks.count == 0 else min(ticks.finest, gap)
    ticks.recent[ticks.count % RECENT] = gap
    ticks.count += 1
    if ticks.declared or ticks.count < 3:
        return False
    broken = ticks.tick > 0 and not fits(ticks, gap, noise)
    # A tick far below every gap made no difference, and may have been chance.
    ended = broken and ticks.count - ticks.changed > RECENT and ticks.finest < 10 * ticks.tick
    ticks.former = ticks.tick if ended else ticks.former
    if broken or ticks.count >= ticks.review:
        ticks.changed = ticks.count if broken else ticks.changed
        ticks.review = ticks.count + min((ticks.count - ticks.changed) // 4, _LONGEST_REVIEW) + 1
        tick, error = _common_tick(ticks.recent[: min(ticks.count, RECENT)], noise)
        if broken or tick > 1.5 * ticks.tick:
            ticks.tick, ticks.error = tick, error
    return bool(ended)


@kernel
def _common_tick(gaps: Array, noise: float) -> tuple[float, float]:
    exact = gaps[0]
    for gap in gaps:
        exact, _ = _euclid(exact, 0.0, gap, 0.0)
        if exact <= 16 * noise:
            return _rounded_tick(gaps, noise)
    return exact, 0.0


@kernel
def _rounded_tick(gaps: Array, noise: float) -> tuple[float, float]:
    """For gaps such as 0.3 that no float holds. Short ones go first: they carry the least doubt."""
    gap = _next_longer(gaps, 2 * noise)
    tick, error, odds = gap, noise, 1.0
    while gap < math.inf:
        count = np.rint(gap / tick)
        slack = noise + count * error
        if 4 * slack < tick:
            if abs(gap - count * tick) > slack:
                tick, error = _euclid(gap, noise, tick, error)
                odds = 1.0
            else:
                odds *= tick / (2 * slack)
                tick, error = gap / count, noise / count
        gap = _next_longer(gaps, gap + 2 * noise)
    if not odds > _CONVINCING:
        return 0.0, 0.0
    digits = 10.0 ** (2 - math.floor(math.log10(tick)))
    tidy = np.rint(tick * digits) / digits
    return (tidy, 2 * error) if abs(tidy - tick) <= error else (tick, error)


@kernel
def _next_longer(gaps: Array, than: float) -> float:
    shortest = math.inf
    for gap in gaps:
        shortest = min(shortest, gap if gap > than else math.inf)
    return shortest


@kernel
def _euclid(a: float, a_error: float, b: float, b_error: float) -> tuple[float, float]:
    """The greatest common divisor of two measurements, with its error."""
    while b > b_error:
        a, a_error, b, b_error = b, b_error, np.fmod(a, b), a_error + np.floor(a / b) * b_error
        if a - b <= a_error + b_error:
            b = 0.0
    return a, a_error


@counting_entry
def tick_of(gaps: Array, noise: float) -> float:
    """The tick that an engine would hold after these positive gaps."""
    ticks = np.zeros(1, TICKS)
    for gap in gaps:
        observe_gap(ticks[0], gap, noise)
    return float(ticks[0].tick)
