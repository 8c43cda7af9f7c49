import io

import polars as pl

from stream_tpp.engine import snapshot
from stream_tpp.transport.kafka.chunks import ChunkReader, ChunkWriter, held
from tests import streams
from tests.engines import differences, feed, new_engine, state_of


def test_a_large_snapshot_is_freed_as_it_is_restored():
    engine, chunks = new_engine(), []
    row = pl.int_range(pl.len())
    feed(engine, streams.poisson(60_000).with_columns(key=row % 20_000, mark=row % 7))
    writer = ChunkWriter(lambda number, data: chunks.append(held(data)))
    snapshot.write([engine], writer, {"held": b"events"})
    writer.finish()
    saved = snapshot.read(io.BufferedReader(ChunkReader(chunks, writer.size)), "It", once=True)
    assert not differences(state_of(saved.engines[0]), state_of(engine))
    assert saved.attachments == {"held": b"events"}
    assert sum(not chunk.closed for chunk in chunks) == 8 < len(chunks) / 2
