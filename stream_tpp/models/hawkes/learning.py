"""Stochastic EM, one event at a time. Each touches one row of blame: O(marks x decays)."""

from stream_tpp.compiled.elementary import decay
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import Lanes, at_least, load, multiply_add, splat, store
from stream_tpp.compiled.tables import Record
from stream_tpp.laws.decaying import Background, background_cumulative, background_rate
from stream_tpp.models.hawkes.intensity import key_background, pending_offspring, typical_gap
from stream_tpp.models.hawkes.state import COUNT, LAG, HawkesState, groups, lanes_of
from stream_tpp.models.hawkes.upkeep import track_gaps, upkeep
from stream_tpp.models.protocol import (
    BUSY,
    Assessment,
    Gap,
    Place,
    clear_key,
    copy_key,
    learn,
    learn_silence,
    remember,
)

_FORGOTTEN = 1e-30  # history stops here, short of float32's slow denormal numbers
_LEAST_SPREAD, _GREATEST_SPREAD = 0.01, 4.0  # variance of keys' rates, over the mean squared


@implements(learn, HawkesState)
def learn_gap(
    state: HawkesState, place: Place, mark: int, event: Assessment, span: Gap, weight: float
) -> None:
    profile, key, gap = state.profiles[place.profile], state.keys[place.key], span.length
    per_intensity = 1.0 / event.intensity
    background = event.workings.background * per_intensity
    if weight > 0:
        if mark < place.marks:
            assign_blame(state, place, mark, event, weight * profile.weight * per_intensity)
        if key.counted == 0:
            add_exposure(state, place, event.wait, event.workings.spent, weight)
        else:
            count_silence(state, place, event.wait, weight)
        if event.wait < gap:
            count_hidden(state, place, event.wait, gap, weight)
        if place.pooled:
            adjust_likeness(profile, key, weight * background, 0.0)
    # A young key's rate is part of its history, so it follows even a frozen model.
    own_weight = 1.0 if key.gaps < BUSY else weight
    kept = 1.0 - own_weight * profile.step
    key.background_blame = key.background_blame * kept + own_weight * background
    key.watched = key.watched * kept + own_weight * event.wait
    key.counted = 0.0
    key.gaps += 1
    if place.pooled or key.gaps <= BUSY:
        track_gaps(key, gap, key.gaps)
    decayed = decay(load(profile.decays) * gap)[0] if event.wait < gap else event.workings.kept
    age_history(state, place, gap, decayed)
    if weight > 0:
        profile.age += 1
        profile.weight *= 1.0 + weight * profile.step
        track_gaps(profile, gap, profile.age)
        profile.history_length += profile.step * (key.gaps - profile.history_length)
        # The quiet time before a stream's first event is a gap that comes before any mark.
        if profile.age >= profile.next_upkeep and place.marks > 0:
            upkeep(state, place.profile, place.marks)


@kernel
def assign_blame(
    state: HawkesState, place: Place, mark: int, event: Assessment, share: float
) -> None:
    """E-step: split one event among its possible causes, `share` for each unit of intensity."""
    profile, history = state.profiles[place.profile], state.history[place.key]
    blame, source_blame = state.blame[place.profile, mark], state.source_blame[place.profile]
    per_exposure, causes = state.per_exposure[place.profile], event.workings
    heights = share * (load(profile.decays) * causes.kept)
    lag = share * event.wait * causes.excited
    for group in range(groups(profile, place.marks)):
        before = load(blame[group])
        per_event = before * load(per_exposure[group]) * heights
        added = per_event * load(history[group, COUNT])
        store(blame[group], before + added)
        store(source_blame[group], load(source_blame[group]) + added)
        lag = multiply_add(per_event, load(history[group, LAG]), lag)
    store(profile.decay_blame, multiply_add(share, causes.excited, load(profile.decay_blame)))
    store(profile.decay_lag, load(profile.decay_lag) + lag)
    state.background[place.profile, mark] += share * causes.background
    profile.background_blame += share * causes.background


