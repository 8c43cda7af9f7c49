"""Re-keying: all input partitions merged by time, and each key sent to the one engine that owns it.

It runs on the worker that owns partition 0. Its state is only its offsets: events that wait for
the merge are read again after a restart.
"""

import logging
import time

import msgspec
import polars as pl

from stream_tpp.engine.engine import Output
from stream_tpp.events.batch import NO_REJECTIONS, RAW, VALUE, joined
from stream_tpp.events.merging import Merger
from stream_tpp.events.messages import message_records
from stream_tpp.transport.kafka.client import Fetched, Partition
from stream_tpp.transport.kafka.outbox import Outbox, Parcel, check_retained
from stream_tpp.transport.kafka.placement import REKEYING, partitions_for
from stream_tpp.transport.kafka.plan import Plan
from stream_tpp.transport.kafka.store import ROUTER_KEY, RouterJournal, Store
from stream_tpp.transport.kafka.task import GAP_KEY, TaskSettings, positions
from stream_tpp.transport.kafka.topics import partitions_of

GRACE = 0.25  # seconds that a quiet partition may hold an event back
_FULL, _DRAINED = 100_000, 30_000  # waiting events, at which a partition is paused and resumed
_USUAL_BYTES = 640  # longer messages count as several events
_log = logging.getLogger(__name__)


def _weight(events: pl.DataFrame) -> int:
    size = int(events[RAW].bin.size().cast(pl.Int64).sum()) if events.height else 0
    return max(events.height, size // _USUAL_BYTES)


class Router:
    number = 0

    def __init__(self, store: Store, plan: Plan, settings: TaskSettings) -> None:
        self._store, self._plan, self._worker = store, plan, settings.worker
        self.inputs = partitions_of(store.topics.source, plan.partitions)
        self._committed: list[int] | None = None
        self.read = store.router_journal(plan).offsets
        self._decoder, self._merger = plan.decoder(), Merger(plan.partitions)
        self._rejected = [NO_REJECTIONS] * plan.partitions
        self._paused: set[int] = set()
        self._outbox = Outbox()
        edges = (store.client.offsets(self.inputs, edge) for edge in ("earliest", "high"))
        for partition, start, end in zip(self.inputs, *edges, strict=True):
            wanted = self.read[partition.number]
            if not check_retained(partition, wanted, range(start, end), settings.accept_gap):
                _log.warning(
                    "Partition %d skips lost offsets %d to %d.", partition.number, wanted, start - 1
                )
                self.read[partition.number] = start
                self._outbox.parcels = [
                    Parcel(self._target(n), [GAP_KEY], [b""]) for n in range(plan.partitions)
                ]

    def _target(self, number: int) -> Partition:
        return self._plan.engine_input(self._store.topics, number)

    @property
    def positions(self) -> dict[Partition, int]:
        """A partition that is far ahead of the others is left out for a while."""
        waiting = [_weight(self._merger.waiting(number)) for number in range(len(self.inputs))]
        self._paused = {
            number
            for number, count in enumerate(waiting)
            if count > (_DRAINED if number in self._paused else _FULL)
        }
        return {
            each: self.read[each.number] for each in self.inputs if each.number not in self._paused
        }

    def take(self, partition: Partition, fetched: Fetched) -> None:
        number = partition.number
        self.read[number] = fetched.position
        if fetched.offsets:
            records = message_records(fetched.values, positions(partition, fetched), self._decoder)
            batch = self._decoder.decode(records)
            events = batch.events.select("partition", "offset", "key", VALUE, RAW)
            self._merger.add(number, events, time.monotonic())
            self._rejected[number] = joined(self._rejected[number], batch.rejected)
            if batch.filtered:
                self._outbox.outputs.append(Output(pl.DataFrame(), NO_REJECTIONS, batch.filtered))

    def route(self) -> None:
        if not any(self._merger.waiting(each.number).height for each in self.inputs):
            return
        asked = time.monotonic()
        ends = self._store.client.offsets(self.inputs, "stable")
        exhausted = [number for number, end in enumerate(ends) if self.read[number] >= end]
        events = self._merger.pop(exhausted, asked - GRACE)
        if events is None:
            return
        origin = pl.concat_str("partition", "offset", separator=":").cast(pl.Binary)
        owners = partitions_for(events["key"], REKEYING, len(self.inputs))
        messages = events.select(RAW, origin=origin, owner=owners)
        for (owner,), part in messages.partition_by("owner", as_dict=True).items():
            self._outbox.parcels.append(
                Parcel(self._target(owner), part["origin"].to_list(), part[RAW].to_list())
            )

    def collect(self) -> Outbox | None:
        """Everything since the last call. If it is not committed, this task must be dropped."""
        waiting = map(self._merger.waiting, range(len(self.inputs)))
        done = [
            each["offset"][0] if each.height else read
            for each, read in zip(waiting, self.read, strict=True)
        ]
        if done == self._committed:
            return None
        outbox, self._outbox, self._committed = self._outbox, Outbox(), done
        for number, rejected in enumerate(self._rejected):
            if count := int((rejected["offset"] < done[number]).sum()):
                outbox.outputs.append(
                    Output(pl.DataFrame(), self._plan.unpublished(rejected[:count]), 0)
                )
                self._rejected[number] = rejected[count:]
        journal = msgspec.json.encode(RouterJournal(self._plan.epoch, done, self._worker))
        outbox.parcels.append(Parcel(self._store.topics.router_state, [ROUTER_KEY], [journal]))
        outbox.offsets = dict(zip(self.inputs, done, strict=True))
        return outbox
