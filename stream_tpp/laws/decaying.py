"""The law of a self-exciting process: a background rate plus excitation that decays."""

from typing import NamedTuple

from stream_tpp.compiled.elementary import decay, log1p, scalar_log1p
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import LANES, Lanes, at_least, lane, multiply_add, sqrt, total
from stream_tpp.laws.law import ceiling, guess, hazards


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


@implements(guess, DecayingLaw)
def decaying_guess(law: DecayingLaw, levels: Lanes) -> Lanes:
    """As if all excitation were one term, pending * wait / (half + wait): a quadratic."""
    rate = background_rate(law.background, 0.0)
    pending = total(law.pending) + 1e-50
    half = pending / (total(law.pending * law.decays) + 1e-50)
    linear = rate * half + pending - levels
    root = sqrt(linear * linear + 4.0 * rate * half * levels)
    return at_least((root - linear) / (2.0 * rate), levels * half / (rate * half + pending))


@implements(ceiling, DecayingLaw)
def decaying_ceiling(law: DecayingLaw, start: float, end: float) -> float:
    excited = law.pending * law.decays * decay(law.decays * start)[0]
    return background_rate(law.background, start) + total(excited)
