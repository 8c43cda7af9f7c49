"""Exponentials and logarithms of lanes, to about 1e-15. The C library has them for scalars only."""

import math

from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.lanes import (
    Lanes,
    at_least,
    at_most,
    binary_exponent,
    floor,
    if_less,
    multiply_add,
    power_of_two,
    total,
)

_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(1, 13))
_ATANH_SERIES = tuple(2 / (2 * n + 1) for n in range(12))
# A least-squares fit of the normal law's Q(z) * exp(z^2 / 2) / u in u = 4 / (4 + z), good to 2e-9.
_NORMAL_TAIL = (
    *(0.09973557027853822, 0.09973550918641808, 0.09350551488651021, 0.08096057596786636),
    *(0.06433856747773554, 0.03776762335400908, 0.045950918002949606, -0.05296569135077585),
    *(0.10076870369429954, -0.11752549434279858, 0.05842763532997745, -0.010699432497681979),
)
NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


@kernel
def _polynomial(x: Lanes, c: tuple[float, ...]) -> Lanes:
    """Of twelve coefficients, by Estrin's scheme: its steps do not wait for each other."""
    square = x * x
    low = multiply_add(multiply_add(x, c[3], c[2]), square, multiply_add(x, c[1], c[0]))
    middle = multiply_add(multiply_add(x, c[7], c[6]), square, multiply_add(x, c[5], c[4]))
    high = multiply_add(multiply_add(x, c[11], c[10]), square, multiply_add(x, c[9], c[8]))
    fourth = square * square
    return multiply_add(multiply_add(high, fourth, middle), fourth, low)


@kernel
def _split_exp(x: Lanes) -> tuple[Lanes, Lanes]:
    """`exp(x)` as `scale * (1 + excess)`."""
    x = at_most(at_least(x, -200.0), 700.0)  # the floor keeps later products from going denormal
    doublings = floor(multiply_add(x, 1 / _LOG_2, 0.5))
    rest = multiply_add(doublings, -_LOG_2, x)
    return power_of_two(doublings), rest * _polynomial(rest, _EXP_SERIES)


@kernel
def exp(x: Lanes) -> Lanes:
    scale, excess = _split_exp(x)
    return multiply_add(scale, excess, scale)


@kernel
def decay(x: Lanes) -> tuple[Lanes, Lanes]:
    """What is kept and what is spent, `exp(-x)` and `1 - exp(-x)`, each to full precision."""
    scale, excess = _split_exp(-x)
    return multiply_add(scale, excess, scale), multiply_add(-scale, excess, 1.0 - scale)


@kernel
def log_knowing(x: Lanes, less_one: Lanes) -> Lanes:
    """`log(x)`, precise near 1 as well, given `x - 1` in full precision."""
    doublings = binary_exponent(x * math.sqrt(2))
    excess = if_less(doublings * doublings, 0.5, less_one, x * power_of_two(-doublings) - 1.0)
    ratio = excess / (2.0 + excess)
    return multiply_add(doublings, _LOG_2, ratio * _polynomial(ratio * ratio, _ATANH_SERIES))


@kernel
def log(x: Lanes) -> Lanes:
    """For positive, finite values."""
    return log_knowing(x, x - 1.0)


@kernel
def log1p(x: Lanes) -> Lanes:
    """`log(1 + x)`, for finite values above -1."""
    return log_knowing(1.0 + x, x)


@kernel
def scalar_log1p(x: float) -> float:
    """For positive values. Small ones, the usual case, take a tenth of the C library's time."""
    if x > 0.01:
        return math.log1p(x)
    square = x * x
    tail = (1 / 3 - x / 4) + square * ((1 / 5 - x * (1 / 6)) + square * (1 / 7))
    return x - square * (0.5 - x * tail)


@kernel
def scaled_normal_tail(z: Lanes) -> Lanes:
    """The normal law's probability beyond `abs(z)`, over `exp(-z^2 / 2)`: it never underflows."""
    u = 4.0 / (4.0 + at_least(z, -z))
    return u * _polynomial(u, _NORMAL_TAIL)


@kernel
def softmax(logits: Lanes) -> Lanes:
    """For logits within a few hundred of zero."""
    weights = exp(logits)
    return weights * (1.0 / total(weights))


@kernel
def clipped(values: Lanes, limit: float) -> Lanes:
    return at_most(at_least(values, -limit), limit)
