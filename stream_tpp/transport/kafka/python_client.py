"""The adapter for kafka-python."""

import contextlib
import logging.handlers
import operator
import ssl
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import kafka
from kafka import errors
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from stream_tpp.transport.kafka import client
from stream_tpp.transport.kafka.client import (
    BrokerError,
    Edge,
    Fetched,
    Layout,
    Ownership,
    Partition,
)
from stream_tpp.transport.kafka.options import ClientOptions

_TIMEOUT_MS = int(client.TIMEOUT * 1000)
_RECORD_OVERHEAD = 50  # bytes, with a usual key
_MEMBER_POLL_MS = 400
_LONGEST_ABSENCE = 60.0  # seconds
_PERMANENT = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.InconsistentGroupProtocolError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidRecordError,
    errors.PolicyViolationError,
    errors.InvalidReplicationFactorError,
    errors.UnsupportedCodecError,
    ssl.SSLCertVerificationError,
)


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        causes = (error, error.__cause__, *error.args)
        permanent = any(isinstance(cause, _PERMANENT) for cause in causes)
        raise BrokerError(str(error) or type(error).__name__, permanent) from None


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Only the client's log tells why it could not connect, such as a refused login."""
    logger, handler = logging.getLogger("kafka"), logging.handlers.BufferingHandler(10_000)
    logger.addHandler(handler)
    try:
        yield
    except BrokerError as failure:
        logged = [each for record in handler.buffer for each in record.args or ()]
        causes = [each for each in logged if isinstance(each, Exception)]
        causes = [each for each in causes if not isinstance(each, errors.KafkaTimeoutError)]
        # A refusal says more than the disconnection that may have been logged before it.
        causes.sort(key=lambda each: not isinstance(each, _PERMANENT))
        raise BrokerError(str(causes[0])) if causes else failure from None
    finally:
        logger.removeHandler(handler)


def _theirs(partitions: Iterable[Partition]) -> list[Any]:
    return [kafka.TopicPartition(*each) for each in partitions]


