from pathlib import Path

import pytest

from tests.tables import trades, write


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.csv", "missing.csv cannot be read: No such file"),
        ("run in.txt", "does not tell its format"),
        ("run http://127.0.0.1/in.csv", "must look like kafka://"),
        ("run in.csv --key Key", "Its columns are time, key, mark.\n  Try: --key key"),
        ("run in.csv --out in.csv", "would be overwritten"),
        ("run in.csv --save ./in.csv", "would be overwritten"),
        ("run in.csv --out a.csv --rejected a.csv", "named twice"),
        ("run in.csv --out - --rejected -", "must differ"),
        ("run in.csv --out no/a.csv", "there is no folder"),
        ("run in.csv --out a.zip", "read but not written"),
        ("run in.csv --keep score", 'a field "score" of their own'),
        ("run in.csv --frozen", "Add --load"),
        ("run in.csv --load in.csv", "is not a saved model"),
        ("run in.csv --model oracle", "hawkes"),
        ("run in.csv --decays 0", "decays"),
        ("run in.csv --horizon soon", "horizon must be a duration"),
        ("run in.csv --max-keys 0", "max_keys must be"),
        ("run in.csv --time-format %Q", "%Q"),
        ("run in.csv --group trial", "--group is for Kafka"),
        ("run in.csv --http nowhere", "--http must be HOST:PORT"),
        ("run in.csv --state state --out -", "--state needs files"),
        ("run in.csv --state in.csv", "in.csv cannot be used"),
        ("run - --state state", "--state resumes a file"),
        ("run in.csv --colour", "No such option"),
        ("forecast missing.tpp", "missing.tpp cannot be read"),
    ],
)
def test_bad_usage(cli, arguments, message):
    before = Path(write(trades(20), "in.csv")).read_bytes()
    refusal = cli(*arguments.split(), status=2)
    assert message in refusal.err
    assert refusal.out == ""
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", b"", "is empty"),
        ("in.csv", b"time,key\n", "has no rows"),
        ("in.csv", b"X,INCIDENT_DATE\n1,2\n", "Try: --time INCIDENT_DATE"),
        ("in.csv", b"time\n03/04/2024\n", "Try: --time-format '%d/%m/%Y' or"),
        ("in.csv", b"\x1b[2Jwhen\n1\n", "\\x1b[2Jwhen"),
        ("in.jsonl", b"", "has no rows"),
        ("in.jsonl", b'{"a": {"ts": 1}}\n', 'no field "time". Its fields are a, a.ts'),
        ("in.jsonl", b"time,key\n1,a\n", "not one JSON object"),
        ("in.csv.gz", b"time\n1\n", "cannot be read"),
        ("in.csv.xz", b"time\n1\n", "cannot be read"),
        ("in.zip", b"time\n1\n", "cannot be read"),
        ("in.parquet", b"time\n1\n", "cannot be read"),
    ],
)
def test_unusable_input_leaves_old_output_alone(cli, name, content, message):
    Path(name).write_bytes(content)
    Path("out.csv").write_text("precious")
    assert message in cli("run", name, "--out", "out.csv", status=2).err
    assert Path("out.csv").read_text() == "precious"


@pytest.mark.parametrize("count", [3, 300])
def test_a_stream_without_events_is_unusable(piped, count):
    name = write(trades(count).rename({"time": "timestamp"}), "in.jsonl")
    assert "Try: --time timestamp" in piped(name, status=2).err


def test_a_loaded_model_refuses_what_does_not_fit_it(cli):
    cli("run", write(trades(50), "in.csv"), "--save", "model.tpp", "--resolution", "1s")
    load = ["--load", "model.tpp"]
    assert "learned with seed=0" in cli("run", "in.csv", *load, "--seed", "3", status=2).err
    keyless = write(trades(50).drop("key"), "keyless.csv")
    assert "Name it with --key" in cli("run", keyless, *load, status=2).err
    Path("dates.csv").write_text("time,key,mark\n2024-01-01,ACME,buy\n")
    assert "--time-origin" in cli("run", "dates.csv", *load, status=2).err
    cli("run", "in.csv", *load, "--resolution", "1000ms")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_status_1(cli):
    Path("out.csv").symlink_to("/dev/full")
    failure = cli("run", write(trades(20), "in.csv"), "--out", "out.csv", status=1)
    assert "No space left" in failure.err


def test_a_run_on_standard_input_destroys_no_file(piped):
    before = Path(write(trades(20), "in.jsonl")).read_bytes()
    assert "is the standard input" in piped("in.jsonl", "--out", "in.jsonl", status=2).err
    Path("old.csv").write_text("kept")
    piped("in.jsonl", "--time", "nope", "--out", "old.csv", status=2)
    assert (Path("in.jsonl").read_bytes(), Path("old.csv").read_text()) == (before, "kept")


def test_a_check_reads_the_start_of_standard_input(piped):
    write(trades(20), "in.jsonl")
    assert "sound" in piped("in.jsonl", "--check").err
    assert '"nope"' in piped("in.jsonl", "--check", "--time", "nope", status=2).err


def test_a_file_of_which_no_row_can_be_used_saves_nothing(cli):
    Path("in.csv").write_bytes("time,key\n1,café\n2,café\n".encode("cp1252"))
    assert "No record of in.csv" in cli("run", "in.csv", "--save", "model.tpp", status=2).err
    assert not Path("model.tpp").exists()
