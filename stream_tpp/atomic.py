"""Writing a file so that readers, and a crash, see either the old one or the whole new one."""

import contextlib
import glob
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    path = path.resolve()
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def discard_partials(path: Path) -> None:
    """Remove what killed writers left beside a file. Only for a file's one writer."""
    path = path.resolve()
    for partial in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.partial"):
        partial.unlink(missing_ok=True)
