"""Looking at a group from outside, whether or not its workers are running."""

import contextlib
import time
from dataclasses import dataclass
from typing import Any

from stream_tpp.engine.engine import Engine
from stream_tpp.errors import InputError
from stream_tpp.transport.kafka.client import Client, patiently, scan
from stream_tpp.transport.kafka.plan import Plan
from stream_tpp.transport.kafka.store import Store
from stream_tpp.transport.kafka.task import EngineTask, TaskSettings
from stream_tpp.transport.kafka.topics import Topics, partitions_of


@dataclass(frozen=True)
class GroupView:
    engines: list[Engine]
    status: dict[str, Any]


def replayed(store: Store, plan: Plan, number: int) -> EngineTask:
    """One partition's engine, exactly as of its last commit."""
    task = EngineTask(store, plan, number, TaskSettings(accept_gap=True))
    for _, fetched in scan(store.reader, {task.input: range(task.position, task.journal.offset)}):
        task.take(fetched)
    return task


def stored_plan(client: Client, source: str, group: str) -> tuple[Topics, Plan | None]:
    layout = patiently(lambda: client.layout(Topics(source, group).named("state")))
    topics = Topics(source, group, layout.partitions if layout else 0)
    if layout is None:
        return topics, None
    with contextlib.closing(Store(client, topics)) as store:
        return topics, patiently(store.plan)


def view_group(client: Client, source: str, group: str) -> GroupView:
    topics, plan = stored_plan(client, source, group)
    if plan is None:
        raise InputError(f'The group "{group}" has learned nothing from {source}. Check --group.')
    with contextlib.closing(Store(client, topics)) as store:
        tasks = [replayed(store, plan, number) for number in range(plan.partitions)]
        ends = client.offsets([task.input for task in tasks], "stable")
        lags = [max(end - task.journal.offset, 0) for task, end in zip(tasks, ends, strict=True)]
        if plan.rekeyed:
            ends = client.offsets(partitions_of(source, plan.partitions), "stable")
            for number, routed in enumerate(store.router_journal(plan).offsets):
                lags[number] += max(ends[number] - routed, 0)
    partitions = [
        {
            "partition": task.number,
            "offset": task.journal.offset,
            "lag": lag,
            "snapshot_age": task.journal.snapshot
            and max(time.time() - task.journal.snapshot.taken, 0),
        }
        for task, lag in zip(tasks, lags, strict=True)
    ]
    status = {
        "name": group,
        "route": "re-keyed" if plan.rekeyed else "direct",
        "settings": plan.definition.settings(),
        "lag": sum(lags),
        "partitions": partitions,
    }
    return GroupView([engine for task in tasks for engine in task.pipeline.engines], status)
