"""Events per worker CPU-second, exactly-once, beside Quix Streams with river's HalfSpaceTrees."""

import argparse

import numpy as np

from benchmarks.bench import COMMAND, broker, measured, peer, yardstick
from tests.topics import CLIENTS, Feed

ROUTES = {"direct": [], "re-keyed": ["--rekey"]}


def events(count):
    stream = yardstick("streams").hawkes(10, count, seed=31)
    keys = np.random.default_rng(31).integers(16, size=count).tolist()
    for time, key, mark in zip(stream.time.tolist(), keys, stream.mark.tolist(), strict=True):
        yield {
            "time": 1.7e9 + time,
            "key": f"k{key}",
            "mark": str(mark),
            "price": 101.25,
            "size": 300,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--model", action="append")
    parser.add_argument("--route", choices=ROUTES, action="append")
    arguments = parser.parse_args()
    count = arguments.events
    with broker() as running:
        feed = Feed(running, partitions=4).send(events(count))
        theirs = count / measured(*peer("quix_worker.py"), running.servers, feed.name, count).cpu
        assert len(feed.messages(feed.topic("results", "quix"))) == count
        print(f"Quix Streams with HalfSpaceTrees: {theirs:,.0f}")
        for model in arguments.model or ["hawkes"]:
            measured(
                *COMMAND,
                "run",
                Feed(running).send(events(9)).url,
                "--stop-at-end",
                "--model",
                model,
            )
            for client in CLIENTS:
                for route in arguments.route or ROUTES:
                    group = f"{model}-{client}-{route}"
                    options = [
                        "--group",
                        group,
                        "--client",
                        client,
                        "--model",
                        model,
                        *ROUTES[route],
                    ]
                    usage = measured(*COMMAND, "run", feed.url, "--stop-at-end", *options)
                    assert len(feed.messages(feed.topic("results", group))) == count
                    rate = count / usage.cpu
                    print(
                        f"{model}, {client}, {route}: {rate:,.0f}, "
                        f"{rate / theirs:.1f}x ({count / usage.wall:,.0f} a second)",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
