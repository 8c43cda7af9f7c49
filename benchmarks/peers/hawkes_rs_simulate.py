"""Simulate with hawkes-rs: an .npz file of parameters, and the horizon. Prints time and count."""

import json
import sys
import time

import numpy as np
from hawkes import multivariate

true = np.load(sys.argv[1])
parameters = multivariate.Parameters(true["baseline"], true["adjacency"], 1.0)
started = time.process_time()
events = multivariate.simulate(parameters, float(sys.argv[2]), 0)
print(json.dumps({"seconds": time.process_time() - started, "events": sum(map(len, events))}))
