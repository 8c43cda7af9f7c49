"""Work on a whole profile, every few hundred events: decays, step size, priors and the average."""

import numpy as np

from stream_tpp.compiled.elementary import exp, log
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import (
    LANES,
    Lanes,
    at_least,
    at_most,
    if_less,
    load,
    multiply_add,
    splat,
    store,
)
from stream_tpp.compiled.tables import Array, Record
from stream_tpp.models.hawkes.state import HawkesState, groups, lanes_between, lanes_of
from stream_tpp.models.protocol import add_mark

_PERIOD = 256
_SHORT_GAP_QUANTILE = 0.02
_SLOWEST_ANCHOR = 100  # mean gaps
_POSITIONS = np.linspace(0.0, 1.0, LANES)
_AVERAGE_MEMORY = 1_000_000
_STARTING_BRANCHING = 0.5
# What is left when evidence has faded, in events.
_PRIOR_EXPOSURE, _PRIOR_BLAME, _PRIOR_BACKGROUND = 0.1, 0.002, 2.0
_LEAST_EXPOSURE = 1e-3  # even unused lanes are divided by
_LEAST_SHARE = 0.001  # of all events: kept for unused influences, and again for the background


@kernel
def track_gaps(scales: Record, gap: float, count: int) -> None:
    """Follow the mean and a low quantile of a key's or a profile's gaps."""
    youth = 1.0 / count
    scales.mean_gap += max(youth, 1e-3) * (gap - scales.mean_gap)
    pace = min(max(30.0 * youth, 0.05), 2.0)
    if count < 1 / _SHORT_GAP_QUANTILE:
        scales.short_gap = min(scales.short_gap, gap) if count > 1 else gap
    elif gap < scales.short_gap:
        scales.short_gap /= 1.0 + pace * (1.0 - _SHORT_GAP_QUANTILE)
    else:
        scales.short_gap *= 1.0 + pace * _SHORT_GAP_QUANTILE


@implements(add_mark, HawkesState)
def start_mark(state: HawkesState, index: int, mark: int) -> None:
    """A new mark starts with one event's worth of evidence for a weak, even influence."""
    profile = state.profiles[index]
    if mark > 0:
        profile.background_blame += 0.5 * profile.weight
    state.background[index, mark] = 0.5 * profile.weight if mark > 0 else profile.background_blame
    blame, source_blame = state.blame[index], state.source_blame[index]
    group, own = lanes_of(profile, mark)
    others = at_least(load(state.exposure[index, group]), _LEAST_EXPOSURE)
    exposed = if_less(0.0, own, profile.weight, others)
    store(state.exposure[index, group], exposed)
    store(state.per_exposure[index, group], 1.0 / exposed)
    prior = profile.weight * _STARTING_BRANCHING / ((mark + 1) * profile.terms)
    for target in range(mark):
        store(blame[target, group], load(blame[target, group]) + prior * own)
    store(source_blame[group], load(source_blame[group]) + prior * mark * own)
    for each in range(group + 1):
        store(blame[mark, each], prior * in_use(profile, each, mark + 1))
        store(source_blame[each], load(source_blame[each]) + load(blame[mark, each]))


@kernel
def in_use(profile: Record, group: int, marks: int) -> Lanes:
    """1 in the lanes of a group that stand for a known mark and a decay."""
    return load(profile.in_use) * lanes_between(0, marks * profile.width - group * LANES)


