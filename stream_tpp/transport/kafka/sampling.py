"""A look at both ends of a topic, from which a new group takes its clock and its route."""

import dataclasses
from dataclasses import dataclass

import polars as pl

from stream_tpp.events.decoder import Decoder
from stream_tpp.events.messages import field_names, message_records, refuse_messages
from stream_tpp.events.options import EventOptions
from stream_tpp.transport.kafka.client import Client, Partition, Reader, scan
from stream_tpp.transport.kafka.placement import STANDARD, fitting_hashes
from stream_tpp.transport.kafka.task import positions

_MESSAGES = 2000  # from each end, over all partitions
_TELLING = 20  # messages that, if none is an event, show the settings to be wrong


@dataclass(frozen=True)
class Sample:
    decoder: Decoder  # with its clock settled
    fields: list[str]
    events: int
    hashes: list[str]


def sample_topic(
    client: Client, reader: Reader, partitions: list[Partition], options: EventOptions, final: bool
) -> Sample | None:
    """None while there is nothing to go by. `final` says that no more messages are awaited."""
    edges = (client.offsets(partitions, edge) for edge in ("earliest", "stable"))
    kept = dict(zip(partitions, map(range, *edges), strict=True))
    share = max(_MESSAGES // len(partitions), 50)
    heads = {each: span[:share] for each, span in kept.items()}
    tails = {each: span[share:][-share:] for each, span in kept.items()}
    found = [part for spans in (heads, tails) for part in scan(reader, spans) if part[1].offsets]
    if not found:
        return None
    values = [value for _, fetched in found for value in fetched.values]
    keys = pl.Series([key for _, fetched in found for key in fetched.keys], dtype=pl.Binary)
    numbers = pl.concat(positions(*part) for part in found).select("partition")

    source = f"The topic {partitions[0].topic}"
    decoder = Decoder(dataclasses.replace(options, where=(), since=None, until=None))
    records = message_records(values, numbers.with_row_index("offset"), decoder)
    decoder.times.settle(decoder.time_column(records))
    events = decoder.decode(records).events
    if not events.height:
        if final or len(values) >= _TELLING:
            refuse_messages(values, decoder, source)
        return None
    fields = field_names(values)
    if final or len(values) >= _TELLING:
        Decoder(options).require_fields(fields, source, "field")
    count = len(partitions)
    hashes = (
        [STANDARD] if count == 1 else fitting_hashes(events, keys.gather(events["offset"]), count)
    )
    return Sample(decoder, fields, events.height, list(hashes))
