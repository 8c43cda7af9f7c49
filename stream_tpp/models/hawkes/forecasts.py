"""What the Hawkes model expects next: which mark, and how many events within a horizon."""

import numpy as np

from stream_tpp.compiled.elementary import decay, exp
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import LANES, Lanes, lane, load, multiply_add, splat, store, total
from stream_tpp.compiled.tables import Array, Record
from stream_tpp.laws.decaying import DecayingLaw, background_rate
from stream_tpp.laws.wait import Quantiles
from stream_tpp.models.hawkes.intensity import background_share, key_background
from stream_tpp.models.hawkes.state import COUNT, HawkesState, groups, lanes_of
from stream_tpp.models.hawkes.upkeep import shown_background, shown_shares
from stream_tpp.models.protocol import Horizon, Place, expected_count, next_marks
from stream_tpp.models.ties import tied_mark_probability

_STEPS = 12
_GREATEST_GAIN = 0.9999  # of a step's descendants, ties included
_STEADY = 0.98  # the branching ratio at which an explosive model is counted


@kernel
def offspring_by_mark(state: HawkesState, place: Place, parents: Array, out: Array) -> float:
    """Add to `out` the offspring of `parents` (per unit of exposure), and return their sum."""
    added = 0.0
    for target in range(place.marks):
        blame = state.blame[place.profile, target]
        offspring = splat(0.0)
        for group in range(groups(state.profiles[place.profile], place.marks)):
            offspring = multiply_add(load(blame[group]), load(parents[group]), offspring)
        out[target] += total(offspring)
        added += total(offspring)
    return added


@kernel
def first_chances(law: DecayingLaw, nodes: Quantiles) -> Lanes:
    """By decay, the chance that one pending offspring is the next event.

    Between two quantiles, the probability is split as the cumulative hazard is.
    """
    survivals = exp(-nodes.levels)
    chances, spent_before, kept = splat(0.0), splat(0.0), splat(1.0)
    survival_before, level_before = 1.0, 0.0
    for node in range(LANES):
        survival, level = lane(survivals, node), lane(nodes.levels, node)
        kept, spent = decay(law.decays * lane(nodes.offsets, node))
        width = level - level_before
        mean_survival = (survival_before - survival) / width if width > 1e-6 else survival
        chances = multiply_add(mean_survival, spent - spent_before, chances)
        spent_before, survival_before, level_before = spent, survival, level
    left = decay(law.decays * nodes.start)[0]
    heights = law.decays * kept
    last = nodes.start + lane(nodes.offsets, LANES - 1)
    hazard = background_rate(law.background, last) + total(law.pending * left * heights)
    return left * multiply_add(survival_before / hazard, heights, chances)


@implements(next_marks, HawkesState)
def hawkes_next_marks(
    state: HawkesState, place: Place, law: DecayingLaw, nodes: Quantiles, out: Array
) -> None:
    chances = first_chances(law, nodes)
    history, per_exposure = state.history[place.key], state.per_exposure[place.profile]
    unprovoked = max(1.0 - total(chances * law.pending), 0.0)
    parents = state.scratch[0]
    for group in range(groups(state.profiles[place.profile], place.marks)):
        store(parents[group], chances * load(history[group, COUNT]) * load(per_exposure[group]))
    for mark in range(place.marks):
        out[mark] = unprovoked * background_share(state, place, mark)
    offspring_by_mark(state, place, parents, out)


@implements(expected_count, HawkesState)
def hawkes_expected_count(state: HawkesState, place: Place, horizon: Horizon) -> float:
    """Step the mean of the history forward, over steps that lengthen as fast decays die out."""
    profile = state.profiles[place.profile]
    history, counts = state.scratch[1], state.counts[0]
    left = decay(load(profile.decays) * horizon.start)[0]
    for group in range(groups(profile, place.marks)):
        store(history[group], load(state.history[place.key, group, COUNT]) * left)
    for mark in range(place.marks):
        tied = tied_mark(horizon, place, horizon.last_mark, mark)
        add_events(profile, history, mark, horizon.ties_now * tied * left)
        counts[mark] = 0.0
    fertile = steady_fertility(state, place, horizon)
    expected, reached = horizon.ties_now, 0.0
    for step in range(_STEPS + 1):
        end = horizon.length * (step / _STEPS) ** 2.5
        if horizon.tick > 0:
            end = min(max(np.rint(end / horizon.tick), 1.0) * horizon.tick, horizon.length)
        if end > reached:
            expected += count_step(state, place, horizon, fertile, end - reached, reached == 0)
            reached = end
    return expected


