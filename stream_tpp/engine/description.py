"""What an engine has learned, in the user's terms: seconds and labels."""

import dataclasses
from typing import Any, Literal

import numpy as np

from stream_tpp.compiled.tables import Array
from stream_tpp.engine.engine import Engine
from stream_tpp.engine.forecast import silence_of
from stream_tpp.engine.labels import Label
from stream_tpp.engine.state import BLANK
from stream_tpp.errors import InputError
from stream_tpp.events.clock import Time
from stream_tpp.models.protocol import SHARED, Place, Summary
from stream_tpp.models.ties import tie_probability

_BUSIEST = 32  # profiles in a summary of all keys
_LISTED_KEYS = 20


def parameters(engine: Engine, key: Label = None) -> Summary:
    """In seconds. Without a key, the average over the busiest keys and the rest, by their events."""
    core = engine.core
    marks, unit = len(core.marks.in_order), float(core.stream.unit)
    if key is not None:
        row = known_row(engine, key)
        silence = silence_of(engine, row, engine.now) / unit if unit else 0.0
        summary = core.model.summarise(core.state.model, core.place(row), silence)
    else:
        keys = core.state.keys[: core.used.keys]
        events = np.bincount(keys["profile"], keys["events"], 1) + 1e-9
        busiest = np.argsort(-events, kind="stable")[:_BUSIEST]
        each = [
            core.model.summarise(core.state.model, Place(BLANK, p, marks), 0.0) for p in busiest
        ]
        weights = events[busiest]
        summary = each[0]._replace(
            baseline=np.average([one.baseline for one in each], 0, weights)
            if marks
            else each[0].baseline,
            adjacency=np.average([one.adjacency for one in each], 0, weights)
            if marks
            else each[0].adjacency,
        )
    seconds = core.clock.to_seconds(unit) if core.clock and unit else np.nan
    return summary._replace(baseline=summary.baseline / seconds, decays=summary.decays / seconds)


def known_row(engine: Engine, key: Label) -> int:
    if key not in engine.core.keys.numbers:
        some = ", ".join(str(each) for each in busiest_keys(engine)[:5])
        raise InputError(f'The model has no key "{key}". Its busiest keys are: {some}.')
    return engine.core.keys.numbers[key]


def busiest_keys(engine: Engine) -> list[Label]:
    core = engine.core
    events = core.state.keys["events"][1 : core.used.keys]
    return [
        core.keys.in_order[index] for index in np.argsort(-events, kind="stable")[:_LISTED_KEYS]
    ]


def branching_ratio(adjacency: Array) -> float:
    """The spectral radius. At 1 or more, activity feeds itself."""
    if len(adjacency) <= 64:
        return float(np.abs(np.linalg.eigvals(adjacency)).max(initial=0.0))
    vector = np.full(len(adjacency), 1.0 / len(adjacency))
    for _ in range(200):  # the identity is added so that a cycle cannot make it oscillate
        vector += adjacency @ vector
        growth = vector.sum()
        vector /= growth
    return float(growth - 1.0)


def resolution(engine: Engine, which: Literal["tick", "former"] = "tick") -> float | None:
    """The clock's tick in seconds, or the one before it changed. None if there is none."""
    clock, tick = engine.core.clock, float(engine.core.state.ticks[which][0])
    return clock.to_seconds(tick) if clock and tick else None


def describe(engine: Engine, key: Label = None) -> dict[str, Any]:
    """Everything that `inspect` shows, ready for JSON."""
    core, summary = engine.core, parameters(engine, key)
    stream, clock = core.stream, core.clock if core.stream.events else None
    profile = SHARED if key is None else core.place(known_row(engine, key)).profile
    return {
        "model": core.model.name,
        "settings": core.model.settings() | dataclasses.asdict(core.options),
        "events": int(stream.events),
        "first": clock and clock.show(Time(stream.first, stream.first_rest)),
        "until": clock and clock.show(engine.now),
        "resolution": resolution(engine),
        "keys": core.used.keys - 1,
        "keys_with_own_parameters": int(np.count_nonzero(core.state.owners)),
        "evictions": int(stream.evictions),
        "busiest_keys": busiest_keys(engine),
        "key": key,
        "marks": list(core.marks.in_order),
        "baseline": summary.baseline.tolist(),
        "adjacency": summary.adjacency.tolist(),
        "branching_ratio": branching_ratio(summary.adjacency),
        "decays": summary.decays.tolist(),
        "decay_shares": summary.decay_shares.tolist(),
        "tie_probability": tie_probability(core.state.ties, profile, 1),
    }
