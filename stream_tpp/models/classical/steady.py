"""A constant rate between events: Poisson, the Markov chains, and the continuous-time chain."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from stream_tpp.compiled.jit import implements
from stream_tpp.compiled.tables import Array, Record, Sizes, Table, allocate, record
from stream_tpp.errors import InputError
from stream_tpp.laws.gompertz import GompertzLaw
from stream_tpp.models.classical.chain import LONGEST_ORDER
from stream_tpp.models.classical.model import (
    ClassicalModel,
    ClassicalState,
    count_ahead,
    observe,
    timing_law,
)
from stream_tpp.models.protocol import BUSY, SHARED, Horizon, Place
from stream_tpp.models.rollouts import simulated_count

_TALLY = record(events=np.float64, exposure=np.float64)
_PRIOR = 2.0  # events at the overall rate, for the rate after one mark


class Steady(NamedTuple):
    settings: Annotated[Array, Table(record(by_mark=np.bool_, memory=np.float64), 1)]
    overall: Annotated[Array, Table(_TALLY, "profiles")]
    after_mark: Annotated[Array, Table(_TALLY, "profiles", "marks")]


@implements(timing_law, Steady)
def steady_law(timing: Steady, place: Place, key: Record) -> GompertzLaw:
    overall = timing.overall[place.profile]
    mean = overall.exposure / overall.events
    if timing.settings[0].by_mark and key.recent[0] > 0:
        own = timing.after_mark[place.profile, key.recent[0] - 1]
        mean = (own.exposure + _PRIOR * mean) / (own.events + _PRIOR)
    return GompertzLaw(1.0 / mean, 0.0)


@implements(observe, Steady)
def steady_observe(
    timing: Steady, place: Place, key: Record, wait: float, fired: float, weight: float
) -> None:
    kept, span = 1.0 - weight * fired / timing.settings[0].memory, wait - key.counted
    for depth in range(2 if timing.settings[0].by_mark and key.recent[0] > 0 else 1):
        tally = timing.overall[place.profile]
        if depth:
            tally = timing.after_mark[place.profile, key.recent[0] - 1]
        tally.events = tally.events * kept + weight * fired
        tally.exposure = tally.exposure * kept + weight * span


@implements(count_ahead, Steady)
def steady_count(timing: Steady, state: ClassicalState, place: Place, horizon: Horizon) -> float:
    if timing.settings[0].by_mark:
        return simulated_count(state, place, horizon, state.by_mark, state.dice)
    rate = timing_law(timing, place, state.keys[place.key]).rate
    if horizon.tick > 0:
        rate = -math.expm1(-rate * horizon.tick) / horizon.tick
    return float(horizon.ties_now + rate * horizon.length / (1.0 - horizon.tie))


class PoissonModel(ClassicalModel):
    name = "poisson"
    by_mark = False

    def new_timing(self, sizes: Sizes, memory: int) -> Steady:
        timing: Steady = allocate(Steady, sizes)
        timing.settings[0] = self.by_mark, memory
        timing.overall[SHARED] = 0.5, 0.5
        return timing

    def specialise_timing(self, timing: Steady, profile: int, key: Record) -> None:
        timing.overall[profile] = BUSY, BUSY * key["mean_gap"]
        timing.after_mark[profile] = 0.0, 0.0

    def make_example_timing(self, timing: Steady, marks: int) -> None:
        stays = np.geomspace(0.2, 2.0, marks)
        timing.overall[SHARED] = 1.0, 1.0
        timing.after_mark["events"][SHARED, :marks] = 1000
        timing.after_mark["exposure"][SHARED, :marks] = 1000 * stays / stays.mean()

    def particulars(self, state: ClassicalState, place: Place, seconds: float) -> dict[str, Any]:
        events, exposure = state.timing.overall[place.profile].item()
        return {"rate": events / exposure / seconds}


class MarkovModel(PoissonModel):
    name = "markov"

    def __init__(self, order: int = 1, memory: int | None = None) -> None:
        if order not in range(1, LONGEST_ORDER + 1):
            raise InputError(f"order must be from 1 to {LONGEST_ORDER}, not {order!r}.")
        super().__init__(memory)
        self.order = int(order)


class ContinuousMarkovModel(PoissonModel):
    name = "ctmc"
    order = 1
    by_mark = True

    def particulars(self, state: ClassicalState, place: Place, seconds: float) -> dict[str, Any]:
        tallies = state.timing.after_mark[place.profile, : place.marks]
        stays = (
            seconds * tallies["exposure"] / np.where(tallies["events"], tallies["events"], np.nan)
        )
        return super().particulars(state, place, seconds) | {"mean_stays": stays.tolist()}
