"""Writing frames that all have the same columns, to a file that appears only once it is whole."""

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from stream_tpp.errors import InputError
from stream_tpp.transport.locations import File, Standard
from stream_tpp.transport.sinks import Sink, open_file_sink


def write_all(sink: Sink, frames: Iterator[pl.DataFrame]) -> None:
    with contextlib.closing(sink):
        for frame in frames:
            sink.write(frame)


def write_whole(place: File | Standard, frames: Iterator[pl.DataFrame]) -> None:
    """If making the frames fails, an old file stays as it was. There must be at least one."""
    if isinstance(place, Standard) or (place.path.exists() and not place.path.is_file()):
        write_all(open_file_sink(place), frames)
        return
    path = place.path.resolve()
    with tempfile.TemporaryDirectory(prefix=".stream-tpp-", dir=path.parent) as folder:
        partial = dataclasses.replace(place, path=Path(folder, path.name))
        if place.format == "parquet":
            _write_parquet(partial.path, frames)
        else:
            write_all(open_file_sink(partial), frames)
        partial.path.replace(path)


def _write_parquet(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    """With no staging, which would triple the cost."""
    first, refusals = next(frames), []

    def source(*pushed_down: object) -> Iterator[pl.DataFrame]:
        try:
            yield from itertools.chain([first], frames)
        except InputError as refusal:  # polars would turn it into an error of its own
            refusals.append(refusal)

    register_io_source(source, schema=first.schema).sink_parquet(path, compression="lz4")
    if refusals:
        raise refusals[0]
