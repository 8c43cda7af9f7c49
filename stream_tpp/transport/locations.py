"""Where records come from and go to: a file, a standard stream or a Kafka topic."""

import bz2
import gzip
import lzma
import re
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Literal

from stream_tpp.errors import InputError

Format = Literal["csv", "jsonl", "parquet"]

_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_COMPRESSIONS = {".gz": gzip, ".xz": lzma, ".bz2": bz2}
_KAFKA = re.compile(r"kafka://(?P<servers>[^/@]+)/(?P<topic>[A-Za-z0-9._-]{1,249})")
_SERVER = re.compile(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?")


@dataclass(frozen=True)
class File:
    path: Path
    format: Format
    compression: ModuleType | None = None
    zipped: bool = False

    def __str__(self) -> str:
        return str(self.path)

    def packed(self, text: bytes) -> bytes:
        return self.compression.compress(text) if self.compression else text


@dataclass(frozen=True)
class Standard:
    """JSON Lines on standard input or output."""

    def __str__(self) -> str:
        return "the standard stream"


@dataclass(frozen=True)
class Topic:
    servers: str
    name: str

    def __str__(self) -> str:
        return f"kafka://{self.servers}/{self.name}"


Location = File | Standard | Topic


def parse_location(text: str) -> Location:
    if text == "-":
        return Standard()
    if "://" in text:
        return parse_topic(text)
    path = Path(text)
    if text == "/dev/null":
        return File(path, "jsonl")
    last = path.suffix.lower()
    if last == ".zip":
        return File(path, _FORMATS.get(Path(path.stem).suffix.lower(), "csv"), zipped=True)
    compression = _COMPRESSIONS.get(last)
    form = _FORMATS.get(Path(path.stem).suffix.lower() if compression else last)
    if form is None or (compression and form == "parquet"):
        raise InputError(
            f"The name {text} does not tell its format. End it in .csv, .jsonl or .parquet; "
            "the first two may be followed by .gz, .xz or .bz2."
        )
    return File(path, form, compression)


def parse_topic(text: str) -> Topic:
    match = _KAFKA.fullmatch(text)
    if not match or not all(_SERVER.fullmatch(server) for server in match["servers"].split(",")):
        # The text is not repeated, since people put passwords in addresses.
        raise InputError(
            "An address must look like kafka://HOST:PORT/TOPIC or kafka://A:9092,B:9092/TOPIC."
        )
    return Topic(match["servers"], match["topic"])
