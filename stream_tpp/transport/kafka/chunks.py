"""A snapshot as compressed pieces that each fit a Kafka record."""

import io
import mmap
from collections.abc import Callable, Sequence
from typing import Any

import zstandard

CHUNK_BYTES = 1 << 19  # before compression
_DIRECTORY = 4  # chunks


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


def held(chunk: bytes) -> mmap.mmap:
    """In pages of its own, which go back to the system as soon as it is closed."""
    pages = mmap.mmap(-1, len(chunk))
    pages.write(chunk)
    return pages


class ChunkReader(io.RawIOBase):
    """Expands one chunk at a time, for one reading from start to end.

    Chunks are freed as the state fills, so the two are never both whole in memory. Only the last
    few, which hold the archive's directory, may be read out of turn.
    """

    def __init__(self, chunks: Sequence[mmap.mmap], size: int) -> None:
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
            self._open = number, zstandard.decompress(self._chunks[number][:])
            if _DIRECTORY <= number < len(self._chunks) - _DIRECTORY:
                self._chunks[number - _DIRECTORY].close()
        piece = memoryview(self._open[1])[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
