"""The settings of a run that reads Kafka."""

from dataclasses import dataclass
from typing import Annotated

from stream_tpp.settings import Help


@dataclass(frozen=True)
class GroupOptions:
    group: Annotated[str, Help("NAME", "Workers of one group share the topic.")] = "stream-tpp"
    start: Annotated[
        str, Help("earliest|latest|TIME", "Where a new group starts to read.", flag="from")
    ] = "earliest"
    stop_at_end: Annotated[bool, Help("", "Exit on reaching the end of the topic.")] = False
