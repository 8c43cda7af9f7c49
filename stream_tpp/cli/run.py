"""`run`: one source through the engine into the sinks."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from stream_tpp.cli import narration
from stream_tpp.cli.options import ModelOptions, RunOptions
from stream_tpp.cli.settings import flag, given
from stream_tpp.cli.terminal import progress, stop_requests
from stream_tpp.compiled.jit import is_cached
from stream_tpp.engine import snapshot
from stream_tpp.engine.engine import Engine
from stream_tpp.engine.options import EngineOptions, ResultOptions
from stream_tpp.engine.results import check_kept
from stream_tpp.engine.step import run_events
from stream_tpp.errors import InputError, TransportError
from stream_tpp.events.batch import Batch
from stream_tpp.events.decoder import Decoder
from stream_tpp.events.options import EventOptions
from stream_tpp.models.registry import make_model
from stream_tpp.serve.http import Health, Server
from stream_tpp.serve.metrics import Metrics
from stream_tpp.serve.tally import Tally
from stream_tpp.transport.files import FileSource
from stream_tpp.transport.kafka.options import GroupOptions
from stream_tpp.transport.locations import File, Location, Standard, Topic, parse_location
from stream_tpp.transport.sinks import Sink, check_writable, open_file_sink
from stream_tpp.transport.standard_input import standard_input

_log = logging.getLogger(__name__)


class Run:
    def __init__(
        self,
        source: str,
        options: RunOptions,
        events: EventOptions,
        results: ResultOptions,
        model: ModelOptions,
        engine: EngineOptions,
        group: GroupOptions,
    ) -> None:
        self.source = parse_location(source)
        self.options, self.results = options, results
        check_kept(events.keep)
        for name in () if isinstance(self.source, Topic) else given(group):
            raise InputError(f"{flag(name)} is for Kafka, but the source is {self.source}.")
        self.engine = _starting_engine(options, model, engine)
        self.engine.timezone = events.timezone
        self.decoder = Decoder(events, self.engine.core.clock)
        out = options.out or (None if sys.stdout.isatty() and source != "-" else "-")
        self.out = parse_location(out) if out else None
        self.rejected = parse_location(options.rejected) if options.rejected else None
        _check_destinations(self.source, [self.out, self.rejected], options)
        self.tally, self.health = Tally(), Health()
        self.metrics = Metrics(self.tally)

    def start(self) -> None:
        with contextlib.ExitStack() as stack:
            if self.options.http:
                server = Server(self.options.http, self.metrics.registry, self.health)
                stack.callback(server.close)
                _log.info("Metrics are at %s/metrics", server.url)
            if not is_cached(run_events):
                _log.info(
                    "Compiling the model for this machine. That happens once, and takes a while."
                )
            stop = threading.Event()
            batches: Iterable[Batch | None] = standard_input(self.decoder, stop)
            total = None
            if isinstance(self.source, File):
                source = FileSource(self.source, self.decoder)
                survey = source.survey()
                narration.say_survey(source, survey, self.engine.core.options.resolution)
                batches, total = source.batches(survey), survey.records
            if self.options.check:
                _log.info("The settings are sound.")
                return
            stack.enter_context(stop_requests(stop))
            started = time.monotonic()
            self._pump(batches, total, stop)
            self._finish(started, stopped=stop.is_set())

    def _pump(
        self, batches: Iterable[Batch | None], total: int | None, stop: threading.Event
    ) -> None:
        engine, begun, changes = self.engine, False, set[float]()
        with contextlib.ExitStack() as stack:
            out, rejected = (self._open(place, stack) for place in (self.out, self.rejected))
            report = stack.enter_context(progress(total))
            self.health.ready = True
            for batch in batches:
                if batch is not None:
                    started = time.monotonic()
                    if batch.clock and not begun:
                        engine.begin(batch.clock, self.decoder.window[0])
                        begun = True
                    output = engine.process(batch, self.results)
                    for sink, frame in ((out, output.results), (rejected, output.rejected)):
                        if sink:
                            sink.write(frame)
                    self.tally.add(output, time.monotonic() - started)
                    narration.say_clock_change(engine, changes)
                self.health.beat()
                report(self.tally.records)
                if self.options.http:
                    self.metrics.lag = {0: total - self.tally.records if total else 0}
                    self.metrics.read([engine])
                if stop.is_set() and total:
                    break

    def _open(self, place: Location | None, stack: contextlib.ExitStack) -> Sink | None:
        if place is None:
            return None
        sink = open_file_sink(place, growing=self.results.intensities)
        stack.callback(sink.close)
        return sink

    def _finish(self, started: float, stopped: bool) -> None:
        if self.decoder.times.clock and (until := self.decoder.window[1]) and not stopped:
            self.engine.end(until)
        narration.say_summary(self.tally, [self.engine], time.monotonic() - started)
        if self.options.save:
            snapshot.save(self.engine, Path(self.options.save))
        if self.out is None:
            _log.info("To keep the results, add --out FILE, or --out - to see them.")
        if stopped and isinstance(self.source, File):
            raise TransportError(f"Stopped before the end of {self.source}.")


def _starting_engine(options: RunOptions, model: ModelOptions, limits: EngineOptions) -> Engine:
    if options.load is None:
        chosen = make_model(model.model, decays=model.decays or None, memory=model.memory)
        return Engine(chosen, limits)
    engine = snapshot.load(Path(options.load))
    core = engine.core
    saved = {"model": core.model.name} | core.model.settings() | vars(core.options)
    for name, value in (given(model) | given(limits)).items():
        if saved.get(name) != (list(value) if isinstance(value, tuple) else value):
            raise InputError(
                f"{options.load} was learned with {name}={saved.get(name)}, so {flag(name)} {value} "
                "cannot apply to it. Leave the setting out, or learn afresh without --load."
            )
    engine.expect_overlap()
    engine.freeze(options.frozen)
    return engine


def _check_destinations(
    source: Location, places: list[Location | None], options: RunOptions
) -> None:
    """A run must never write over its input, or write two things to one place."""
    paths = [place.path for place in places if isinstance(place, File)]
    paths = [path for path in paths if str(path) != "/dev/null"]
    for place in places:
        if isinstance(place, File) and place.zipped:
            raise InputError(f"{place}: zip files are read but not written. Try .csv.gz.")
        if isinstance(place, Topic | Standard) and (
            places.count(place) > 1 or (place == source and isinstance(place, Topic))
        ):
            raise InputError(f"The source, --out and --rejected must differ, but two are {place}.")
    written = paths + ([Path(options.save)] if options.save else [])
    read = [source.path] if isinstance(source, File) else []
    for number, path in enumerate(written):
        check_writable(path)
        others = (
            read
            + written[:number]
            + ([Path(options.load)] if options.load and path in paths else [])
        )
        if any(path.resolve() == other.resolve() for other in others):
            raise InputError(
                f"{path} is named twice, and would be overwritten. Choose another name."
            )
