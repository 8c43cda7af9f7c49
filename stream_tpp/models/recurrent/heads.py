"""Time heads: from the network's 32 outputs to a law, and from a wait back to their gradient.

A law has up to eight components, and the mark head is conditioned on them. The last eight outputs
are free parameters: they do not depend on the history. Gradients are of minus the log-likelihood,
and are clipped, so that no outlier can move the weights more than a rare but normal event does.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from stream_tpp.compiled.elementary import clipped, exp, scalar_log1p, softmax
from stream_tpp.compiled.jit import generic, implements, kernel
from stream_tpp.compiled.lanes import (
    LANES,
    UNITS,
    Lanes,
    at_least,
    at_most,
    lane,
    load,
    splat,
    store,
    total,
)
from stream_tpp.compiled.tables import Array, Record, Table
from stream_tpp.laws.gaussian import GaussianLaw, standard_hazards
from stream_tpp.laws.gompertz import GompertzLaw
from stream_tpp.laws.law import Law, hazards
from stream_tpp.laws.lognormal import GUARD, LogNormalMixture, by_component
from stream_tpp.models.layers import zeros

LOGITS, CENTRES, WIDTHS, FREE = range(0, UNITS, LANES)  # where each kind of output starts
_SINGLE = np.array([1.0, 0, 0, 0, 0, 0, 0, 0])
_NARROWEST, _WIDEST = -6.0, 1.0  # logarithms of deviations, relative to the scale
_BLUNTEST = 1 / 6  # so that the mean stays within reach while the scale is in turmoil
_STEEPEST = 10.0


class MixtureHead(NamedTuple):
    unused: Annotated[Array, Table(np.bool_, 1, saved=False)]  # numba needs a field


class GompertzHead(NamedTuple):
    sloped: Annotated[Array, Table(np.float64, 1)]  # 1, or 0 for the exponential law


class GaussianHead(NamedTuple):
    unused: Annotated[Array, Table(np.bool_, 1, saved=False)]


class Verdict(NamedTuple):
    """A law at one wait."""

    cumulative: float
    hazard: float
    firing: Lanes  # each component's probability, if the event comes now
    surviving: Lanes  # and if it has not come yet


@generic
def head_law(head: Any, outputs: Array, scale: Record) -> Law:
    raise NotImplementedError


@generic
def head_backward(head: Any, outputs: Array, step: Record, mark_chances: Lanes) -> Lanes:
    """Replace the outputs by their gradient, and return each component's share of the event."""
    raise NotImplementedError


@generic
def verdict(law: Law, wait: float) -> Verdict:
    cumulative, rates = hazards(law, splat(wait))
    return Verdict(lane(cumulative, 0), lane(rates, 0), load(_SINGLE), load(_SINGLE))


@implements(verdict, LogNormalMixture)
def mixture_verdict(law: LogNormalMixture, wait: float) -> Verdict:
    below, above, densities = by_component(law, wait)
    survival, density = total(above), total(densities)
    cumulative = scalar_log1p(total(below) / survival)
    return Verdict(
        cumulative, density / survival, densities * (1 / density), above * (1 / survival)
    )


@kernel
def log_widths(outputs: Array) -> Lanes:
    return at_most(at_least(load(outputs[WIDTHS:]), _NARROWEST), _WIDEST)


@implements(head_law, MixtureHead)
def mixture_law(head: MixtureHead, outputs: Array, scale: Record) -> LogNormalMixture:
    deviation = math.sqrt(scale.variance)
    return LogNormalMixture(
        (1.0 - GUARD) * softmax(clipped(load(outputs[LOGITS:]), 30.0)),
        scale.centre + deviation * clipped(load(outputs[CENTRES:]), 8.0),
        at_least(exp(-log_widths(outputs)) * (1.0 / deviation), _BLUNTEST),
        scale.mean_gap,
    )


@implements(head_backward, MixtureHead)
def mixture_backward(head: MixtureHead, outputs: Array, step: Record, mark_chances: Lanes) -> Lanes:
    weights, widths = softmax(clipped(load(outputs[LOGITS:]), 30.0)), log_widths(outputs)
    sharpness = exp(-widths)
    z = (step.standard_wait - load(outputs[CENTRES:])) * sharpness
    # The floor lets a wait that no component expects pull them all.
    shares = weights * mark_chances * (sharpness * exp(-0.5 * z * z) + 1e-12)
    shares *= 1.0 / total(shares)
    excess = load(outputs[WIDTHS:]) - widths
    store(outputs[LOGITS:], weights - shares)
    store(outputs[CENTRES:], -shares * clipped(z * sharpness, 2 * _STEEPEST))
    store(outputs[WIDTHS:], shares * clipped(1.0 - z * z, _STEEPEST) + clipped(excess, 1.0))
    store(outputs[FREE:], splat(0.0))
    return shares


@kernel
def _within(value: float, limit: float) -> float:
    return min(max(float(value), -limit), limit)


@implements(head_law, GompertzHead)
def gompertz_law(head: GompertzHead, outputs: Array, scale: Record) -> GompertzLaw:
    rate, slope = math.exp(_within(outputs[0], 30.0)), head.sloped[0] * outputs[FREE]
    return GompertzLaw(rate / scale.mean_gap, slope / scale.mean_gap)


@implements(head_backward, GompertzHead)
def gompertz_backward(
    head: GompertzHead, outputs: Array, step: Record, mark_chances: Lanes
) -> Lanes:
    wait, rate = float(step.relative_wait), math.exp(_within(outputs[0], 30.0))
    x = min(head.sloped[0] * outputs[FREE] * wait, 30.0)
    # The mean of exp(x u), and of u exp(x u), for u from 0 to 1.
    mean = math.expm1(x) / x if abs(x) > 1e-4 else 1.0
    moment = (math.exp(x) - mean) / x if abs(x) > 1e-4 else 0.5
    store(outputs, zeros())
    outputs[0] = _within(rate * wait * mean - 1.0, 3 * _STEEPEST)
    outputs[FREE] = head.sloped[0] * _within(wait * (rate * wait * moment - 1.0), 10 * _STEEPEST)
    return load(_SINGLE)


@kernel
def _standard_gaussian(outputs: Array) -> GaussianLaw:
    """In mean gaps. The centre starts at 1, and stays within eight deviations to the left of 0."""
    deviation = math.exp(_within(outputs[1], 6.0))
    return GaussianLaw(max(1.0 + outputs[0], -8.0 * deviation), deviation)


@implements(head_law, GaussianHead)
def gaussian_law(head: GaussianHead, outputs: Array, scale: Record) -> GaussianLaw:
    centre, deviation = _standard_gaussian(outputs)
    return GaussianLaw(centre * scale.mean_gap, deviation * scale.mean_gap)


@implements(head_backward, GaussianHead)
def gaussian_backward(
    head: GaussianHead, outputs: Array, step: Record, mark_chances: Lanes
) -> Lanes:
    centre, deviation = _standard_gaussian(outputs)
    z, cut = (step.relative_wait - centre) / deviation, -centre / deviation
    pull = lane(standard_hazards(splat(cut))[1], 0)  # of the cut at zero
    excess = 1.0 + outputs[0] - centre, outputs[1] - math.log(deviation)
    store(outputs, zeros())
    outputs[0] = _within((pull - z) / deviation + excess[0], 10 * _STEEPEST)
    outputs[1] = _within(1.0 - z * z + pull * cut + excess[1], 10 * _STEEPEST)
    return load(_SINGLE)
