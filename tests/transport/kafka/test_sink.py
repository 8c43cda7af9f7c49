import contextlib

import polars as pl
import pytest

from stream_tpp.transport.kafka.client import BrokerError
from stream_tpp.transport.kafka.options import ClientOptions
from stream_tpp.transport.kafka.sink import TopicSink
from stream_tpp.transport.locations import parse_topic


def test_a_sink_works_again_after_a_failed_delivery(client, feed):
    topic = feed(settings={"max.message.bytes": "1000"})
    sink = TopicSink(parse_topic(topic.url), ClientOptions(client=client))
    with contextlib.closing(sink):
        with pytest.raises(BrokerError):
            sink.write(pl.DataFrame({"text": ["x" * 5000]}))
        sink.write(pl.DataFrame({"text": ["fine"]}))
    assert [each.value() for each in topic.messages(topic.name)] == [b'{"text":"fine"}']
