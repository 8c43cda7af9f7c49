"""Kernels that were compiled into an image, which the worker cannot write to."""

import os
import subprocess
import sys

# Permissions do not stop root, so the refusal of a read-only file system is staged.
PROGRAM = """if True:
    import errno, os, sys
    def refuse(event, arguments):
        if event in ("open", "os.mkdir") and str(arguments[0]).startswith(sys.argv[1]):
            if event == "os.mkdir" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
                raise OSError(errno.EROFS, "Read-only file system")
    if sys.argv[1:]:
        sys.addaudithook(refuse)
    import numpy
    from stream_tpp.compiled.jit import compiled_note
    from stream_tpp.events.ticks import tick_of
    note = compiled_note("ticks")
    expected = note.exists()
    assert tick_of(numpy.array([6.0, 4, 10]), 0.0) == 2
    assert expected == bool(tick_of.stats.cache_hits)
    note.parent.mkdir(exist_ok=True)
    note.touch()
    print("loaded" if expected else "compiled")
"""


def test_they_are_loaded_on_the_same_processor_and_compiled_once_on_another(tmp_path):
    image = tmp_path / "image"
    places = {"NUMBA_CACHE_DIR": str(image), "HOME": str(tmp_path), "XDG_CACHE_HOME": ""}

    def start(*read_only, **variables):
        command = [sys.executable, "-c", PROGRAM, *read_only]
        return subprocess.check_output(command, env=os.environ | places | variables, text=True)

    assert start() == "compiled\n"
    built = sorted(image.rglob("*"))
    assert start(image) == "loaded\n"
    assert start(image, NUMBA_CPU_NAME="generic") == "compiled\n"
    assert start(image, NUMBA_CPU_NAME="generic") == "loaded\n"
    assert sorted(image.rglob("*")) == built
