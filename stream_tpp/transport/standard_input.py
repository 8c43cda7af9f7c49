"""JSON Lines from standard input, as they arrive."""

import os
import select
import sys
import threading
from collections.abc import Iterator

from stream_tpp.events.batch import Batch
from stream_tpp.events.decoder import Decoder
from stream_tpp.events.messages import message_records, refuse_messages
from stream_tpp.events.tables import offsets
from stream_tpp.transport.lines import filled_lines, line_blocks

_PATIENCE = 100  # records at the start that may all be bad before the input is called unusable
_BLOCK_BYTES = 1 << 21
_WAKE_SECONDS = 0.2


def standard_input(decoder: Decoder, stop: threading.Event) -> Iterator[Batch | None]:
    """Yields None now and then while nothing comes, and no batch until a record is usable."""
    first, usable = 0, False
    opening: list[bytes] = []
    held: list[Batch] = []
    for lines in map(filled_lines, line_blocks(_pieces(stop))):
        if not lines:
            yield None
            continue
        batch = decoder.decode(message_records(lines, offsets(first, len(lines)), decoder))
        first += len(lines)
        usable = usable or batch.rejected.height < len(lines)
        if not usable:
            opening += lines[:_PATIENCE]
            if first >= _PATIENCE:
                refuse_messages(opening, decoder, "The input")
        held.append(batch)
        while usable and held:
            yield held.pop(0)
    if opening and not usable:
        refuse_messages(opening, decoder, "The input")


def _pieces(stop: threading.Event) -> Iterator[bytes]:
    """All that is waiting, so that batches grow when the writer is ahead."""
    descriptor = sys.stdin.fileno()
    while not stop.is_set():
        piece = bytearray()
        while (
            len(piece) < _BLOCK_BYTES
            and select.select([descriptor], [], [], 0.002 if piece else _WAKE_SECONDS)[0]
        ):
            if not (more := os.read(descriptor, _BLOCK_BYTES)):
                yield bytes(piece)
                return
            piece += more
            if len(more) < select.PIPE_BUF:
                break
        yield bytes(piece)
