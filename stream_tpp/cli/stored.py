"""A MODEL argument: a saved file, or the state of a Kafka group."""

import contextlib
import logging
from pathlib import Path

from stream_tpp.cli.narration import counted
from stream_tpp.engine import snapshot
from stream_tpp.errors import InputError
from stream_tpp.transport.kafka.client import connect
from stream_tpp.transport.kafka.group import GroupView, view_group
from stream_tpp.transport.kafka.options import ClientOptions, GroupName
from stream_tpp.transport.locations import parse_topic
from stream_tpp.transport.sinks import check_writable

_log = logging.getLogger(__name__)


def open_model(model: str, group: GroupName, options: ClientOptions) -> GroupView:
    if "://" not in model:
        return GroupView(snapshot.load(Path(model)).engines, status={})
    topic = parse_topic(model)
    with contextlib.closing(connect(topic.servers, options)) as client:
        return view_group(client, topic.name, group.group)


def export_model(
    model: str, file: str | None, partition: int | None, group: GroupName, options: ClientOptions
) -> None:
    if not file:
        raise InputError("Name the file to save: stream-tpp export MODEL FILE")
    check_writable(Path(file))
    engines = open_model(model, group, options).engines
    if partition is not None:
        if not 0 <= partition < len(engines):
            raise InputError(f"--partition must be from 0 to {len(engines) - 1}, not {partition}.")
        engines = [engines[partition]]
    snapshot.save(engines, Path(file))
    events = sum(int(engine.core.stream.events) for engine in engines)
    _log.info("Saved the model of %s to %s.", counted(events, "event"), file)
