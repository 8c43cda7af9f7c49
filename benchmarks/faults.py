"""The long fault trial: 20 kills, two freezes, joins and leaves, and a broker restart."""

import argparse
import os
import random
import tempfile
from pathlib import Path

from tests import ROOT
from tests.broker import Broker
from tests.faults import SCENARIOS, Trial
from tests.topics import CLIENTS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", choices=CLIENTS, action="append")
    parser.add_argument("--scenario", choices=SCENARIOS, action="append")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = str(ROOT)
    faults = ["kill"] * 20 + ["freeze", "join", "leave"] * 2 + ["restart_broker"]
    random.Random(arguments.seed).shuffle(faults)
    for client in arguments.client or CLIENTS:
        for scenario in arguments.scenario or SCENARIOS:
            with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
                trial = Trial(broker, Path(folder), client, scenario, arguments.seed)
                audit = trial.run(["join", *faults], preloaded=900_000)
                print(f"{client}, {scenario}, {len(faults) + 1} faults: {audit}", flush=True)


if __name__ == "__main__":
    main()
