"""From produce to a readable result at 2,000 events a second, beside a bare transactional copy.

Arguments, such as --model, go to the worker.
"""

import json
import subprocess
import sys
import threading
import time

import numpy as np
from confluent_kafka import TopicPartition

from benchmarks.bench import COMMAND, PEERS, broker
from stream_tpp.transport.kafka.options import GroupOptions
from tests.broker import wait_for
from tests.topics import CLIENTS, Feed

RATE, WARM_UP, SECONDS = 2000, 5, 30


def event(number):
    return {"time": time.time(), "key": f"k{number % 16}", "mark": str(number % 10)}


def produce(feed):
    started, sent = time.monotonic(), 0
    while (elapsed := time.monotonic() - started) < WARM_UP + SECONDS:
        while sent < elapsed * RATE:
            feed.producer.produce(feed.name, json.dumps(each := event(sent)), each["key"])
            sent += 1
        time.sleep(0.001)


def latencies(feed, command, target):
    """In milliseconds."""
    feed.send([event(0)])
    worker = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: feed.has(target) and feed.messages(target))
        consumer, found = feed.consumer(), []
        consumer.assign([TopicPartition(target, 0, -1)])
        producer = threading.Thread(target=produce, args=(feed,))
        producer.start()
        while producer.is_alive():
            messages, now = consumer.consume(5000, 0.002), time.time()
            found += [now - json.loads(each.value())["time"] for each in messages]
        consumer.close()
    finally:
        worker.kill()
    assert len(found) > 0.95 * RATE * (WARM_UP + SECONDS)
    return 1000 * np.percentile(found[RATE * WARM_UP :], [50, 99])


if __name__ == "__main__":
    interval = GroupOptions().commit_seconds
    with broker() as running:
        for client in CLIENTS:
            feed, target = Feed(running), Feed(running).name
            copy = [sys.executable, PEERS / "copy_loop.py", client, running.servers, feed.name]
            bare = latencies(feed, [*copy, target, str(interval)], target)
            feed = Feed(running)
            ours = latencies(
                feed,
                [*COMMAND, "run", feed.url, "--client", client, *sys.argv[1:]],
                feed.topic("results"),
            )
            print(
                f"{client}: p50 {ours[0]:.0f} ms and p99 {ours[1]:.0f} ms; the copy loop "
                f"{bare[0]:.0f} ms and {bare[1]:.0f} ms; p99 ratio {ours[1] / bare[1]:.2f}",
                flush=True,
            )
