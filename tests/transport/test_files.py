from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from stream_tpp.events.messages import LONGEST_MESSAGE
from stream_tpp.transport import files
from tests.tables import read, records, write

BROKEN_CSV = (
    b'\xef\xbb\xbftime,key,note\r\n1,a,plain\r\n\r\n2,a,"two\nlines"\n3,a,x,surplus\n'
    b'4,\xff,bytes\n5,a\n6,a,"never closed\n7,a,last'
)


@pytest.mark.parametrize("block", [5, 40, 1 << 21])
def test_broken_csv_rows_leave_their_neighbours_alone(cli, monkeypatch, block):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block)
    Path("in.csv").write_bytes(BROKEN_CSV)
    results = records(cli("run", "in.csv", "--keep", "note", "--rejected", "bad.csv").out)
    assert [(each["offset"], each["time"], each["note"]) for each in results] == [
        (0, 1, "plain"),
        (1, 2, "two\nlines"),
        (4, 5, None),
        (6, 7, "last"),
    ]
    assert read("bad.csv")["offset", "reason"].rows() == [
        (2, "malformed: the row has more than 3 fields"),
        (3, "malformed: the key is not UTF-8 text"),
        (5, "malformed: a quote is not closed"),
    ]


@pytest.mark.parametrize("block", [100_000, 1 << 21])
@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_an_endless_line_is_rejected_wherever_blocks_end(cli, monkeypatch, form, block):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block)
    table = pl.DataFrame({"time": [1, 2, 3], "note": ["a", "x" * 2 * LONGEST_MESSAGE, "c"]})
    run = cli("run", write(table, f"in.{form}"), "--keep", "note", "--rejected", "bad.csv")
    assert [(each["offset"], each["note"][:9]) for each in records(run.out)] == [(0, "a"), (2, "c")]
    assert read("bad.csv")["reason"][0].startswith("over_limit")


def test_a_truncated_archive_is_refused_before_any_output(cli):
    path = Path(write(pl.DataFrame({"time": range(5000)}), "in.csv.gz"))
    path.write_bytes(path.read_bytes()[:-100])
    refusal = cli("run", path, status=2)
    assert ("cannot be read" in refusal.err, refusal.out) == (True, "")


def test_kept_json_values_keep_their_types(cli):
    values = ["1", '"1"', "1.5", "null", "true", '{"a":[1,"\\n"]}']
    lines = [f'{{"time":{n},"x":{{"y":{value}}}}}\n' for n, value in enumerate(values)]
    Path("in.jsonl").write_text("".join(lines))
    kept = [each["x.y"] for each in records(cli("run", "in.jsonl", "--keep", "x.y").out)]
    assert kept == [1, "1", 1.5, None, True, {"a": [1, "\n"]}]
    cli("run", "in.jsonl", "--keep", "x.y", "--out", "out.parquet")
    assert read("out.parquet")["x.y"].to_list() == ["1", "1", "1.5", None, "true", values[-1]]


TYPED = {
    "bytes": pl.Series([b"\xff", b"a"]),
    "bytes within": pl.Series([{"a": [b"\xff"]}, {"a": [b"a"]}]),
    "list": pl.Series([[1], [2, 3]]),
    "duration": pl.Series([timedelta(1), timedelta(2)]),
    "time of day": pl.Series([time(1), time(2)]),
    "decimal": pl.Series([Decimal("1.5"), Decimal("2.5")]),
    "category": pl.Series(["a", "b"], dtype=pl.Categorical),
    "date": pl.Series([date(2024, 1, 1), date(2024, 1, 2)]),
    "nan": pl.Series([float("nan"), 1.0]),
}


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@pytest.mark.parametrize("kind", TYPED)
def test_any_parquet_type_can_be_kept_and_rejected(cli, kind, form):
    write(pl.DataFrame({"time": [1, None], "x": TYPED[kind]}), "in.parquet")
    cli("run", "in.parquet", "--keep", "x", "--out", f"out.{form}", "--rejected", "bad.csv")
    assert read(f"out.{form}").columns[-1] == "x"
    assert read("bad.csv")["offset"].to_list() == [1]


@pytest.mark.parametrize(
    "option", [["--time", "x"], ["--key", "x"], ["--id", "x"], ["--where", "x=1"]]
)
def test_a_list_is_not_one_value(cli, option):
    write(pl.DataFrame({"time": [1, 2], "x": TYPED["list"]}), "in.parquet")
    assert '"x" holds List' in cli("run", "in.parquet", *option, status=2).err


def test_binary_labels_are_read_as_text(cli):
    write(pl.DataFrame({"time": [1, 2], "key": TYPED["bytes"]}), "in.parquet")
    run = cli("run", "in.parquet")
    assert [each["key"] for each in records(run.out)] == ["a"]
    assert "the key is not UTF-8" in run.err


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("in.json", b'[\n{"time":1},\n{"time":2}\n]\n', "one JSON array"),
        ("in.json", b'[{"time":1},{"time":2}]', "one JSON array"),
        ("in.csv", b"time;key\n1;a\n", "';' between its columns"),
        ("in.csv", b"time\tkey\n1\ta\n", "between its columns"),
        ("in.csv", "time,key\n1,a\n".encode("utf-16"), "UTF-16"),
        ("in.csv", b"date,time\n2024-01-31,09:30:00\n", "--time twice"),
        ("in.csv", b"time\n31 Jan 2024\n", "--time-format"),
    ],
)
def test_a_file_in_another_form_is_refused_with_the_cause(cli, name, text, cause):
    Path(name).write_bytes(text)
    assert cause in cli("run", name, status=2).err


def test_an_array_among_objects_is_one_bad_record(cli):
    Path("in.jsonl").write_text('[1]\n{"time":2}\n')
    assert [each["offset"] for each in records(cli("run", "in.jsonl").out)] == [1]
