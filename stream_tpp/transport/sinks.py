"""Writing records to files and standard output."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import polars as pl

from stream_tpp.errors import InputError
from stream_tpp.transport.encoding import csv_rows, json_lines
from stream_tpp.transport.locations import File, Standard
from stream_tpp.transport.staging import StagedSink, lost_rows


class Sink(Protocol):
    def write(self, frame: pl.DataFrame) -> None:
        """An empty frame still tells a file its columns."""

    def confirm(self) -> int:
        """Block until all that was written is safe, or raise. Returns a mark to resume from."""

    def close(self) -> None: ...


def check_output(file: File, taken: Iterable[Path] = ()) -> None:
    if file.zipped:
        raise InputError(f"{file}: zip files are read but not written. Try .csv.gz.")
    check_writable(file.path, taken)


def check_writable(path: Path, taken: Iterable[Path] = ()) -> None:
    """Before any work is done, and without touching the file. `taken` are others in use."""
    if not path.is_char_device() and path.resolve() in map(Path.resolve, taken):
        raise InputError(f"{path} is named twice, and would be overwritten.")
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"{path} cannot be written: it is a folder.")
    if not folder.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {folder}.")
    if not os.access(path if path.exists() else folder, os.W_OK):
        raise InputError(f"{path} cannot be written: permission denied.")


def open_file_sink(place: File | Standard, mark: int | None = 0, growing: bool = False) -> Sink:
    """Keep what the file held at `mark`: nothing at 0, and everything for None.

    `growing` says that later frames may have more columns.
    """
    if isinstance(place, Standard):
        return StandardOutput()
    return StagedSink(place, mark) if is_staged(place, growing) else TextSink(place, mark)


def is_staged(place: File, growing: bool) -> bool:
    return place.format == "parquet" or (growing and place.format == "csv")


class StandardOutput:
    def write(self, frame: pl.DataFrame) -> None:
        sys.stdout.buffer.write(json_lines(frame))
        sys.stdout.buffer.flush()

    def confirm(self) -> int:
        return 0

    def close(self) -> None:
        """The stream is not ours to close."""


class TextSink:
    """Each write is compressed on its own, so that the file is whole after any of them."""

    def __init__(self, place: File, mark: int | None) -> None:
        self._place = place
        if mark and (place.path.stat().st_size if place.path.exists() else 0) < mark:
            raise lost_rows(place)
        self._file = place.path.open("wb" if mark == 0 else "a+b")
        self._size = 0 if mark == 0 else self._file.tell()
        if mark:
            self._size = self._file.truncate(mark)
        elif self._size and not place.compression:
            self._file.seek(-1, os.SEEK_END)
            if self._file.read() != b"\n":  # a crash tore its last line
                self._file.write(b"\n")

    def write(self, frame: pl.DataFrame) -> None:
        as_csv = self._place.format == "csv"
        if frame.height or (frame.width and not self._size):
            text = csv_rows(frame, header=not self._size) if as_csv else json_lines(frame)
            self._size += self._file.write(self._place.packed(text))
            self._file.flush()

    def confirm(self) -> int:
        if not self._place.path.is_file():  # pipes and devices have nothing to sync or take back
            return 0
        os.fsync(self._file.fileno())
        return self._size

    def close(self) -> None:
        self._file.close()
