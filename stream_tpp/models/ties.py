"""Events that share a time: how likely another one is, and of which mark.

A density at gap zero would run away, so ties have their own small model beside every other.
"""

from typing import Annotated, NamedTuple

import numpy as np

from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.tables import Array, Table

DEPTHS = 12  # runs longer than this share one probability
_MEMORY = 1000  # trials, and ties after one mark
_RAREST = 1e-6
_COMMONEST = 0.9999


class Ties(NamedTuple):
    # By the number of events so far at this time, less one.
    trials: Annotated[Array, Table(np.float64, "profiles", DEPTHS)]
    hits: Annotated[Array, Table(np.float64, "profiles", DEPTHS)]
    # By the previous event's mark, then the tied one's.
    pairs: Annotated[Array, Table(np.float64, "profiles", "marks", "marks")]
    pair_totals: Annotated[Array, Table(np.float64, "profiles", "marks")]


@kernel
def tie_probability(ties: Ties, profile: int, run: int) -> float:
    """Of another event at the same time, after `run` of them."""
    depth = min(run, DEPTHS) - 1
    prior = 0.01 if depth == 0 else 0.5
    estimate = (ties.hits[profile, depth] + prior) / (ties.trials[profile, depth] + 1.0)
    return float(min(max(estimate, _RAREST), _COMMONEST))


@kernel
def ties_to_come(ties: Ties, profile: int, run: int) -> float:
    """The expected number of further events at the same time, after `run` of them."""
    last = tie_probability(ties, profile, DEPTHS)
    expected = last / (1.0 - last)
    for earlier in range(DEPTHS - 1, run - 1, -1):
        expected = tie_probability(ties, profile, earlier) * (1.0 + expected)
    return expected


@kernel
def tied_mark_probability(ties: Ties, profile: int, previous: int, mark: int, marks: int) -> float:
    prior = 0.5 / marks + (0.5 if mark == previous else 0.0)
    count = ties.pairs[profile, previous, mark]
    return float((count + prior) / (ties.pair_totals[profile, previous] + 1.0))


@kernel
def learn_tie(ties: Ties, profile: int, run: int, tied: bool, weight: float) -> None:
    depth = min(run, DEPTHS) - 1
    kept = 1.0 - weight / _MEMORY
    ties.trials[profile, depth] = ties.trials[profile, depth] * kept + weight
    # The floor keeps a stream without ties clear of denormal numbers.
    ties.hits[profile, depth] = max(ties.hits[profile, depth] * kept + weight * tied, 1e-30)


@kernel
def learn_tied_mark(ties: Ties, profile: int, previous: int, mark: int, weight: float) -> None:
    counts = ties.pairs[profile, previous]
    counts[mark] += weight
    ties.pair_totals[profile, previous] += weight
    if ties.pair_totals[profile, previous] > 2 * _MEMORY:
        ties.pair_totals[profile, previous] /= 2
        for each in range(counts.size):
            counts[each] /= 2


@kernel
def doubt_ties(ties: Ties) -> None:
    """The clock has become finer, so what was learned on the old one counts for little."""
    for profile in range(len(ties.trials)):
        for depth in range(DEPTHS):
            kept = 2.0 / max(ties.trials[profile, depth], 2.0)
            ties.trials[profile, depth] *= kept
            ties.hits[profile, depth] *= kept
