"""Events that share a time: how likely another one is, and of which mark.

A density at gap zero would run away, so ties have their own small model beside every other.
Long runs come together, as on a pipe network's winter days, so the chance also depends on a key's
*spell*: the class of its recent runs' mean length. Classes are few, so no simulation can explode.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.tables import Array, Table

DEPTHS = 12  # runs longer than this share one probability
SPELLS = 10
ANY_SPELL = 0  # counts every run, and stands alone for a key that has had no ties of late
SPELL_LENGTH = 3  # runs
_SPELL_PRIOR = 10  # trials
_MEMORY = 1000  # trials, and ties after one mark
_RAREST = 1e-6
_COMMONEST = 0.9999


class Ties(NamedTuple):
    # By the spell, and the number of events so far at this time, less one.
    trials: Annotated[Array, Table(np.float64, "profiles", SPELLS, DEPTHS)]
    hits: Annotated[Array, Table(np.float64, "profiles", SPELLS, DEPTHS)]
    # By the previous event's mark, then the tied one's.
    pairs: Annotated[Array, Table(np.float64, "profiles", "marks", "marks")]
    pair_totals: Annotated[Array, Table(np.float64, "profiles", "marks")]


@kernel
def spell_of(recent_ties: float) -> int:
    if recent_ties < 0.01:
        return ANY_SPELL
    return min(1 + int(2.5 * math.log1p(recent_ties)), SPELLS - 1)


@kernel
def tie_probability(ties: Ties, profile: int, run: int, spell: int) -> float:
    """Of another event at the same time, after `run` of them."""
    depth = min(run, DEPTHS) - 1
    hits, trials = ties.hits[profile], ties.trials[profile]
    prior = 0.01 if depth == 0 else 0.5
    estimate = (hits[ANY_SPELL, depth] + prior) / (trials[ANY_SPELL, depth] + 1.0)
    if spell != ANY_SPELL:
        estimate = (hits[spell, depth] + _SPELL_PRIOR * estimate) / (
            trials[spell, depth] + _SPELL_PRIOR
        )
    return float(min(max(estimate, _RAREST), _COMMONEST))


@kernel
def ties_to_come(ties: Ties, profile: int, run: int, spell: int) -> float:
    """The expected number of further events at the same time, after `run` of them."""
    last = tie_probability(ties, profile, DEPTHS, spell)
    expected = last / (1.0 - last)
    for earlier in range(DEPTHS - 1, run - 1, -1):
        expected = tie_probability(ties, profile, earlier, spell) * (1.0 + expected)
    return expected


@kernel
def tied_mark_probability(ties: Ties, profile: int, previous: int, mark: int, marks: int) -> float:
    prior = 0.5 / marks + (0.5 if mark == previous else 0.0)
    count = ties.pairs[profile, previous, mark]
    return float((count + prior) / (ties.pair_totals[profile, previous] + 1.0))


@kernel
def write_tied_marks(ties: Ties, profile: int, previous: int, marks: int, out: Array) -> None:
    for mark in range(marks):
        out[mark] = tied_mark_probability(ties, profile, previous, mark, marks)


@kernel
def learn_tie(ties: Ties, profile: int, run: int, spell: int, tied: bool, weight: float) -> None:
    depth = min(run, DEPTHS) - 1
    _count(ties.trials[profile, ANY_SPELL], ties.hits[profile, ANY_SPELL], depth, tied, weight)
    if spell != ANY_SPELL:
        _count(ties.trials[profile, spell], ties.hits[profile, spell], depth, tied, weight)


@kernel
def _count(trials: Array, hits: Array, depth: int, tied: bool, weight: float) -> None:
    kept = 1.0 - weight / _MEMORY
    trials[depth] = trials[depth] * kept + weight
    # The floor keeps a stream without ties clear of denormal numbers.
    hits[depth] = max(hits[depth] * kept + weight * tied, 1e-30)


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
        for spell in range(SPELLS):
            trials, hits = ties.trials[profile, spell], ties.hits[profile, spell]
            for depth in range(DEPTHS):
                kept = 2.0 / max(trials[depth], 2.0)
                trials[depth] *= kept
                hits[depth] *= kept
