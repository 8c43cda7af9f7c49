"""A wheel, and a git URL, each install outside the checkout and run the demo."""

import contextlib
import sys
import tempfile
from pathlib import Path

from benchmarks.bench import measured
from tests import ROOT

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        measured(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
        for name, source in (("wheel", *Path().glob("*.whl")), ("git", f"git+file://{ROOT}")):
            measured(sys.executable, "-m", "venv", name)
            measured(f"{name}/bin/pip", "install", source)
            demo = measured(f"{name}/bin/stream-tpp", "demo")
            assert "What comes next" in demo.out
            print(f"{name}: installed, and the demo ran in {demo.wall:.0f} s")
