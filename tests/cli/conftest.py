import sys

import pytest


@pytest.fixture
def piped(cli, monkeypatch, tmp_path):
    """Runs `run -` with a file as its standard input."""

    def run(name, *arguments, status=0):
        with (tmp_path / name).open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return cli("run", "-", *arguments, status=status)

    return run
