"""hazard(t) = rate * exp(slope * t). With no slope it is exponential; below 0 it may never fire."""

import math
from typing import NamedTuple

from stream_tpp.compiled.elementary import decay, log1p
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import Lanes, at_least, at_most, if_less, splat
from stream_tpp.laws.law import ceiling, hazards, invert

STEEPEST = 40.0  # the hazard stops growing at this exponent, so that it never overflows


class GompertzLaw(NamedTuple):
    rate: float
    slope: float


@implements(hazards, GompertzLaw)
def gompertz_hazards(law: GompertzLaw, waits: Lanes) -> tuple[Lanes, Lanes]:
    if law.slope == 0:
        return law.rate * waits, splat(law.rate)
    exponents = at_most(law.slope * waits, STEEPEST)
    grown, shortfall = decay(-exponents)
    beyond = if_less(exponents, STEEPEST, 0.0, waits - STEEPEST / law.slope)
    return law.rate * (grown * beyond - shortfall / law.slope), law.rate * grown


@kernel
def rate_at(law: GompertzLaw, wait: float) -> float:
    return law.rate * math.exp(min(law.slope * wait, STEEPEST))


@implements(invert, GompertzLaw)
def gompertz_invert(law: GompertzLaw, after: float, levels: Lanes) -> Lanes:
    flat = levels / rate_at(law, after)
    if law.slope == 0 or law.slope * after >= STEEPEST:
        return flat
    growth = law.slope * flat
    waits = log1p(at_most(at_least(growth, 1e-15 - 1.0), 1e300)) / law.slope
    return if_less(-1.0, growth, waits, math.inf)


@implements(ceiling, GompertzLaw)
def gompertz_ceiling(law: GompertzLaw, start: float, end: float) -> float:
    return rate_at(law, end if law.slope > 0 else start)
