"""`auto`: Hawkes and the recurrent model, mixed by a weight that is learned online.

The weight follows each member's share of the blame for recent events, which is EM for a mixture.
It never reaches 0 or 1, so the member that is behind can take over after a change.
"""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

import numpy as np

from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import at_least, lane, splat
from stream_tpp.compiled.tables import Array, Sizes, Table, allocate
from stream_tpp.laws.blend import Blend, blended
from stream_tpp.laws.law import hazards
from stream_tpp.laws.wait import Quantiles, draw_within
from stream_tpp.models.hawkes.model import HawkesModel
from stream_tpp.models.hawkes.state import HawkesState
from stream_tpp.models.protocol import (
    SHARED,
    Assessment,
    Gap,
    Horizon,
    Model,
    Place,
    Summary,
    add_mark,
    assess,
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
from stream_tpp.models.recurrent.model import RecurrentModel
from stream_tpp.models.recurrent.state import RecurrentState

_STEP = 0.008  # the noise of this step costs about a quarter of it, in nats per event
_LEAST_SHARE = 0.002
_NEGLIGIBLE = 0.01  # a member with less is not worth simulating


class EnsembleState(NamedTuple):
    hawkes: HawkesState
    rnn: RecurrentState
    shares: Annotated[Array, Table(np.float64, "profiles")]  # Hawkes's


class Workings(NamedTuple):
    law: Blend
    hawkes: Assessment
    blame: float  # Hawkes's share of it


@implements(next_law, EnsembleState)
def ensemble_law(state: EnsembleState, place: Place) -> Blend:
    first, second = next_law(state.hawkes, place), next_law(state.rnn, place)
    return Blend(first, second, state.shares[place.profile])


@kernel
def share_after(law: Blend, silence: float) -> float:
    if silence == 0:
        return law.share
    first, second = hazards(law.first, splat(silence))[0], hazards(law.second, splat(silence))[0]
    return lane(blended(law.share, first, second)[1], 0)


@implements(assess, EnsembleState)
def ensemble_assess(
    state: EnsembleState, place: Place, law: Blend, mark: int, wait: float
) -> Assessment:
    first = assess(state.hawkes, place, law.first, mark, wait)
    second = assess(state.rnn, place, law.second, mark, wait)
    cumulative, shares = blended(law.share, splat(first.cumulative), splat(second.cumulative))
    share = lane(shares, 0)
    intensity = share * first.intensity + (1.0 - share) * second.intensity
    hazard = share * first.hazard + (1.0 - share) * second.hazard
    workings = Workings(law, first, share * first.intensity / intensity)
    return Assessment(wait, lane(cumulative, 0), hazard, intensity, workings)


@kernel
def _mix_into(out: Array, share: float, other: Array, marks: int) -> None:
    for mark in range(marks):
        out[mark] = share * out[mark] + (1.0 - share) * other[mark]


@implements(marks_at, EnsembleState)
def ensemble_marks_at(
    state: EnsembleState, place: Place, law: Blend, wait: float, out: Array
) -> None:
    marks_at(state.hawkes, place, law.first, wait, out)
    marks_at(state.rnn, place, law.second, wait, state.rnn.by_mark)
    first, second = hazards(law.first, splat(wait)), hazards(law.second, splat(wait))
    share = blended(law.share, first[0], second[0])[1]
    blame = share * first[1] / (share * first[1] + (1.0 - share) * second[1])
    _mix_into(out, lane(blame, 0), state.rnn.by_mark, place.marks)


@implements(next_marks, EnsembleState)
def ensemble_next_marks(
    state: EnsembleState, place: Place, law: Blend, nodes: Quantiles, out: Array
) -> None:
    levels = hazards(law.first, nodes.start + nodes.offsets)[0]
    if nodes.start > 0:
        levels = at_least(levels - hazards(law.first, splat(nodes.start))[0], 0.0)
    own_nodes = Quantiles(nodes.waits, nodes.start, nodes.offsets, levels)
    next_marks(state.hawkes, place, law.first, own_nodes, out)
    next_marks(state.rnn, place, law.second, nodes, state.rnn.by_mark)
    _mix_into(out, share_after(law, nodes.start), state.rnn.by_mark, place.marks)


@implements(expected_count, EnsembleState)
def ensemble_count(state: EnsembleState, place: Place, horizon: Horizon) -> float:
    share = share_after(next_law(state, place), horizon.start)
    count = expected_count(state.hawkes, place, horizon)
    if share < 1.0 - _NEGLIGIBLE:
        count += (1.0 - share) * (expected_count(state.rnn, place, horizon) - count)
    return count


@implements(learn, EnsembleState)
def ensemble_learn(
    state: EnsembleState, place: Place, mark: int, event: Assessment, gap: Gap, weight: float
) -> None:
    law, own, blame = event.workings
    if mark < place.marks:
        share = state.shares[place.profile]
        share += weight * _STEP * (blame - share)
        state.shares[place.profile] = min(max(share, _LEAST_SHARE), 1.0 - _LEAST_SHARE)
    wait = event.wait
    if gap.width > 0:  # each places the event in its tick by its own law, as it would alone
        drawn = draw_within(law.first, gap.length, gap.width, gap.uniform).drawn
        own = assess(state.hawkes, place, law.first, mark, drawn)
        wait = draw_within(law.second, gap.length, gap.width, gap.uniform).drawn
    learn(state.hawkes, place, mark, own, gap, weight)
    learn(state.rnn, place, mark, Assessment(wait, 0.0, 0.0, 0.0, 0), gap, weight)


@implements(learn_silence, EnsembleState)
def ensemble_silence(state: EnsembleState, place: Place, wait: float, weight: float) -> None:
    learn_silence(state.hawkes, place, wait, weight)


@implements(remember, EnsembleState)
def ensemble_remember(state: EnsembleState, place: Place, mark: int, weight: float) -> None:
    remember(state.hawkes, place, mark, weight)
    remember(state.rnn, place, mark, weight)


@implements(add_mark, EnsembleState)
def ensemble_add_mark(state: EnsembleState, profile: int, mark: int) -> None:
    add_mark(state.hawkes, profile, mark)
    add_mark(state.rnn, profile, mark)


@implements(clear_key, EnsembleState)
def ensemble_clear_key(state: EnsembleState, place: Place) -> None:
    clear_key(state.hawkes, place)
    clear_key(state.rnn, place)


@implements(copy_key, EnsembleState)
def ensemble_copy_key(state: EnsembleState, place: Place, target: int) -> None:
    copy_key(state.hawkes, place, target)
    copy_key(state.rnn, place, target)


class EnsembleModel(Model):
    name = "auto"

    def __init__(self, decays: Iterable[float] | None = None, memory: int | None = None) -> None:
        self._hawkes, self._rnn = HawkesModel(decays, memory), RecurrentModel()
        self.decays, self.memory = self._hawkes.decays, self._hawkes.memory

    def allocate(self, sizes: Sizes, seed: int) -> EnsembleState:
        hawkes, rnn = self._hawkes.allocate(sizes, seed), self._rnn.allocate(sizes, seed)
        state: EnsembleState = allocate(EnsembleState, sizes, hawkes=hawkes, rnn=rnn)
        state.shares[SHARED] = 0.8
        return state

    def specialise(self, state: EnsembleState, place: Place) -> None:
        self._hawkes.specialise(state.hawkes, place)
        self._rnn.specialise(state.rnn, place)

    def make_example(self, state: EnsembleState, marks: int, random: np.random.Generator) -> None:
        self._hawkes.make_example(state.hawkes, marks, random)
        self._rnn.make_example(state.rnn, marks, random)
        state.shares[SHARED] = 0.5

    def set_unit(self, state: EnsembleState, seconds: float) -> None:
        self._hawkes.set_unit(state.hawkes, seconds)

    def rehearse(self, state: EnsembleState, sequences: int) -> None:
        self._hawkes.rehearse(state.hawkes, sequences)
        self._rnn.rehearse(state.rnn, sequences)

    def summarise(self, state: EnsembleState, place: Place, silence: float) -> Summary:
        return self._hawkes.summarise(state.hawkes, place, silence)

    def particulars(self, state: EnsembleState, place: Place, seconds: float) -> dict[str, Any]:
        share = float(state.shares[place.profile])
        return {"weights": {"hawkes": share, "rnn": 1.0 - share}}

    def check_indices(self, state: EnsembleState, marks: int) -> bool:
        return self._rnn.check_indices(state.rnn, marks)
