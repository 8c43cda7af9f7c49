"""Files that need all their columns and types up front. They appear when they are closed.

Until then their rows wait in a folder beside them, in parts that are named after their first row.
"""

import shutil

import polars as pl
import polars.selectors as cs

from stream_tpp.atomic import discard_partials, replacing
from stream_tpp.engine.results import INTENSITY_OF
from stream_tpp.errors import InputError
from stream_tpp.transport.encoding import csv_rows, with_plain_copies
from stream_tpp.transport.locations import File

_PART_ROWS = 100_000
_PART_FRAMES = 500


def lost_rows(file: File) -> InputError:
    return InputError(
        f"{file} has lost rows since the checkpoint. To start again, delete the --state folder."
    )


class StagedSink:
    def __init__(self, file: File, mark: int | None) -> None:
        """`mark` is the number of rows to keep from before; None keeps them all."""
        self._file = file
        self._folder = file.path.with_name(f".{file.path.name}.parts")
        self._folder.mkdir(exist_ok=True)
        discard_partials(file.path)
        for path in self._folder.glob("*.arrow"):
            if mark is not None and int(path.stem) >= mark:
                path.unlink()
        self._starts = sorted(int(path.stem) for path in self._folder.glob("*.arrow"))
        self._finished = self._starts[0] if self._starts else mark  # rows in the file itself
        self._waiting: list[pl.DataFrame] = []
        self._rows = self._staged = sum(
            part.select(pl.len()).collect().item() for part in self._parts()
        )
        if mark and self._rows != mark:
            raise lost_rows(file)
        self._finished = self._starts[0] if self._starts else self._rows

    def write(self, frame: pl.DataFrame) -> None:
        if frame.height or (frame.width and not self._rows and not self._waiting):
            self._waiting.append(with_plain_copies(frame))
            self._rows += frame.height
        if self._rows - self._staged >= _PART_ROWS or len(self._waiting) >= _PART_FRAMES:
            self.confirm()

    def confirm(self) -> int:
        if self._rows > self._staged:
            with replacing(self._folder / f"{self._staged}.arrow") as part:
                pl.concat(self._waiting, how="diagonal_relaxed").write_ipc(part)
            self._starts.append(self._staged)
            self._waiting, self._staged = [], self._rows
        return self._staged

    def close(self) -> None:
        if parts := self._parts() + [frame.lazy() for frame in self._waiting]:
            whole = pl.concat(parts, how="diagonal_relaxed")
            # Marks appear at any moment, so only at the end do their columns have a fixed place.
            whole = whole.select(~cs.starts_with(INTENSITY_OF), cs.starts_with(INTENSITY_OF))
            with replacing(self._file.path) as file:
                if self._file.format == "parquet":
                    whole.sink_parquet(file, compression="lz4")
                else:
                    file.write(self._file.packed(csv_rows(whole.clear().collect(), header=True)))
                    for frame in whole.collect_batches():
                        file.write(self._file.packed(csv_rows(frame, header=False)))
        for start in self._starts:  # in order, so that a crash leaves the file and the last parts
            (self._folder / f"{start}.arrow").unlink()
        shutil.rmtree(self._folder)

    def _parts(self) -> list[pl.LazyFrame]:
        parts = [pl.scan_ipc(self._folder / f"{start}.arrow", glob=False) for start in self._starts]
        path = self._file.path
        if self._finished == 0 or not path.exists():
            return parts
        if self._file.format == "parquet":
            return [pl.scan_parquet(path, glob=False).slice(0, self._finished), *parts]
        compression = self._file.compression
        text = compression.decompress(path.read_bytes()) if compression else path.read_bytes()
        return [pl.scan_csv(text, infer_schema=False).slice(0, self._finished), *parts]