class Client:
    name = "kafka-python"

    def __init__(self, servers: str, options: ClientOptions) -> None:
        self._settings = {
            "bootstrap_servers": servers.split(","),
            "client_id": "stream-tpp",
            "bootstrap_timeout_ms": _TIMEOUT_MS,
            "request_timeout_ms": _TIMEOUT_MS,
            "reconnect_backoff_max_ms": 1000,
            "security_protocol": options.protocol,
            "ssl_cafile": options.ssl_ca_file,
            "ssl_certfile": options.ssl_cert_file,
            "ssl_keyfile": options.ssl_key_file,
            "sasl_mechanism": options.sasl_mechanism if options.logs_in else None,
            "sasl_plain_username": options.sasl_username,
            "sasl_plain_password": options.sasl_password,
        }
        self._admin = self._connected()
        self._worker_settings = self._settings | {
            "metrics_enabled": False,
            "allow_auto_create_topics": False,
        }

    def _connected(self) -> Any:
        with _explained(), _failures():
            return kafka.KafkaAdminClient(**self._settings)

    def renew(self) -> None:
        old, self._admin = self._admin, self._connected()
        old.close()

    @_failures()
    def cluster_id(self) -> str:
        return str(self._admin.describe_cluster()["cluster_id"])

    @_failures()
    def layout(self, topic: str) -> Layout | None:
        (found,) = self._admin.describe_topics([topic])
        if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            return None
        if found["error_code"]:
            raise errors.for_code(found["error_code"])(topic)
        return Layout(len(found["partitions"]), len(found["partitions"][0]["replica_nodes"]))

    @_failures()
    def topic_id(self, topic: str) -> int:
        (found,) = self._admin.describe_topics([topic])
        if found["error_code"]:
            raise errors.for_code(found["error_code"])(topic)
        return uuid.UUID(str(found["topic_id"])).int if found.get("topic_id") else 0

    @_failures()
    def cleanup_policy(self, topic: str) -> str:
        resource = ConfigResource("topic", topic, ["cleanup.policy"])
        found = self._admin.describe_configs([resource], config_filter="all")["topic"][topic]
        if "cleanup.policy" not in found:
            raise BrokerError(f"the settings of {topic} cannot be read")
        return str(found["cleanup.policy"]["value"])

    @_failures()
    def create_topic(self, topic: str, layout: Layout, settings: Mapping[str, str]) -> None:
        shape = {"num_partitions": layout.partitions, "replication_factor": layout.replicas}
        with contextlib.suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: shape | {"configs": dict(settings)}})

    @_failures()
    def offsets(self, partitions: Sequence[Partition], at: Edge | int) -> list[int]:
        specs = kafka.OffsetSpec
        spec = at if isinstance(at, int) else specs.EARLIEST if at == "earliest" else specs.LATEST
        level = kafka.IsolationLevel(at != "high")
        found = self._admin.list_partition_offsets(dict.fromkeys(_theirs(partitions), spec), level)
        return [found[each].offset for each in _theirs(partitions)]

    @_failures()
    def committed(self, group: str, partitions: Sequence[Partition]) -> list[int]:
        found = self._admin.list_group_offsets(group)[group]
        return [found[each].offset if each in found else -1 for each in _theirs(partitions)]

    @_failures()
    def has_members(self, group: str) -> bool:
        with contextlib.suppress(errors.GroupIdNotFoundError):
            return bool(self._admin.describe_groups([group])[group]["members"])
        return False

    @_failures()
    def reader(self, group: str) -> "Reader":
        return Reader(self._worker_settings)

    @_failures()
    def member(self, group: str, topic: str) -> "Member":
        return Member(self._worker_settings, group, topic)

    @_failures()
    def producer(self, transactional_id: str | None = None) -> "Producer":
        return Producer(self._worker_settings, transactional_id)

    def close(self) -> None:
        self._admin.close()


class Reader:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._positions: dict[Partition, int] = {}
        self._consumer = kafka.KafkaConsumer(
            **settings,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=int(client.FETCH_WAIT * 1000),
            retry_backoff_ms=20,
        )

    @_failures()
    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._positions = dict(offsets)
        self._consumer.assign(_theirs(offsets))
        for partition, offset in zip(_theirs(offsets), offsets.values(), strict=True):
            self._consumer.seek(partition, offset)

    @_failures()
    def poll(self, most: int, timeout: float) -> dict[Partition, Fetched]:
        polled = self._consumer.poll(timeout * 1000, most)
        found = {}
        for partition, before in self._positions.items():
            theirs = kafka.TopicPartition(*partition)
            records = polled.get(theirs, ())
            # Only a quiet partition can be behind nothing but transaction markers.
            position = records[-1].offset + 1 if records else self._consumer.position(theirs, 0)
            if position is not None and position > before:
                self._positions[partition] = position
                columns = (
                    map(operator.attrgetter(name), records) for name in ("offset", "key", "value")
                )
                offsets, keys, values = map(list, columns)
                found[partition] = Fetched(offsets, keys, values, position)
        return found

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)


