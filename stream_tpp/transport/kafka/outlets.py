"""Where a worker's results and rejections go."""

import itertools
from typing import NamedTuple

import polars as pl

from stream_tpp.engine.engine import Output
from stream_tpp.transport.encoding import json_messages
from stream_tpp.transport.kafka.client import Partition, Producer
from stream_tpp.transport.sinks import Sink


class OwnTopic(NamedTuple):
    """A topic in the input's cluster, written in the worker's transactions: exactly once."""

    name: str
    partitions: int


class Outlets(NamedTuple):
    """A sink cannot join a transaction. It is confirmed before the commit: at least once."""

    results: OwnTopic | Sink
    rejected: OwnTopic | Sink

    def write(self, producer: Producer, number: int, output: Output) -> None:
        """One engine's records stay on one partition, and so in order."""
        for outlet, frame in zip(self, (output.results, output.rejected), strict=True):
            if not isinstance(outlet, OwnTopic):
                outlet.write(frame)
            elif frame.height:
                keys = (
                    frame["key"].cast(pl.Binary).to_list()
                    if "key" in frame
                    else itertools.repeat(None)
                )
                producer.send(
                    Partition(outlet.name, number % outlet.partitions), keys, json_messages(frame)
                )

    def confirm(self) -> None:
        for outlet in self:
            if not isinstance(outlet, OwnTopic):
                outlet.confirm()
