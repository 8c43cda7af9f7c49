"""The SOURCE of a command that works on a whole recording."""

import contextlib
import logging
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from stream_tpp.cli import narration
from stream_tpp.engine.options import EngineOptions
from stream_tpp.errors import InputError
from stream_tpp.events.batch import Batch
from stream_tpp.events.decoder import Decoder
from stream_tpp.transport.files import FileSource, Survey
from stream_tpp.transport.locations import File, Standard, parse_location

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def surveyed(
    origin: str, decoder: Decoder, limits: EngineOptions
) -> Iterator[tuple[Survey, Iterator[Batch]]]:
    """Its events in time order. Says how it was read, and what was set aside."""
    with tempfile.TemporaryDirectory(prefix="stream-tpp-") as folder:
        place = parse_location(origin)
        if isinstance(place, Standard):
            with Path(folder, "standard input.jsonl").open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
            place = parse_location(copy.name)
        if not isinstance(place, File):
            raise InputError(
                f"This command reads a recording, but {origin} is a topic. Record it first: "
                f"stream-tpp run {origin} --group record --stop-at-end --out events.parquet"
            )
        source = FileSource(place, decoder)
        survey = source.survey()
        narration.say_survey(source, survey, limits.resolution)
        if not survey.events:
            raise InputError(f"{origin} has no events to work on.")
        if survey.rejected:
            count = narration.counted(survey.rejected, "row")
            _log.warning(
                "%s cannot be read, and will be left out. %s", count, survey.first_rejection
            )
        yield survey, source.batches(survey)