@implements(learn_silence, HawkesState)
def count_silence(state: HawkesState, place: Place, wait: float, weight: float) -> None:
    key, decays = state.keys[place.key], load(state.profiles[place.profile].decays)
    if wait > key.counted:
        spent = decay(decays * key.counted)[0] * decay(decays * (wait - key.counted))[1]
        add_exposure(state, place, wait - key.counted, spent, weight)
        key.counted = wait


@kernel
def add_exposure(
    state: HawkesState, place: Place, span: float, spent: Lanes, weight: float
) -> None:
    """Count the chances that each parameter has had to cause an event, in a span of silence."""
    profile, key = state.profiles[place.profile], state.keys[place.key]
    if place.pooled:  # a key twice as busy as the typical one is exposed twice as fast
        count, time = key_background(profile, key)
        expected = background_cumulative(Background(count, time + key.counted), span)
        span = expected * typical_gap(profile)
        adjust_likeness(profile, key, 0.0, weight * expected)
    profile.background_exposure += weight * profile.weight * span

    spent *= weight * profile.weight
    history = state.history[place.key]
    exposure, per_exposure = state.exposure[place.profile], state.per_exposure[place.profile]
    for group in range(groups(profile, place.marks)):
        exposed = multiply_add(spent, load(history[group, COUNT]), load(exposure[group]))
        store(exposure[group], exposed)
        store(per_exposure[group], 1.0 / exposed)


@kernel
def count_hidden(state: HawkesState, place: Place, wait: float, gap: float, weight: float) -> None:
    """Count the rest of the event's tick, in which the clock could not have shown another."""
    profile = state.profiles[place.profile]
    weight *= profile.weight
    decays = load(profile.decays)
    spent = decay(decays * wait)[0] * decay(decays * (gap - wait))[1]
    hidden = spent * pending_offspring(state, place, state.source_blame[place.profile])
    store(profile.decay_hidden, multiply_add(weight, hidden, load(profile.decay_hidden)))
    rate = background_rate(key_background(profile, state.keys[place.key]), wait)
    profile.background_hidden += weight * (gap - wait) * rate


@kernel
def adjust_likeness(profile: Record, key: Record, observed: float, expected: float) -> None:
    """A step of Fisher scoring: keys differ more than thought if those ahead keep pulling ahead."""
    spread, due = 1.0 / profile.likeness, key.watched / typical_gap(profile)
    lead = (key.background_blame - due) / (
        (1.0 + spread * key.background_blame) * (1.0 + spread * due)
    )
    profile.likeness_information += profile.weight * lead * lead * expected
    spread += lead * (observed - expected) / (profile.likeness_information / profile.weight + 10.0)
    profile.likeness = 1.0 / min(max(spread, _LEAST_SPREAD), _GREATEST_SPREAD)


@kernel
def age_history(state: HawkesState, place: Place, gap: float, kept: Lanes) -> None:
    history = state.history[place.key]
    for group in range(groups(state.profiles[place.profile], place.marks)):
        count = load(history[group, COUNT])
        lag = multiply_add(count, gap, load(history[group, LAG]))
        store(history[group, COUNT], at_least(count * kept, _FORGOTTEN))
        store(history[group, LAG], at_least(lag * kept, _FORGOTTEN))


@implements(remember, HawkesState)
def add_to_history(state: HawkesState, place: Place, mark: int, weight: float) -> None:
    group, own = lanes_of(state.profiles[place.profile], mark)
    count = state.history[place.key, group, COUNT]
    store(count, load(count) + own)


@implements(clear_key, HawkesState)
def clear_history(state: HawkesState, place: Place) -> None:
    key = state.keys[place.key]
    key.background_blame = key.watched = key.counted = 0.0
    key.gaps = 0
    for group in range(place.marks):
        store(state.history[place.key, group, COUNT], splat(0.0))
        store(state.history[place.key, group, LAG], splat(0.0))


@implements(copy_key, HawkesState)
def copy_history(state: HawkesState, place: Place, target: int) -> None:
    state.keys[target] = state.keys[place.key]
    for group in range(place.marks):
        for plane in (COUNT, LAG):
            store(state.history[target, group, plane], load(state.history[place.key, group, plane]))
