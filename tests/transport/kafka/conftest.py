import functools

import pytest
from confluent_kafka import TopicPartition

from tests.topics import CLIENTS, Feed


@pytest.fixture(params=CLIENTS)
def client(request, monkeypatch):
    monkeypatch.setenv("STREAM_TPP_CLIENT", request.param)
    return request.param


@pytest.fixture
def feed(broker):
    return functools.partial(Feed, broker)


@pytest.fixture
def drain(cli):
    """Runs one worker to the end of a feed."""

    def run(feed, *arguments, status=0):
        return cli("run", feed.url, "--stop-at-end", *arguments, status=status)

    return run


@pytest.fixture
def expire():
    """Deletes a feed's records before an offset, as its retention would."""

    def delete(feed, offset):
        for deleted in feed.admin.delete_records([TopicPartition(feed.name, 0, offset)]).values():
            deleted.result(30)

    return delete


@pytest.fixture
def offline(cli, tmp_path):
    """The results of events that are read from a file."""
    import json

    import polars as pl

    def run(events, *arguments):
        (tmp_path / "events.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
        cli("run", "events.jsonl", "--out", "offline.jsonl", *arguments)
        return pl.read_ndjson(tmp_path / "offline.jsonl", infer_schema_length=None)

    return run
