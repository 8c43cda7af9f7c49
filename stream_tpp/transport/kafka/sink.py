"""Publishing records to a topic, outside any transaction."""

import polars as pl

from stream_tpp.transport.encoding import json_messages
from stream_tpp.transport.kafka.client import BrokerError, Layout, Partition, Producer, connect
from stream_tpp.transport.kafka.options import ClientOptions
from stream_tpp.transport.kafka.placement import STANDARD, partitions_for
from stream_tpp.transport.kafka.topics import ensure_output
from stream_tpp.transport.locations import Topic


def message_keys(frame: pl.DataFrame) -> pl.Series:
    nothing = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    return frame.get_column("key", default=nothing).cast(pl.String)


class TopicSink:
    """Every write is confirmed before it returns."""

    def __init__(self, topic: Topic, options: ClientOptions, partitions: int = 1) -> None:
        self._topic = topic.name
        self._client = connect(topic.servers, options)
        self._partitions = ensure_output(self._client, topic.name, Layout(partitions, replicas=-1))
        self._producer: Producer | None = self._client.producer()

    def write(self, frame: pl.DataFrame) -> None:
        if frame.height:
            self.send(message_keys(frame), pl.Series(json_messages(frame)))

    def send(self, keys: pl.Series, values: pl.Series) -> None:
        numbers = partitions_for(keys, STANDARD, self._partitions)
        messages = pl.DataFrame({"key": keys.cast(pl.Binary), "value": values, "number": numbers})
        producer = self._producer = self._producer or self._client.producer()
        try:
            for (number,), part in messages.partition_by("number", as_dict=True).items():
                partition = Partition(self._topic, number)
                producer.send(partition, part["key"].to_list(), part["value"].to_list())
            producer.confirm()
        except BrokerError:
            self._producer = None  # it would report this failure for every later write
            producer.close()
            raise

    def confirm(self) -> int:
        """Nothing is ever waiting."""
        return 0

    def close(self) -> None:
        if self._producer:
            self._producer.close()
        self._client.close()
