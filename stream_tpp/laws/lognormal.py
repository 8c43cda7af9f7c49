"""A mixture of eight log-normal laws, over a faint guard that makes no wait impossible."""

import math
from typing import NamedTuple

import numpy as np

from stream_tpp.compiled.dice import normal, uniform
from stream_tpp.compiled.elementary import (
    NORMAL_PEAK,
    exp,
    log,
    log_knowing,
    scaled_normal_tail,
)
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import (
    LANES,
    Lanes,
    at_least,
    at_most,
    if_less,
    lane,
    multiply_add,
    total,
)
from stream_tpp.compiled.tables import Array
from stream_tpp.laws.law import ceiling, guess, hazards, sample, sample_by_inversion

GUARD = 1e-5  # the share of a law with survival 1 / (1 + wait / typical)^2
_SHORTEST = 1e-30


class LogNormalMixture(NamedTuple):
    weights: Lanes  # they add up to 1 - GUARD
    centres: Lanes  # of the logarithm of the wait
    sharpness: Lanes  # one over its standard deviation
    typical: float


@kernel
def normal_sides(z: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The normal law's probability below and above, and `exp(-z^2 / 2)`."""
    bell = exp(-0.5 * z * z)
    tail = bell * scaled_normal_tail(z)
    return if_less(z, 0.0, tail, 1.0 - tail), if_less(z, 0.0, 1.0 - tail, tail), bell


@implements(hazards, LogNormalMixture)
def mixture_hazards(law: LogNormalMixture, waits: Lanes) -> tuple[Lanes, Lanes]:
    waits = at_least(waits, _SHORTEST)
    logs, fading = log(waits), 1.0 / (law.typical + waits)
    near = law.typical * fading
    survival = GUARD * near * near
    cdf = GUARD * (waits * fading) * (1.0 + near)
    log_density = 2.0 * survival * (waits * fading)  # of the wait's logarithm
    for component in range(LANES):
        weight, sharpness = lane(law.weights, component), lane(law.sharpness, component)
        below, above, bell = normal_sides((logs - lane(law.centres, component)) * sharpness)
        cdf = multiply_add(weight, below, cdf)
        survival = multiply_add(weight, above, survival)
        log_density = multiply_add(weight * sharpness * NORMAL_PEAK, bell, log_density)
    return -log_knowing(survival, -cdf), log_density / (waits * survival)


@kernel
def by_component(law: LogNormalMixture, wait: float) -> tuple[Lanes, Lanes, Lanes]:
    """Each one's part of the CDF, survival and density. They share the guard by their weights."""
    wait = max(wait, _SHORTEST)
    below, above, bell = normal_sides((math.log(wait) - law.centres) * law.sharpness)
    fading = 1.0 / (law.typical + wait)
    near, guard = law.typical * fading, GUARD / (1.0 - GUARD)
    return (
        law.weights * (below + guard * wait * fading * (1.0 + near)),
        law.weights * (above + guard * near * near),
        law.weights * (bell * law.sharpness * (NORMAL_PEAK / wait) + 2 * guard * near**2 * fading),
    )


@implements(guess, LogNormalMixture)
def mixture_guess(law: LogNormalMixture, levels: Lanes) -> Lanes:
    """As for a Weibull law whose logarithm has the mixture's mean and variance."""
    mean = total(law.weights * law.centres)
    offsets = law.centres - mean
    spread = total(law.weights * (offsets * offsets + 1.0 / (law.sharpness * law.sharpness)))
    return exp(multiply_add(log(levels) + np.euler_gamma, math.sqrt(6 * spread) / math.pi, mean))


@implements(ceiling, LogNormalMixture)
def mixture_ceiling(law: LogNormalMixture, start: float, end: float) -> float:
    """The most that each component's density reaches, over the least survival."""
    modes = law.centres - 1.0 / (law.sharpness * law.sharpness)
    peaks = at_most(at_least(modes, math.log(max(start, _SHORTEST))), math.log(end))
    z = (peaks - law.centres) * law.sharpness
    density = NORMAL_PEAK * total(law.weights * law.sharpness * exp(-0.5 * z * z - peaks))
    guard = 2.0 * GUARD * law.typical**2 / (law.typical + start) ** 3
    return (density + guard) / total(by_component(law, end)[1])


@implements(sample, LogNormalMixture)
def mixture_sample(law: LogNormalMixture, after: float, dice: Array) -> float:
    if after == 0:
        left = uniform(dice)
        for component in range(LANES):
            left -= lane(law.weights, component)
            if left < 0:
                offset = normal(dice) / lane(law.sharpness, component)
                return math.exp(lane(law.centres, component) + offset)
        return law.typical * (1.0 / math.sqrt(uniform(dice)) - 1.0)
    return sample_by_inversion(law, after, dice)
