"""Peak memory and recovery time of one worker with a million keys of 10 marks."""

import argparse
import json
import re

import numpy as np

from benchmarks.bench import COMMAND, broker, measured
from tests.topics import CLIENTS, Feed

KEYS = 1_000_000


def one_round(number):
    """An event of every key."""
    random = np.random.default_rng(number)
    times = 1.7e9 + 1000 * (number + np.sort(random.random(KEYS)))
    keys, marks = random.permutation(KEYS), random.integers(10, size=KEYS)
    for time, key, mark in zip(times.tolist(), keys.tolist(), marks.tolist(), strict=True):
        yield {"time": time, "key": f"customer-{key}", "mark": f"m{mark}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--client", choices=CLIENTS, action="append")
    parser.add_argument("--rounds", type=int, action="append", help="default: 3, then 30")
    arguments = parser.parse_args()
    with broker() as running:
        feed, sent, extra = Feed(running), 0, 0
        for rounds in arguments.rounds or (3, 30):
            for number in range(sent, rounds):
                feed.send(one_round(number))
            sent = rounds
            for client in arguments.client or CLIENTS:
                where = [feed.url, "--group", client, "--client", client]
                run = [*COMMAND, "run", *where, "--stop-at-end", "--model", arguments.model]
                learning = measured(*run)
                # With nothing to read, a worker might leave before it had restored anything.
                feed.send([{"time": 1.7e9 + 1000 * rounds, "key": "customer-0", "mark": "m0"}])
                restart, extra = measured(*run), extra + 1
                report = json.loads(measured(*COMMAND, "inspect", *where, "--json").out)
                assert (report["events"], report["keys"]) == (rounds * KEYS + extra, KEYS)
                assert report["evictions"] == 0
                took = re.search(r"Took partition 0 at offset \d+ in ([\d.]+) s", restart.err)
                assert took, restart.err
                print(
                    f"{client}, {rounds * KEYS:,} events: peak {learning.peak:.0f} MiB, and "
                    f"{restart.peak:.0f} MiB in a restart, which restored in {took[1]} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
