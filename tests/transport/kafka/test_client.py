"""What both adapters must do, on the real broker."""

import contextlib
import logging
import threading
from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaError, Message, admin
from kafka import errors

from stream_tpp.errors import TransportError
from stream_tpp.transport.kafka.client import BrokerError, Partition, connect, in_time, patiently
from stream_tpp.transport.kafka.options import ClientOptions
from tests.broker import PASSWORD, USER, wait_for
from tests.topics import Feed, trades


@pytest.fixture
def adapter(client, broker):
    with contextlib.closing(connect(broker.servers, ClientOptions(client=client))) as connected:
        yield connected


def joined(member, partitions):
    return wait_for(lambda: (now := member.poll()).proof and len(now.owned) == partitions and now)


def test_one_failed_delivery_commits_neither_its_neighbours_nor_the_offset(adapter, feed):
    topic, small = feed(), feed(settings={"max.message.bytes": "1000"})
    source = Partition(topic.name, 0)
    with contextlib.closing(adapter.member(topic.name, topic.name)) as member:
        producer = patiently(lambda: adapter.producer(topic.name))
        proof = joined(member, 1).proof
        producer.begin()
        with pytest.raises(BrokerError):
            producer.send(source, [None], [b"fine"])
            producer.send(Partition(small.name, 0), [None], [b"x" * 5000])
            producer.commit({source: 7}, proof)
        producer.close()
        adapter.producer(topic.name).close()
        assert adapter.committed(topic.name, [source]) == [-1]
    assert topic.messages(topic.name) == []


def test_a_commit_from_before_a_rebalance_is_refused(adapter, feed):
    topic = feed(2)
    source = Partition(topic.name, 0)
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(contextlib.closing(adapter.member(topic.name, topic.name)))
        stale = joined(first, 2).proof
        second = stack.enter_context(contextlib.closing(adapter.member(topic.name, topic.name)))
        wait_for(lambda: len(first.poll().owned) == len(second.poll().owned) == 1)
        producer = patiently(lambda: adapter.producer(topic.name))
        producer.begin()
        producer.send(source, [None], [b"late"])
        with pytest.raises(BrokerError):
            producer.commit({source: 7}, stale)
        producer.close()
        adapter.producer(topic.name).close()
    assert topic.messages(topic.name) == []


def test_a_reader_uses_only_the_given_group_and_reports_a_refusal(broker, monkeypatch):
    refusal = KafkaError(KafkaError.GROUP_AUTHORIZATION_FAILED)
    consumer = Mock()
    consumer.return_value.consume.return_value = [Message(error=refusal)]  # it has no offset
    monkeypatch.setattr("confluent_kafka.Consumer", consumer)
    reader = connect(broker.servers, ClientOptions(client="confluent")).reader("ours")
    assert consumer.call_args.args[0]["group.id"] == "ours"
    with pytest.raises(BrokerError, match="authorization") as failure:
        reader.poll(1, 0)
    assert failure.value.permanent


def test_the_group_of_another_application_is_refused(client, feed, spawn):
    topic = feed().send(trades(50))
    with contextlib.closing(topic.consumer(**{"group.id": topic.name})) as other:
        other.subscribe([topic.name])
        wait_for(lambda: not other.poll(0.1) and other.assignment())
        worker = spawn("run", topic.url, "--group", topic.name)
        assert worker.wait(40) == 1
    assert "inconsistent" in worker.log.read_text().lower()


@pytest.fixture(scope="module")
def scram_user(broker):
    feed = Feed(broker)
    for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
        credential = admin.ScramCredentialInfo(mechanism, 4096)
        change = admin.UserScramCredentialUpsertion(USER, credential, PASSWORD.encode())
        feed.admin.alter_user_scram_credentials([change])[USER].result(30)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_sasl_over_tls_works_and_leaks_no_secret(
    client, broker, scram_user, feed, cli, monkeypatch, mechanism
):
    topic = feed().send(trades(50))
    monkeypatch.setenv("STREAM_TPP_SASL_PASSWORD", PASSWORD)
    login = ["--sasl-username", USER, "--sasl-mechanism", mechanism]
    url = f"kafka://127.0.0.1:{broker.sasl_port}/{topic.name}"
    finished = cli("run", url, "--stop-at-end", "--ssl-ca-file", broker.certificate, *login)
    assert topic.read().height == 50
    stored = b"".join(each.value() or b"" for each in topic.messages(topic.topic("state")))
    assert PASSWORD not in finished.err + stored.decode(errors="replace")


def test_a_client_certificate_works(client, broker, feed, cli):
    topic = feed().send(trades(50))
    files = ["--ssl-ca-file", broker.certificate, "--ssl-cert-file", broker.certificate]
    url = f"kafka://127.0.0.1:{broker.tls_port}/{topic.name}"
    cli("run", url, "--stop-at-end", *files, "--ssl-key-file", broker.key)
    assert topic.read().height == 50


def test_a_wrong_password_or_an_untrusted_broker_is_named(client, broker, spawn):
    run = ["run", f"kafka://127.0.0.1:{broker.sasl_port}/events", "--sasl-username", USER]
    refused = spawn(*run, "--sasl-password", "hunter2", "--ssl-ca-file", broker.certificate)
    untrusted = spawn(*run, "--sasl-password", PASSWORD)
    assert (refused.wait(60), untrusted.wait(60)) == (1, 1)
    assert "authentication" in refused.log.read_text().lower()
    assert "hunter2" not in refused.log.read_text()
    assert "certificate" in untrusted.log.read_text().lower()


def test_a_refused_login_is_named_before_a_disconnection(monkeypatch):
    def refused(**settings):
        for cause in (errors.KafkaConnectionError, errors.SaslAuthenticationFailedError):
            logging.getLogger("kafka").error("Connection lost: %s", cause())
        raise errors.KafkaTimeoutError

    monkeypatch.setattr("kafka.KafkaAdminClient", refused)
    with pytest.raises(TransportError, match="Authentication"):
        connect("127.0.0.1:9092", ClientOptions(client="kafka-python"))


def test_a_broker_that_hangs_up_on_a_login_is_explained(monkeypatch):
    def hung_up(**settings):
        raise errors.KafkaConnectionError("socket disconnected")

    monkeypatch.setattr("kafka.KafkaAdminClient", hung_up)
    options = ClientOptions(client="kafka-python", sasl_username=USER, sasl_password=PASSWORD)
    with pytest.raises(TransportError, match="Authentication may have failed"):
        connect("127.0.0.1:9092", options)


def test_a_transaction_call_that_hangs_is_given_up():
    release = threading.Event()
    with pytest.raises(BrokerError, match="did not answer in time"):
        in_time(release.wait, seconds=0.01)
    release.set()
