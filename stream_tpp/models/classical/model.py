"""What the classical models share: everything but the wait's law and how that is learned."""

import abc
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from stream_tpp.compiled.jit import entry, generic, implements
from stream_tpp.compiled.lanes import lane, splat
from stream_tpp.compiled.tables import Array, Record, Sizes, Table, allocate, record
from stream_tpp.laws.law import Law, hazards
from stream_tpp.laws.wait import Quantiles
from stream_tpp.models.classical.chain import LONGEST_ORDER, MarkChain, learn_mark, write_chances
from stream_tpp.models.protocol import (
    BLANK,
    BUSY,
    SHARED,
    Assessment,
    Gap,
    Horizon,
    Model,
    Place,
    add_mark,
    assess,
    checked_memory,
    clear_key,
    copy_key,
    expected_count,
    learn,
    learn_silence,
    marks_at,
    next_law,
    next_marks,
    remember,
)
from stream_tpp.models.rollouts import simulated_count

Timing: TypeAlias = Any

KEY = record(
    recent=(np.int32, LONGEST_ORDER),  # marks, the latest first, counted from 1
    gaps=np.int32,  # up to BUSY
    mean_gap=np.float64,
    counted=np.float64,  # how much of the present silence has been learned
    # Since the key's first event, or since a timing last took them into its parameters.
    elapsed=np.float64,
    events=np.float64,
    # Whether a timing counts its quiet time along with other keys', and from when on the clock.
    in_crowd=np.bool_,
    joined=np.float64,
)


class ClassicalState(NamedTuple):
    timing: Timing
    chain: MarkChain
    keys: Annotated[Array, Table(KEY, "keys")]
    by_mark: Annotated[Array, Table(np.float64, "marks", saved=False)]
    dice: Annotated[Array, Table(np.uint64, 1, saved=False)]


@generic
def timing_law(timing: Timing, place: Place, key: Record) -> Law:
    raise NotImplementedError


@generic
def observe(
    timing: Timing, place: Place, key: Record, wait: float, fired: float, weight: float
) -> None:
    """Learn the silence from `key.counted` to `wait`, which ended in `fired` events: 0 or 1."""
    raise NotImplementedError


@generic
def join_crowd(timing: Timing, key: Record) -> None:
    """A key of the shared profile has had an event, so it is watched from now on."""


@generic
def leave_crowd(timing: Timing, key: Record) -> None:
    """A key is about to be forgotten."""


@generic
def count_ahead(timing: Timing, state: ClassicalState, place: Place, horizon: Horizon) -> float:
    """The expected count. A timing that has a formula implements this."""
    return simulated_count(state, place, horizon, state.by_mark, state.dice)


@implements(next_law, ClassicalState)
def classical_law(state: ClassicalState, place: Place) -> Law:
    return timing_law(state.timing, place, state.keys[place.key])


@implements(marks_at, ClassicalState)
def classical_marks(state: ClassicalState, place: Place, law: Law, wait: float, out: Array) -> None:
    write_chances(state.chain, place.profile, state.keys[place.key].recent, place.marks, out)


@implements(next_marks, ClassicalState)
def classical_next_marks(
    state: ClassicalState, place: Place, law: Law, nodes: Quantiles, out: Array
) -> None:
    marks_at(state, place, law, 0.0, out)


@implements(assess, ClassicalState)
def classical_assess(
    state: ClassicalState, place: Place, law: Law, mark: int, wait: float
) -> Assessment:
    cumulative, rates = hazards(law, splat(wait))
    marks_at(state, place, law, 0.0, state.by_mark)
    hazard, probability = lane(rates, 0), state.by_mark[mark] if mark < place.marks else 1.0
    return Assessment(wait, lane(cumulative, 0), hazard, hazard * probability, 0)


@implements(expected_count, ClassicalState)
def classical_count(state: ClassicalState, place: Place, horizon: Horizon) -> float:
    return count_ahead(state.timing, state, place, horizon)


