"""What the benchmarks share: the reference data, the peers' environment, and CPU timing."""

import contextlib
import importlib
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tests import ROOT, SHARED
from tests.broker import Broker

PEERS = Path(__file__).parent / "peers"
COMMAND = [sys.executable, "-m", "stream_tpp"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

# File and reading options, by the name that the figures use.
REAL = {
    "highfrequency": ("trades-highfrequency/*.csv", "--time DT --mark SYMBOL"),
    "coinbase": ("trades-questdb/btc_trades.csv", "--time timestamp --mark side"),
    "nasdaq": ("trades-questdb/nasdaq*.csv", "--time timestamp"),
    "lobster": ("trades-lobster-amzn/*.csv", "--time Time --mark Type --mark Direction"),
    "bitstamp": ("trades-bitstamp-2015/*.xz", "--time timestamp --mark action --mark direction"),
    "japan": ("quake-japan-usgs/*.csv", "--time time"),
    "toronto": ("water-toronto/*.csv", "--time BREAK_DATE"),
}


def shared(path):
    if not SHARED.is_dir():
        sys.exit("This benchmark needs the reference data in ../shared.")
    return sorted(SHARED.glob(path))[0]


def real(name):
    """The arguments with which a command reads one of the real streams."""
    pattern, options = REAL[name]
    return [shared(f"data/{pattern}"), *options.split()]


def yardstick(name):
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(shared("yardsticks")))
    return importlib.import_module(name)


def peer(script):
    """The command for a script in peers/, whose environment is made on first use."""
    environment = ROOT / ".venv-peers"
    requirements = (PEERS / "requirements.txt").read_text()
    stamp = environment / "requirements.txt"
    if not stamp.exists() or stamp.read_text() != requirements:
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        install = [environment / "bin/pip", "install", "--quiet", "-r", PEERS / "requirements.txt"]
        subprocess.run(install, check=True)
        stamp.write_text(requirements)
    return [environment / "bin/python", PEERS / script]


@dataclass
class Usage:
    cpu: float  # seconds, of all threads, start-up included
    wall: float
    peak: float  # MiB
    out: str
    err: str


def measured(*command):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=out, stderr=err, env=os.environ | ONE_THREAD
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - started, status
        out.seek(0), err.seek(0)
        if status:
            sys.exit(err.read())
        cpu = usage.ru_utime + usage.ru_stime
        return Usage(cpu, wall, usage.ru_maxrss / 1024, out.read(), err.read())


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def results_of(*arguments):
    """Of `stream-tpp run`."""
    with tempfile.TemporaryDirectory() as folder:
        measured(*COMMAND, "run", *arguments, "--out", f"{folder}/results.parquet")
        return pl.read_parquet(f"{folder}/results.parquet")


def second_half(column):
    return column[len(column) // 2 :]


@contextlib.contextmanager
def broker():
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as running:
        yield running
