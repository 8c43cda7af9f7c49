import contextlib
import http.client
import re
import subprocess
import time

import polars as pl
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stream_tpp.engine.engine import Engine
from stream_tpp.engine.options import EngineOptions, ResultOptions
from stream_tpp.errors import InputError
from stream_tpp.models.registry import make_model
from stream_tpp.serve import http as serving
from stream_tpp.serve.metrics import LABELLED_MARKS, Metrics
from stream_tpp.serve.tally import Tally
from tests.tables import decoded, trades


def get(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as client:
        client.request("GET", path)
        response = client.getresponse()
        return response.status, response.read().decode()


def series(text):
    return {
        (sample.name.removeprefix("stream_tpp_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name.startswith("stream_tpp_")
    }


def measured(table):
    """The series after an engine has run a table, and its results."""
    engine, tally, batch = Engine(make_model("hawkes"), EngineOptions()), Tally(), decoded(table)
    engine.begin(batch.clock)
    tally.add(output := engine.process(batch, ResultOptions()))
    metrics = Metrics(tally)
    metrics.read([engine])
    return series(generate_latest(metrics.registry).decode()), output.results


def eventually(look):
    deadline = time.monotonic() + 120
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture
def server():
    with contextlib.closing(serving.Server("0", Metrics(Tally()).registry, serving.Health())) as it:
        yield it


def test_a_port_alone_means_loopback(server):
    assert server.server_address[0] == "127.0.0.1"


def test_probes_follow_the_main_loop(server, monkeypatch):
    def statuses():
        return [get(server.server_port, path)[0] for path in ("/healthz", "/readyz?verbose")]

    assert statuses() == [200, 503]
    server.health.ready = True
    assert statuses() == [200, 200]
    monkeypatch.setattr(serving, "_STUCK_SECONDS", 0)
    assert statuses() == [503, 503]


def test_other_paths_are_not_found(server):
    assert get(server.server_port, "/model.tpp")[0] == 404


def test_a_taken_port_is_explained(server):
    with pytest.raises(InputError, match=f"cannot listen on 127.0.0.1:{server.server_port}"):
        serving.Server(str(server.server_port), server.registry, server.health)


def test_metrics_agree_with_the_results():
    found, results = measured(trades())
    assert (found["events_total",], found["keys",], found["marks",]) == (600, 3, 2)
    assert found["log_likelihood",] == pytest.approx(results["log_likelihood"].mean())
    covered = results["gap_cdf"].is_between(0.05, 0.95).mean()
    assert found["interval_coverage",] == pytest.approx(covered)
    assert found["score_bucket", "1.0"] == (results["score"] <= 1).sum()
    assert found["score_sum",] == pytest.approx(results["score"].sum())
    assert found["branching_ratio",] > 0


def test_series_do_not_grow_with_keys_or_marks():
    row = pl.int_range(pl.len())
    few, _ = measured(trades().with_columns(mark=row % LABELLED_MARKS))
    many, _ = measured(trades().with_columns(key=row % 300, mark=row % 100))
    assert many["keys",] == 300
    assert few.keys() == many.keys()


def test_a_mark_cannot_forge_a_series():
    hostile = 'a"} 1\nstream_tpp_forged{x="\\é'
    found, _ = measured(trades().with_columns(pl.col("mark").replace("buy", hostile)))
    assert {each[1] for each in found if each[0] == "intensity"} == {hostile, "sell"}
    assert not any(each[0] == "forged" for each in found)


def test_a_running_command_is_scraped(spawn):
    options = ["--http", "127.0.0.1:0", "--out", "out.csv", "--where", "mark=buy"]
    process = spawn("run", "-", *options, stdin=subprocess.PIPE)
    port = int(eventually(lambda: re.search(r":(\d+)/metrics", process.log.read_text()))[1])
    eventually(lambda: get(port, "/readyz")[0] == 200)
    process.stdin.write(b"{broken\n" + trades(100).write_ndjson().encode())
    process.stdin.flush()
    buys = (trades(100)["mark"] == "buy").sum()

    def settled():
        found = series(get(port, "/metrics")[1])
        done = found["events_total",] == buys and found["filtered_total",] == 100 - buys
        return done and found["keys",] == 3 and found

    found = eventually(settled)
    assert found["rejected_total", "malformed"] == 1
    assert found["intensity", "buy"] > 0
    assert found["model_weight", "hawkes"] + found["model_weight", "rnn"] == pytest.approx(1)
    process.stdin.close()
    assert process.wait(60) == 0
