"""Truncated backpropagation through time, over a ring of recent steps of all keys.

A cursor trails the ring's newest step. Where it finds one that is untrained, it trains on that
key's steps from there on. So a lone key is learned 32 events at a time, and among a million keys
of three events each, none is left out.
"""

import numpy as np

from stream_tpp.compiled.dice import uniform
from stream_tpp.compiled.elementary import clipped
from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.lanes import UNITS, Units, if_less, load, load_units, store
from stream_tpp.compiled.tables import Array, Record
from stream_tpp.models.layers import (
    GATES,
    VALUE,
    Gates,
    Pace,
    adam,
    corrected_rate,
    dense,
    dense_backward,
    gru,
    gru_backward,
    learn_dense,
    learn_row,
    row_of,
    zeros,
)
from stream_tpp.models.recurrent.heads import FREE, head_backward
from stream_tpp.models.recurrent.marks import mark_odds, marks_backward
from stream_tpp.models.recurrent.state import (
    CONTEXT,
    NO_MARK,
    RING,
    TIME_HEAD,
    WINDOW,
    RecurrentState,
)

_UNIT_NUMBERS = np.arange(UNITS, dtype=np.float32)
_LARGEST_DELTA = 20.0


@kernel
def set_context(context: Array, hidden: Units, step: Record) -> None:
    store(context, hidden)
    store(context[UNITS:], load(step.inputs[UNITS:]))
    context[CONTEXT - 1] = 1.0


@kernel
def embedding(state: RecurrentState, mark: int, plane: int) -> Gates:
    block = state.mark_blocks[mark]
    return Gates(row_of(block, 0, plane), row_of(block, 1, plane), row_of(block, 2, plane))


@kernel
def record_step(state: RecurrentState, key: Record, step: Record) -> None:
    """Add a step that has its target to the ring, and do the training that is due."""
    trainer = state.trainer[0]
    number = trainer.written = trainer.written + 1
    distance = number - key.last_step
    if key.last_step > 0 and 0 < distance < RING:
        state.ring[key.last_step % RING].next = distance
        trainer.spacing += (distance - trainer.spacing) / min(number, 256)
    state.ring[number % RING] = step
    key.last_step = number
    # A young model cannot wait for whole windows.
    delay = min(int(WINDOW * max(trainer.spacing, 1.0) + 0.5), number // 8 + 4, RING - 1)
    k = state.knobs
    if not trainer.rehearsing:
        trainer.replay_credit += k[4] * min(1.0, k[5] / number)
    while True:
        if trainer.cursor <= number - delay + 1:
            start = trainer.cursor
            trainer.cursor += 1
            if start == 0 or state.ring[start % RING].trained:
                continue
        elif trainer.replay_credit >= WINDOW:
            start = number - int(uniform(state.dice) * min(number, RING))
        else:
            break
        replayed = state.ring[start % RING].trained or start >= trainer.cursor
        length = train_from(state, start, not replayed)
        trainer.replay_credit -= length if replayed else 0
        if trainer.unapplied >= min(k[6], delay):
            update_weights(state)


@kernel
def train_from(state: RecurrentState, start: int, fresh: bool) -> int:
    """Add the gradient of one key's steps, from this one on. Returns how many there were."""
    hidden, number, length = load_units(state.ring[start % RING].inputs), start, 0
    while length < WINDOW:
        step, work = state.ring[number % RING], state.workings[length]
        set_context(work.inputs, hidden, step)
        if step.mark != NO_MARK:
            added = embedding(state, step.mark - 1, VALUE)
            hidden = gru(state.blocks, VALUE, work.inputs, added, work.trace)
        set_context(work.context, hidden, step)
        store(work.delta, heads_backward(state, step, work) if step.weight > 0 else zeros())
        work.mark[0] = step.mark
        step.trained |= fresh
        length += 1
        if step.next == 0:
            break
        number += step.next

    delta = zeros()
    for position in range(length - 1, -1, -1):
        work = state.workings[position]
        if work.mark[0] != NO_MARK:
            delta = clipped(delta + load_units(work.delta), _LARGEST_DELTA)
            delta, to_gates = gru_backward(state.blocks, work.inputs, work.trace, delta)
            for gate in range(GATES):
                learn_row(state.mark_blocks[work.mark[0] - 1], gate, to_gates[gate])
    state.trainer[0].unapplied += length
    return length


@kernel
def heads_backward(state: RecurrentState, step: Record, work: Record) -> Units:
    """Both heads' gradient for one step's target. Returns that of the hidden state."""
    block, hidden, outputs = state.blocks[TIME_HEAD], load_units(work.context), work.delta
    marks, target = state.trainer[0].marks, step.target - 1
    scale = mark_odds(state.mark_blocks, VALUE, marks, hidden, state.mark_odds)
    store(outputs, dense(block, VALUE, work.context, 0, CONTEXT))
    shares = head_backward(state.head, outputs, step, load(state.mark_odds[target]) * scale)
    delta = load_units(outputs) * step.weight
    learn_row(block, CONTEXT - 1, delta)
    delta = if_less(load_units(_UNIT_NUMBERS), FREE, delta, 0.0)
    learn_dense(block, work.context, 0, CONTEXT - 1, delta)
    return dense_backward(block, delta, outputs) + marks_backward(
        state.mark_blocks, marks, hidden, state.mark_odds, scale, target, shares * step.weight
    )


@kernel
def update_weights(state: RecurrentState) -> None:
    trainer, k = state.trainer[0], state.knobs
    trainer.updates += 1
    trainer.unapplied = 0
    rate = max(k[0] / (1.0 + trainer.written / k[1]) ** 0.5, k[2])
    averaging = max(k[7] / (trainer.updates + k[7]), k[3])
    decay = k[8]
    if trainer.rehearsing:
        rate, averaging, decay = k[9], max(k[7] / (trainer.updates + k[7]), k[10]), k[11]
    pace = Pace(corrected_rate(rate, trainer.updates), decay, averaging)
    for block in range(len(state.blocks)):
        adam(state.blocks[block], pace)
    for mark in range(trainer.marks):
        adam(state.mark_blocks[mark], pace)
