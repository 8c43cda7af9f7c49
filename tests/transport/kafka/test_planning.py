import itertools
import json
import signal

import pytest
from confluent_kafka.admin import NewTopic
from polars.testing import assert_frame_equal

from stream_tpp.transport.kafka import planning
from stream_tpp.transport.kafka.client import BrokerError
from stream_tpp.transport.kafka.placement import partition_of
from stream_tpp.transport.kafka.worker import Worker
from tests.broker import free_port, wait_for
from tests.topics import CLIENTS, by_origin, trades


def test_a_setting_that_defines_the_state_cannot_change_unasked(feed, drain, offline):
    events, topic = trades(800), feed()
    drain(topic.send(events[:500]))
    drain(topic, "--horizon", "1s", "--commit-interval", "1s")
    assert "no --memory, but this run has --memory 50" in drain(topic, "--memory", 50, status=2).err
    drain(topic.send(events[500:]), "--memory", 50, "--relearn")
    results = topic.read().drop("partition")
    assert results["offset"].to_list() == list(range(800))
    assert_frame_equal(results[500:], offline(events, "--memory", 50)[500:], check_exact=True)


def test_a_worker_that_slept_through_a_relearning_stops(client, feed, spawn, drain):
    events, topic = trades(600), feed()
    group = ["--group", topic.name]
    sleeper = spawn("run", topic.send(events[:300]).url, *group)
    topic.results(300, topic.name)
    sleeper.send_signal(signal.SIGSTOP)
    drain(topic.send(events[300:]), *group, "--memory", 50, "--relearn")
    sleeper.send_signal(signal.SIGCONT)
    wait_for(lambda: sleeper.poll() is not None or topic.read(group=topic.name).height > 600)
    assert topic.read(group=topic.name)["offset"].to_list() == list(range(600))
    assert sleeper.returncode == 2
    assert "has relearned" in sleeper.log.read_text()


def test_a_worker_that_joins_during_a_relearning_stops_it(feed, drain, monkeypatch):
    topic = feed().send(trades(100))
    drain(topic, "--group", topic.name)
    latecomer = topic.consumer(
        **{"group.id": topic.name, "partition.assignment.strategy": "cooperative-sticky"}
    )

    def join(planner, plan):
        latecomer.subscribe([topic.name])
        wait_for(lambda: not latecomer.poll(0.1) and latecomer.assignment())
        return {}

    monkeypatch.setattr(planning.Planner, "_warm_starts", join)
    monkeypatch.setattr(Worker, "run", lambda worker: None)
    monkeypatch.setattr(planning, "SESSION_TIMEOUT", 1.0)
    refused = drain(topic, "--group", topic.name, "--memory", 50, "--relearn", status=2)
    latecomer.close()
    assert "Stop the other workers" in refused.err


def test_a_relearning_skips_no_unread_input_unasked(feed, drain, expire):
    events, topic = trades(600), feed()
    drain(topic.send(events[:300]))
    expire(topic.send(events[300:]), 500)
    assert "Offsets 300 to 499" in drain(topic, "--memory", 50, "--relearn", status=1).err
    drain(topic, "--memory", 50, "--relearn", "--accept-gap")
    assert topic.read()["offset"].to_list() == [*range(300), *range(500, 600)]


@pytest.mark.parametrize(("first", "second"), [CLIENTS, CLIENTS[::-1]])
def test_a_topic_that_was_made_anew_is_refused(feed, drain, first, second):
    topic = feed().send(trades(100))
    drain(topic, "--client", first)
    drain(topic, "--client", second)
    topic.admin.delete_topics([topic.name])[topic.name].result(30)
    topic.admin.create_topics([NewTopic(topic.name, 1, 1)])[topic.name].result(30)
    wait_for(lambda: topic.has(topic.name))
    assert "deleted and made anew" in drain(topic, "--client", second, status=2).err


def test_a_trial_group_has_topics_of_its_own(feed, drain):
    topic = feed().send(trades(100))
    drain(topic, "--group", "trial")
    assert topic.read(group="trial").height == 100
    assert not topic.has(topic.topic("results"))


