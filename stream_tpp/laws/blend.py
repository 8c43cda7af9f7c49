"""A mixture of two laws. The longer the wait, the more it leans to the one that expected it."""

from typing import NamedTuple

from stream_tpp.compiled.elementary import decay, log_knowing
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import Lanes, at_least, at_most, if_less
from stream_tpp.laws.law import Law, ceiling, guess, hazards


class Blend(NamedTuple):
    first: Law
    second: Law
    share: float  # of the first; strictly between 0 and 1


@implements(hazards, Blend)
def blend_hazards(law: Blend, waits: Lanes) -> tuple[Lanes, Lanes]:
    first, first_rates = hazards(law.first, waits)
    second, second_rates = hazards(law.second, waits)
    cumulative, share = blended(law.share, first, second)
    return cumulative, share * first_rates + (1.0 - share) * second_rates


@kernel
def blended(share: float, first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
    """Given both cumulative hazards: the blend's, and the first law's share after that silence."""
    kept, spent = decay(at_least(first - second, second - first))
    lost = spent * if_less(first, second, 1.0 - share, share)
    left = 1.0 - lost
    later = share * if_less(first, second, 1.0, kept) / left
    return at_most(first, second) - log_knowing(left, -lost), at_most(later, 1.0)


@implements(guess, Blend)
def blend_guess(law: Blend, levels: Lanes) -> Lanes:
    return guess(law.first, levels) if law.share > 0.5 else guess(law.second, levels)


@implements(ceiling, Blend)
def blend_ceiling(law: Blend, start: float, end: float) -> float:
    return max(ceiling(law.first, start, end), ceiling(law.second, start, end))
