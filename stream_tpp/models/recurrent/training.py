"""Truncated backpropagation through time, over a ring of recent steps of all keys.

A cursor trails the ring's newest step. Where it finds one that is untrained, it trains on that
key's steps from there on. So a lone key is learned 32 events at a time, and among a million keys
of three events each, none is left out. While data is scarce, random steps are replayed as well.

Where keys take turns, a step could give its own gap away, and the network would learn to read that
instead of forecasting. So windows are cut by count, not by what has arrived in time. And the GRU
learns the slower the longer keys are away, or the age of a hidden state would show in it.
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
    NO_MARK,
    OUTPUTS,
    RING,
    TIME_HEAD,
    WINDOW,
    RecurrentState,
)

_UNIT_NUMBERS = np.arange(UNITS, dtype=np.float32)
_LARGEST_DELTA = 20.0
_STREAMING = Pace(rate=0.006, decay=0.03, averaging=0.02)
_REHEARSING = Pace(rate=0.003, decay=0.05, averaging=0.001)
_RATE_AGE, _LEAST_RATE = 20_000, 0.002  # the streaming rate falls with the root of the steps
_SAFE_SPACING, _LONGEST_ABSENCE = 64, 100_000  # steps
_BATCH, _REHEARSAL_BATCH = 64, 32  # steps between updates
_MOST_REPLAYS, _REPLAY_AGE = 2.0, 10_000  # at this age, one old step is replayed for each new one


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
    # A young model cannot wait for whole windows.
    patience = max(min(number // 8 + 4, 2 * WINDOW), number // 32)
    delay = min(int(2 * WINDOW * max(trainer.spacing, 1.0)), patience, RING - 1)
    link_step(state, key, number, delay)
    state.ring[number % RING] = step
    batch = min(number // 32 + 4, _REHEARSAL_BATCH if trainer.rehearsing else _BATCH)
    if not trainer.rehearsing:
        trainer.replay_credit += min(_MOST_REPLAYS, _REPLAY_AGE / number)
    while True:
        start, due = trainer.cursor, trainer.cursor <= number - delay + 1
        if due:
            trainer.cursor += 1
            if start == 0 or state.ring[start % RING].trained:
                continue
        elif trainer.replay_credit >= WINDOW:
            start = number - int(uniform(state.dice) * min(number - trainer.emptied, RING))
        else:
            break
        length = add_gradient(state, start)
        if due:
            for position in range(length):
                state.ring[state.window[position]].trained = True
        else:
            trainer.replay_credit -= length
        trainer.unapplied += length
        if trainer.unapplied >= batch:
            update_weights(state)


@kernel
def link_step(state: RecurrentState, key: Record, number: int, delay: int) -> None:
    """Add a step to its key's window, unless that is as long as can be expected to fill in time."""
    trainer, distance = state.trainer[0], number - key.last_step
    linked = key.last_step > 0 and distance < RING
    has_room = key.window < WINDOW and 2 * (key.window + 1) * key.spacing <= delay
    if linked and has_room:
        state.ring[key.last_step % RING].next = distance
    key.window = key.window + 1 if linked and has_room else 1
    if key.last_step > 0:
        key.spacing += (distance - key.spacing) / 8
        trainer.spacing += (min(distance, _LONGEST_ABSENCE) - trainer.spacing) / min(number, 1024)
    else:
        key.spacing = trainer.spacing
    key.last_step = number


@kernel
def add_gradient(state: RecurrentState, start: int) -> int:
    """That of one key's steps from this one on. Returns how many, and lists them in `window`."""
    tape, length = state.tape, run_forward(state, start)
    for position in range(length):
        heads_backward(state, position)
    learn_dense(state.blocks[TIME_HEAD], 0, CONTEXT, tape[CONTEXTS], tape[OUTPUTS][:length])
    if uniform(state.dice) > max(4 * steadiness(state.trainer[0]), 0.25):
        return length  # a GRU that hardly moves can do with a sample of the windows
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
def steadiness(trainer: Record) -> float:
    """The share of the learning rate that the GRU may use."""
    return float(min(1.0, _SAFE_SPACING / max(trainer.spacing, 1.0)))


@kernel
def update_weights(state: RecurrentState) -> None:
    trainer = state.trainer[0]
    trainer.updates += 1
    trainer.unapplied = 0
    rate, decay, averaging = _REHEARSING if trainer.rehearsing else _STREAMING
    if not trainer.rehearsing:
        rate = max(rate / (1.0 + trainer.written / _RATE_AGE) ** 0.5, _LEAST_RATE)
    rate, averaging = (
        corrected_rate(rate, trainer.updates),
        max(3 / (trainer.updates + 3), averaging),
    )
    steady = rate * steadiness(trainer)
    for block in range(len(state.blocks)):
        own = rate if block == TIME_HEAD else steady
        adam(state.blocks[block][:CONTEXT], Pace(own, decay, averaging))
        adam(state.blocks[block][CONTEXT:], Pace(own, 0.0, averaging))
    for mark in range(trainer.marks):  # these have further to go than the GRU's weights
        adam(state.mark_blocks[mark][:GATES], Pace(2.0 * steady, 0.0, averaging))
        adam(state.mark_blocks[mark][GATES:], Pace(2.0 * rate, 0.0, averaging))
