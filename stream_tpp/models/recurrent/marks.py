"""The mark head: for each component of the time law, a softmax over the marks.

So the wait, given the mark, is a mixture with weights of that mark's own, while the wait for any
mark stays a mixture of eight. The history moves a mark's logits along a few smooth patterns over
the components: all alike, early against late, and middle against ends.
"""

import numpy as np

from stream_tpp.compiled.elementary import clipped, exp
from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.lanes import (
    LANES,
    Lanes,
    Units,
    load,
    multiply_add,
    splat,
    store,
    total,
)
from stream_tpp.compiled.tables import Array
from stream_tpp.models.layers import GRADIENT, VALUE, learn_row, row_of, zeros
from stream_tpp.models.recurrent.state import MARK_BIAS, MARK_RANK, MARK_WEIGHTS

PATTERNS = np.cos(np.pi * np.outer(np.arange(MARK_RANK), (np.arange(LANES) + 0.5) / LANES))


@kernel
def mark_odds(blocks: Array, plane: int, marks: int, hidden: Units, odds: Array) -> Lanes:
    """Write each mark's odds by component. Returns what turns them into probabilities."""
    summed = splat(1e-300)
    for mark in range(marks):
        logits = load(blocks[mark, MARK_BIAS, plane])
        for rank in range(MARK_RANK):
            amount = total(row_of(blocks[mark], MARK_WEIGHTS + rank, plane) * hidden)
            logits = multiply_add(amount, load(PATTERNS[rank]), logits)
        store(odds[mark], exp(clipped(logits, 40.0)))
        summed += load(odds[mark])
    return 1.0 / summed


@kernel
def marks_backward(
    blocks: Array, marks: int, hidden: Units, odds: Array, scale: Lanes, target: int, shares: Lanes
) -> Units:
    """The hidden state's gradient, given `mark_odds` and each component's share of the event."""
    to_hidden = zeros()
    for mark in range(marks):
        block = blocks[mark]
        delta = shares * (load(odds[mark]) * scale - (1.0 if mark == target else 0.0)) + 1e-20
        store(block[MARK_BIAS, GRADIENT], load(block[MARK_BIAS, GRADIENT]) + delta)
        for rank in range(MARK_RANK):
            amount = total(delta * load(PATTERNS[rank]))
            to_hidden = multiply_add(amount, row_of(block, MARK_WEIGHTS + rank, VALUE), to_hidden)
            learn_row(block, MARK_WEIGHTS + rank, amount * hidden)
    return to_hidden
