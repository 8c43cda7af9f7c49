"""The settings that belong to one command."""

import math
from dataclasses import dataclass
from typing import Annotated

from stream_tpp.errors import InputError
from stream_tpp.settings import Help


@dataclass(frozen=True)
class RunOptions:
    out: Annotated[
        str | None,
        Help("DEST", "Results (default: TOPIC.GROUP.results, or standard output if redirected)."),
    ] = None
    rejected: Annotated[
        str | None, Help("DEST", "Records set aside, with reasons (default: TOPIC.GROUP.rejected).")
    ] = None
    load: Annotated[str | None, Help("FILE", "Start from a saved model.")] = None
    save: Annotated[str | None, Help("FILE", "Save the model at the end.")] = None
    frozen: Annotated[bool, Help("", "Follow history, but leave the parameters alone.")] = False
    state: Annotated[
        str | None, Help("DIR", "Keep checkpoints of a file's run here, and resume from them.")
    ] = None
    http: Annotated[
        str | None, Help("[HOST:]PORT", "Serve /metrics, /healthz and /readyz (host: 127.0.0.1).")
    ] = None
    check: Annotated[bool, Help("", "Check the settings and the input, then exit.")] = False

    def __post_init__(self) -> None:
        if self.frozen and not self.load:
            raise InputError("--frozen needs a model that has learned something. Add --load FILE.")


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[str | None, Help("NAME", "The model (default: hawkes).")] = None
    decays: Annotated[
        tuple[float, ...],
        Help("RATE", "Fix a decay rate, per second; repeatable (default: learned)."),
    ] = ()
    memory: Annotated[
        int | None, Help("EVENTS", "How far back the parameters reflect (default: by the marks).")
    ] = None


@dataclass(frozen=True)
class SendOptions:
    speed: Annotated[
        float | None, Help("FACTOR", "Keep the file's rhythm, this many times faster.")
    ] = None
    partitions: Annotated[int, Help("N", "Partitions, if the topic has to be created.")] = 1

    def __post_init__(self) -> None:
        if self.speed is not None and not 0 < self.speed < math.inf:
            raise InputError(f"--speed must be a positive number, not {self.speed}.")
        if self.partitions < 1:
            raise InputError(f"--partitions must be 1 or more, not {self.partitions}.")


@dataclass(frozen=True)
class ViewOptions:
    key: Annotated[str | None, Help("KEY", "The key to show.", scoped=True)] = None
    json: Annotated[bool, Help("", "Print JSON.")] = False


@dataclass(frozen=True)
class ForecastOptions:
    at: Annotated[
        str | None,
        Help("TIME", "Now, if nothing has happened since (default: the end of the input)."),
    ] = None
    horizon: Annotated[
        str | None, Help("DURATION", "Add the probability and expected count within this span.")
    ] = None


@dataclass(frozen=True)
class ExportOptions:
    save: Annotated[
        str | None, Help("FILE", "Where to save it, if not given after MODEL.", scoped=True)
    ] = None
    partition: Annotated[int | None, Help("N", "Only this partition's model.")] = None


@dataclass(frozen=True)
class DemoOptions:
    seed: Annotated[int, Help("N", "Seeds the simulation.")] = 0
