"""A group's topics: their names, and the settings that they need."""

from collections.abc import Mapping
from dataclasses import dataclass

from stream_tpp.errors import InputError, TransportError
from stream_tpp.transport.kafka.client import BrokerError, Client, Layout, Partition, patiently

_PLAN, _ROUTER, _FIRST_ENGINE = range(3)  # partitions of the state topic
_STATE_SETTINGS = {
    "cleanup.policy": "compact",
    # Old snapshots go soon, but not while somebody may still be reading one.
    "segment.ms": "600000",
    "segment.bytes": str(128 << 20),
    "min.compaction.lag.ms": "600000",
    "delete.retention.ms": "3600000",
}
_REKEYED_SETTINGS = {"cleanup.policy": "delete", "retention.ms": str(7 * 86_400_000)}


@dataclass(frozen=True)
class Topics:
    source: str
    group: str
    state_partitions: int = 0

    def named(self, role: str) -> str:
        return f"{self.source}.{self.group}.{role}"

    def rekeyed(self, epoch: int) -> str:
        return self.named(f"rekeyed-{epoch}" if epoch else "rekeyed")

    def is_read(self, name: str) -> bool:
        """Whether the group takes input or state from this topic, now or after a relearning."""
        return name in (self.source, self.named("state")) or name.startswith(self.rekeyed(0))

    @property
    def plan(self) -> Partition:
        return Partition(self.named("state"), _PLAN)

    @property
    def router_state(self) -> Partition:
        return Partition(self.named("state"), _ROUTER)

    def engine_state(self, number: int) -> Partition:
        spare = self.state_partitions - _FIRST_ENGINE
        return Partition(self.named("state"), _FIRST_ENGINE + number % spare)


def partitions_of(topic: str, count: int) -> list[Partition]:
    return [Partition(topic, number) for number in range(count)]


def source_layout(client: Client, topic: str) -> Layout:
    layout = patiently(lambda: client.layout(topic))
    if layout is None:
        raise InputError(
            f'There is no topic "{topic}". Create it, or fill it with stream-tpp send.'
        )
    if "compact" in patiently(lambda: client.cleanup_policy(topic)):
        raise InputError(
            f"{topic} is compacted, so Kafka keeps only each key's last event. "
            "Read a topic with cleanup.policy=delete."
        )
    return layout


def check_same_topic(client: Client, topic: str, planned_id: int) -> None:
    """A group's offsets mean nothing in a new topic of the same name."""
    if planned_id and client.topic_id(topic) not in (planned_id, 0):
        raise InputError(
            f"{topic} was deleted and made anew since this group began to read it. "
            "Start a new --group."
        )


def ensure_state(client: Client, source: str, group: str, layout: Layout) -> Topics:
    name = Topics(source, group).named("state")
    wanted = layout._replace(partitions=_FIRST_ENGINE + layout.partitions)
    found = ensure(client, name, wanted, _STATE_SETTINGS)
    policy = patiently(lambda: client.cleanup_policy(name))
    if policy != "compact" or found.partitions <= _FIRST_ENGINE:
        raise InputError(
            f"{name} has cleanup.policy={policy} and {found.partitions} partitions, so it cannot "
            f"hold the group's state. It needs cleanup.policy=compact and {wanted.partitions}."
        )
    return Topics(source, group, found.partitions)


def ensure_rekeyed(client: Client, name: str, layout: Layout) -> None:
    if ensure(client, name, layout, _REKEYED_SETTINGS).partitions < layout.partitions:
        raise InputError(f"{name} needs {layout.partitions} partitions, as many as the input.")


def ensure_output(client: Client, name: str, layout: Layout) -> int:
    """Returns its number of partitions."""
    found = ensure(client, name, layout, {"cleanup.policy": "delete"})
    return found.partitions


def ensure(client: Client, name: str, layout: Layout, settings: Mapping[str, str]) -> Layout:
    if found := patiently(lambda: client.layout(name)):
        return found
    if layout.replicas >= 3:
        settings = {**settings, "min.insync.replicas": "2"}
    try:
        patiently(lambda: client.create_topic(name, layout, settings))
    except BrokerError as failure:
        replicas = f" --replication-factor {layout.replicas}" if layout.replicas > 0 else ""
        configs = "".join(f" --config {key}={value}" for key, value in settings.items())
        raise TransportError(
            f"The topic {name} is needed, and could not be created: {failure}\n"
            f"Try: kafka-topics.sh --create --topic {name} --partitions {layout.partitions}"
            f"{replicas}{configs}"
        ) from None

    def ready() -> Layout:
        if (made := client.layout(name)) is None:
            raise BrokerError(f"the new topic {name} has not appeared")
        client.offsets(partitions_of(name, made.partitions), "high")
        return made

    return patiently(ready)