@pytest.mark.parametrize("by", ["key", None])
def test_a_backfill_warm_starts_each_key_on_its_partition(feed, drain, offline, by):
    events = trades(3000)
    offline(events[:2500], "--save", "backfill.tpp")
    topic = feed(3).send(events[2000:], by)
    drain(topic, "--load", "backfill.tpp")
    results, rejected = topic.read(), topic.read("rejected")
    assert (results.height, rejected.height) == (500, 500)
    assert rejected["reason"].str.starts_with("already_seen").all()
    assert results["warm"].all()
    assert results["log_likelihood"].null_count() == 0


def test_a_loaded_key_has_one_owner_although_several_hashes_fit(feed, drain, offline, cli):
    events = trades(4000)
    offline(events[:2000], "--save", "backfill.tpp")
    agreed = next(
        each["key"]
        for each in events
        if partition_of(each["key"], "murmur2", 2) == partition_of(each["key"], "crc32", 2)
    )
    topic = feed(2).send([each for each in events[2000:] if each["key"] == agreed])
    drain(topic, "--load", "backfill.tpp")
    assert json.loads(cli("inspect", topic.url, "--json").out)["keys"] == 12


def test_a_running_group_can_be_inspected_forecast_and_exported(client, feed, spawn, cli):
    events, topic = trades(1500), feed(2)
    spawn("run", topic.send(events).url, "--group", "live")
    last = by_origin(topic.results(1500, "live")).filter(key="k3").row(-1, named=True)
    report = json.loads(cli("inspect", topic.url, "--group", "live", "--json").out)
    assert (report["events"], report["keys"], report["group"]["lag"]) == (1500, 12, 0)
    assert report["group"]["settings"]["time"] == ["time"]
    assert all("snapshot_age" in each for each in report["group"]["partitions"])

    asking = ["--key", "k3", "--at", last["time"], "--json"]
    live = json.loads(cli("forecast", topic.url, "--group", "live", *asking).out)
    cli("export", topic.url, "model.tpp", "--group", "live")
    assert json.loads(cli("forecast", "model.tpp", *asking).out) == live
    assert live["wait_q50"] == pytest.approx(last["wait_q50"], rel=0.01)


def test_check_changes_nothing(feed, cli):
    topic = feed().send(trades(100))
    assert "sound" in cli("run", topic.url, "--check").err
    assert 'no field "when"' in cli("run", topic.url, "--time", "when", status=2).err
    assert not topic.has(topic.topic("state"))


def test_check_finds_a_bad_start_and_outputs_that_would_mix(broker, feed, cli):
    topic = feed().send(trades(100))
    assert "--from must" in cli("run", topic.url, "--check", "--from", "noon", status=2).err
    for role in ("state", "rekeyed", "rekeyed-1", "rejected"):
        out = broker.url(topic.topic(role))
        assert "another use" in cli("run", topic.url, "--check", "--out", out, status=2).err
    cli("run", topic.url, "--check", "--out", broker.url(topic.topic("results")))


def test_unusable_topics_are_refused(client, broker, feed, cli):
    compacted = feed(settings={"cleanup.policy": "compact"})
    assert "is compacted" in cli("run", compacted.url, status=2).err
    assert 'no topic "absent"' in cli("run", broker.url("absent"), status=2).err
    assert "learned nothing" in cli("inspect", compacted.url, status=2).err


def test_an_empty_topic_is_no_error(feed, drain):
    assert "has no events" in drain(feed(2)).err


def test_an_outage_before_the_first_event_is_waited_out(feed, cli, monkeypatch):
    topic, sample, looks = feed(), planning.Planner.sample, itertools.count()

    def interrupted(planner):
        if next(looks) == 1:
            topic.send(trades(50))
            raise BrokerError("the broker did not answer in time")
        return sample(planner)

    monkeypatch.setattr(planning.Planner, "sample", interrupted)
    monkeypatch.setattr(Worker, "run", lambda worker: None)
    assert "read directly" in cli("run", topic.url).err


def test_a_broker_that_is_down_ends_the_run(client, spawn):
    worker = spawn("run", f"kafka://127.0.0.1:{free_port()}/events")
    assert worker.wait(60) == 1
    assert "cannot be reached" in worker.log.read_text()
    assert len(worker.log.read_text().splitlines()) == 1
