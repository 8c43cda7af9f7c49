import subprocess
import sys
from pathlib import Path

import pytest

from tests.tables import records

HELP = """
import sys
from stream_tpp.cli.main import app
for command in [[], *([name] for name in app.commands)]:
    app([*command, "--help"], standalone_mode=False)
assert not {"numba", "river", "kafka"} & set(sys.modules)
"""


@pytest.fixture
def first(cli):
    """The first result of a run on a file whose fields name where a setting came from."""
    Path("in.csv").write_text("time,flag,variable,toml,two words\n1,F,V,T,W\n2,F,V,T,W\n")
    return lambda *arguments: records(cli("run", "in.csv", *arguments).out)[0]


def test_flags_come_before_variables_before_the_file(first, monkeypatch):
    Path("settings.toml").write_text('mark = "toml"\nkey = "toml"\n')
    assert first("--config", "settings.toml")["mark"] == "T"
    monkeypatch.setenv("STREAM_TPP_CONFIG", "settings.toml")
    monkeypatch.setenv("STREAM_TPP_MARK", "variable")
    assert (first()["mark"], first()["key"]) == ("V", "T")
    assert first("--mark", "flag")["mark"] == "F"


def test_lists_switches_and_numbers_mean_the_same_everywhere(first, monkeypatch):
    flagged = first("--mark", "flag", "--mark", "two words", "--intensities", "--since", "1.5")
    assert (flagged["time"], flagged["mark"], "intensity_F|W" in flagged) == (2, "F|W", True)
    Path("s.toml").write_text('mark = ["flag", "two words"]\nintensities = true\nsince = 1.5\n')
    assert first("--config", "s.toml") == flagged
    for name, value in {"MARK": "flag;two words", "INTENSITIES": "1", "SINCE": "1.5"}.items():
        monkeypatch.setenv(f"STREAM_TPP_{name}", value)
    assert first() == flagged
    monkeypatch.setenv("STREAM_TPP_INTENSITIES", "false")
    assert "intensity_F|W" not in first("--config", "s.toml")


def test_one_file_serves_several_commands(cli, first):
    Path("s.toml").write_text('key = "toml"\nspeed = 10\ngroup = "live"\nsave = "model.tpp"\n')
    first("--config", "s.toml")
    assert "next event of T" in cli("forecast", "model.tpp", "--config", "s.toml").out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('horizen = "1h"', 'unknown setting, "horizen". Did you mean "horizon"?'),
        ("seed = [1, 2]", '"seed" takes one value'),
        ("seed = 1.5", "--seed"),
        ('time_unit = "weeks"', "--time-unit"),
        ("seed =", "s.toml cannot be read"),
        ('[out]\nfile = "a.csv"', '"out" takes'),
    ],
)
def test_a_bad_file_is_an_error(cli, text, message):
    Path("s.toml").write_text(text)
    assert message in cli("run", "in.csv", "--config", "s.toml", status=2).err


def test_an_unknown_variable_only_warns_and_hides_its_value(cli, first, monkeypatch):
    monkeypatch.setenv("STREAM_TPP_SERVICE_HOST", "its value")
    warning = cli("run", "in.csv").err
    assert "not settings: STREAM_TPP_SERVICE_HOST" in warning
    assert "its value" not in warning


def test_help_loads_no_compiler():
    shown = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True)
    assert "--lateness DURATION" in shown.stdout
