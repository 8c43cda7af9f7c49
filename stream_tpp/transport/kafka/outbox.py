"""What one task has ready for the next transaction."""

from dataclasses import dataclass, field
from typing import NamedTuple

from stream_tpp.engine.engine import Output
from stream_tpp.errors import TransportError
from stream_tpp.transport.kafka.client import Partition


class Parcel(NamedTuple):
    partition: Partition
    keys: list[bytes | None]
    values: list[bytes | None]


@dataclass
class Outbox:
    offsets: dict[Partition, int] = field(default_factory=dict)
    parcels: list[Parcel] = field(default_factory=list)  # for the group's own topics
    outputs: list[Output] = field(default_factory=list)


def check_retained(partition: Partition, wanted: int, kept: range, accept_gap: bool) -> bool:
    """Whether the wanted offset is still in its topic. Raises unless a gap is accepted."""
    if wanted > kept.stop:
        raise TransportError(
            f"Partition {partition.number} of {partition.topic} ends at offset {kept.stop}, but "
            f"this group has read it to {wanted}. If the topic was made anew, start a new --group."
        )
    if wanted < kept.start and not accept_gap:
        raise TransportError(
            f"Offsets {wanted} to {kept.start - 1} of partition {partition.number} of "
            f"{partition.topic} have left its retention, and this group needs them. "
            "To go on without them, add --accept-gap; the gap is not learned as silence."
        )
    return wanted >= kept.start
