"""What the workers need of a Kafka client. Both adapters keep to this, and hold no logic.

Every call returns within `TIMEOUT` or so, and raises only `BrokerError`.
"""

import bisect
import importlib
import importlib.util
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from stream_tpp.errors import InputError, TransportError
from stream_tpp.transport.kafka.options import ClientOptions

Answer = TypeVar("Answer")

TIMEOUT = 10.0
SESSION_TIMEOUT = 8.0  # how long a dead worker keeps its partitions
HEARTBEAT = 0.5
TRANSACTION_TIMEOUT = 20.0
FETCH_WAIT = 0.05
BATCH_BYTES = 500_000

# `stable` is the end as read_committed sees it; `high` includes open transactions.
Edge = Literal["earliest", "stable", "high"]


class BrokerError(TransportError):
    """`permanent` failures, such as a refused login, will not pass by trying again."""

    def __init__(self, message: str, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent


class Partition(NamedTuple):
    topic: str
    number: int


class Layout(NamedTuple):
    partitions: int
    replicas: int


@dataclass
class Fetched:
    """Committed records of one partition, in order."""

    offsets: list[int] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    position: int = 0  # the next offset to read; past transaction markers, too

    def extend(self, more: "Fetched") -> None:
        self.offsets += more.offsets
        self.keys += more.keys
        self.values += more.values
        self.position = max(self.position, more.position)

    def __getitem__(self, part: slice) -> "Fetched":
        return Fetched(self.offsets[part], self.keys[part], self.values[part], self.position)


class Ownership(NamedTuple):
    owned: frozenset[int]
    lost: frozenset[int]  # since the last poll; one may be owned again, with others' work between
    proof: Any  # for `Producer.commit`; None while the group is rebalancing


class Reader(Protocol):
    """Reads committed records from given offsets. It belongs to no group."""

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        """Read exactly these partitions, from these offsets."""

    def poll(self, most: int, timeout: float) -> dict[Partition, Fetched]:
        """Fails if an offset has left the topic."""

    def close(self) -> None: ...


class Member(Protocol):
    """A place in the consumer group. It reads nothing; it only says which partitions are ours."""

    def poll(self) -> Ownership: ...

    def close(self) -> None: ...


class Producer(Protocol):
    """After any failure it must be closed: a failed transaction may leak into the next."""

    def begin(self) -> None: ...

    def send(
        self, partition: Partition, keys: Iterable[bytes | None], values: Iterable[bytes | None]
    ) -> None: ...

    def confirm(self) -> None:
        """Wait for every record that was sent. Fails if any one was not delivered."""

    def commit(self, offsets: Mapping[Partition, int], proof: Any) -> None:
        """Confirm, then commit. The broker refuses offsets whose `proof` is out of date."""

    def close(self) -> None:
        """Does not wait for anything."""


class Client(Protocol):
    name: str

    def renew(self) -> None:
        """Start afresh after a failure: what it knew of the brokers may be stale for good."""

    def cluster_id(self) -> str: ...

    def layout(self, topic: str) -> Layout | None:
        """None if there is no such topic."""

    def topic_id(self, topic: str) -> int:
        """It changes when a topic is made anew. 0 if the broker is too old to tell."""

    def cleanup_policy(self, topic: str) -> str: ...

    def create_topic(self, topic: str, layout: Layout, settings: Mapping[str, str]) -> None:
        """Succeeds if it exists already. -1 replicas are the broker's default."""

    def offsets(self, partitions: Sequence[Partition], at: Edge | int) -> list[int]:
        """At an edge, or of the first record from a time in ms on: -1 if there is none."""

    def committed(self, group: str, partitions: Sequence[Partition]) -> list[int]:
        """-1 where the group has no offset."""

    def has_members(self, group: str) -> bool: ...

    def reader(self, group: str) -> Reader:
        """It never joins the group, but a client may need the name of one that it may use."""

    def member(self, group: str, topic: str) -> Member: ...

    def producer(self, transactional_id: str | None = None) -> Producer:
        """Taking an id fences its last holder, and aborts that one's open transaction."""

    def close(self) -> None: ...


def connect(servers: str, options: ClientOptions) -> Client:
    installed = importlib.util.find_spec("confluent_kafka") is not None
    if options.client == "confluent" and not installed:
        raise InputError('--client confluent needs the "fast" extra: pip install ".[fast]"')
    name = "python" if options.client == "kafka-python" or not installed else "confluent"
    adapter = importlib.import_module(f"{__package__}.{name}_client")
    try:
        client: Client = adapter.Client(servers, options)
        client.cluster_id()
    except BrokerError as failure:
        # A broker may hang up before the client has read why.
        hung_up = options.logs_in and "disconnected" in str(failure).lower()
        hint = ". Authentication may have failed: check the user and password." if hung_up else ""
        raise TransportError(f"Kafka at {servers} cannot be reached: {failure}{hint}") from None
    return client


def patiently(attempt: Callable[[], Answer], seconds: float = 3 * TIMEOUT) -> Answer:
    """A new topic or coordinator takes a moment to answer."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except BrokerError as failure:
            if failure.permanent or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def scan(reader: Reader, spans: Mapping[Partition, range]) -> Iterator[tuple[Partition, Fetched]]:
    """Every committed record in the given ranges of offsets."""
    ends = {partition: span.stop for partition, span in spans.items() if span}
    reader.assign({partition: spans[partition].start for partition in ends})
    deadline, most = time.monotonic() + 2 * TIMEOUT, min(sum(map(len, spans.values())), 10_000)
    while ends:
        for partition, fetched in reader.poll(most, 0.01).items():
            if partition in ends:
                end, deadline = ends[partition], time.monotonic() + 2 * TIMEOUT
                wanted = fetched[: bisect.bisect_left(fetched.offsets, end)]
                wanted.position = min(fetched.position, end)
                yield partition, wanted
                if fetched.position >= end:
                    del ends[partition]
        if time.monotonic() > deadline:
            raise BrokerError(f"reading {next(iter(ends)).topic} timed out")
    reader.assign({})


def in_time(call: Callable[[], Any], seconds: float = TRANSACTION_TIMEOUT) -> None:
    """Both clients' transaction calls can hang if the broker goes, so they get a thread to lose."""
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    try:
        outcome.result(seconds)
    except TimeoutError:
        raise BrokerError("the broker did not answer in time") from None