@implements(learn, ClassicalState)
def classical_learn(
    state: ClassicalState, place: Place, mark: int, event: Assessment, gap: Gap, weight: float
) -> None:
    key = state.keys[place.key]
    if weight > 0:
        observe(state.timing, place, key, max(event.wait, key.counted), 1.0, weight)
        learn_mark(state.chain, place.profile, key.recent, mark, weight)
    key.gaps = min(key.gaps + 1, BUSY)
    key.mean_gap += (event.wait - key.mean_gap) / key.gaps
    key.elapsed += gap.length
    key.counted = 0.0


@implements(learn_silence, ClassicalState)
def classical_silence(state: ClassicalState, place: Place, wait: float, weight: float) -> None:
    key = state.keys[place.key]
    if wait > key.counted:
        observe(state.timing, place, key, wait, 0.0, weight)
        key.counted = wait


@implements(remember, ClassicalState)
def classical_remember(state: ClassicalState, place: Place, mark: int, weight: float) -> None:
    key = state.keys[place.key]
    for back in range(LONGEST_ORDER - 1, 0, -1):
        key.recent[back] = key.recent[back - 1]
    key.recent[0] = mark + 1
    key.events += 1
    if weight > 0 and place.profile == SHARED:
        join_crowd(state.timing, key)


@implements(add_mark, ClassicalState)
def classical_add_mark(state: ClassicalState, profile: int, mark: int) -> None:
    """Its counts start at zero."""


@implements(clear_key, ClassicalState)
def classical_clear_key(state: ClassicalState, place: Place) -> None:
    key = state.keys[place.key]
    if place.key != BLANK:  # which only ever holds a copy
        leave_crowd(state.timing, key)
    for back in range(LONGEST_ORDER):
        key.recent[back] = 0
    key.gaps, key.in_crowd = 0, False
    key.mean_gap = key.counted = key.elapsed = key.events = key.joined = 0.0


@implements(copy_key, ClassicalState)
def classical_copy_key(state: ClassicalState, place: Place, target: int) -> None:
    state.keys[target] = state.keys[place.key]


class ClassicalModel(Model):
    order = 0
    usual_memory = 10_000

    def __init__(self, memory: int | None = None) -> None:
        self.memory = checked_memory(memory)

    @abc.abstractmethod
    def new_timing(self, sizes: Sizes, memory: int) -> Timing: ...

    @abc.abstractmethod
    def specialise_timing(self, timing: Timing, profile: int, key: Record) -> None: ...

    @abc.abstractmethod
    def make_example_timing(self, timing: Timing, marks: int) -> None: ...

    def allocate(self, sizes: Sizes, seed: int) -> ClassicalState:
        memory, chain = self.memory or self.usual_memory, allocate(MarkChain, sizes)
        chain.settings[0] = self.order, memory
        timing = self.new_timing(sizes, memory)
        state: ClassicalState = allocate(ClassicalState, sizes, timing=timing, chain=chain)
        return state

    def specialise(self, state: ClassicalState, place: Place) -> None:
        counts = state.chain.counts[place.profile]
        counts *= min(1.0, BUSY / 8 / (counts.sum() + 1))
        self.specialise_timing(state.timing, place.profile, state.keys[place.key])

    def make_example(self, state: ClassicalState, marks: int, random: np.random.Generator) -> None:
        """With an order, each mark is mostly followed by the next."""
        state.chain.counts[SHARED, :marks] = 100
        if self.order:
            _teach_cycle(state.chain, marks, np.zeros(LONGEST_ORDER, np.int32))
        self.make_example_timing(state.timing, marks)

    def check_indices(self, state: ClassicalState, marks: int) -> bool:
        recent, order = state.keys["recent"], state.chain.settings["order"][0]
        return bool(recent.min() >= 0 and recent.max() <= marks and order == self.order)


@entry
def _teach_cycle(chain: MarkChain, marks: int, recent: Array) -> None:
    for mark in range(marks):
        for back in range(LONGEST_ORDER):
            recent[back] = (mark - 1 - back) % marks + 1
        learn_mark(chain, SHARED, recent, mark, 8.0)
