"""`send`: replaying a file into a topic."""

import contextlib
import dataclasses
import logging
import threading
import time
from collections.abc import Iterator

import numpy as np
import polars as pl

from stream_tpp.cli.narration import counted, say_survey
from stream_tpp.cli.options import SendOptions
from stream_tpp.cli.terminal import progress, stop_requests
from stream_tpp.errors import InputError, TransportError
from stream_tpp.events.batch import RAW, VALUE, Batch, rows_as_json
from stream_tpp.events.decoder import Decoder
from stream_tpp.events.options import EventOptions
from stream_tpp.transport.files import FileSource
from stream_tpp.transport.kafka.options import ClientOptions
from stream_tpp.transport.kafka.sink import TopicSink
from stream_tpp.transport.locations import File, Topic, parse_location

_SLICE = 20_000  # records that may be unconfirmed at once
_log = logging.getLogger(__name__)


def send_file(
    origin: str, destination: str, options: SendOptions, events: EventOptions, client: ClientOptions
) -> None:
    file, topic = parse_location(origin), parse_location(destination)
    if not isinstance(file, File) or not isinstance(topic, Topic):
        raise InputError("send takes a file, then kafka://HOST:PORT/TOPIC.")
    source = FileSource(file, Decoder(events))
    timed = events.time or events.since or events.until or options.speed
    if timed or "time" in source.first_fields():
        survey = source.survey()
        say_survey(source, survey)
        batches, total = source.batches(survey), survey.records
    else:
        _log.info("No --time was given, so rows go in the order of the file.")
        batches, total = _in_file_order(source), None

    sent = skipped = 0
    sink = TopicSink(topic, client, options.partitions)
    with (
        contextlib.closing(sink),
        stop_requests(threading.Event()) as stop,
        progress(total) as report,
    ):
        pace = _Pace(options.speed, stop)
        for batch in batches:
            if batch.rejected.height and not skipped:
                _log.warning("Row %d is not sent: %s", *batch.rejected.row(0)[:2])
            skipped += batch.rejected.height
            for part in pace.slices(batch):
                raw = part[RAW]
                values = raw if raw.dtype == pl.Binary else rows_as_json(raw).cast(pl.Binary)
                sink.send(part["key"].cast(pl.String), values)
                sent += part.height
                report(sent + skipped)
            if stop.is_set():
                raise TransportError(f"Stopped after sending {counted(sent, 'event')}.")
    unsent = f" {counted(skipped, 'row')} could not be read." if skipped else ""
    _log.info("Sent %s to %s.%s", counted(sent, "event"), topic, unsent)


def _in_file_order(source: FileSource) -> Iterator[Batch]:
    """Row numbers stand in for times."""
    options = source.decoder.options
    decoder = Decoder(dataclasses.replace(options, time=("",), time_unit="s", time_format=None))
    decoder.require_fields(["", *source.fields], str(source.file))
    for records in source.records(decoder):
        yield decoder.decode(
            dataclasses.replace(records, fields={**records.fields, "": records.position["offset"]})
        )


class _Pace:
    def __init__(self, speed: float | None, stop: threading.Event) -> None:
        self._speed, self._stop = speed, stop
        self._start: tuple[float, float] | None = None  # on the file's clock and on the wall's

    def slices(self, batch: Batch) -> Iterator[pl.DataFrame]:
        """The batch's events, each slice once it is due."""
        events, done = batch.events, 0
        due = np.zeros(events.height)
        if self._speed and batch.clock and events.height:
            self._start = self._start or (events[VALUE][0], time.monotonic())
            elapsed = batch.clock.to_seconds(events[VALUE].to_numpy() - self._start[0])
            due = self._start[1] + elapsed / self._speed
        while done < events.height and not self._stop.wait(min(due[done] - time.monotonic(), 3600)):
            end = min(int(np.searchsorted(due, time.monotonic(), side="right")), done + _SLICE)
            yield events[done:end]
            done = end
