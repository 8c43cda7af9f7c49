"""`simulate`: sequences from a model."""

import logging
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from stream_tpp.cli.job import check_unchanged
from stream_tpp.cli.narration import counted
from stream_tpp.cli.options import ModelOptions, SimulateOptions
from stream_tpp.cli.settings import given
from stream_tpp.engine import snapshot
from stream_tpp.engine.engine import Engine
from stream_tpp.errors import InputError
from stream_tpp.models.registry import make_model
from stream_tpp.offline.simulation import example, simulated_frames, starts_of
from stream_tpp.transport.kafka.options import ClientOptions
from stream_tpp.transport.kafka.sink import TopicSink
from stream_tpp.transport.locations import File, Topic, parse_location
from stream_tpp.transport.sinks import check_output
from stream_tpp.transport.whole import write_all, write_whole

_log = logging.getLogger(__name__)


def simulate_to(options: SimulateOptions, model: ModelOptions, client: ClientOptions) -> None:
    place = parse_location(options.out)
    if isinstance(place, File):
        check_output(place, [Path(options.load)] if options.load else [])
    starts = starts_of(_engines(options, model), options.key)
    frames = simulated_frames(
        starts, options.seconds, options.sequences, options.seed, options.method
    )
    counts: list[int] = []

    def counting() -> Iterator[pl.DataFrame]:
        for frame in frames:
            counts.append(frame.height)
            yield frame

    if isinstance(place, Topic):
        write_all(TopicSink(place, client), counting())
    else:
        write_whole(place, counting())
    events = counted(sum(counts), "event")
    _log.info("Simulated %s in %s.", events, counted(options.sequences, "sequence"))


def _engines(options: SimulateOptions, model: ModelOptions) -> list[Engine]:
    if not options.load:
        if not model.model:
            raise InputError(
                "Name a model, as in --model hawkes, or a saved one, with --load FILE."
            )
        chosen = make_model(model.model, **model.chosen)
        return [example(chosen, 3 if options.marks is None else options.marks, options.seed)]
    engines = snapshot.load(Path(options.load)).engines
    check_unchanged(options.load, engines[0], given(model))
    return engines
