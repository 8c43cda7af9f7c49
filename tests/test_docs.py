import re

import pytest

from stream_tpp.cli.main import app
from tests import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOREIGN_FLAGS = {"--port", "--help", "--build"}  # of scripts/kafka, click and docker


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_flags_and_links_exist(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, {})
    flags = {
        flag for command in app.commands.values() for each in command.params for flag in each.opts
    }
    if page.name not in ("deployment.md", "figures.md"):
        assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text)) <= flags | FOREIGN_FLAGS
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target
