"""Which partition a key belongs on, and whether a topic already keeps to that."""

import functools
import zlib
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from stream_tpp.engine.labels import Label

_ENOUGH_KEYS, ENOUGH_MESSAGES = 4, 100


def _murmur2(key: bytes) -> int:
    from kafka.partitioner import murmur2  # here, since importing the client takes 0.2 s

    return int(murmur2(key)) & 0x7FFFFFFF


def _fnv1a(key: bytes) -> int:
    value = functools.reduce(lambda v, byte: (v ^ byte) * 0x01000193 & 0xFFFFFFFF, key, 0x811C9DC5)
    return min(value, 2**32 - value)


# The default hashes of the Java client and kafka-python, of librdkafka, and of Sarama.
HASHES: dict[str, Callable[[bytes], int]] = {
    "murmur2": _murmur2,
    "crc32": zlib.crc32,
    "fnv1a": _fnv1a,
}
STANDARD, REKEYING = "murmur2", "crc32"  # for topics that others read, and for our own


def partition_of(key: Label, hash_name: str, count: int) -> int:
    return 0 if key is None or count == 1 else HASHES[hash_name](key.encode()) % count


def partitions_for(keys: pl.Series, hash_name: str, count: int) -> pl.Series:
    distinct = keys.cast(pl.String).unique()
    numbers = pl.Series([partition_of(key, hash_name, count) for key in distinct], dtype=pl.Int32)
    return keys.cast(pl.String).replace_strict(distinct, numbers)


def belongs(key: Label, number: int, hashes: Iterable[str], count: int) -> bool:
    return any(partition_of(key, name, count) == number for name in hashes)


def keyed_alike(events: pl.DataFrame, message_keys: pl.Series) -> pl.Series:
    """Whether each event's message is keyed by the event's key."""
    return (events["key"].cast(pl.String).cast(pl.Binary) == message_keys).fill_null(False)


def fitting_hashes(events: pl.DataFrame, message_keys: pl.Series, count: int) -> Sequence[str]:
    """The hashes that explain where a sample's keys lie. None may, if the sample is too small."""
    placed = events.select("key", "partition").unique().rows()
    if len(placed) < _ENOUGH_KEYS and events.height < ENOUGH_MESSAGES:
        return []
    if not keyed_alike(events, message_keys).all():
        return []
    return [name for name in HASHES if all(belongs(key, n, [name], count) for key, n in placed)]
