"""Random numbers for kernels, by SplitMix64. `dice` is an array of one uint64: its whole state."""

import math

import numpy as np

from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.tables import Array

STRIDE = np.uint64(0x9E3779B97F4A7C15)


@kernel
def mixed(bits: np.uint64) -> float:
    """Uniform in (0, 1)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def uniform(dice: Array) -> float:
    dice[0] += STRIDE
    return mixed(dice[0])


@kernel
def exponential(dice: Array) -> float:
    return -math.log(uniform(dice))


@kernel
def normal(dice: Array) -> float:
    return math.sqrt(2.0 * exponential(dice)) * math.cos(2.0 * math.pi * uniform(dice))


@kernel
def choose(probabilities: Array, count: int, dice: Array) -> int:
    left = uniform(dice)
    for index in range(count - 1):
        left -= probabilities[index]
        if left < 0:
            return index
    return count - 1