class Member(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    """It polls on a thread, without pause: the client discards a join that ends between polls."""

    def __init__(self, settings: dict[str, Any], group: str, topic: str) -> None:
        self._lock = threading.Lock()  # the listener is called on the client's I/O thread
        self._owned: set[int] = set()
        self._lost: set[int] = set()
        self._consumer = kafka.KafkaConsumer(
            **settings,
            group_id=group,
            enable_auto_commit=False,
            session_timeout_ms=int(client.SESSION_TIMEOUT * 1000),
            heartbeat_interval_ms=int(client.HEARTBEAT * 1000),
            partition_assignment_strategy=(CooperativeStickyAssignor,),
        )
        self._consumer.subscribe([topic], listener=self)
        self._asked = time.monotonic()
        self._closing = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._stay, daemon=True)
        self._thread.start()

    def _stay(self) -> None:
        while not self._closing.is_set():
            try:
                if time.monotonic() - self._asked < _LONGEST_ABSENCE:
                    self._consumer.poll(_MEMBER_POLL_MS)
                else:  # the worker is stuck, so let the group give its partitions away
                    self._closing.wait(1.0)
            except Exception as error:
                self._error = error
                self._closing.wait(0.1)
        with contextlib.suppress(errors.KafkaError):
            self._consumer.close(timeout_ms=2000)

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._consumer.pause(*assigned)
        with self._lock:
            self._owned |= {each.partition for each in assigned}

    def on_partitions_revoked(self, revoked: Any) -> None:
        with self._lock:
            self._lost |= {each.partition for each in revoked}
            self._owned -= {each.partition for each in revoked}

    on_partitions_lost = on_partitions_revoked

    @_failures()
    def poll(self) -> Ownership:
        self._asked = time.monotonic()
        error, self._error = self._error, None
        if error:
            raise error
        # Taken first, so that it is never newer than what we know of our losses.
        proof = self._consumer.group_metadata()
        with self._lock:
            lost, self._lost = self._lost, set()
            owned = frozenset(self._owned)
        # For generation -1, which an evicted member has, the broker would skip its check.
        sound = proof.generation_id >= 0 and proof.state == kafka.structs.MemberState.STABLE
        return Ownership(owned, frozenset(lost), proof if sound else None)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(3.0)


class Producer:
    def __init__(self, settings: dict[str, Any], transactional_id: str | None) -> None:
        self._deliveries: list[Any] = []
        self._unsent = 0  # bytes
        self._producer = kafka.KafkaProducer(
            **settings,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(client.TRANSACTION_TIMEOUT * 1000),
            delivery_timeout_ms=int(client.TRANSACTION_TIMEOUT * 1000),
            max_block_ms=_TIMEOUT_MS,
            retry_backoff_ms=20,
            batch_size=client.BATCH_BYTES,
            linger_ms=1000,  # `confirm` sends what is left
        )
        if transactional_id:
            try:
                client.in_time(self._producer.init_transactions)
            except Exception:
                self.close()
                raise

    @_failures()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @_failures()
    def send(
        self, partition: Partition, keys: Iterable[bytes | None], values: Iterable[bytes | None]
    ) -> None:
        send, (topic, number), now = self._producer.send, partition, time.time_ns() // 10**6
        for key, value in zip(keys, values, strict=False):
            # Behind a full batch, every send wakes the sending thread, which fights for the GIL.
            self._unsent += len(value or b"") + _RECORD_OVERHEAD
            if self._unsent > client.BATCH_BYTES:
                self.confirm()
            self._deliveries.append(send(topic, value, key, None, number, now))

    @_failures()
    def confirm(self) -> None:
        self._producer.flush(client.TRANSACTION_TIMEOUT)
        # Flushing and committing both succeed although a record was lost.
        deliveries, self._deliveries, self._unsent = self._deliveries, [], 0
        for delivery in deliveries:
            if not delivery.succeeded():
                delivery.get(timeout=client.TIMEOUT)

    @_failures()
    def commit(self, offsets: Mapping[Partition, int], proof: Any) -> None:
        self.confirm()

        def finish() -> None:
            if offsets:
                marks = (kafka.OffsetAndMetadata(offset, "", -1) for offset in offsets.values())
                theirs = dict(zip(_theirs(offsets), marks, strict=True))
                self._producer.send_offsets_to_transaction(theirs, proof)
            self._producer.commit_transaction()

        client.in_time(finish)

    def close(self) -> None:
        with contextlib.suppress(errors.KafkaError, BrokerError):
            client.in_time(lambda: self._producer.close(timeout=0), seconds=2)
