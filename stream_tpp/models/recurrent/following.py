"""The recurrent model as the engine sees it: a key's history, and the law that follows from it."""

import math

import numpy as np

from stream_tpp.compiled.dice import normal
from stream_tpp.compiled.elementary import clipped, log
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import (
    UNITS,
    Lanes,
    at_least,
    if_less,
    load,
    load_units,
    splat,
    store,
    total,
)
from stream_tpp.compiled.tables import Array, Record
from stream_tpp.laws.law import Law
from stream_tpp.laws.wait import Quantiles
from stream_tpp.models.layers import AVERAGE, GATES, VALUE, dense, gru, zeros
from stream_tpp.models.protocol import (
    BUSY,
    Assessment,
    Gap,
    Horizon,
    Place,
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
from stream_tpp.models.recurrent.heads import head_law, verdict
from stream_tpp.models.recurrent.marks import mark_odds
from stream_tpp.models.recurrent.state import (
    CONTEXT,
    CONTEXTS,
    MARK_BIAS,
    NO_MARK,
    OUTPUTS,
    PREDICTING,
    TIME_HEAD,
    RecurrentState,
)
from stream_tpp.models.recurrent.training import embedding, record_step, set_context
from stream_tpp.models.rollouts import simulated_count

# Features are running averages, each of one quantity at one pace. Those of gaps start at 1.
#   0-2: the standardised log gap   3-5: the relative gap   6: ties   7: the key's youth
_PACES = np.array([1, 1 / 4, 1 / 32, 1, 1 / 8, 1 / 128, 1, 1])
_IS_LOG_GAP = np.array([1.0, 1, 1, 0, 0, 0, 0, 0])
_IS_GAP = np.array([0.0, 0, 0, 1, 1, 1, 0, 0])
_IS_TIE = np.array([0.0, 0, 0, 0, 0, 0, 1, 0])
_IS_YOUTH = np.array([0.0, 0, 0, 0, 0, 0, 0, 1])
_IS_LOGGED = np.array([0.0, 0, 0, 0, 1, 1, 0, 0])
_SCALE_MEMORY = 2000  # gaps
_LEAST_VARIANCE = 1e-3
_FARTHEST = 7.0  # standard deviations


@implements(next_law, RecurrentState)
def recurrent_law(state: RecurrentState, place: Place) -> Law:
    context, outputs = state.tape[CONTEXTS, PREDICTING], state.tape[OUTPUTS, PREDICTING]
    set_context(context, load_units(state.keys[place.key].hidden), state.last_steps[place.key])
    store(outputs, dense(state.blocks[TIME_HEAD], AVERAGE, context))
    return head_law(state.head, outputs, state.scales[place.profile])


@kernel
def odds_to_probability(state: RecurrentState, place: Place, components: Lanes) -> Lanes:
    """Fills `mark_odds`, and returns what to weigh a row of it by, to sum it to a probability."""
    hidden = load_units(state.keys[place.key].hidden)
    return components * mark_odds(state.mark_blocks, AVERAGE, place.marks, hidden, state.mark_odds)


@kernel
def write_marks(state: RecurrentState, place: Place, components: Lanes, out: Array) -> None:
    factors = odds_to_probability(state, place, components)
    for mark in range(place.marks):
        out[mark] = total(factors * load(state.mark_odds[mark]))


@implements(assess, RecurrentState)
def recurrent_assess(
    state: RecurrentState, place: Place, law: Law, mark: int, wait: float
) -> Assessment:
    cumulative, hazard, firing, _ = verdict(law, wait)
    probability = 1.0
    if mark < place.marks:
        factors = odds_to_probability(state, place, firing)
        probability = total(factors * load(state.mark_odds[mark]))
    return Assessment(wait, cumulative, hazard, hazard * probability, 0)


@implements(marks_at, RecurrentState)
def recurrent_marks_at(
    state: RecurrentState, place: Place, law: Law, wait: float, out: Array
) -> None:
    write_marks(state, place, verdict(law, wait).firing, out)


@implements(next_marks, RecurrentState)
def recurrent_next_marks(
    state: RecurrentState, place: Place, law: Law, nodes: Quantiles, out: Array
) -> None:
    write_marks(state, place, verdict(law, nodes.start).surviving, out)


@implements(expected_count, RecurrentState)
def recurrent_count(state: RecurrentState, place: Place, horizon: Horizon) -> float:
    return simulated_count(state, place, horizon, state.by_mark, state.rollout_dice)


@kernel
def standardised(scale: Record, span: float) -> float:
    offset = (math.log(max(span, 1e-100)) - scale.centre) / math.sqrt(scale.variance)
    return float(min(max(offset, -_FARTHEST), _FARTHEST))


@kernel
def follow_scale(scale: Record, gap: float, weight: float) -> None:
    """Once there is a scale, a wild gap counts as no more than a rare one."""
    scale.gaps += weight
    step = weight / min(scale.gaps, _SCALE_MEMORY)
    offset = math.log(gap) - scale.centre
    if scale.gaps > 20:
        limit = 4.0 * math.sqrt(scale.variance) + 0.5
        offset, gap = min(max(offset, -limit), limit), min(gap, 200.0 * scale.mean_gap)
    scale.centre += step * offset
    scale.mean_gap += step * (gap - scale.mean_gap)
    # The starting variance of 1 is worth one gap.
    squared = (1.0 - step) * offset * offset if scale.gaps > weight else 1.0
    scale.variance = max(scale.variance + step * (squared - scale.variance), _LEAST_VARIANCE)


@implements(learn, RecurrentState)
def set_target(
    state: RecurrentState, place: Place, mark: int, event: Assessment, gap: Gap, weight: float
) -> None:
    key, step = state.keys[place.key], state.last_steps[place.key]
    scale = state.scales[place.profile]
    key.gap = min(max(gap.length, 1e-35), 1e35)
    if weight > 0:
        follow_scale(scale, gap.length, weight)
        if key.scale.gaps < BUSY or place.pooled:
            follow_scale(key.scale, gap.length, 1.0)
        step.standard_wait = standardised(scale, event.wait)
        step.relative_wait = min(event.wait / scale.mean_gap, 1e4)
        step.target, step.weight = mark + 1, weight


@implements(remember, RecurrentState)
def take_step(state: RecurrentState, place: Place, mark: int, weight: float) -> None:
    key, step = state.keys[place.key], state.last_steps[place.key]
    if weight == 0:
        key.last_step = 0
    elif step.mark != NO_MARK or step.weight > 0:
        record_step(state, key, step)
    store(step.inputs, load_units(key.hidden))
    store(step.inputs[UNITS:], next_features(key, state.scales[place.profile]))
    step.mark, step.weight, key.gap = mark + 1, 0.0, 0.0
    added = embedding(state, mark, AVERAGE)
    store(key.hidden, gru(state.blocks, AVERAGE, step.inputs, added, state.tape, PREDICTING))


@kernel
def next_features(key: Record, scale: Record) -> Lanes:
    """Moves the key's averages on. They are kept less 1 where they start at 1."""
    averages, is_gap = load(key.averages), load(_IS_GAP)
    observed = load(_IS_YOUTH) * (2.0 / math.sqrt(key.events + 1.0))
    paces = load(_IS_TIE) + load(_IS_YOUTH)
    if key.gap > 0:
        observed += load(_IS_LOG_GAP) * standardised(scale, key.gap)
        observed += is_gap * (min(key.gap / scale.mean_gap, 100.0) - 1.0)
        paces = at_least(load(_PACES), 1.0 / key.events if key.events > 0 else 1.0)
    elif key.events > 0:
        observed += load(_IS_TIE)
    averages += paces * (observed - averages)
    store(key.averages, averages)
    key.events += 1
    logs = log(at_least(1.0 + averages, 1e-3))
    return clipped(if_less(load(_IS_LOGGED), 0.5, averages, logs), _FARTHEST)


@implements(learn_silence, RecurrentState)
def ignore_silence(state: RecurrentState, place: Place, wait: float, weight: float) -> None:
    """The network learns from whole gaps only."""


@implements(add_mark, RecurrentState)
def start_mark(state: RecurrentState, profile: int, mark: int) -> None:
    """It gets an embedding that tells it apart. One that comes late is probably rare."""
    trainer, block = state.trainer[0], state.mark_blocks[mark]
    if trainer.marks > mark:  # this is called for every profile
        return
    trainer.marks = mark + 1
    rarity = min(math.log1p(trainer.written / (4.0 * trainer.marks)), 4.0)
    for unit in range(UNITS):
        block[GATES - 1, VALUE, unit] = block[GATES - 1, AVERAGE, unit] = 0.2 * normal(state.dice)
    for plane in (VALUE, AVERAGE):
        store(block[MARK_BIAS, plane], splat(-rarity))


@implements(clear_key, RecurrentState)
def clear_history(state: RecurrentState, place: Place) -> None:
    key, step = state.keys[place.key], state.last_steps[place.key]
    store(key.hidden, zeros())
    store(key.averages, splat(0.0))
    key.events = key.gap = key.spacing = 0.0
    key.scale.centre = key.scale.variance = key.scale.mean_gap = key.scale.gaps = 0.0
    key.last_step = key.window = step.mark = step.target = 0
    step.standard_wait = step.relative_wait = step.weight = 0.0
    for index in range(CONTEXT):
        step.inputs[index] = 0.0


@implements(copy_key, RecurrentState)
def copy_history(state: RecurrentState, place: Place, target: int) -> None:
    state.keys[target] = state.keys[place.key]
    state.last_steps[target] = state.last_steps[place.key]
