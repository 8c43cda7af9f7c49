import math
from fractions import Fraction

import numpy as np
import pytest

from stream_tpp.events.ticks import rounding_error, tick_of


def naive_tick(times):
    """The greatest common divisor of the gaps between times written in decimal."""
    exact = [Fraction(time) for time in times]
    scale = math.lcm(*(time.denominator for time in exact))
    return math.gcd(*(int((time - exact[0]) * scale) for time in exact)) / scale


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("step", "start"),
    [("1", 0), ("86400", 10**9), ("0.25", 0), ("0.1", 0), ("0.3", 50), ("0.001", 1_700_000_000)],
)
def test_the_kernel_agrees_with_exact_arithmetic(step, start, seed):
    counts = np.random.default_rng(seed).geometric(0.1, 400).cumsum().tolist()
    times = [start + count * Fraction(step) for count in counts]
    floats = np.array([float(time) for time in times])
    noise = 0.0 if Fraction(step).denominator == 1 else rounding_error(floats.max())
    assert tick_of(np.diff(floats), noise) == pytest.approx(naive_tick(times), rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_a_continuous_clock_has_no_tick(seed):
    times = np.random.default_rng(seed).exponential(1, 2000).cumsum()
    assert tick_of(np.diff(times), rounding_error(times[-1])) == 0


def test_one_stray_time_shrinks_the_tick_at_once_but_not_for_good():
    gaps = 60.0 * np.random.default_rng(0).geometric(0.3, 1000)
    strayed = np.concatenate([gaps[:200], [7.0, 53.0], gaps[200:]])
    assert tick_of(strayed[:200], 0.0) == 60
    assert tick_of(strayed[:201], 0.0) == 1
    assert tick_of(strayed, 0.0) == 60
