import fcntl
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from stream_tpp.engine.pipeline import Pipeline
from stream_tpp.events import ordering
from stream_tpp.transport import checkpoints, files, staging
from tests.tables import read, trades, unpacked, write

FORMATS = ["csv", "jsonl", "csv.gz", "parquet"]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """A checkpoint after every second batch, so that output runs ahead of it."""
    monkeypatch.setattr(files, "_BLOCK_BYTES", 4000)
    monkeypatch.setattr(ordering, "IN_MEMORY", 200)
    monkeypatch.setattr(staging, "_PART_ROWS", 100)

    def due(self):
        self.asked = getattr(self, "asked", 0) + 1
        return self.asked % 2 == 0

    monkeypatch.setattr(checkpoints.Checkpoints, "due", property(due))


def flawed(count=600):
    """With bad times, repeated ids, filtered rows, and a mark that appears late."""
    row = pl.int_range(pl.len())
    return trades(count).with_columns(
        time=pl.when(row % 50 == 7).then(pl.lit("never")).otherwise(pl.col("time").cast(pl.String)),
        mark=pl.when(row > 500, row % 3 == 0).then(pl.lit("halt")).otherwise("mark"),
        serial=pl.when(row % 20 == 0).then(0).otherwise(row),
        ok=row % 11,
    )


def command(folder, form, *more):
    Path(folder).mkdir(exist_ok=True)
    return [
        *("run", "in.csv", "--id", "serial", "--where", "ok!=3", "--keep", "ok", *more),
        *("--out", f"{folder}/out.{form}", "--rejected", f"{folder}/rejected.{form}"),
        *("--save", f"{folder}/model.tpp"),
    ]


def resumable(form, *more):
    return command("run", form, "--state", "run/state", *more)


def outcome(folder, form):
    paths = [f"{folder}/{name}.{form}" for name in ("out", "rejected")]
    if form == "parquet":
        return [(read(path).schema, read(path).rows()) for path in paths]
    return [unpacked(path).splitlines() for path in paths]


def assert_undisturbed(form):
    assert outcome("run", form) == outcome("calm", form)
    assert Path("run/model.tpp").read_bytes() == Path("calm/model.tpp").read_bytes()


def after_each(monkeypatch, owner, name, action):
    original = getattr(owner, name)

    def call(*arguments, **options):
        result = original(*arguments, **options)
        action()
        return result

    monkeypatch.setattr(owner, name, call)


