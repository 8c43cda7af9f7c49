import json
import select
import signal
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stream_tpp import Auto
from stream_tpp.events import ordering
from stream_tpp.transport import files, standard_input
from tests.tables import read, records, shuffled_within, trades, write


@pytest.fixture(scope="module")
def expected():
    return Auto().process_many(trades()).to_dicts()


def without_offsets(results):
    return [each | {"offset": None} for each in results]


@pytest.mark.parametrize(
    "form", ["csv", "jsonl", "parquet", "csv.gz", "csv.xz", "csv.zip", "jsonl.bz2"]
)
def test_every_input_format_gives_the_results_of_python(cli, monkeypatch, expected, form):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 3000)
    monkeypatch.setattr(files, "_PARQUET_ROWS", 77)
    assert records(cli("run", write(trades(), f"in.{form}")).out) == expected


def test_standard_input_gives_the_results_of_python(piped, monkeypatch, expected):
    monkeypatch.setattr(standard_input, "_BLOCK_BYTES", 3000)
    assert records(piped(write(trades(), "in.jsonl")).out) == expected


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "csv.gz", "csv.bz2", "jsonl.xz"])
def test_every_output_format_holds_the_same(cli, monkeypatch, expected, form):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 3000)
    assert cli("run", write(trades(), "in.csv"), "--out", f"out.{form}").out == ""
    assert read(f"out.{form}").to_dicts() == expected


@pytest.mark.parametrize("in_memory", [200, 500_000])
@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_shuffled_file_is_put_in_order(cli, monkeypatch, expected, form, in_memory):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 3000)
    monkeypatch.setattr(ordering, "IN_MEMORY", in_memory)
    table = trades().sample(fraction=1, shuffle=True, seed=0)
    run = cli("run", write(table, f"in.{form}"))
    assert "will be put in time order" in run.err
    assert without_offsets(records(run.out)) == without_offsets(expected)
    assert [each["offset"] for each in records(run.out)] == table["time"].arg_sort().to_list()


def test_lateness_puts_a_live_stream_in_order(piped, expected):
    name = write(shuffled_within(trades(), 5), "in.jsonl")
    waited = records(piped(name, "--lateness", "5s").out)
    assert without_offsets(waited) == without_offsets(expected)
    hurried = records(piped(name).out)
    assert [each["offset"] for each in hurried] == list(range(600))
    assert any(each["late"] for each in hurried)


@pytest.mark.parametrize("wild", [1_731_536_000, 1_700_000_100_000])
def test_a_wild_time_on_a_live_stream_changes_no_other_result(piped, wild):
    table = trades(200).with_columns(pl.col("time") + 1_700_000_000)
    clean = records(piped(write(table, "clean.jsonl")).out)
    table = pl.concat([table[:99], table[99].with_columns(time=float(wild)), table[99:]])
    run = piped(write(table, "wild.jsonl"), "--rejected", "rejected.jsonl")
    assert without_offsets(records(run.out)) == without_offsets(clean)
    assert read("rejected.jsonl")["offset"].to_list() == [99]


def test_a_live_stream_answers_as_it_goes_and_drains_on_sigterm(spawn, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = spawn("run", "-", "--lateness", "1h", "--save", "model.tpp", **pipes)
    process.stdin.write(b'{"time": 1}\n{"time": 5000}\n')
    assert select.select([process.stdout], [], [], 120)[0]
    assert json.loads(process.stdout.readline())["time"] == 1
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert json.loads(process.stdout.read())["time"] == 5000
    assert Auto.load(tmp_path / "model.tpp").describe()["events"] == 2


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_every_record_is_accounted_for(cli, monkeypatch, form, shuffle):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 2000)
    fates = np.random.default_rng(0).choice(["good", "bad", "keyless", "twice", "skip"], 300)
    fates[0], fate, row = "good", pl.col("fate"), pl.int_range(pl.len())
    table = trades(300).with_columns(fate=fates)
    table = table.with_columns(
        time=pl.when(fate == "bad").then(float("nan")).otherwise("time"),
        key=pl.when(fate != "keyless").then(pl.lit("ACME")),
        serial=pl.when(fate == "twice").then(0).otherwise(row),
    ).sample(fraction=1, shuffle=shuffle, seed=0)
    options = ["--key", "key", "--id", "serial", "--where", "fate!=skip", "--keep", "fate"]
    run = cli("run", write(table, f"in.{form}"), *options, "--rejected", "rejected.csv")
    found = {each["offset"]: each["fate"] for each in records(run.out)}
    causes = {"bad_time": "bad", "missing_field": "keyless", "duplicate": "twice"}
    rejected = read("rejected.csv")
    for offset, reason, raw in rejected.rows():
        found[offset] = causes[reason.partition(":")[0]]
        assert json.loads(raw)["fate"] == found[offset]
    assert len(records(run.out)) + rejected.height == len(found)
    assert [found.get(n, "skip") for n in range(300)] == table["fate"].to_list()
    assert f"{rejected.height} rejected, {300 - len(found)} filtered" in run.err


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_run_that_keeps_nothing_still_writes_its_columns(cli, expected, form):
    run = cli("run", write(trades(20), "in.csv"), "--where", "key=none", "--out", f"out.{form}")
    assert "No row of in.csv passes" in run.err
    assert (read(f"out.{form}").columns, read(f"out.{form}").height) == (list(expected[0]), 0)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_late_mark_gets_its_intensity_column(cli, monkeypatch, form):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 2000)
    table = trades(300)
    table[250, "mark"] = "halt"
    cli("run", write(table, "in.csv"), "--intensities", "--out", f"out.{form}")
    wanted = Auto().process_many(table, intensities=True)
    assert wanted["intensity_halt"].null_count() == 250
    assert_frame_equal(read(f"out.{form}"), wanted, check_exact=True)


