"""`forecast` and `inspect`: a model's outlook and parameters, for people or as JSON."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stream_tpp.cli.narration import counted
from stream_tpp.cli.options import ForecastOptions, ViewOptions
from stream_tpp.cli.terminal import console, print_json, printable, table
from stream_tpp.engine.description import busiest_keys, describe, engine_of
from stream_tpp.engine.engine import Engine
from stream_tpp.engine.fleet import holder
from stream_tpp.engine.forecast import Forecast
from stream_tpp.engine.labels import Label
from stream_tpp.errors import InputError
from stream_tpp.events.durations import seconds, written
from stream_tpp.transport.kafka.group import GroupView

_SHOWN_MARKS = 10


def forecast_command(stored: GroupView, view: ViewOptions, options: ForecastOptions) -> None:
    report = outlook(stored.engines, _chosen_key(stored.engines, view.key), options)
    if view.json:
        print_json(report)
    else:
        show_outlook(report)


def inspect_command(stored: GroupView, view: ViewOptions) -> None:
    report = describe(stored.engines, view.key)
    if view.json:
        print_json(report | ({"group": stored.status} if stored.status else {}))
        return
    if stored.status:
        show_group(stored.status)
    show_description(report)


def _chosen_key(engines: Sequence[Engine], key: Label) -> Label:
    busiest = busiest_keys(engines)
    if key is not None or None in busiest or not busiest:
        return key
    if len(busiest) > 1:
        some = ", ".join(map(str, busiest[:5]))
        raise InputError(f"The model has several keys. Choose one with --key, such as: {some}.")
    return busiest[0]


def outlook(engines: Sequence[Engine], key: Label, options: ForecastOptions) -> dict[str, Any]:
    engine = engines[holder(engines, key)] if key is None else engine_of(engines, key)
    forecast = Forecast(engine, key, options.at)
    chances = forecast.mark_probabilities
    likeliest = max(chances, key=lambda mark: chances[mark])
    report = {"key": key, "at": forecast.at}
    report |= {f"wait_q{percent:02}": forecast.quantile(percent / 100) for percent in (5, 50, 95)}
    report["wait_mean"] = forecast.mean()
    if options.horizon is not None:
        report["horizon"] = seconds(options.horizon, "--horizon")
        report["probability_within"] = forecast.probability_within(options.horizon)
        report["expected_count"] = forecast.expected_count(options.horizon)
    return report | {
        "next_mark": likeliest,
        "next_mark_probability": chances[likeliest],
        "mark_probabilities": {mark or "": chance for mark, chance in chances.items()},
        "intensities": {mark or "": rate for mark, rate in forecast.intensities.items()},
    }


def show_outlook(report: dict[str, Any]) -> None:
    out = console()
    whose = "" if report["key"] is None else f" of {printable(report['key'])}"
    waits = (report[f"wait_q{percent}"] for percent in ("05", "50", "95"))
    low, middle, high = ("never" if wait == math.inf else written(wait) for wait in waits)
    due = f"is due in {middle} (90%: {low} to {high})"
    if middle == "never":
        due = "will probably never come"
    out.print(f"As of {report['at']}, the next event{whose} {due}.")
    if "horizon" in report:
        out.print(
            f"Within {written(report['horizon'])}: {report['expected_count']:,.2f} events expected,"
            f" and a {report['probability_within']:.1%} chance of at least one."
        )
    chances = report["mark_probabilities"]
    listing = table("mark", "comes next", "intensity now")
    for mark in sorted(chances, key=chances.get, reverse=True)[:_SHOWN_MARKS]:
        listing.add_row(_name(mark), f"{chances[mark]:.1%}", _rate(report["intensities"][mark]))
    out.print(listing)


def show_group(status: dict[str, Any]) -> None:
    out = console()
    settings = _listed({name: value for name, value in status["settings"].items() if value})
    out.print(f"Group {status['name']}, {status['route']} ({printable(settings)})")
    listing = table("partition", "offset", "lag", "snapshot age")
    for each in status["partitions"]:
        age = "none yet" if each["snapshot_age"] is None else written(each["snapshot_age"])
        listing.add_row(str(each["partition"]), f"{each['offset']:,}", f"{each['lag']:,}", age)
    out.print(listing)


def show_description(report: dict[str, Any]) -> None:
    out = console()
    marks = report["marks"]
    settings = _listed(report["settings"])
    out.print(f"Model {report['model']} ({settings})")
    counts = {"event": report["events"], "key": report["keys"], "mark": len(marks)}
    out.print(", ".join(counted(count, noun) for noun, count in counts.items()) + ".")
    if not report["gaps"]:
        return
    tick = written(report["resolution"]) if report["resolution"] else "finer than any gap"
    span = f"From {report['first']} to {report['until']}" if report["keys"] else "A fit"
    out.print(f"{span}, resolution {tick}.")
    if report["keys"] > 1:
        pooled = (
            "all keys, weighted by their events" if "adjacency" in report else "the busiest key"
        )
        out.print(f"Parameters of {printable(report['key'] or pooled)}.")
    if "adjacency" in report:
        show_influence(report)
    for line in _particulars(report):
        out.print(line)
    if report["tie_probability"] >= 0.001:
        out.print(f"{report['tie_probability']:.1%} of new times get a second event.")


def _particulars(report: dict[str, Any]) -> Iterator[str]:
    if "weights" in report:
        weights = ", ".join(f"{name} {share:.0%}" for name, share in report["weights"].items())
        yield f"The mix is now {weights}."
    if "rate" in report:
        yield f"The rate is {_rate(report['rate'])}."
    if "mean_stays" in report:
        stays = list(zip(report["marks"], report["mean_stays"], strict=False))[:_SHOWN_MARKS]
        listed = (f"{_name(mark)} {written(stay)}" for mark, stay in stays if stay > 0)
        yield f"The mean wait after each mark: {', '.join(listed)}."
    if "growth" in report:
        growth, relief = _rate(report["growth"]), report["relief"]
        yield f"The log intensity grows by {growth}, and each event lowers it by {relief:.3g}."
    for name, words in (("rates", "The rate"), ("rates_after_an_event", "After an event it")):
        if name in report:
            start, peak = max(report[name], key=lambda piece: piece[1])
            yield f"{words} peaks at {_rate(peak)}, after {written(start)}; --json has the curve."


def show_influence(report: dict[str, Any]) -> None:
    out, marks = console(), report["marks"]
    adjacency = np.array(report["adjacency"])
    shown = np.sort(np.argsort(-adjacency.sum(axis=0) - adjacency.sum(axis=1))[:_SHOWN_MARKS])
    listing = table("mark", "baseline", *(f"per {_name(marks[source])}" for source in shown))
    for target in shown:
        influences = (f"{adjacency[target, source]:.2f}" for source in shown)
        listing.add_row(_name(marks[target]), _rate(report["baseline"][target]), *influences)
    out.print(listing)
    if len(marks) > len(shown):
        out.print(f"These are the {len(shown)} most connected marks; --json has all.")
    scales = sorted(zip(report["decays"], report["decay_shares"], strict=True), reverse=True)
    listed = ", ".join(
        f"{written(1 / decay)} ({share:.0%})" for decay, share in scales if share >= 0.02
    )
    out.print(f"Branching ratio {report['branching_ratio']:.2f}. Influence lasts {listed}.")


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={'+'.join(map(str, value)) if isinstance(value, list | tuple) else value}"
        for name, value in settings.items()
        if value is not None
    )


def _name(mark: Label) -> str:
    return printable(mark)[:40] if mark else "event"


def _rate(per_second: float) -> str:
    for unit, span in (("s", 1), ("h", 3600), ("d", 86_400)):
        if per_second * span >= 0.1:
            return f"{per_second * span:.3g}/{unit}"
    return f"{per_second * 86_400 * 365.25:.3g}/y"