@pytest.mark.parametrize(
    ("form", "shuffle", "more"),
    [(form, shuffle, []) for form in FORMATS for shuffle in (False, True)]
    + [("csv", False, ["--intensities"])],
)
def test_a_run_resumes_from_whatever_a_crash_leaves_on_disk(cli, monkeypatch, form, shuffle, more):
    write(flawed().sample(fraction=1, shuffle=shuffle, seed=1), "in.csv")
    cli(*command("calm", form, *more))
    assert read(f"calm/rejected.{form}").height > 20
    crashes = []

    def keep_the_disk():
        crashes.append(shutil.copytree("run", f"crash-{len(crashes)}"))

    with monkeypatch.context() as patch:
        for owner, name in ((os, "fsync"), (Path, "unlink"), (Pipeline, "feed")):
            after_each(patch, owner, name, keep_the_disk)
        cli(*resumable(form, *more))
    assert_undisturbed(form)

    resumed = 0
    for crash in crashes[:: -(len(crashes) // 6 | 1)]:
        shutil.rmtree("run")
        Path(crash).rename("run")
        resumed += "Resuming after" in cli(*resumable(form, *more)).err
        assert_undisturbed(form)
    assert resumed >= 3


KILLED_MIDWAY = """
import os, signal
from stream_tpp.cli.main import main
from stream_tpp.transport import checkpoints, files

files._BLOCK_BYTES = 4000
checkpoints.Checkpoints.due = True
save, saves = checkpoints.Checkpoints.save, []

def save_or_die(self, *arguments):
    saves.append(self)
    if len(saves) == 3:
        os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL)
    save(self, *arguments)

checkpoints.Checkpoints.save = save_or_die
main()
"""


@pytest.mark.parametrize("form", ["csv.gz", "parquet"])
def test_a_killed_process_is_resumed_and_leaves_nothing_behind(cli, form):
    write(flawed(), "in.csv")
    cli(*command("calm", form))
    killed = subprocess.run([sys.executable, "-c", KILLED_MIDWAY, *resumable(form)], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert "Resuming after" in cli(*resumable(form)).err
    assert_undisturbed(form)
    assert list(Path("run").rglob(".*")) == []


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("form", "more"), [*((form, []) for form in FORMATS), ("csv", ["--intensities"])]
)
def test_sigterm_after_every_batch(cli, monkeypatch, form, more, shuffle):
    write(flawed().sample(fraction=1, shuffle=shuffle, seed=1), "in.csv")
    cli(*command("calm", form, "--until", "900", *more))
    after_each(monkeypatch, Pipeline, "feed", lambda: signal.raise_signal(signal.SIGTERM))
    stops = 0
    while "The same command resumes" in cli(*resumable(form, "--until", "900", *more)).err:
        stops += 1
        assert stops < 30
    assert stops >= 4
    assert_undisturbed(form)


def test_sigterm_without_state_is_a_failure(cli, monkeypatch):
    write(trades(), "in.csv")
    after_each(monkeypatch, Pipeline, "feed", lambda: signal.raise_signal(signal.SIGTERM))
    assert "Stopped before the end" in cli("run", "in.csv", "--out", "out.csv", status=1).err
    assert 0 < read("out.csv").height < 600


@pytest.mark.parametrize("form", FORMATS)
def test_a_finished_run_does_nothing_again_but_takes_appended_rows(cli, form):
    write(flawed()[:333], "in.csv")
    cli(*resumable(form))
    before = outcome("run", form)
    assert "\n0 events in" in cli(*resumable(form)).err
    assert outcome("run", form) == before
    write(flawed(), "in.csv")
    cli(*resumable(form))
    cli(*command("calm", form))
    assert_undisturbed(form)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("buy", "bid", 1), "has changed since the checkpoint"),
        (lambda text: text[:-200], "has changed since the checkpoint"),
        (lambda text: text + "0.5,ACME,buy,9999,1\n", "gained events that are earlier"),
    ],
)
def test_a_changed_file_is_refused(cli, change, cause):
    source = Path(write(flawed(200), "in.csv"))
    cli(*resumable("csv"))
    before = outcome("run", "csv")
    source.write_text(change(source.read_text()))
    refusal = cli(*resumable("csv"), status=2).err
    assert cause in refusal
    assert "delete run/state" in refusal
    assert outcome("run", "csv") == before


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (["--seed", "1"], "learned with --seed 0, but this run has --seed 1"),
        (["--mark", "ok"], "learned with no --mark, but this run has --mark ok"),
        (["--decays", "2"], "learned with no --decays, but this run has --decays 2.0"),
        (["--since", "5"], "learned with no --since"),
        (["--horizon", "1s"], "--horizon is not as it was"),
        (["--keep", "serial"], "--keep is not as it was"),
        (["--load", "other.tpp"], "--load is not as it was"),
    ],
)
def test_a_changed_setting_is_refused(cli, setting, cause):
    write(flawed(100), "in.csv")
    cli(*resumable("csv"))
    shutil.copy("run/model.tpp", "other.tpp")
    assert cause in cli(*resumable("csv", *setting), status=2).err


def test_a_setting_may_be_spelled_another_way(cli):
    write(flawed(100), "in.csv")
    cli(*resumable("csv", "--resolution", "1s", "--decays", "2"))
    again = resumable("csv", "--resolution", "1000ms", "--decays", "2.0", "--time", "time")
    assert "Resuming after" in cli(*again).err


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_lost_output_is_refused(cli, form):
    write(flawed(100), "in.csv")
    cli(*resumable(form))
    Path(f"run/out.{form}").unlink()
    refusal = cli(*resumable(form), status=2).err
    assert f"run/out.{form} has lost rows since the checkpoint" in refusal
    assert not Path(f"run/out.{form}").exists()


def test_discarded_output_is_not_lost_output(cli):
    write(trades(100), "in.csv")
    cli("run", "in.csv", "--state", "state", "--out", "/dev/null")
    assert (
        "Resuming after 100" in cli("run", "in.csv", "--state", "state", "--out", "/dev/null").err
    )


def test_two_runs_cannot_share_a_folder(cli):
    write(trades(10), "in.csv")
    Path("state").mkdir()
    with Path("state/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Another run is using" in cli("run", "in.csv", "--state", "state", status=2).err
