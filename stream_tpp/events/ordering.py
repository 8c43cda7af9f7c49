"""Putting a recorded stream in time order: stably, and on disk when it is large."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_tpp.events.batch import REST, VALUE

IN_MEMORY = 500_000  # events
SAMPLE_EVERY = 100


def in_time_order(
    frames: Iterable[pl.DataFrame], sample: NDArray[np.float64]
) -> Iterator[pl.DataFrame]:
    """`sample` holds one time in every `SAMPLE_EVERY`, and cuts the stream into spans that fit."""
    step = IN_MEMORY // SAMPLE_EVERY
    cuts = np.unique(np.sort(sample)[step::step])
    if not len(cuts):
        yield from _sorted(list(frames))
        return
    with tempfile.TemporaryDirectory(prefix="stream-tpp-") as folder:
        spans: list[list[Path]] = [[] for _ in range(len(cuts) + 1)]
        for frame in frames:
            numbered = frame.with_columns(span=np.searchsorted(cuts, frame[VALUE].to_numpy()))
            for (span,), part in numbered.partition_by("span", as_dict=True).items():
                spans[span].append(Path(folder, f"{span}-{len(spans[span])}.arrow"))
                part.drop("span").write_ipc(spans[span][-1], compression="lz4")
        for paths in spans:
            yield from _sorted([pl.read_ipc(path) for path in paths])


def _sorted(frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    if frames:
        events = pl.concat(frames, how="vertical_relaxed")
        yield from events.sort(VALUE, REST, maintain_order=True).iter_slices(65_536)
