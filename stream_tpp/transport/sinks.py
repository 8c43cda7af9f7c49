"""Writing records to files and standard output."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from typing import IO, Protocol

import polars as pl

from stream_tpp.atomic import replacing
from stream_tpp.errors import InputError
from stream_tpp.transport.encoding import csv_rows, json_lines, with_plain_copies
from stream_tpp.transport.locations import File, Standard


class Sink(Protocol):
    def write(self, frame: pl.DataFrame) -> None:
        """An empty frame still tells a file its columns."""

    def confirm(self) -> None:
        """Block until all that was written is safe, or raise."""

    def close(self) -> None: ...


def check_writable(path: Path) -> None:
    """Before any work is done, and without touching the file."""
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"{path} cannot be written: it is a folder.")
    if not folder.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {folder}.")
    if not os.access(path if path.exists() else folder, os.W_OK):
        raise InputError(f"{path} cannot be written: permission denied.")


def open_file_sink(place: File | Standard, append: bool = False, growing: bool = False) -> Sink:
    """`growing` says that later frames may have more columns."""
    if isinstance(place, Standard):
        return TextSink(sys.stdout.buffer, "jsonl", contextlib.ExitStack(), header=False)
    if is_staged(place, growing):
        return StagedSink(place)
    with contextlib.ExitStack() as files:
        file = files.enter_context(place.path.open("ab" if append else "wb"))
        header = not (append and file.tell())
        stream = files.enter_context(place.compression(file, "wb")) if place.compression else file
        return TextSink(stream, place.format, files.pop_all(), header)


def is_staged(place: File, growing: bool) -> bool:
    return place.format == "parquet" or (growing and place.format == "csv")


class TextSink:
    def __init__(
        self, stream: IO[bytes], form: str, files: contextlib.ExitStack, header: bool
    ) -> None:
        self._stream, self._format, self._files, self._header = stream, form, files, header

    def write(self, frame: pl.DataFrame) -> None:
        if not frame.width:
            return
        as_csv = self._format == "csv"
        self._stream.write(csv_rows(frame, self._header) if as_csv else json_lines(frame))
        self._stream.flush()
        self._header = False

    def confirm(self) -> None:
        with contextlib.suppress(OSError):  # pipes and terminals have nothing to sync
            os.fsync(self._stream.fileno())

    def close(self) -> None:
        self._files.close()


class StagedSink:
    """For files that need all their columns and types up front. The file appears on closing."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._folder = tempfile.TemporaryDirectory(prefix=".stream-tpp-", dir=file.path.parent)
        self._parts: list[Path] = []
        self._waiting: list[pl.DataFrame] = []
        self._rows = 0

    def write(self, frame: pl.DataFrame) -> None:
        if frame.height or (frame.width and not self._rows):
            self._waiting.append(with_plain_copies(frame))
            self._rows += frame.height
        if sum(each.height for each in self._waiting) >= 100_000 or len(self._waiting) >= 500:
            self._stage()

    def _stage(self) -> None:
        self._parts.append(Path(self._folder.name, f"{len(self._parts)}.arrow"))
        pl.concat(self._waiting, how="diagonal_relaxed").write_ipc(self._parts[-1])
        self._waiting = []

    def confirm(self) -> None:
        raise NotImplementedError("a staged file is safe only once it is closed")

    def close(self) -> None:
        with self._folder:
            if self._waiting:
                self._stage()
            if not self._parts:
                return
            whole = pl.concat(
                [pl.scan_ipc(part, glob=False) for part in self._parts], how="diagonal_relaxed"
            )
            with replacing(self._file.path) as file, contextlib.ExitStack() as files:
                if self._file.format == "parquet":
                    whole.sink_parquet(file, compression="lz4")
                    return
                compression = self._file.compression
                stream = files.enter_context(compression(file, "wb")) if compression else file
                for number, frame in enumerate(whole.collect_batches()):
                    stream.write(csv_rows(frame, header=number == 0))
