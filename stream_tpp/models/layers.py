"""Neural layers of 32 units, in float32, each with a forward and a backward kernel.

A layer's weights are a *block*: rows of 32, each kept in five planes. Backward kernels add to the
gradient plane. An embedding is a block of one row for each label, read and learned with `row_of`
and `learn_row`.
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
_UPDATE, _RESET, _CANDIDATE = range(GATES)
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
def dense(block: Array, plane: int, inputs: Array, first: int, end: int) -> Units:
    """The sum of `inputs[i] * block[i]`, for i from `first` up to `end`."""
    outputs = zeros()
    for row in range(first, end):
        outputs = multiply_add(inputs[row], row_of(block, row, plane), outputs)
    return outputs


@kernel
def learn_dense(block: Array, inputs: Array, first: int, end: int, delta: Units) -> None:
    for row in range(first, end):
        store(block[row, GRADIENT], multiply_add(inputs[row], delta, row_of(block, row, GRADIENT)))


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
def gru(blocks: Array, plane: int, inputs: Array, added: Gates, trace: Array) -> Units:
    """The next hidden state. `inputs` are the last one and then the rest, as a block's rows are.

    `added` joins the gates' inputs, as an embedding does. `trace` gets four rows, for the way back.
    """
    width = blocks.shape[1]
    update = sigmoid(dense(blocks[_UPDATE], plane, inputs, 0, width) + added.update)
    reset = sigmoid(dense(blocks[_RESET], plane, inputs, 0, width) + added.reset)
    recalled = dense(blocks[_CANDIDATE], plane, inputs, 0, UNITS)
    fresh = dense(blocks[_CANDIDATE], plane, inputs, UNITS, width) + added.candidate
    candidate = tanh(multiply_add(reset, recalled, fresh))
    store(trace[0], update)
    store(trace[1], reset)
    store(trace[2], candidate)
    store(trace[3], recalled)
    hidden = load_units(inputs)
    return multiply_add(update, candidate - hidden, hidden)


@kernel
def gru_backward(blocks: Array, inputs: Array, trace: Array, delta: Units) -> tuple[Units, Gates]:
    """The gradients of the last hidden state and of `added`. It uses up the trace."""
    update, reset = load_units(trace[0]), load_units(trace[1])
    candidate, recalled = load_units(trace[2]), load_units(trace[3])
    to_candidate = delta * update * (1.0 - candidate * candidate)
    to_update = delta * (candidate - load_units(inputs)) * update * (1.0 - update)
    to_recalled = to_candidate * reset
    to_reset = to_recalled * recalled * (1.0 - reset)
    width = blocks.shape[1]
    learn_dense(blocks[_UPDATE], inputs, 0, width, to_update)
    learn_dense(blocks[_RESET], inputs, 0, width, to_reset)
    learn_dense(blocks[_CANDIDATE], inputs, 0, UNITS, to_recalled)
    learn_dense(blocks[_CANDIDATE], inputs, UNITS, width, to_candidate)
    for row in range(UNITS):
        through = row_of(blocks[_UPDATE], row, VALUE) * to_update
        through = multiply_add(row_of(blocks[_RESET], row, VALUE), to_reset, through)
        through = multiply_add(row_of(blocks[_CANDIDATE], row, VALUE), to_recalled, through)
        trace[0, row] = total(through)
    to_hidden = multiply_add(delta, 1.0 - update, load_units(trace[0]))
    return to_hidden, Gates(to_update, to_reset, to_candidate)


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
