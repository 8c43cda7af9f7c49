"""Publishing records to a topic."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError, TopicAlreadyExistsError
from kafka.partitioner import murmur2

from stream_tpp.errors import TransportError
from stream_tpp.transport.encoding import json_messages
from stream_tpp.transport.locations import Topic

TIMEOUT_MS = 10_000


@contextlib.contextmanager
def explained(topic: Topic) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise TransportError(f"Kafka at {topic.servers} failed: {error}") from None


class TopicSink:
    def __init__(self, topic: Topic, partitions: int = 1) -> None:
        self._topic = topic
        self._unconfirmed: list[Any] = []
        servers = {"bootstrap_servers": topic.servers.split(","), "bootstrap_timeout_ms": TIMEOUT_MS}
        with explained(topic):
            with contextlib.closing(KafkaAdminClient(**servers)) as admin, contextlib.suppress(TopicAlreadyExistsError):
                if topic.name not in admin.list_topics():
                    admin.create_topics({topic.name: {"num_partitions": partitions}}, wait_for_metadata=True)
            self._producer = KafkaProducer(**servers, batch_size=1 << 19, linger_ms=5)
            self._partitions = len(self._producer.partitions_for(topic.name))

    def write(self, frame: pl.DataFrame) -> None:
        if frame.height:
            keys = frame["key"].to_list() if "key" in frame else [None] * frame.height
            self.send(keys, json_messages(frame))

    def send(self, keys: Sequence[str | None], values: Sequence[bytes]) -> None:
        with explained(self._topic):
            for key, value in zip(keys, values, strict=True):
                encoded = None if key is None else key.encode()
                partition = (murmur2(encoded) & 0x7FFFFFFF) % self._partitions if encoded else 0
                self._unconfirmed.append(self._producer.send(self._topic.name, value, encoded, partition=partition))

    def confirm(self) -> None:
        with explained(self._topic):
            self._producer.flush()
            for delivery in self._unconfirmed:  # flush succeeds even if a record was lost
                delivery.get()
        self._unconfirmed.clear()

    def close(self) -> None:
        self._producer.close()
