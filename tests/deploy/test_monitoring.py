import json
import math
import os
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request

import pytest
import yaml

from tests.broker import free_port, skip_without, wait_for
from tests.deploy import DEPLOY, load
from tests.topics import Feed

RULES = load("prometheus/alerts.yml")["groups"][0]["rules"]
SERVICES = load("compose.yaml")["services"]


@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_accepts(command):
    skip_without("promtool")
    subprocess.run(["promtool", *command.split()], cwd=DEPLOY / "prometheus", check=True)


def test_every_rule_is_tested_firing_and_quiet():
    tests = load("prometheus/alerts_test.yml")["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    tested = {(case["alertname"], bool(case["exp_alerts"])) for case in cases}
    assert tested == {(rule["alert"], firing) for rule in RULES for firing in (True, False)}


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(*command):
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=environment))

    yield start
    for process in processes:
        process.kill()
        process.wait()


def start_prometheus(start, folder, target):
    """With the shipped settings, but for one target and in a hurry. Returns a way to query it."""
    config, address = load("prometheus/prometheus.yml"), f"127.0.0.1:{free_port()}"
    config["global"]["scrape_interval"] = "500ms"
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(DEPLOY / "prometheus/alerts.yml", folder)
    start("prometheus", "--config.file=prometheus.yml", f"--web.listen-address={address}",
          "--storage.tsdb.path=series")  # fmt: skip

    def has_data(query):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        try:
            with urllib.request.urlopen(url, timeout=10) as reply:
                series = json.load(reply)["data"]["result"]
        except OSError:
            return False
        return any(math.isfinite(float(each["value"][1])) for each in series)

    return has_data


def test_the_compose_feed_and_worker_give_every_panel_and_rule_data(
    request, spawn, start, tmp_path
):
    skip_without("prometheus")
    topic, address = Feed(request.getfixturevalue("broker"), 4), f"127.0.0.1:{free_port()}"
    here = {"kafka://kafka:19092/trades": topic.url, "0.0.0.0:9100": address}

    def command_of(service):
        return [here.get(each, each) for each in SERVICES[service]["command"]]

    start(sys.executable, DEPLOY / "feed.py", *command_of("feed"))
    has_data = start_prometheus(start, tmp_path, address)
    worker = spawn(*command_of("worker-1"), env=os.environ | SERVICES["worker-1"]["environment"])

    def is_scoring():
        assert worker.poll() is None
        return has_data("rate(stream_tpp_events_total[1m]) > 0")

    wait_for(is_scoring, 240, 0.5)
    dashboard = json.loads((DEPLOY / "grafana/dashboards/stream-tpp.json").read_text())
    queries = [
        target["expr"].replace("$job", "stream-tpp").replace("$__rate_interval", "1m")
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
    for rule in RULES:
        selectors = re.findall(r"\b(?:up|stream_tpp_\w+)\b(?:{.*?})?", rule["expr"])
        assert selectors
        queries += selectors
    for query in queries:
        print(query)
        wait_for(lambda query=query: has_data(query), 30)
    assert not has_data("stream_tpp_no_such_metric")
    assert not has_data("stream_tpp_rejected_total > 0")
