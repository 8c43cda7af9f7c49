import json
from pathlib import Path

import polars as pl
import pytest

from stream_tpp import Auto
from tests.tables import trades, write


@pytest.fixture
def model(cli):
    """The Python twin of model.tpp."""
    cli("run", write(trades(), "in.csv"), "--save", "model.tpp")
    twin = Auto()
    twin.learn_many(trades())
    return twin


@pytest.mark.parametrize("at", [None, 900])
def test_forecast_agrees_with_python(cli, model, at):
    options = ["--key", "ACME", "--horizon", "1min", *(["--at", at] if at else [])]
    report = json.loads(cli("forecast", "model.tpp", *options, "--json").out)
    forecast = model.forecast("ACME", at)
    assert report["at"] == (at or trades()["time"][-1])
    assert report["wait_q50"] == forecast.quantile(0.5)
    assert report["expected_count"] == forecast.expected_count(60)
    assert report["mark_probabilities"] == forecast.mark_probabilities
    assert f"{report['expected_count']:.2f} events" in cli("forecast", "model.tpp", *options).out


@pytest.mark.parametrize("key", [None, "BOLT"])
def test_inspect_agrees_with_python(cli, model, key):
    options = ["--key", key] if key else []
    assert json.loads(cli("inspect", "model.tpp", *options, "--json").out) == model.describe(key)
    assert "600 events, 3 keys, 2 marks" in cli("inspect", "model.tpp", *options).out


def test_views_say_which_keys_there_are(cli, model):
    assert "Choose one with --key" in cli("forecast", "model.tpp", status=2).err
    for command in ("forecast", "inspect"):
        assert "ACME" in cli(command, "model.tpp", "--key", "nobody", status=2).err


def test_export_copies_a_saved_model(cli, model):
    cli("export", "model.tpp", "copy.tpp")
    assert Path("copy.tpp").read_bytes() == Path("model.tpp").read_bytes()
    assert "Name the file" in cli("export", "model.tpp", status=2).err
    assert "from 0 to 0" in cli("export", "model.tpp", "b.tpp", "--partition", 1, status=2).err


@pytest.mark.parametrize("options", [["--until", "0"], []], ids=["no event", "one event"])
def test_a_model_that_has_seen_no_gap(cli, options):
    cli("run", write(trades(1), "in.csv"), "--save", "model.tpp", *options)
    assert f"{0 if options else 1} event" in cli("inspect", "model.tpp").out
    assert cli("forecast", "model.tpp", status=2).err


def test_labels_cannot_drive_the_terminal(cli):
    table = trades(50).with_columns(key=pl.lit("\x1b[2J"), mark=pl.lit("[red]\x1b[2J"))
    cli("run", write(table, "in.jsonl"), "--save", "model.tpp")
    for command in ("forecast", "inspect"):
        shown = cli(command, "model.tpp").out
        assert "[red]\\x1b[2J" in shown
        assert "\x1b" not in shown


def test_the_demo_finds_its_outage_and_leaves_no_files(cli):
    lines = cli("demo").out.splitlines()
    most_surprising = next(line for line in lines if line.startswith("  score"))
    assert "ACME" in most_surprising
    assert "came after 4" in most_surprising
    assert list(Path().iterdir()) == []
