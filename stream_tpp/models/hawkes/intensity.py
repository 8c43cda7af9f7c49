"""Reading intensities and the law of the next event off the Hawkes tables."""

from typing import NamedTuple

from stream_tpp.compiled.elementary import decay
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import Lanes, load, multiply_add, splat, total
from stream_tpp.compiled.tables import Array, Record
from stream_tpp.laws.decaying import (
    Background,
    DecayingLaw,
    background_cumulative,
    background_rate,
)
from stream_tpp.models.hawkes.state import COUNT, HawkesState, groups
from stream_tpp.models.protocol import Assessment, Place, assess, next_law


class Causes(NamedTuple):
    """One mark's intensity by its source, and how far the kernels have decayed."""

    background: float
    excited: Lanes
    kept: Lanes
    spent: Lanes


@kernel
def typical_gap(profile: Record) -> float:
    """Between the background events of a typical key."""
    return float(profile.background_exposure / profile.background_blame)


@kernel
def key_background(profile: Record, key: Record) -> Background:
    """The key's own record, on top of a gamma prior about the profile's rate."""
    prior = profile.likeness
    return Background(prior + key.background_blame, prior * typical_gap(profile) + key.watched)


@kernel
def background_share(state: HawkesState, place: Place, mark: int) -> float:
    profile = state.profiles[place.profile]
    return float(state.background[place.profile, mark] / profile.background_blame)


@kernel
def pending_offspring(state: HawkesState, place: Place, blame: Array) -> Lanes:
    """Direct offspring that the key's history has yet to bear, given one row of blame."""
    history, per_exposure = state.history[place.key], state.per_exposure[place.profile]
    pending = splat(0.0)
    for group in range(groups(state.profiles[place.profile], place.marks)):
        parents = load(history[group, COUNT]) * load(per_exposure[group])
        pending = multiply_add(load(blame[group]), parents, pending)
    return pending


@implements(next_law, HawkesState)
def hawkes_law(state: HawkesState, place: Place) -> DecayingLaw:
    profile = state.profiles[place.profile]
    pending = pending_offspring(state, place, state.source_blame[place.profile])
    background = key_background(profile, state.keys[place.key])
    return DecayingLaw(background, pending, load(profile.decays))


@implements(assess, HawkesState)
def hawkes_assess(
    state: HawkesState, place: Place, law: DecayingLaw, mark: int, wait: float
) -> Assessment:
    kept, spent = decay(law.decays * wait)
    rate = background_rate(law.background, wait)
    background, excited = rate, splat(0.0)
    if mark < place.marks:
        background *= background_share(state, place, mark)
        blame = state.blame[place.profile, mark]
        excited = pending_offspring(state, place, blame) * (law.decays * kept)
    return Assessment(
        wait,
        background_cumulative(law.background, wait) + total(law.pending * spent),
        rate + total(law.pending * (law.decays * kept)),
        background + total(excited),
        Causes(background, excited, kept, spent),
    )
