"""A snapshot as compressed pieces that each fit a Kafka record."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import zstandard

CHUNK_BYTES = 1 << 19  # before compression


class ChunkWriter(io.RawIOBase):
    """Hands on each chunk as it fills, so the snapshot is never whole in memory."""

    def __init__(self, take: Callable[[int, bytes], None]) -> None:
        self.count = self.size = 0
        self._take = take
        self._waiting = bytearray()
        self._compress = zstandard.ZstdCompressor(level=1).compress

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        before = len(self._waiting)
        self._waiting += data
        written = len(self._waiting) - before
        while len(self._waiting) >= CHUNK_BYTES:
            self._emit()
        return written

    def finish(self) -> None:
        if self._waiting:
            self._emit()

    def _emit(self) -> None:
        chunk = bytes(self._waiting[:CHUNK_BYTES])
        del self._waiting[:CHUNK_BYTES]
        self._take(self.count, self._compress(chunk))
        self.count += 1
        self.size += len(chunk)


class ChunkReader(io.RawIOBase):
    """Seekable, and expands one chunk at a time."""

    def __init__(self, chunks: Sequence[bytes], size: int) -> None:
        self._chunks, self._size = chunks, size
        self._position = 0
        self._open = -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        number, start = divmod(self._position, CHUNK_BYTES)
        if self._open[0] != number:
            self._open = number, zstandard.decompress(self._chunks[number])
        piece = memoryview(self._open[1])[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
