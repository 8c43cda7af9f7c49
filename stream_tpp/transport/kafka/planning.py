"""Finding a group's plan, making it, or making it anew to relearn.

Planners take one fixed transactional id. That fences each other, so only one plan is committed.
"""

import contextlib
import functools
import logging
import random
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from stream_tpp.engine import snapshot
from stream_tpp.engine.definition import Definition
from stream_tpp.engine.engine import Engine
from stream_tpp.engine.fleet import share_of
from stream_tpp.errors import InputError
from stream_tpp.events.times import read_date
from stream_tpp.transport.kafka.client import (
    SESSION_TIMEOUT,
    BrokerError,
    Edge,
    Layout,
    patiently,
    scan,
)
from stream_tpp.transport.kafka.group import replayed
from stream_tpp.transport.kafka.options import GroupOptions
from stream_tpp.transport.kafka.outbox import check_retained
from stream_tpp.transport.kafka.placement import ENOUGH_MESSAGES, belongs, partition_of
from stream_tpp.transport.kafka.plan import PLAN_KEY, Plan
from stream_tpp.transport.kafka.sampling import Sample, sample_topic
from stream_tpp.transport.kafka.store import Journal, Store, journal_key
from stream_tpp.transport.kafka.task import GAP_KEY, origins
from stream_tpp.transport.kafka.topics import ensure_rekeyed, partitions_of

_MOST_OWED = 30_000  # so that the plan fits one record
_log = logging.getLogger(__name__)


def objection(
    plan: Plan, definition: Definition, layout: Layout, options: GroupOptions
) -> str | None:
    """Why a stored plan cannot serve. Without `--relearn`, that is an error."""
    reason = plan.definition.difference(definition)
    if plan.partitions != layout.partitions:
        reason = f"{plan.partitions} partitions, but the topic now has {layout.partitions}"
    elif options.rekey and not plan.rekeyed and plan.partitions > 1:
        reason = "the direct route, but this run has --rekey"
    if reason and not options.relearn:
        raise InputError(
            f'The group "{options.group}" has learned with {reason}. Go back to that, '
            "start a new --group, or stop the workers and add --relearn to learn again from "
            "the topic; no result is published twice."
        )
    return reason


