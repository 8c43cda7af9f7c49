import csv

import polars as pl
import pytest

from stream_tpp.events.batch import JSON_VALUE
from stream_tpp.transport.encoding import json_messages
from stream_tpp.transport.locations import parse_location
from stream_tpp.transport.sinks import open_file_sink
from tests.tables import read, unpacked, write

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)"]


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum([*FORMULAS, "-1.5"])])
def test_csv_output_holds_no_formula(cli, kind):
    texts = pl.Series([*FORMULAS, "-1.5"], dtype=kind)
    write(pl.DataFrame({"time": range(-5, 0), "mark": texts, "=x": texts}), "in.parquet")
    cli("run", "in.parquet", "--keep", "=x", "--out", "out.csv")
    rows = list(csv.DictReader(unpacked("out.csv").decode().splitlines()))
    inert = [*(f"'{text}" for text in FORMULAS), "-1.5"]
    assert [row["mark"] for row in rows] == [row["'=x"] for row in rows] == inert
    assert rows[0]["time"] == "-5"
    cli("run", "in.parquet", "--out", "out.jsonl")
    assert read("out.jsonl")["mark"].to_list() == texts.to_list()


def fill(path, mark, *numbers, growing=False):
    sink = open_file_sink(parse_location(str(path)), mark, growing)
    marks = []
    for number in numbers:
        sink.write(pl.DataFrame({"n": [number], "=x": ["=y"]}))
        marks.append(sink.confirm())
    sink.close()
    return marks


@pytest.mark.parametrize("growing", [False, True])
@pytest.mark.parametrize("form", ["csv", "csv.gz", "jsonl", "jsonl.xz", "parquet"])
def test_a_sink_keeps_what_its_mark_says(tmp_path, form, growing):
    path = tmp_path / f"out.{form}"
    marks = fill(path, 0, 1, 2, 3, growing=growing)
    fill(path, marks[1], 4, growing=growing)
    fill(path, None, 5, growing=growing)
    assert read(path)["n"].to_list() == [1, 2, 4, 5]
    assert read(path).width == 2
    fill(path, 0, 6, growing=growing)
    assert read(path)["n"].to_list() == [6]
    assert list(tmp_path.iterdir()) == [path]


def test_appending_after_a_torn_line_starts_a_new_one(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text('{"n":')
    fill(path, None, 1)
    assert path.read_text().splitlines() == ['{"n":', '{"n":1,"=x":"=y"}']


def test_empty_batches_take_no_memory(tmp_path):
    sink = open_file_sink(parse_location(str(tmp_path / "rejected.parquet")))
    for _ in range(1000):
        sink.write(pl.DataFrame(schema={"n": pl.Int64}))
    assert len(sink._waiting) == 1
    sink.close()
    assert read(tmp_path / "rejected.parquet").columns == ["n"]


def test_a_kept_field_that_an_event_never_had_is_null():
    kept = pl.Series("n", [None, {"text": "1", "json": "1"}], JSON_VALUE)
    messages = json_messages(pl.DataFrame({"offset": [0, 1], "n": kept}))
    assert messages == [b'{"offset":0,"n":null}', b'{"offset":1,"n":1}']
