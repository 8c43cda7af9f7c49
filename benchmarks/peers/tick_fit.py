"""Fit tick's Hawkes learner to the stream in an .npz file. Prints its CPU time and adjacency."""

import json
import sys
import time

import numpy as np
from tick.hawkes import HawkesSumExpKern

stream = np.load(sys.argv[1])
times, marks = stream["time"], stream["mark"]
by_mark = [times[marks == mark] for mark in range(marks.max() + 1)]
started = time.process_time()
learner = HawkesSumExpKern([1.0], penalty="none", max_iter=2000, tol=1e-10)
learner.fit(by_mark)
seconds = time.process_time() - started
print(json.dumps({"seconds": seconds, "adjacency": learner.adjacency[:, :, 0].tolist()}))