@pytest.mark.parametrize("overlap", [0, 100])
def test_a_loaded_model_carries_on_and_rejects_what_it_has_seen(cli, expected, overlap):
    cli("run", write(trades()[:400], "first.csv"), "--save", "model.tpp")
    rest = write(trades()[400 - overlap :], "rest.csv")
    run = cli("run", rest, "--load", "model.tpp", "--rejected", "rejected.csv")
    assert without_offsets(records(run.out)) == without_offsets(expected[400:])
    reasons = read("rejected.csv")["reason"]
    assert [reason.partition(":")[0] for reason in reasons] == ["already_seen"] * overlap


def test_a_frozen_model_follows_history_and_keeps_its_parameters(cli):
    cli("run", write(trades()[:400], "first.csv"), "--save", "first.tpp")
    rest = ["run", write(trades()[400:], "rest.csv"), "--load", "first.tpp"]
    cli(*rest, "--frozen", "--save", "frozen.tpp")
    cli(*rest, "--save", "learned.tpp")
    first, frozen, learned = (
        json.loads(cli("inspect", f"{name}.tpp", "--json").out)
        for name in ("first", "frozen", "learned")
    )
    assert frozen["until"] == trades()["time"][-1]
    for name in ("baseline", "adjacency", "decays"):
        np.testing.assert_allclose(frozen[name], first[name], rtol=1e-12)
    assert not np.allclose(learned["adjacency"], first["adjacency"])


def test_check_writes_nothing(cli):
    outputs = ["--out", "out.csv", "--save", "model.tpp", "--state", "state"]
    assert "sound" in cli("run", write(trades(20), "in.csv"), *outputs, "--check").err
    assert [path.name for path in Path().iterdir()] == ["in.csv"]
    assert 'no column "side"' in cli("run", "in.csv", "--mark", "side", "--check", status=2).err


def test_a_run_says_how_it_read_the_input(cli):
    Path("in.csv").write_text("19911220,a\n19911221,b\n19911223,a\n19911230,a\n")
    run = cli("run", "in.csv", "--columns", "day,pipe", "--time", "day", "--mark", "pipe")
    assert "time from day (dates written %Y%m%d), no key, mark from pipe" in run.err
    assert "4 rows from 1991-12-20 to 1991-12-30 (10d), resolution 1d" in run.err


def test_kitchener_s_clock_changes_from_days_to_seconds(cli, data):
    breaks = data / "water-kitchener/Water_Main_Breaks.csv"
    options = ["--time", "INCIDENT_DATE", "--since", "1997-01-01", "--save", "model.tpp"]
    run = cli("run", breaks, *options)
    assert run.err.count("The clock changed: times came in steps of 1d") == 1
    assert len(records(run.out)) == 2756
    model = json.loads(cli("inspect", "model.tpp", "--json").out)
    decays, shares = np.array(model["decays"]), np.array(model["decay_shares"])
    assert model["branching_ratio"] * shares[decays > 1 / 60].sum() < 0.01
    assert np.median([each["wait_q50"] for each in records(run.out)[-200:]]) > 3600
