"""Each layer's forward kernel against its twin, and its backward one by finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_tpp.compiled.jit import entry
from stream_tpp.compiled.lanes import load_units, store
from stream_tpp.compiled.tables import Sizes
from stream_tpp.models import layers
from stream_tpp.models.layers import AVERAGE, GRADIENT, PLANES, VALUE, Gates, Pace
from stream_tpp.models.recurrent.model import RecurrentModel
from stream_tpp.models.recurrent.training import add_gradient
from tests import naive_network as naive


def drawn(seed, *shape, scale=0.3):
    return np.random.default_rng(seed).normal(0, scale, shape).astype(np.float32)


def block_of(weights):
    block = np.zeros((*weights.shape[:-1], PLANES, 32), np.float32)
    block[..., VALUE, :] = weights
    return block


def assert_gradient(found, loss, values, count=60):
    """At random places, and at those where it is steepest."""
    values, found = values.astype(float), found.ravel()
    places = [
        *np.random.default_rng(0).integers(values.size, size=count),
        *np.argsort(abs(found))[-9:],
    ]
    steps = (1e-5 * (np.arange(values.size) == place).reshape(values.shape) for place in places)
    slopes = [(loss(values + step) - loss(values - step)) / 2e-5 for step in steps]
    assert np.abs(slopes).max() > 0.01
    assert_allclose(found[places], slopes, rtol=2e-3, atol=5e-4)


@entry
def through_dense(block, inputs, deltas, out):
    store(out[0], layers.dense(block, VALUE, inputs[0]))
    store(out[1], layers.dense_backward(block, load_units(deltas[0]), out[1]))
    layers.learn_dense(block, 0, inputs.shape[1], inputs, deltas)
    for step in range(len(deltas)):
        layers.learn_row(block, len(block) - 1, load_units(deltas[step]))


def test_dense():
    weights, inputs, deltas = drawn(0, 41, 32), drawn(1, 3, 40), drawn(2, 3, 32)
    block, out = block_of(weights), np.zeros((2, 32), np.float32)
    through_dense(block, inputs, deltas, out)
    assert_allclose(out[0], naive.dense(weights, inputs[0]), atol=1e-6)
    assert_gradient(block[:, GRADIENT], lambda w: (naive.dense(w, inputs) * deltas).sum(), weights)
    rest = inputs[0, 32:]
    assert_gradient(
        out[1], lambda x: naive.dense(weights, np.append(x, rest)) @ deltas[0], inputs[0, :32]
    )


@entry
def through_gru(blocks, inputs, added, delta, trace, out):
    gates = Gates(load_units(added[0]), load_units(added[1]), load_units(added[2]))
    store(out[0], layers.gru(blocks, VALUE, inputs[0], gates, trace, 0))
    to_hidden, to_gates = layers.gru_backward(blocks, inputs[0], trace, 0, load_units(delta))
    layers.learn_gru(blocks, inputs, trace, 0, 1)
    store(out[1], to_hidden)
    for gate in range(3):
        store(out[2 + gate], to_gates[gate])


def test_gru_and_its_embedding():
    weights, inputs, added, delta = (
        drawn(0, 3, 41, 32),
        drawn(1, 1, 40),
        drawn(2, 3, 32),
        drawn(3, 32),
    )
    blocks, out = block_of(weights), np.zeros((5, 32), np.float32)
    through_gru(blocks, inputs, added, delta, np.zeros((4, 1, 32), np.float32), out)
    hidden, rest = inputs[0, :32], inputs[0, 32:]
    assert_allclose(out[0], naive.gru(weights, hidden, rest, added), atol=1e-5)
    assert_gradient(out[1], lambda h: naive.gru(weights, h, rest, added) @ delta, hidden)
    assert_gradient(out[2:], lambda a: naive.gru(weights, hidden, rest, a) @ delta, added)
    assert_gradient(
        blocks[:, :, GRADIENT], lambda w: naive.gru(w, hidden, rest, added) @ delta, weights
    )


@entry
def through_adam(block, gradients, rate, decay):
    for count in range(len(gradients)):
        for row in range(len(block)):
            store(block[row, GRADIENT], load_units(gradients[count, row]))
        layers.adam(block, Pace(layers.corrected_rate(rate, count + 1), decay, 0.5))


def test_adam():
    weights, gradients = drawn(0, 2, 32), drawn(1, 20, 2, 32)
    block = block_of(weights)
    through_adam(block, gradients, 0.01, 0.0)
    assert_allclose(block[:, VALUE], naive.adam(weights, gradients, 0.01, 0.0), atol=1e-5)
    assert_allclose(block[:, AVERAGE], block[:, VALUE], atol=0.02)
    assert not block[:, GRADIENT].any()
    idle = block_of(weights)
    through_adam(idle, np.zeros((1000, 2, 32), np.float32), 0.01, 0.1)
    assert_allclose(idle[:, VALUE], 0.42 * weights, rtol=0.05)


@entry
def through_network(state):
    return add_gradient(state, 1)


@pytest.mark.parametrize("head", ["mixture", "gompertz", "exponential", "gaussian"])
def test_the_whole_network_through_time_and_both_heads(head):
    state = RecurrentModel(head).allocate(Sizes(keys=2, marks=3, profiles=1), seed=0)
    state.blocks[3, :, VALUE] += drawn(0, 41, 32, scale=0.03)
    state.blocks[3, :40, VALUE, 24:] = 0
    state.mark_blocks[:, :, VALUE] = drawn(1, *state.mark_blocks[:, :, VALUE].shape)
    state.trainer["marks"] = 3
    steps = state.ring[1:13:2]  # another key's steps lie between
    steps["inputs"], steps["next"] = drawn(2, 6, 40), [2, 2, 2, 2, 2, 0]
    steps["mark"], steps["target"] = [0, 2, 3, 3, 1, 2], [2, 3, 3, 1, 2, 2]
    steps["weight"] = [1, 1, 0, 0.5, 1, 1]
    steps["standard_wait"], steps["relative_wait"] = drawn(3, 6, scale=1), np.exp(drawn(4, 6))
    assert through_network(state) == 6
    weights, marks = state.blocks[:, :, VALUE].astype(float), state.mark_blocks[:, :, VALUE]
    assert_gradient(
        state.blocks[:, :, GRADIENT], lambda w: naive.loss(head, w, marks, steps), weights
    )
    assert_gradient(
        state.mark_blocks[:, :, GRADIENT], lambda m: naive.loss(head, weights, m, steps), marks
    )
