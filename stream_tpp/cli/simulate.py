"""`simulate`: sequences from a model."""

import contextlib
import dataclasses
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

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
from stream_tpp.transport.locations import File, Location, Topic, parse_location
from stream_tpp.transport.sinks import Sink, check_writable, open_file_sink

_log = logging.getLogger(__name__)


def simulate_to(options: SimulateOptions, model: ModelOptions, client: ClientOptions) -> None:
    place = parse_location(options.out)
    if isinstance(place, File):
        check_writable(place.path)
        if options.load and place.path.resolve() == Path(options.load).resolve():
            raise InputError(f"{place} is named twice, and would be overwritten.")
    starts = starts_of(_engines(options, model), options.key)
    frames = simulated_frames(
        starts, options.seconds, options.sequences, options.seed, options.method
    )
    count = 0
    with _sink(place, client) as sink:
        for frame in frames:
            sink.write(frame)
            count += frame.height
    _log.info(
        "Simulated %s in %s.", counted(count, "event"), counted(options.sequences, "sequence")
    )


@contextlib.contextmanager
def _sink(place: Location, client: ClientOptions) -> Iterator[Sink]:
    """A file appears only once it is whole, so a simulation that runs away leaves nothing."""
    if isinstance(place, Topic):
        with contextlib.closing(TopicSink(place, client)) as topic:
            yield topic
    elif isinstance(place, File) and (place.path.is_file() or not place.path.exists()):
        if place.zipped:
            raise InputError(f"{place}: zip files are read but not written. Try .csv.gz.")
        path = place.path.resolve()
        with tempfile.TemporaryDirectory(prefix=".stream-tpp-", dir=path.parent) as folder:
            partial = dataclasses.replace(place, path=Path(folder, path.name))
            with contextlib.closing(open_file_sink(partial)) as file:
                yield file
            partial.path.replace(path)
    else:
        with contextlib.closing(open_file_sink(place)) as stream:
            yield stream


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
