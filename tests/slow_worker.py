"""The real worker, with small transactions and frequent snapshots, so that faults land in them.

If a file named `freeze` appears, one worker stops itself between its poll and its first send.
"""

import os
import signal
import time
from pathlib import Path

from stream_tpp.cli.main import main
from stream_tpp.transport.kafka import confluent_client, python_client, shift, task


def slowed(begin):
    def wrapper(producer):
        try:
            Path("freeze").rename(f"frozen-{os.getpid()}")
            os.kill(os.getpid(), signal.SIGSTOP)
        except FileNotFoundError:
            time.sleep(0.05)
        begin(producer)

    return wrapper


if __name__ == "__main__":
    shift._MOST_RECORDS = shift._POLL_RECORDS = 200
    task._LEAST_SNAPSHOT_INTERVAL = 1.5
    for adapter in (python_client, confluent_client):
        adapter.Producer.begin = slowed(adapter.Producer.begin)
    main()
