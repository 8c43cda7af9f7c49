"""The law of a self-exciting process: a background rate plus excitation that decays."""

from typing import NamedTuple

from stream_tpp.compiled.elementary import decay, log1p, scalar_log1p
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import LANES, Lanes, lane, multiply_add
from stream_tpp.laws.law import hazards


class Background(NamedTuple):
    """A rate known only as well as so many `events` in `time` tell it: silence lowers it."""

    events: float
    time: float


class DecayingLaw(NamedTuple):
    """hazard(t) = events / (time + t) + sum of pending[m] * decays[m] * exp(-decays[m] * t)"""

    background: Background
    pending: Lanes  # expected direct offspring still to come, by decay
    decays: Lanes


@kernel
def background_rate(background: Background, wait: float) -> float:
    return background.events / (background.time + wait)


@kernel
def background_cumulative(background: Background, wait: float) -> float:
    return background.events * scalar_log1p(wait / background.time)


@implements(hazards, DecayingLaw)
def decaying_hazards(law: DecayingLaw, waits: Lanes) -> tuple[Lanes, Lanes]:
    count, time = law.background
    cumulative = count * log1p(waits * (1.0 / time))
    rates = count / (time + waits)
    for term in range(LANES):
        pending, rate = lane(law.pending, term), lane(law.decays, term)
        kept, spent = decay(rate * waits)
        cumulative = multiply_add(pending, spent, cumulative)
        rates = multiply_add(pending * rate, kept, rates)
    return cumulative, rates
