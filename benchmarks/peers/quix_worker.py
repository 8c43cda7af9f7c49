"""Quix Streams, exactly-once, with HalfSpaceTrees on each message: servers, topic, count."""

import math
import sys
import tempfile

from quixstreams import Application
from river import anomaly

servers, topic, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
detector = anomaly.HalfSpaceTrees(seed=0)
last_times = {}


def scored(event):
    gap = event["time"] - last_times.get(event["key"], event["time"])
    last_times[event["key"]] = event["time"]
    features = {
        "gap": 1 - math.exp(-gap),
        "mark": int(event["mark"]) / 10,
        "hour": event["time"] % 86_400 / 86_400,
    }
    score = detector.score_one(features)
    detector.learn_one(features)
    return {"time": event["time"], "key": event["key"], "mark": event["mark"], "score": score}


with tempfile.TemporaryDirectory() as folder:
    app = Application(
        servers,
        consumer_group=f"quix-{topic}",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=folder,
        loglevel="WARNING",
    )
    app.dataframe(app.topic(topic)).apply(scored).to_topic(app.topic(f"{topic}.quix.results"))
    app.run(count=count, collect=False)