@kernel
def steady_fertility(state: HawkesState, place: Place, horizon: Horizon) -> Lanes:
    """By decay, the share of offspring to count.

    For a while after a burst, each event seems to have more than one child. Real bursts end, so
    rather than grow without bound, such a process is counted as one that is barely stable.
    """
    shown = shown_shares(state.profiles[place.profile])
    for mark in range(place.marks):
        state.counts[1, mark] = background_share(state, place, mark)
    _, gain = add_descendants(state, place, horizon, 1.0, shown)
    return shown * min(_STEADY * (1.0 - horizon.tie) / max(gain - horizon.tie, 1e-12), 1.0)


@kernel
def add_events(profile: Record, history: Array, mark: int, amounts: Lanes) -> None:
    group, own = lanes_of(profile, mark)
    store(history[group], multiply_add(own, amounts, load(history[group])))


@kernel
def tied_mark(horizon: Horizon, place: Place, previous: int, mark: int) -> float:
    return tied_mark_probability(horizon.ties, place.profile, previous, mark, place.marks)


@kernel
def count_step(
    state: HawkesState, place: Place, horizon: Horizon, shown: Lanes, length: float, first: bool
) -> float:
    """The expected events in one step, taken as evenly spread. Moves the mean history past it."""
    profile = state.profiles[place.profile]
    parents, history = state.scratch[0], state.scratch[1]
    counts, direct = state.counts[0], state.counts[1]
    per_exposure = state.per_exposure[place.profile]
    decays = load(profile.decays)
    kept, spent = decay(decays * length)
    if horizon.tick > 0:
        surviving = spent / (decay(decays * horizon.tick)[1] * (length / horizon.tick))
    else:
        surviving = spent / (decays * length)

    rate = background_rate(key_background(profile, state.keys[place.key]), horizon.start)
    unprovoked = rate * length * shown_background(profile)
    for mark in range(place.marks):
        direct[mark] = unprovoked * background_share(state, place, mark)
    for group in range(groups(profile, place.marks)):
        store(parents[group], load(history[group]) * spent * shown * load(per_exposure[group]))
        store(history[group], load(history[group]) * kept)
    seeds = unprovoked + offspring_by_mark(state, place, parents, direct)

    count, _ = add_descendants(state, place, horizon, seeds, (1.0 - surviving) * shown)
    if horizon.tick > 0:
        occupied = horizon.first_tick if first else length / horizon.tick
        most = occupied / (1.0 - horizon.tie)
        count = most if first else min(count, most)
    for mark in range(place.marks):
        add_events(profile, history, mark, count * counts[mark] * surviving)
    return count


@kernel
def add_descendants(
    state: HawkesState, place: Place, horizon: Horizon, seeds: float, born: Lanes
) -> tuple[float, float]:
    """The seeds with all their descendants and ties within a step, and the children per event.

    For a given mix of marks the total is a geometric series, so only the mix needs iterating. It
    is left in `counts[0]`, where it also starts the next step.
    """
    parents, per_exposure = state.scratch[0], state.per_exposure[place.profile]
    profile = state.profiles[place.profile]
    mix, direct, children = state.counts[0], state.counts[1], state.counts[2]
    count = gain = 0.0
    for _ in range(50):
        for group in range(groups(profile, place.marks)):
            store(parents[group], splat(0.0))
        for mark in range(place.marks):
            group, _ = lanes_of(profile, mark)
            add_events(profile, parents, mark, mix[mark] * born * load(per_exposure[group]))
            children[mark] = 0.0
        gain = offspring_by_mark(state, place, parents, children)
        if horizon.tie > 1e-4:
            for previous in range(place.marks):
                for mark in range(place.marks):
                    followers = horizon.tie * mix[previous]
                    children[mark] += followers * tied_mark(horizon, place, previous, mark)
                    gain += followers / place.marks
        count = seeds / (1.0 - min(gain, _GREATEST_GAIN))
        moved = 0.0
        for mark in range(place.marks):
            share = (direct[mark] + count * children[mark]) / (seeds + count * gain)
            moved += abs(share - mix[mark])
            # Halfway there, or marks that excite each other in turn would swap for ever.
            mix[mark] = share if gain < 0.5 else (share + mix[mark]) / 2
        if moved * gain < 1e-3 * (1.0 - min(gain, 0.9)) and moved < 0.5:
            break
    return count, gain
