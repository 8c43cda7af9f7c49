"""Neural layers of 32 units, in float32, each with a forward and a backward kernel.

A layer's weights are a *block*: rows of 32, each kept in five planes. Backward kernels add to the
gradient plane. An embedding is a block of one row for each label, read and learned with `row_of`
and `learn_row`. A dense layer has a row for each of an even number of inputs, and then its bias.

Weights' gradients are summed over a whole sequence at once, which keeps them in registers.
"""

from typing import NamedTuple

import numpy as np

from stream_tpp.compiled.elementary import clipped
from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.lanes import UNITS, Units, load_units, multiply_add, sqrt, store, total
from stream_tpp.compiled.tables import Array

# `AVERAGE` follows `VALUE`, with less noise. It is the one to predict with.
VALUE, GRADIENT, MOMENT, SQUARE, AVERAGE = range(5)
PLANES = 5
GATES = 3
TRACE_ROWS = 4
_UPDATE, _RESET, _CANDIDATE, _RECALLED = range(TRACE_ROWS)
_ZEROS = np.zeros(UNITS, np.float32)
_MOMENT_STEP, _SQUARE_STEP = 0.1, 0.005
_TINY = 1e-20  # keeps idle weights' moments clear of denormal numbers


@kernel
def zeros() -> Units:
    return load_units(_ZEROS)


@kernel
def row_of(block: Array, row: int, plane: int) -> Units:
    return load_units(block[row, plane])


@kernel
def learn_row(block: Array, row: int, delta: Units) -> None:
    store(block[row, GRADIENT], load_units(block[row, GRADIENT]) + delta)


@kernel
def tanh(x: Units) -> Units:
    """Lambert's continued fraction, to 1e-4."""
    x = clipped(x, 4.9)
    square = x * x
    above = multiply_add(multiply_add(square + 378.0, square, 17325.0), square, 135135.0)
    below = multiply_add(multiply_add(square, 28.0, 3150.0), square, 62370.0)
    return x * above / multiply_add(below, square, 135135.0)


@kernel
def sigmoid(x: Units) -> Units:
    return multiply_add(tanh(0.5 * x), 0.5, 0.5)


