"""A stream of bytes, cut into blocks of whole lines."""

import codecs
from collections.abc import Iterable, Iterator

from stream_tpp.events.messages import LONGEST_MESSAGE


def line_blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Each block ends in a newline, or is empty because no line has ended yet.

    A line that is too long is cut short, but stays too long: it is then rejected like any other.
    """
    rest, first = b"", True
    for piece in pieces:
        rest += piece
        end = rest.rfind(b"\n") + 1
        block, rest = rest[:end], rest[end : end + LONGEST_MESSAGE + 1]
        yield block.removeprefix(codecs.BOM_UTF8) if first else block
        first = first and not block
    if rest:
        yield (rest.removeprefix(codecs.BOM_UTF8) if first else rest) + b"\n"


def filled_lines(block: bytes) -> list[bytes]:
    return [line for line in block.split(b"\n") if line.strip()]
