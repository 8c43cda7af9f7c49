"""The recurrent model's tables.

A key's *context* is the GRU's hidden state, followed by the features of the key's last event. The
time head and the mark head read the law of the next event from it. All keys share the weights.
They see time relative to their profile's *scale*, so keys of very different rates look alike.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from stream_tpp.compiled.lanes import LANES, UNITS
from stream_tpp.compiled.tables import Array, Table, record
from stream_tpp.models.layers import GATES, PLANES, TRACE_ROWS

FEATURES = LANES
CONTEXT = UNITS + FEATURES
WINDOW = 32  # the most events that a gradient passes through
RING = 4096  # steps that are kept to learn from

# A mark's block: its embedding for each gate, its bias by component, and its weights.
MARK_RANK = 3
MARK_BIAS, MARK_WEIGHTS = GATES, GATES + 1
MARK_ROWS = MARK_WEIGHTS + MARK_RANK
TIME_HEAD = GATES  # among the shared blocks, after the GRU's
NO_MARK = 0  # elsewhere in a step, marks are counted from 1

SCALE = record(
    centre=np.float64,  # the mean and the variance of log gaps
    variance=np.float64,
    mean_gap=np.float64,
    gaps=np.float64,
)

# One event as the GRU's input, and the next as the heads' target.
STEP = record(
    inputs=(np.float32, CONTEXT),  # the hidden state before the event, and its features
    mark=np.int32,
    target=np.int32,
    standard_wait=np.float32,  # its logarithm, in the scale's standard deviations
    relative_wait=np.float32,  # over the mean gap
    weight=np.float32,  # 0 if there is nothing to learn, as at a tie
    next=np.int16,  # how many steps on in the ring the same key's next one is; 0 if there is none
    trained=np.bool_,
)

KEY = record(
    hidden=(np.float32, UNITS),
    averages=(np.float32, FEATURES),  # from which its features are made
    events=np.float32,
    gap=np.float32,  # before the event that is being learned; 0 at a tie
    scale=SCALE,  # kept for the day that the key gets a profile of its own
    last_step=np.int64,  # by number, from 1
    spacing=np.float32,  # between its steps, on average
    window=np.int32,  # steps in its latest
)

TRAINER = record(
    written=np.int64,  # steps
    emptied=np.int64,  # the ring holds no step up to this one
    cursor=np.int64,  # all steps before this one have been trained on
    spacing=np.float64,  # between a key's steps, on average
    unapplied=np.int64,  # steps whose gradient waits for Adam
    updates=np.int64,
    replay_credit=np.float64,  # steps
    marks=np.int64,
    rehearsing=np.bool_,
)

# Rows of the tape, on which a window's steps leave what the way back needs. The GRU's come first.
INPUTS, CONTEXTS, OUTPUTS, DELTAS = range(TRACE_ROWS, TRACE_ROWS + 4)
PREDICTING = WINDOW  # the tape's last step serves predictions


class RecurrentState(NamedTuple):
    head: Any  # its class chooses the time head
    trainer: Annotated[Array, Table(TRAINER, 1)]
    dice: Annotated[Array, Table(np.uint64, 1)]
    blocks: Annotated[Array, Table(np.float32, GATES + 1, CONTEXT + 1, PLANES, UNITS)]
    mark_blocks: Annotated[Array, Table(np.float32, "marks", MARK_ROWS, PLANES, UNITS)]
    scales: Annotated[Array, Table(SCALE, "profiles")]
    keys: Annotated[Array, Table(KEY, "keys")]
    last_steps: Annotated[Array, Table(STEP, "keys")]  # each still waits for its target
    ring: Annotated[Array, Table(STEP, RING)]
    # Working space.
    tape: Annotated[Array, Table(np.float32, DELTAS + 1, WINDOW + 1, CONTEXT, saved=False)]
    window: Annotated[Array, Table(np.int64, WINDOW, saved=False)]  # places in the ring
    mark_odds: Annotated[Array, Table(np.float64, "marks", LANES, saved=False)]
    by_mark: Annotated[Array, Table(np.float64, "marks", saved=False)]
    rollout_dice: Annotated[Array, Table(np.uint64, 1, saved=False)]
