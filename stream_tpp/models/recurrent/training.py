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
    learn_gru,
    learn_row,
    row_of,
    zeros,
)
from stream_tpp.models.recurrent.heads import FREE, head_backward
from stream_tpp.models.recurrent.marks import mark_odds, marks_backward
from stream_tpp.models.recurrent.state import (
    CONTEXT,
    CONTEXTS,
    DELTAS,
    INPUTS,
    OUTPUTS,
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
        due = trainer.cursor <= number - delay + 1
        if due:
            start = trainer.cursor
            trainer.cursor += 1
            if start == 0 or state.ring[start % RING].trained:
                continue
        elif trainer.replay_credit >= WINDOW:
            start = number - int(uniform(state.dice) * min(number, RING))
        else:
            break
        length = add_gradient(state, start)
        if due:
            for position in range(length):
                state.ring[state.window[position]].trained = True
        else:
            trainer.replay_credit -= length
        trainer.unapplied += length
        if trainer.unapplied >= min(k[13] if trainer.rehearsing else k[6], number // 32 + 4):
            update_weights(state)


@kernel
def add_gradient(state: RecurrentState, start: int) -> int:
    """That of one key's steps from this one on. Returns how many, and lists them in `window`."""
    tape, length = state.tape, run_forward(state, start)
    for position in range(length):
        heads_backward(state, position)
    learn_dense(state.blocks[TIME_HEAD], 0, CONTEXT, tape[CONTEXTS], tape[OUTPUTS][:length])
    first = int(state.ring[state.window[0]].mark == NO_MARK)  # the start of a key has no input
    delta = zeros()
    for position in range(length - 1, first - 1, -1):
        delta = clipped(delta + load_units(tape[DELTAS, position]), _LARGEST_DELTA)
        delta, to_gates = gru_backward(state.blocks, tape[INPUTS, position], tape, position, delta)
        block = state.mark_blocks[state.ring[state.window[position]].mark - 1]
        for gate in range(GATES):
            learn_row(block, gate, to_gates[gate])
    learn_gru(state.blocks, tape[INPUTS], tape, first, length)
    return length


@kernel
def run_forward(state: RecurrentState, number: int) -> int:
    tape, hidden = state.tape, load_units(state.ring[number % RING].inputs)
    for position in range(WINDOW):
        state.window[position] = number % RING
        step = state.ring[number % RING]
        set_context(tape[INPUTS, position], hidden, step)
        if step.mark != NO_MARK:
            added = embedding(state, step.mark - 1, VALUE)
            hidden = gru(state.blocks, VALUE, tape[INPUTS, position], added, tape, position)
        set_context(tape[CONTEXTS, position], hidden, step)
        if step.next == 0:
            return position + 1
        number += step.next
    return WINDOW


@kernel
def heads_backward(state: RecurrentState, position: int) -> None:
    """Both heads' gradients for one step's target: of their outputs, and of the hidden state."""
    step, block = state.ring[state.window[position]], state.blocks[TIME_HEAD]
    context, outputs = state.tape[CONTEXTS, position], state.tape[OUTPUTS, position]
    delta = to_hidden = zeros()
    if step.weight > 0:
        hidden, marks, target = load_units(context), state.trainer[0].marks, step.target - 1
        scale = mark_odds(state.mark_blocks, VALUE, marks, hidden, state.mark_odds)
        store(outputs, dense(block, VALUE, context))
        shares = head_backward(state.head, outputs, step, load(state.mark_odds[target]) * scale)
        delta = load_units(outputs) * step.weight
        learn_row(block, CONTEXT, delta)
        delta = if_less(load_units(_UNIT_NUMBERS), FREE, delta, 0.0)
        to_hidden = dense_backward(block, delta, outputs) + marks_backward(
            state.mark_blocks, marks, hidden, state.mark_odds, scale, target, shares * step.weight
        )
    store(outputs, delta)
    store(state.tape[DELTAS, position], to_hidden)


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
        adam(state.blocks[block][:CONTEXT], pace)
        adam(state.blocks[block][CONTEXT:], Pace(pace.rate, decay * k[14], averaging))
    for mark in range(trainer.marks):
        adam(state.mark_blocks[mark], Pace(pace.rate * k[15], decay * k[14], averaging))
