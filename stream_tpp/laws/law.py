"""What a model must say about the wait for the next event, and how that is inverted.

A law is a NamedTuple of parameters with a `hazards` kernel. Its waits are in the model's own
unit of time, on a continuous clock; `wait.py` adds ties, ticks and the user's unit.
"""

from typing import Any, TypeAlias

from stream_tpp.compiled.dice import exponential
from stream_tpp.compiled.elementary import exp, log
from stream_tpp.compiled.jit import generic, kernel
from stream_tpp.compiled.lanes import Lanes, at_least, at_most, if_less, lane, splat, sqrt, total
from stream_tpp.compiled.tables import Array

Law: TypeAlias = Any

_LARGEST_LOG_STEP = 5.0
_LAST_LOG_STEP = 5e-4  # Newton's method squares the error, so this leaves about 1e-7
_NEVER = 1e150


@generic
def hazards(law: Law, waits: Lanes) -> tuple[Lanes, Lanes]:
    """The cumulative hazard and the hazard at eight waits since the last event."""
    raise NotImplementedError


@generic
def ceiling(law: Law, start: float, end: float) -> float:
    """A bound on the hazard between two waits, for thinning."""
    raise NotImplementedError


@generic
def sample(law: Law, after: float, dice: Array) -> float:
    """A random wait beyond `after`. A law may have a quicker way than inversion."""
    return sample_by_inversion(law, after, dice)


@kernel
def sample_by_inversion(law: Law, after: float, dice: Array) -> float:
    return lane(invert(law, after, splat(exponential(dice))), 0)


@generic
def guess(law: Law, levels: Lanes) -> Lanes:
    """Roughly the waits at which the cumulative hazard reaches the levels."""
    raise NotImplementedError


@generic
def invert(law: Law, after: float, levels: Lanes) -> Lanes:
    """How long beyond `after` the cumulative hazard takes to grow by each of the positive levels.

    A law that has a closed form implements this and needs no `guess`. Only such a law may never
    fire, and then the answer is infinite.

    For the others: Newton's method on logarithmic axes, where laws that span many time scales are
    nearly straight. No step passes the middle of the bracket, or it could leap to and fro for ever.
    """
    before, waits = splat(0.0), guess(law, levels)
    if after > 0:
        before, rates = hazards(law, splat(after))
        waits = at_most(levels / rates, 10.0 * (after + waits))
    noise = 1e-15 * before
    low, high = splat(0.0), splat(_NEVER)
    for _ in range(100):
        cumulative, rates = hazards(law, after + waits)
        grown = at_least(cumulative - before, 1e-6 * levels)
        low = if_less(grown, levels, waits, low)
        high = if_less(grown, levels, high, waits)
        step = log(levels / grown) * (grown / (waits * rates))
        step = at_most(at_least(step, -_LARGEST_LOG_STEP), _LARGEST_LOG_STEP)
        step = if_less((grown - levels) * (grown - levels), noise * noise, 0.0, step)
        proposal = waits * exp(step)
        if total(step * step) < _LAST_LOG_STEP**2:
            return proposal
        middle = sqrt(low * high)
        waits = if_less((proposal - middle) * (waits - middle), 0.0, middle, proposal)
    return waits
