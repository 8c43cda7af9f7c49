"""The Hawkes model's settings, and its rare work in Python."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_tpp.compiled.lanes import LANES
from stream_tpp.compiled.tables import Array, Record, Row, Sizes, allocate
from stream_tpp.errors import InputError
from stream_tpp.laws.decaying import background_rate
from stream_tpp.models.hawkes import forecasts, learning  # noqa: F401  they register their kernels
from stream_tpp.models.hawkes.intensity import key_background
from stream_tpp.models.hawkes.state import COUNT, HawkesState
from stream_tpp.models.hawkes.upkeep import shown_background, step_size
from stream_tpp.models.protocol import BUSY, SHARED, Model, Place, Summary, checked_memory

_INHERITED_AGE = 2048  # a key like the others need not relearn at a newborn's pace
_IDENTICAL = 1e6  # a likeness of keys at which all have the same rate
_ALIKE = 3.0  # the ratio of mean gaps within which a key keeps the shared time scales


class FamilyTree(NamedTuple):
    baseline: Array
    influence: Array  # [target, source, decay]
    decays: Array
    pending: Array  # [target, decay]: children that the key's history has yet to bear


class HawkesModel(Model):
    name = "hawkes"

    def __init__(self, decays: Iterable[float] | None = None, memory: int | None = None) -> None:
        self.decays = None if decays is None else _checked_decays(decays)
        self.memory = checked_memory(memory)

    def allocate(self, sizes: Sizes, seed: int) -> HawkesState:
        state: HawkesState = allocate(HawkesState, sizes)
        profile = state.profiles[SHARED]
        profile["terms"] = LANES if self.decays is None else len(self.decays)
        profile["width"] = 2 ** math.ceil(math.log2(profile["terms"]))
        profile["in_use"] = np.arange(LANES) % profile["width"] < profile["terms"]
        profile["fixed_decays"] = self.decays is not None
        profile["decays"] = np.geomspace(0.01, 10.0, LANES)
        profile["memory"] = self.memory or 0
        profile["step"] = profile["background_blame"] = 0.5
        profile["likeness"] = 2.0
        for name in ("weight", "background_exposure", "short_gap", "mean_gap"):
            profile[name] = 1.0
        return state

    def set_unit(self, state: HawkesState, seconds: float) -> None:
        if self.decays is not None:
            one_mark = np.resize(self.decays, state.profiles["width"][SHARED])
            state.profiles["decays"] = np.resize(one_mark, LANES) * seconds

    def specialise(self, state: HawkesState, place: Place) -> None:
        profile = Row(state.profiles, place.profile)
        key = Row(state.keys, place.key)
        alike = all(
            1 / _ALIKE < key[name] / profile[name] < _ALIKE for name in ("short_gap", "mean_gap")
        )
        profile.short_gap, profile.mean_gap = key.short_gap, key.mean_gap
        profile.history_length = key.gaps
        if not (alike or profile.fixed_decays):
            profile.decays = np.geomspace(4 / (BUSY * key.mean_gap), 1 / key.short_gap, LANES)
            profile.decay_lag = profile.decay_blame / profile.decays
        age = min(profile.age, max(key.gaps, _INHERITED_AGE if alike else BUSY))
        # Upkeep divides by the weight, so this makes the others' evidence as light as the key's.
        profile.weight *= max(step_size(age, place.marks, profile.memory) / profile.step, 1.0)
        profile.age = profile.next_upkeep = age
        profile.averaged = min(profile.averaged, age)
        count, time = key_background(profile, key)
        profile.background_exposure = profile.background_blame * time / count
        # Its marks may excite each other in ways that the others' do not.
        blame = state.blame[place.profile, : place.marks]
        blame += (0.1 if alike else 0.5) * (state.source_blame[place.profile] / place.marks - blame)

    def make_example(self, state: HawkesState, marks: int, random: np.random.Generator) -> None:
        """Each mark excites itself and about two others, with a branching ratio of 0.6."""
        profile = state.profiles[SHARED]
        linked = (random.random((marks, marks)) < 2 / marks) | np.eye(marks, dtype=bool)
        adjacency = linked * random.uniform(0.5, 1.0, (marks, marks))
        shares = profile["in_use"][: profile["width"]] / profile["terms"]
        terms = 0.6 * (adjacency / adjacency.sum(axis=0))[:, :, None] * shares
        rows = state.blame[SHARED].reshape(len(state.blame[SHARED]), -1)
        rows[:marks, : terms[0].size] = terms.reshape(marks, -1)
        state.source_blame[SHARED] = state.blame[SHARED].sum(axis=0)
        state.exposure[SHARED] = state.per_exposure[SHARED] = 1.0
        state.background[SHARED, :marks] = 0.4 / marks
        profile["background_blame"], profile["background_exposure"] = 0.4, 1.0
        profile["likeness"] = _IDENTICAL
        if self.decays is None:
            profile["decays"] = np.geomspace(1.0, 10.0, LANES)

    def rehearse(self, state: HawkesState, sequences: int) -> None:
        if sequences == 1:
            state.profiles["likeness"] = _IDENTICAL

    def family_tree(self, state: HawkesState, place: Place) -> FamilyTree:
        """The parameters that forecasts use now, rather than their average."""
        profile = Row(state.profiles, place.profile)
        key, marks = Row(state.keys, place.key), place.marks
        shares = state.background[place.profile, :marks] / profile.background_blame
        rows = state.blame[place.profile, :marks] * state.per_exposure[place.profile]
        influence = _unpacked(rows, profile, marks)
        history = _unpacked(state.history[None, place.key, :, COUNT], profile, marks)
        return FamilyTree(
            background_rate(key_background(profile, key), 0.0) * shares,
            influence,
            profile.decays[: profile.terms].copy(),
            (influence * history).sum(axis=1),
        )

    def summarise(self, state: HawkesState, place: Place, silence: float) -> Summary:
        profile = Row(state.profiles, place.profile)
        key = Row(state.keys, place.key)
        marks = place.marks
        rate = background_rate(key_background(profile, key), silence) * shown_background(profile)
        terms = _unpacked(state.average[place.profile, :marks], profile, marks)
        blame = profile.decay_blame.reshape(-1, profile.width).sum(axis=0)[: profile.terms]
        return Summary(
            baseline=rate * state.background[place.profile, :marks] / profile.background_blame,
            adjacency=terms.sum(axis=2, dtype=np.float64),
            decays=profile.decays[: profile.terms].copy(),
            decay_shares=blame / (blame.sum() or 1.0),
        )


def _unpacked(rows: Array, profile: Record, marks: int) -> Array:
    """From [row, group, lane] to [row, source, decay]."""
    flat = rows.reshape(len(rows), rows.shape[1] * LANES)[:, : marks * profile.width]
    return flat.reshape(len(rows), marks, profile.width)[:, :, : profile.terms]


def _checked_decays(decays: Iterable[float]) -> list[float]:
    try:
        rates = [] if isinstance(decays, str) else [float(rate) for rate in decays]
    except (TypeError, ValueError):
        rates = []
    if not 1 <= len(rates) <= LANES or not all(0 < rate < math.inf for rate in rates):
        raise InputError(
            f"decays must be 1 to {LANES} positive, finite rates per second, not {decays!r}. "
            "Leave the setting out to have them learned."
        )
    return rates