@kernel
def upkeep(state: HawkesState, index: int, marks: int) -> None:
    profile = state.profiles[index]
    period = min(max(profile.age // 8, 1), max(_PERIOD, marks))
    if not profile.fixed_decays:
        move_decays(profile)
    renew_influence(state, index, marks)
    renew_totals(state, index, marks)
    update_average(state, index, marks, period)
    profile.weight = 1.0
    profile.step = step_size(profile.age, marks, profile.memory)
    profile.next_upkeep = profile.age + period


@kernel
def step_size(age: int, marks: int, memory: float) -> float:
    """EM converges slowly, so the textbook 1/n stalls. More marks need more evidence apiece."""
    young = max(0.5 * age**-0.62 * min(10 / marks, 1.0) ** 0.2, 1.0 / (age + 2))
    memory = memory if memory > 0 else 1500 * max(marks, 4) ** 0.5
    return float(max(min(young, 0.5), 1.0 / memory))


@kernel
def move_decays(profile: Record) -> None:
    """M-step: a decay is its blame over its blame-weighted lag.

    Each stays near an anchor, and the anchors span the stream's gaps evenly on a log scale.
    Otherwise the decays crowd together, and none is left where a new time scale appears.
    """
    # A kernel that outlasts the keys' histories cannot be told from a difference in their rates.
    reach = min(max(profile.history_length / 4, 1.0), _SLOWEST_ANCHOR)
    slowest = -np.log(reach * profile.mean_gap)
    fastest = max(-np.log(profile.short_gap), slowest + 3.0)
    anchors = slowest + (fastest - slowest) * load(_POSITIONS)
    leeway = 0.75 * (fastest - slowest) / (LANES - 1)
    now = log(load(profile.decays))
    wanted = log(at_least(load(profile.decay_blame) / load(profile.decay_lag), 1e-300))
    wanted = at_most(at_least(wanted, anchors - leeway), anchors + leeway)
    stride = max(0.3, 64.0 / profile.age)
    store(profile.decays, exp(now + at_most(at_least(wanted - now, -stride), stride)))


@kernel
def renew_influence(state: HawkesState, index: int, marks: int) -> None:
    """Bring the weight back to 1, replace the prior that has faded, and revive dead influences.

    EM multiplies, so an influence that reached zero could never return after a change.
    """
    profile = state.profiles[index]
    blame, source_blame = state.blame[index], state.source_blame[index]
    exposure, per_exposure = state.exposure[index], state.per_exposure[index]
    kept = 1.0 / profile.weight
    faded = 1.0 - kept
    even = state.scratch[0]
    for group in range(groups(profile, marks)):
        exposed = at_least(load(exposure[group]) * kept + faded * _PRIOR_EXPOSURE, _LEAST_EXPOSURE)
        store(exposure[group], exposed)
        store(per_exposure[group], 1.0 / exposed)
        store(source_blame[group], splat(0.0))
        store(even[group], in_use(profile, group, marks) / (marks * profile.terms))
    for target in range(marks):
        for group in range(groups(profile, marks)):
            renewed = load(blame[target, group]) * kept + faded * _PRIOR_BLAME * load(even[group])
            renewed = at_least(renewed, _LEAST_SHARE * load(exposure[group]) * load(even[group]))
            store(blame[target, group], renewed)
            store(source_blame[group], load(source_blame[group]) + renewed)


@kernel
def renew_totals(state: HawkesState, index: int, marks: int) -> None:
    profile, background = state.profiles[index], state.background[index]
    kept = 1.0 / profile.weight
    least = _LEAST_SHARE / (profile.step * marks)
    profile.background_blame = 0.0
    for mark in range(marks):
        background[mark] = max(
            background[mark] * kept + (1.0 - kept) * _PRIOR_BACKGROUND / marks, least
        )
        profile.background_blame += background[mark]
    profile.background_exposure *= kept
    profile.background_hidden = max(profile.background_hidden * kept, 1e-100)
    profile.likeness_information *= kept
    _fade(profile.decay_blame, kept)
    _fade(profile.decay_lag, kept)
    _fade(profile.decay_hidden, kept)


@kernel
def _fade(row: Array, kept: float) -> None:
    store(row, at_least(load(row) * kept, 1e-100))


@kernel
def shown_shares(profile: Record) -> Lanes:
    """By decay, the share of offspring that get a tick of their own: 1 on a continuous clock."""
    shown = load(profile.decay_blame) + 1e-50
    return shown / (shown + load(profile.decay_hidden))


@kernel
def shown_background(profile: Record) -> float:
    return float(profile.background_blame / (profile.background_blame + profile.background_hidden))


@kernel
def update_average(state: HawkesState, index: int, marks: int, period: int) -> None:
    """The reported adjacency averages the iterates, the later the heavier, to cancel noise."""
    profile = state.profiles[index]
    profile.averaged = min(profile.averaged + period, _AVERAGE_MEMORY)
    step = min(2.0 * period / profile.averaged, 1.0)
    shown = shown_shares(profile)
    blame, per_exposure = state.blame[index], state.per_exposure[index]
    average = state.average[index]
    for target in range(marks):
        for group in range(groups(profile, marks)):
            now = load(blame[target, group]) * load(per_exposure[group]) * shown
            before = load(average[target, group])
            store(average[target, group], multiply_add(step, now - before, before))
