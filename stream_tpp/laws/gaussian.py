"""A normal law of the wait, cut off at zero, so that no event can come before the last."""

from typing import NamedTuple

from stream_tpp.compiled.elementary import NORMAL_PEAK, exp, log_knowing, scaled_normal_tail
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import Lanes, at_least, at_most, if_less, lane, splat, sqrt
from stream_tpp.laws.law import ceiling, guess, hazards

_LEAST_HAZARD = 1e-9  # per deviation, so that no wait is impossible
_FARTHEST = 1e6  # deviations; beyond them the hazard is constant
_BRIEF = 1e-5  # deviations, within which a difference of two tails would be noise


class GaussianLaw(NamedTuple):
    centre: float
    deviation: float


@kernel
def standard_hazards(z: Lanes) -> tuple[Lanes, Lanes]:
    """Of the standard normal law, without underflow far to the right."""
    scaled, bell = scaled_normal_tail(z), exp(-0.5 * z * z)
    rest = if_less(z, 0.0, 1.0 - bell * scaled, scaled)
    logs = log_knowing(rest, if_less(z, 0.0, -bell * scaled, scaled - 1.0))
    return if_less(z, 0.0, 0.0, 0.5 * z * z) - logs, NORMAL_PEAK * if_less(z, 0.0, bell, 1.0) / rest


@implements(hazards, GaussianLaw)
def gaussian_hazards(law: GaussianLaw, waits: Lanes) -> tuple[Lanes, Lanes]:
    spans, start = waits / law.deviation, -law.centre / law.deviation
    before, opening = standard_hazards(splat(start))
    cumulative, rates = standard_hazards(start + at_most(spans, _FARTHEST))
    cumulative += rates * at_least(spans - _FARTHEST, 0.0) - before
    cumulative = if_less(spans, _BRIEF, 0.5 * (opening + rates) * spans, cumulative)
    return cumulative + _LEAST_HAZARD * spans, (rates + _LEAST_HAZARD) / law.deviation


@implements(guess, GaussianLaw)
def gaussian_guess(law: GaussianLaw, levels: Lanes) -> Lanes:
    return max(law.centre, 0.0) + law.deviation * sqrt(levels)


@implements(ceiling, GaussianLaw)
def gaussian_ceiling(law: GaussianLaw, start: float, end: float) -> float:
    return lane(hazards(law, splat(end))[1], 0)
