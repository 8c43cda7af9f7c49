"""The self-correcting process: intensity = exp(level + growth * time - relief * events).

Its likelihood is concave but nearly flat along `growth = relief * rate`, so it is learned by
recursive Newton steps. Where one key has the profile, the level is moved up to that key's present
after each event: otherwise time and events would grow until their difference was noise.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from stream_tpp.compiled.elementary import exp
from stream_tpp.compiled.jit import implements, kernel
from stream_tpp.compiled.lanes import LANES, at_most, load, total
from stream_tpp.compiled.tables import Array, Record, Sizes, Table, allocate, record
from stream_tpp.laws.gompertz import STEEPEST, GompertzLaw
from stream_tpp.models.classical.model import ClassicalModel, ClassicalState, observe, timing_law
from stream_tpp.models.protocol import SHARED, Place

_LEVEL, _GROWTH, _RELIEF = range(3)
_NODES, _WEIGHTS = (each / 2 for each in np.polynomial.legendre.leggauss(LANES))
_MOST_SURPRISE = 8.0  # a longer silence counts as one of this cumulative hazard
_PROFILE = record(
    parameters=(np.float64, 3),
    information=(np.float64, (3, 3)),
    mean_gap=np.float64,
    gaps=np.float64,
    memory=np.float64,
)


class Correcting(NamedTuple):
    profiles: Annotated[Array, Table(_PROFILE, "profiles")]


@kernel
def _level_now(profile: Record, key: Record) -> float:
    level, growth, relief = profile.parameters
    usual = -math.log(profile.mean_gap)
    return float(
        min(max(level + growth * key.elapsed - relief * key.events, usual - 30), usual + 6)
    )


@implements(timing_law, Correcting)
def correcting_law(timing: Correcting, place: Place, key: Record) -> GompertzLaw:
    profile = timing.profiles[place.profile]
    return GompertzLaw(math.exp(_level_now(profile, key)), profile.parameters[_GROWTH])


@implements(observe, Correcting)
def correcting_observe(
    timing: Correcting, place: Place, key: Record, wait: float, fired: float, weight: float
) -> None:
    profile = timing.profiles[place.profile]
    if not place.pooled:
        _move_origin(profile, key)
    rate, slope = timing_law(timing, place, key)
    span = wait - key.counted
    waits = key.counted + span * (0.5 + load(_NODES))
    masses = span * rate * load(_WEIGHTS) * exp(at_most(slope * waits, STEEPEST)) + 1e-200
    expected = total(masses)
    centre = total(masses * waits) / expected
    spread = total(masses * (waits - centre) * (waits - centre)) / expected
    weight *= min(1.0, _MOST_SURPRISE / expected)
    surprise = fired - expected
    # An event that came far too early still says no more than one event's worth.
    evidence = weight * max(expected, 0.5 * (fired + expected))
    features = 1.0, key.elapsed + centre, -key.events
    kept = 1.0 - weight * fired / profile.memory
    for row in range(3):
        for column in range(3):
            added = evidence * features[row] * features[column]
            profile.information[row, column] = kept * profile.information[row, column] + added
    profile.information[_GROWTH, _GROWTH] += evidence * spread
    score = surprise, surprise * features[1] + fired * (wait - centre), surprise * features[2]
    profile.gaps = min(profile.gaps + weight * fired, profile.memory)
    profile.mean_gap += weight * fired * (wait - profile.mean_gap) / max(profile.gaps, 1.0)
    _newton_step(profile, key, score, weight)


@kernel
def _newton_step(profile: Record, key: Record, score: Any, weight: float) -> None:
    """Solves the three equations by elimination. Neither growth nor relief may be negative."""
    matrix, parameters = profile.information, profile.parameters
    a, b, c = matrix[0, 0] + 1.0, matrix[0, 1], matrix[0, 2]
    d = matrix[1, 1] * (1 + 1e-12) + 8.0 * profile.mean_gap**2 - b * b / a
    e = matrix[1, 2] - b * c / a
    f = matrix[2, 2] * (1 + 1e-12) + 8.0 - c * c / a - e * e / d
    second = weight * (score[1] - b / a * score[0])
    relief = (weight * (score[2] - c / a * score[0]) - e / d * second) / f
    growth = (second - e * relief) / d
    if not (parameters[_GROWTH] + growth > 0 and parameters[_RELIEF] + relief > 0):
        growth, relief = -parameters[_GROWTH], -parameters[_RELIEF]
    parameters[_LEVEL] += (weight * score[0] - b * growth - c * relief) / a
    parameters[_GROWTH] += growth
    parameters[_RELIEF] += relief


@kernel
def _move_origin(profile: Record, key: Record) -> None:
    matrix, shifts = profile.information, (0.0, -key.elapsed, key.events)
    profile.parameters[_LEVEL] = _level_now(profile, key)
    for row in range(1, 3):
        for column in range(3):
            matrix[row, column] += shifts[row] * matrix[0, column]
    for column in range(1, 3):
        for row in range(3):
            matrix[row, column] += shifts[column] * matrix[row, 0]
    key.elapsed = key.events = 0.0


class SelfCorrectingModel(ClassicalModel):
    name = "self-correcting"

    def new_timing(self, sizes: Sizes, memory: int) -> Correcting:
        timing: Correcting = allocate(Correcting, sizes)
        timing.profiles["mean_gap"], timing.profiles["memory"] = 1.0, memory
        return timing

    def specialise_timing(self, timing: Correcting, profile: int, key: Record) -> None:
        own = timing.profiles[profile]
        own["parameters"] = -math.log(key["mean_gap"]), 0.0, 0.0
        own["information"] = np.diag([8.0, 0.0, 0.0])
        own["mean_gap"], own["gaps"] = key["mean_gap"], key["gaps"]
        key["elapsed"] = key["events"] = 0.0

    def make_example_timing(self, timing: Correcting, marks: int) -> None:
        timing.profiles["parameters"][SHARED] = 0.0, 1.0, 1.0

    def particulars(self, state: ClassicalState, place: Place, seconds: float) -> dict[str, Any]:
        _, growth, relief = state.timing.profiles["parameters"][place.profile].tolist()
        return {"growth": growth / seconds, "relief": relief}
