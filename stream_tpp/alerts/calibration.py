"""From the model's tail probability to a score that means what it says on this stream.

Models are too bold on real data. So three thresholds follow the tail probabilities that 1 in 10,
100 and 1,000 of the stream's own events fall below, and scores 1, 2 and 3 are pinned to them.
"""

import math

import numpy as np

from stream_tpp.compiled.elementary import log
from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.lanes import LANES, at_least, at_most, if_less, lane, load, store
from stream_tpp.compiled.tables import Record, record

_DECADES = 3
_SHARES = np.resize([0.1, 0.01, 0.001], LANES)
_LEAST_STEPS = np.resize([0.02, 0.04, 0.06], LANES)
# A stream with no surprises at all must not make the slightest one look grave.
_HIGHEST = np.sqrt(_SHARES)
_LOWEST = 1e-80

CALIBRATION = record(thresholds=(np.float64, LANES), seen=np.float64)


def start_calibration(calibration: Record) -> None:
    calibration["thresholds"] = _SHARES


@kernel
def score_of(calibration: Record, tail: float) -> float:
    surprise = max(-math.log(max(tail, _LOWEST)), 0.0)
    thresholds = -log(load(calibration.thresholds))
    below = 0.0
    for decade in range(_DECADES):
        threshold = max(lane(thresholds, decade), below + 0.5)
        if surprise < threshold:
            return decade + (surprise - below) / (threshold - below)
        below = threshold
    # Beyond the last threshold, go on at the average pace so far, but no faster than the model.
    return _DECADES + (surprise - below) * min(_DECADES / below, 1 / math.log(10))


@kernel
def learn_tail(calibration: Record, tail: float, weight: float) -> None:
    calibration.seen += weight
    thresholds, shares = load(calibration.thresholds), load(_SHARES)
    steps = weight * at_least(2.0 / (5.0 + calibration.seen * shares), load(_LEAST_STEPS))
    thresholds *= 1.0 + steps * if_less(tail, thresholds, shares - 1.0, shares)
    store(calibration.thresholds, at_least(at_most(thresholds, load(_HIGHEST)), _LOWEST))
