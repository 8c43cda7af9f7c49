"""Send the demo's simulated trades as a live feed: feed.py kafka://HOST:PORT/TOPIC [OPTIONS]."""

import os
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from stream_tpp.offline import market

if __name__ == "__main__":
    # They start now, so that a restarted feed carries on after what the workers have seen.
    delay = datetime.now(UTC) - market.OPENING
    file = Path(tempfile.gettempdir(), "trades.csv")
    market.simulated_trades(seed=0).with_columns(pl.col("time") + delay).write_csv(file)
    os.execv(sys.executable, [sys.executable, "-m", "stream_tpp", "send", file, *sys.argv[1:]])
