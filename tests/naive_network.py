"""The recurrent model's loss and Adam, in plain float64. It shares no code with the package."""

import numpy as np
from scipy import special, stats


def dense(weights, inputs):
    return inputs @ weights[:-1] + weights[-1]


def gru(weights, hidden, inputs, added):
    both = np.concatenate([hidden, inputs])
    update, reset = (special.expit(dense(weights[gate], both) + added[gate]) for gate in (0, 1))
    recalled = hidden @ weights[2, :32]
    candidate = np.tanh(reset * recalled + dense(weights[2, 32:], inputs) + added[2])
    return (1 - update) * hidden + update * candidate


def densities(head, outputs, step):
    """Of the step's wait, by component."""
    if head == "mixture":
        logits, centres, widths, _ = outputs.reshape(4, 8)
        return special.softmax(logits) * stats.norm.pdf(
            step["standard_wait"], centres, np.exp(widths)
        )
    wait, level, slope = float(step["relative_wait"]), outputs[0], outputs[24]
    if head == "gaussian":
        centre, deviation = 1 + outputs[0], np.exp(outputs[1])
        density = stats.truncnorm.pdf(wait, -centre / deviation, np.inf, centre, deviation)
    elif head == "exponential":
        density = stats.expon.pdf(wait, scale=np.exp(-level))
    else:
        density = np.exp(level + slope * wait - np.exp(level) * np.expm1(slope * wait) / slope)
    return density * np.eye(8)[0]


def loss(head, weights, mark_weights, steps):
    """Minus the log-likelihood of one key's steps."""
    hidden, total = steps[0]["inputs"][:32].astype(float), 0.0
    ranks = np.arange(mark_weights.shape[1] - 4)
    patterns = np.cos(np.pi * np.outer(ranks, np.arange(8) + 0.5) / 8)
    for step in steps:
        features = step["inputs"][32:]
        if step["mark"]:
            hidden = gru(weights, hidden, features, mark_weights[step["mark"] - 1])
        outputs = dense(weights[3], np.concatenate([hidden, features]))
        outputs[24:] = weights[3, -1, 24:]
        logits = mark_weights[:, 3, :8] + mark_weights[:, 4:] @ hidden @ patterns
        chances = special.softmax(logits, axis=0)[step["target"] - 1]
        total -= float(step["weight"]) * np.log(densities(head, outputs, step) @ chances)
    return total


def adam(value, gradients, rate, decay):
    moment = square = 0.0
    for count, gradient in enumerate(gradients, 1):
        moment = 0.9 * moment + 0.1 * gradient
        square = 0.995 * square + 0.005 * (gradient**2 + 1e-4)
        value = value - rate * (moment / (1 - 0.9**count)) / np.sqrt(square / (1 - 0.995**count))
        value = value * (1 - rate * decay)
    return value