def start_time(options: GroupOptions, timezone: str) -> Edge | int:
    """`--from`, as an edge of the topic or in ms since 1970."""
    if options.start in ("earliest", "latest"):
        return "earliest" if options.start == "earliest" else "stable"
    return max(read_date(options.start, timezone, "--from", local=True) // 10**6, 0)


@dataclass
class Planner:
    store: Store
    layout: Layout
    definition: Definition
    options: GroupOptions
    loaded: Sequence[Engine] = ()

    def __post_init__(self) -> None:
        self._client, self._topics = self.store.client, self.store.topics
        self._sources = partitions_of(self._topics.source, self.layout.partitions)

    def plan(self, stop: threading.Event, waiting: Callable[[], None]) -> Plan | None:
        """None if the topic had no event by the time that we had to stop."""
        if (stored := patiently(self.store.plan)) and not self.objection(stored):
            if self.loaded:
                _log.info("The group has state of its own, so --load is not used.")
            return stored
        starts = None if stored else patiently(self._starts)
        sample = self._await_sample(stop, waiting)
        if sample is None:
            return None
        return patiently(lambda: self._plan_alone(sample, starts), seconds=60)

    def objection(self, plan: Plan) -> str | None:
        return objection(plan, self.definition, self.layout, self.options)

    def sample(self) -> Sample | None:
        final, events = self.options.stop_at_end, self.definition.events
        return patiently(
            lambda: sample_topic(self._client, self.store.reader, self._sources, events, final)
        )

    def _await_sample(self, stop: threading.Event, waiting: Callable[[], None]) -> Sample | None:
        sample = self.sample()
        if sample is None and not self.options.stop_at_end:
            _log.info("Waiting for the first event on %s.", self._topics.source)
        while sample is None and not self.options.stop_at_end and not stop.wait(0.1):
            waiting()
            try:
                sample = self.sample()
            except BrokerError as failure:
                if failure.permanent:
                    raise
                _log.warning("Still waiting: %s", failure)
                with contextlib.suppress(BrokerError):
                    self._client.renew()
        undecided = sample and not sample.hashes and sample.events < ENOUGH_MESSAGES
        if undecided and not self.options.stop_at_end and not stop.wait(1.0):
            sample = self.sample()  # a feed that has just begun may yet show how it is keyed
        return sample

    def _starts(self) -> list[int]:
        start = start_time(self.options, self.definition.events.timezone)
        found = self._client.offsets(self._sources, start)
        ends = self._client.offsets(self._sources, "stable")
        return [end if offset < 0 else offset for offset, end in zip(found, ends, strict=True)]

    def _plan_alone(self, sample: Sample, starts: list[int] | None) -> Plan:
        time.sleep(random.uniform(0, 0.05))  # planners that fence each other must fall out of step
        if (old := self.store.plan()) and not self.objection(old):
            return old
        if old:
            self._await_empty_group(old)
        with contextlib.closing(self._client.producer(self._topics.named("planner"))) as producer:
            if self.store.plan() != old:
                raise BrokerError("another worker has just made a plan")
            plan = (
                self._first_plan(sample, starts or []) if old is None else self._replan(sample, old)
            )
            _ = plan.decoder().window  # refuses a --since or --until that does not fit the clock
            if plan.rekeyed:
                ensure_rekeyed(self._client, self._topics.rekeyed(plan.epoch), self.layout)
            journals = self._warm_starts(plan)
            producer.begin()
            for number, journal in journals.items():
                producer.send(
                    self._topics.engine_state(number),
                    [journal_key(number)],
                    [msgspec.json.encode(journal)],
                )
            producer.send(self._topics.plan, [PLAN_KEY], [msgspec.json.encode(plan)])
            producer.confirm()
            # Whoever joins from here on waits for this transaction, and then finds the new plan.
            if old and self._client.has_members(self._topics.group):
                raise BrokerError("a worker has joined with the old plan")
            producer.commit({}, None)
        return plan

    def _first_plan(self, sample: Sample, starts: list[int]) -> Plan:
        times = sample.decoder.times
        assert times.clock is not None
        rekey = self.layout.partitions > 1 and (self.options.rekey or self._is_unsure(sample))
        return Plan(
            epoch=0,
            definition=self.definition,
            clock=times.clock,
            time_format=times.format,
            hashes=[] if rekey else sample.hashes,
            starts=starts,
            topic_id=self._client.topic_id(self._topics.source),
        )

    def _is_unsure(self, sample: Sample) -> bool:
        """Several hashes may fit a sample of few keys, and yet disagree on a loaded one."""
        keys = (key for engine in self.loaded for key in engine.core.keys.in_order)
        return len(sample.hashes) > 1 and any(
            len({partition_of(key, name, self.layout.partitions) for name in sample.hashes}) > 1
            for key in keys
        )

    def _await_empty_group(self, old: Plan) -> None:
        deadline = time.monotonic() + 2 * SESSION_TIMEOUT
        while self._client.has_members(self._topics.group) and self.store.plan() == old:
            if time.monotonic() > deadline:
                raise InputError(
                    f'Stop the other workers of "{self._topics.group}" before relearning.'
                )
            time.sleep(0.5)

    def _replan(self, sample: Sample, old: Plan) -> Plan:
        states = partitions_of(self._topics.plan.topic, self._topics.state_partitions)
        if self._client.offsets(states, "high") != self._client.offsets(states, "stable"):
            raise BrokerError("a stopped worker's transaction is still open")
        _log.info("Relearning from the topic: the group had learned with %s.", self.objection(old))
        added = [0] * (self.layout.partitions - old.partitions)
        earliest = self._client.offsets(self._sources, "earliest")
        plan = self._first_plan(sample, list(map(max, old.starts + added, earliest)))
        published, owed = self._progress(old)
        plan.epoch, plan.published, plan.owed = old.epoch + 1, published + added, owed
        ends = self._client.offsets(self._sources, "high")
        for source, unread, *kept in zip(
            self._sources, plan.published, earliest, ends, strict=True
        ):
            check_retained(source, unread, range(*kept), self.options.accept_gap)
        if added or (old.rekeyed and self.definition.events.key == old.definition.events.key):
            plan.hashes = []  # a sample may miss what split the keys
        return plan

    def _progress(self, old: Plan) -> tuple[list[int], list[tuple[int, int]]]:
        """How far the old plan read its input, and the events before that which have no result."""
        owed: list[tuple[int, int]] = []
        read = []
        for number in range(old.partitions):
            task = replayed(self.store, old, number)
            read.append(task.journal.offset)
            unfinished = task.pipeline.held_positions()
            (end,) = self._client.offsets([task.input], "stable")
            unread = range(task.position, end if old.rekeyed else 0)
            for _, fetched in scan(self.store.reader, {task.input: unread}):
                fetched.keys = [key for key in fetched.keys if key != GAP_KEY]
                unfinished.append(origins(fetched))
            owed += [row for frame in unfinished for row in old.unpublished(frame).rows()]
        read = self.store.router_journal(old).offsets if old.rekeyed else read
        owed += [(number, offset) for number, offset in old.owed if offset >= read[number]]
        if len(owed) > _MOST_OWED:
            raise InputError(
                f"{len(owed):,} events have been read but not yet scored, and a relearning can "
                f"carry over {_MOST_OWED:,}. First run the old settings with --stop-at-end."
            )
        return list(map(max, read, old.published or read)), owed

    def _warm_starts(self, plan: Plan) -> dict[int, Journal]:
        """Each partition's first snapshot: the loaded parameters, and the keys that it owns."""
        journals = {}
        if self.loaded:
            with contextlib.closing(self._client.producer()) as producer:
                for number in range(plan.partitions):
                    owns = functools.partial(
                        belongs, number=number, hashes=plan.engine_hashes, count=plan.partitions
                    )
                    engine = share_of(self.loaded, owns)
                    engine.begin(plan.clock, plan.decoder().window[0])
                    write = functools.partial(snapshot.write, [engine])
                    first = Journal(plan.epoch, plan.engine_start(number))
                    journals[number] = self.store.write_snapshot(
                        producer, number, first, write
                    ).journal
        return journals