@kernel
def dense(block: Array, plane: int, inputs: Array) -> Units:
    even, odd = row_of(block, len(block) - 1, plane), zeros()  # two sums do not wait for each other
    for pair in range(len(block) // 2):
        even = multiply_add(inputs[2 * pair], row_of(block, 2 * pair, plane), even)
        odd = multiply_add(inputs[2 * pair + 1], row_of(block, 2 * pair + 1, plane), odd)
    return even + odd


@kernel
def learn_dense(block: Array, first: int, end: int, inputs: Array, deltas: Array) -> None:
    """For rows `first` up to `end`, given the inputs and output gradients of many steps."""
    for pair in range(first // 2, end // 2):
        even, odd = row_of(block, 2 * pair, GRADIENT), row_of(block, 2 * pair + 1, GRADIENT)
        for step in range(len(deltas)):
            delta = load_units(deltas[step])
            even = multiply_add(inputs[step, 2 * pair], delta, even)
            odd = multiply_add(inputs[step, 2 * pair + 1], delta, odd)
        store(block[2 * pair, GRADIENT], even)
        store(block[2 * pair + 1, GRADIENT], odd)


@kernel
def dense_backward(block: Array, delta: Units, spare: Array) -> Units:
    """The gradient of the first 32 inputs. `spare` is a row of working space."""
    for row in range(UNITS):
        spare[row] = total(row_of(block, row, VALUE) * delta)
    return load_units(spare)


class Gates(NamedTuple):
    """A value for each of a GRU's gates."""

    update: Units
    reset: Units
    candidate: Units


@kernel
def gru(blocks: Array, plane: int, inputs: Array, added: Gates, trace: Array, step: int) -> Units:
    """The next hidden state. `blocks` are three dense layers over the last one and other inputs.

    `added` joins the gates' inputs, as an embedding does. `trace` is by [`TRACE_ROWS`, step].
    """
    bias = blocks.shape[1] - 1
    update = added.update + row_of(blocks[_UPDATE], bias, plane)
    reset = added.reset + row_of(blocks[_RESET], bias, plane)
    update, reset, recalled = _gate_sums(
        blocks, plane, inputs, 0, UNITS, Gates(update, reset, zeros())
    )
    fresh = added.candidate + row_of(blocks[_CANDIDATE], bias, plane)
    update, reset, fresh = _gate_sums(
        blocks, plane, inputs, UNITS, bias, Gates(update, reset, fresh)
    )
    update, reset = sigmoid(update), sigmoid(reset)
    candidate = tanh(multiply_add(reset, recalled, fresh))
    store(trace[_UPDATE, step], update)
    store(trace[_RESET, step], reset)
    store(trace[_CANDIDATE, step], candidate)
    store(trace[_RECALLED, step], recalled)
    hidden = load_units(inputs)
    return multiply_add(update, candidate - hidden, hidden)


@kernel
def _gate_sums(
    blocks: Array, plane: int, inputs: Array, first: int, end: int, sums: Gates
) -> Gates:
    update, reset, candidate = sums
    for row in range(first, end):
        update = multiply_add(inputs[row], row_of(blocks[_UPDATE], row, plane), update)
        reset = multiply_add(inputs[row], row_of(blocks[_RESET], row, plane), reset)
        candidate = multiply_add(inputs[row], row_of(blocks[_CANDIDATE], row, plane), candidate)
    return Gates(update, reset, candidate)


@kernel
def gru_backward(
    blocks: Array, inputs: Array, trace: Array, step: int, delta: Units
) -> tuple[Units, Gates]:
    """The gradients of the last hidden state and of `added`. The trace is left for `learn_gru`."""
    update, reset = load_units(trace[_UPDATE, step]), load_units(trace[_RESET, step])
    candidate = load_units(trace[_CANDIDATE, step])
    to_candidate = delta * update * (1.0 - candidate * candidate)
    to_update = delta * (candidate - load_units(inputs)) * update * (1.0 - update)
    to_recalled = to_candidate * reset
    to_reset = to_recalled * load_units(trace[_RECALLED, step]) * (1.0 - reset)
    spare = trace[_RECALLED, step]
    for row in range(UNITS):
        through = row_of(blocks[_UPDATE], row, VALUE) * to_update
        through = multiply_add(row_of(blocks[_RESET], row, VALUE), to_reset, through)
        through = multiply_add(row_of(blocks[_CANDIDATE], row, VALUE), to_recalled, through)
        spare[row] = total(through)
    to_hidden = multiply_add(delta, 1.0 - update, load_units(spare))
    to_gates = Gates(to_update, to_reset, to_candidate)
    for gate in range(GATES):
        store(trace[gate, step], to_gates[gate])
        learn_row(blocks[gate], blocks.shape[1] - 1, to_gates[gate])
    store(spare, to_recalled)
    return to_hidden, to_gates


@kernel
def learn_gru(blocks: Array, inputs: Array, trace: Array, first: int, end: int) -> None:
    """The weights' gradient, once `gru_backward` has been through these steps."""
    for gate in range(GATES):
        recurrent = trace[_RECALLED if gate == _CANDIDATE else gate]
        learn_dense(blocks[gate], 0, UNITS, inputs[first:end], recurrent[first:end])
        learn_dense(blocks[gate], UNITS, blocks.shape[1], inputs[first:end], trace[gate][first:end])


class Pace(NamedTuple):
    rate: float
    decay: float  # of the weights, in proportion to the rate
    averaging: float  # how far the average moves towards the new weights


@kernel
def corrected_rate(rate: float, steps: int) -> float:
    """Adam's moments start at zero, and at first are too small."""
    count = float(min(steps, 5000))
    return float(
        rate * (1 - (1 - _SQUARE_STEP) ** count) ** 0.5 / (1 - (1 - _MOMENT_STEP) ** count)
    )


@kernel
def adam(block: Array, pace: Pace) -> None:
    """One step of AdamW down the gradient, which is then cleared."""
    kept = 1.0 - pace.rate * pace.decay
    for row in range(len(block)):
        gradient = row_of(block, row, GRADIENT)
        moment, square = row_of(block, row, MOMENT), row_of(block, row, SQUARE)
        moment = multiply_add(gradient - moment, _MOMENT_STEP, moment + _TINY)
        square = multiply_add(multiply_add(gradient, gradient, 1e-4 - square), _SQUARE_STEP, square)
        value = multiply_add(moment / sqrt(square), -pace.rate, row_of(block, row, VALUE) * kept)
        average = row_of(block, row, AVERAGE)
        store(block[row, VALUE], value)
        store(block[row, GRADIENT], zeros())
        store(block[row, MOMENT], moment)
        store(block[row, SQUARE], square)
        store(block[row, AVERAGE], multiply_add(value - average, pace.averaging, average))
