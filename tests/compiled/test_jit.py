import os
import shutil
import subprocess
import sys

import numba
import pytest

from stream_tpp.compiled import jit
from tests import ROOT


@pytest.fixture
def install(tmp_path):
    unwanted = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "stream_tpp", tmp_path / "site/stream_tpp", ignore=unwanted)


def test_the_cache_follows_every_kernel_source_and_no_other(install, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(jit, "__file__", str(install / "compiled/jit.py"))

    def folder_after_editing(name):
        with (install / name).open("a") as file:
            file.write("\n")
        return jit.cache_folder.__wrapped__()

    first = jit.cache_folder.__wrapped__()
    assert folder_after_editing("errors.py") == first
    callees = ["laws/law.py", "compiled/tables.py", "events/ticks.py"]
    assert len({first, *map(folder_after_editing, callees)}) == 4


def test_other_users_of_numba_keep_their_cache_folder(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "theirs")
    jit.entry(lambda: 0)
    assert numba.config.CACHE_DIR == "theirs"


def test_a_user_with_no_name_and_no_home_gets_no_cache(tmp_path, monkeypatch):
    def nobody(uid):
        raise KeyError(uid)

    for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", nobody)
    monkeypatch.chdir(tmp_path)
    assert jit.cache_folder.__wrapped__() is None
    assert not list(tmp_path.iterdir())


def test_a_read_only_install_with_no_home_folder_works(install, tmp_path):
    """Only small entries are called: the large ones take long to compile, in the same way."""
    program = """if True:
        import numpy, stream_tpp
        from stream_tpp.compiled.jit import cache_folder
        from stream_tpp.events.ticks import tick_of
        score = stream_tpp.Hawkes().score_one({"time": 1.0})
        print(stream_tpp.__file__, cache_folder(), score, tick_of(numpy.array([6.0, 4, 10]), 0.0))
    """
    (tmp_path / "file").touch()  # not even root can make a folder below it
    environment = {"HOME": str(tmp_path / "file/home"), "PYTHONPATH": str(install.parent)}
    before = sorted(tmp_path.rglob("*"))
    for path in [install, *install.rglob("*")]:
        path.chmod(0o555)
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", program],
        env=environment | {"PATH": os.defpath},
        cwd=tmp_path,
        text=True,
    )
    assert printed.split() == [str(install / "__init__.py"), "None", "0.0", "2.0"]
    assert sorted(tmp_path.rglob("*")) == before
