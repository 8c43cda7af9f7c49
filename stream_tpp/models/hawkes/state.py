"""The Hawkes model's tables.

    intensity[u] = baseline[u] + sum over v, m of a[u, v, m] * decays[m] * history[v, m]

`history[v, m]` counts the key's events of mark v, decayed at rate `decays[m]`. No parameter is
stored: each is the ratio of the blame that events have put on it to its exposure, read on demand.
Old evidence fades because new evidence gets an ever greater `weight`.

The terms (v, m) are packed into *groups* of eight lanes. With eight decays a group is one source
mark. With fewer, marks share a group, `width` lanes each, and the decays repeat across it.
"""

from typing import Annotated, NamedTuple

import numpy as np

from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.lanes import LANE_NUMBERS, LANES, Lanes, if_less, load
from stream_tpp.compiled.tables import Array, Record, Table, record

_BY_DECAY = (np.float64, LANES)

PROFILE = record(
    decays=_BY_DECAY,
    in_use=_BY_DECAY,  # 1 or 0
    # For the decays' M-step: blame, and blame times lag, by decay.
    decay_blame=_BY_DECAY,
    decay_lag=_BY_DECAY,
    # Events that a coarse clock hid, because their tick already had one. Weighted like blame.
    decay_hidden=_BY_DECAY,
    background_hidden=np.float64,
    background_blame=np.float64,
    background_exposure=np.float64,
    # How alike the keys' background rates are: the shape of their gamma law, worth so many events.
    likeness=np.float64,
    likeness_information=np.float64,
    # The range that the decays must cover.
    short_gap=np.float64,
    mean_gap=np.float64,
    history_length=np.float64,  # in gaps, of the key that a typical event belongs to
    terms=np.int64,  # decays
    width=np.int64,  # the same, rounded up to a power of two
    fixed_decays=np.bool_,
    age=np.int64,  # gaps learned from
    next_upkeep=np.int64,
    weight=np.float64,
    step=np.float64,
    memory=np.float64,  # 0: by the number of marks
    averaged=np.float64,  # gaps that `average` stands for
)

KEY = record(
    background_blame=np.float64,
    watched=np.float64,
    counted=np.float64,  # how much of the present silence is already in the profile's exposure
    gaps=np.int64,
    short_gap=np.float64,  # as in the profile, kept for the day that the key gets its own
    mean_gap=np.float64,
)

COUNT, LAG = 0, 1  # planes of `history`: decayed events, and the same weighted by their age


class HawkesState(NamedTuple):
    profiles: Annotated[Array, Table(PROFILE, "profiles")]
    background: Annotated[Array, Table(np.float64, "profiles", "marks")]  # blame, by target
    blame: Annotated[Array, Table(np.float64, "profiles", "marks", "marks", LANES)]
    # By group: blame summed over targets, exposure, and its reciprocal.
    source_blame: Annotated[Array, Table(np.float64, "profiles", "marks", LANES)]
    exposure: Annotated[Array, Table(np.float64, "profiles", "marks", LANES)]
    per_exposure: Annotated[Array, Table(np.float64, "profiles", "marks", LANES)]
    average: Annotated[Array, Table(np.float32, "profiles", "marks", "marks", LANES)]  # of a
    keys: Annotated[Array, Table(KEY, "keys")]
    history: Annotated[Array, Table(np.float32, "keys", "marks", 2, LANES)]
    # Working space for forecasts.
    scratch: Annotated[Array, Table(np.float64, 2, "marks", LANES, saved=False)]
    counts: Annotated[Array, Table(np.float64, 3, "marks", saved=False)]


@kernel
def groups(profile: Record, marks: int) -> int:
    return int(marks * profile.width + LANES - 1) // LANES


@kernel
def lanes_of(profile: Record, mark: int) -> tuple[int, Lanes]:
    """A source mark's group, and 1 in each of its lanes."""
    first = mark * profile.width
    return first // LANES, lanes_between(first % LANES, first % LANES + profile.terms)


@kernel
def lanes_between(first: int, end: int) -> Lanes:
    numbers = load(LANE_NUMBERS)
    return if_less(numbers, first, 0.0, if_less(numbers, end, 1.0, 0.0))
