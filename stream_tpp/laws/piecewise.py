"""A hazard that is constant between edges. Past the last edge it starts over, or it ends."""

import math
from typing import NamedTuple

from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import Lanes, at_least, at_most, floor, if_less, splat, total
from stream_tpp.compiled.tables import Array
from stream_tpp.laws.law import ceiling, hazards, invert


class PiecewiseLaw(NamedTuple):
    edges: Array  # from 0, and one more than the rates
    rates: Array
    position: float  # of the last event, among the edges
    cyclic: bool  # if not, the last rate lasts, but what is not due by the last edge never comes


@kernel
def piece_at(edges: Array, position: float) -> int:
    low, high = 0, edges.size - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if edges[middle] <= position else (low, middle)
    return low


@kernel
def per_cycle(law: PiecewiseLaw) -> float:
    cumulative = 0.0
    for piece in range(law.rates.size):
        cumulative += law.rates[piece] * (law.edges[piece + 1] - law.edges[piece])
    return cumulative


@kernel
def any_reach(values: Lanes, level: float) -> bool:
    return total(if_less(values, level, 0.0, 1.0)) > 0


@implements(hazards, PiecewiseLaw)
def piecewise_hazards(law: PiecewiseLaw, waits: Lanes) -> tuple[Lanes, Lanes]:
    count, cumulative, rates = law.rates.size, splat(0.0), splat(0.0)
    if law.cyclic and any_reach(waits, law.edges[count]):
        cycles = floor(waits / law.edges[count])
        cumulative, waits = (
            cycles * per_cycle(law),
            at_least(waits - cycles * law.edges[count], 0.0),
        )
    piece, start = piece_at(law.edges, law.position), 0.0
    width = law.edges[piece + 1] - law.position
    for _ in range(count + 1):
        if piece == count - 1 and not law.cyclic:
            width = math.inf
        cumulative += law.rates[piece] * at_most(at_least(waits - start, 0.0), width)
        rates = if_less(waits, start, rates, law.rates[piece])
        start += width
        if not any_reach(waits, start):
            break
        piece = (piece + 1) % count
        width = law.edges[piece + 1] - law.edges[piece]
    return cumulative, rates


@implements(invert, PiecewiseLaw)
def piecewise_invert(law: PiecewiseLaw, after: float, levels: Lanes) -> Lanes:
    count, position, skipped = law.rates.size, law.position + after, splat(0.0)
    if law.cyclic:
        position %= law.edges[count]
        cycles = floor(levels / per_cycle(law))
        levels, skipped = at_least(levels - cycles * per_cycle(law), 0.0), cycles * law.edges[count]
    piece, waits = piece_at(law.edges, position), splat(math.inf)
    width, start, reached = max(law.edges[piece + 1] - position, 0.0), 0.0, 0.0
    for _ in range(count + 1 if law.cyclic else count - piece):
        within = start + (levels - reached) / law.rates[piece]
        waits = if_less(levels, reached, waits, within)
        start, reached = start + width, reached + width * law.rates[piece]
        if not any_reach(levels, reached):
            break
        piece = (piece + 1) % count
        width = law.edges[piece + 1] - law.edges[piece]
    return skipped + (waits if law.cyclic else if_less(levels, reached, waits, math.inf))


@implements(ceiling, PiecewiseLaw)
def piecewise_ceiling(law: PiecewiseLaw, start: float, end: float) -> float:
    first, last = 0, law.rates.size - 1
    if not law.cyclic:
        first = piece_at(law.edges, law.position + start)
        last = piece_at(law.edges, law.position + end)
    highest = 0.0
    for piece in range(first, last + 1):
        highest = max(highest, law.rates[piece])
    return highest
