"""What the user sees on standard error, and how they ask a run to stop."""

import contextlib
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import click
import msgspec
from rich.console import Console
from rich.table import Table

_REPORT_EVERY = 10.0  # seconds, where there is no terminal to draw a bar on
_log = logging.getLogger(__name__)


def printable(text: object, keep: str = "") -> str:
    """Users' text must not move the cursor or forge a line of the log."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in str(text))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Later lines are indented, so that none can pass for a message of its own.
        print(
            printable(record.getMessage(), keep="\n").replace("\n", "\n  "),
            file=sys.stderr,
            flush=True,
        )


def start_logging() -> None:
    ours = logging.getLogger("stream_tpp")
    ours.handlers = [_Handler()]
    ours.setLevel(logging.INFO)


@contextlib.contextmanager
def stop_requests(stop: threading.Event) -> Iterator[threading.Event]:
    """The first SIGINT or SIGTERM asks for an orderly stop; the second is not waited on."""

    def request(number: int, frame: FrameType | None) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def progress(total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the number of records done."""
    if total is not None and sys.stderr.isatty():
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Records", total=total)
            yield lambda done: bar.update(task, completed=done)
        return
    reported, reported_at = 0, time.monotonic()

    def report(done: int) -> None:
        nonlocal reported, reported_at
        if done != reported and time.monotonic() - reported_at > _REPORT_EVERY:
            _log.info(
                "%s records so far%s.", f"{done:,}", f" ({done / total:.0%})" if total else ""
            )
            reported, reported_at = done, time.monotonic()

    yield report


def console() -> Console:
    return Console(
        markup=False,
        emoji=False,
        highlight=False,
        soft_wrap=False,
        width=None if Console().is_terminal else 200,
    )


def table(first: str, *others: str) -> Table:
    made = Table(first, box=None, padding=(0, 0, 0, 2))
    for heading in others:
        made.add_column(heading, justify="right")
    return made


def print_json(report: dict[str, Any]) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(report)))
