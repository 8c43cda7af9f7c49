"""Many passes over recorded sequences, until those held out stop gaining."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_tpp.compiled.tables import Array
from stream_tpp.engine import snapshot
from stream_tpp.engine.core import Wanted
from stream_tpp.engine.engine import Engine
from stream_tpp.engine.step import ACCEPTED
from stream_tpp.errors import InputError
from stream_tpp.events.clock import Time
from stream_tpp.offline.recordings import Recording

_HELD_OUT = 0.1
_ENOUGH_SEQUENCES = 20  # to hold out whole ones; with fewer, the end of each is held out
_PATIENCE = 8  # passes
_LEAST_GAIN = 1e-4  # nats per event


class Validation(NamedTuple):
    recording: Recording
    counted: Array | None = None  # which of its events; by default all


@dataclass(frozen=True)
class Fit:
    engine: Engine
    passes: int  # that this engine had
    log_likelihood: float  # of the validation events


def held_out(recording: Recording, seed: int) -> tuple[Recording, Validation]:
    if len(recording) < _ENOUGH_SEQUENCES:
        training, later = recording.openings(1 - _HELD_OUT)
        return training, Validation(recording, later)
    order = np.random.default_rng(seed).permutation(len(recording))
    count = int(_HELD_OUT * len(recording))
    return recording.picked(order[count:]), Validation(recording.picked(order[:count]))


def fit(
    engine: Engine,
    training: Recording,
    validation: Validation | None,
    window: tuple[Time | None, Time | None],
    max_passes: int,
    report: Callable[[Fit], None],
) -> Fit:
    """The engine of the best pass, with no keys. `engine` is new, and has begun on the clock.

    Without a validation there is one pass.
    """
    random = np.random.default_rng(engine.core.options.seed)
    best = None
    for number in range(1, max_passes + 1):
        shuffled = training.picked(random.permutation(len(training)))
        with engine.rehearsal(len(training), window[0] or training.first, window[1]):
            engine.core.run(shuffled.events, Wanted())
        if not engine.core.stream.gaps:
            raise InputError("There is nothing to fit: no key has events at two times.")
        saved = io.BytesIO()
        snapshot.write([engine], saved)
        trial, kept = (snapshot.read(saved, "The fit").engines[0] for _ in range(2))
        for stream in (trial.core.stream, kept.core.stream):  # a pass brings no new evidence
            stream.events, stream.gaps = stream.events // number, stream.gaps // number
        if validation is None:
            best = Fit(kept, number, math.nan)
            break
        latest = Fit(kept, number, _log_likelihood(trial, validation))
        report(latest)
        if best is None or latest.log_likelihood > best.log_likelihood + _LEAST_GAIN:
            best = latest
        elif number - best.passes >= _PATIENCE:
            break
    assert best is not None
    best.engine.skip_to(None)
    return best


def _log_likelihood(engine: Engine, validation: Validation) -> float:
    """As `run --frozen` would find it, per second."""
    core = engine.core
    engine.freeze(True)
    work = core.run(validation.recording.events, Wanted(results=True))
    values = work.results["log_likelihood"]
    counted = np.isfinite(values) & (work.outcomes == ACCEPTED)
    counted &= True if validation.counted is None else validation.counted
    if not counted.any():
        raise InputError(
            "There is nothing to validate on: none of the held-out events follows another of its "
            "key. Give more events, or name a file of them with --validate."
        )
    assert core.clock is not None
    return float(values[counted].mean()) - math.log(core.clock.to_seconds(1.0))
