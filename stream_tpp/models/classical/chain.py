"""A Markov chain of marks, of order 0 to 3. Each order's counts are smoothed by the one below.

Contexts live in a hash table of fixed size, where a new one replaces the rarest of its neighbours.
"""

from typing import Annotated, NamedTuple

import numpy as np

from stream_tpp.compiled.dice import STRIDE, mixed
from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.tables import Array, Table, record

LONGEST_ORDER = 3
_CONTEXTS, _NEIGHBOURS = 4096, 8
_SMOOTHING = 4.0  # events


class MarkChain(NamedTuple):
    settings: Annotated[Array, Table(record(order=np.int64, memory=np.float64), 1)]
    counts: Annotated[Array, Table(np.float64, "profiles", "marks")]
    contexts: Annotated[Array, Table(record(tag=np.float64, total=np.float64), _CONTEXTS)]
    followers: Annotated[Array, Table(np.float32, _CONTEXTS, "marks")]


@kernel
def _find(chain: MarkChain, recent: Array, order: int) -> tuple[int, float]:
    """The context's tag, and its row or else the one that it would replace."""
    bits = np.uint64(order)
    for back in range(order):
        bits = (bits + np.uint64(recent[back])) * STRIDE
    tag = mixed(bits)
    rarest = home = int(tag * (_CONTEXTS - _NEIGHBOURS))
    for row in range(home, home + _NEIGHBOURS):
        if chain.contexts[row].tag == tag:
            return row, tag
        rarest = row if chain.contexts[row].total < chain.contexts[rarest].total else rarest
    return rarest, tag


@kernel
def write_chances(chain: MarkChain, profile: int, recent: Array, marks: int, out: Array) -> None:
    """`recent` are the key's last marks, the latest first, counted from 1."""
    counts, seen = chain.counts[profile], 0.0
    for mark in range(marks):
        seen += counts[mark] + 0.5
    for mark in range(marks):
        out[mark] = (counts[mark] + 0.5) / seen
    for order in range(1, chain.settings[0].order + 1):
        row, tag = _find(chain, recent, order)
        if chain.contexts[row].tag == tag:
            scale = 1.0 / (chain.contexts[row].total + _SMOOTHING)
            for mark in range(marks):
                out[mark] = (chain.followers[row, mark] + _SMOOTHING * out[mark]) * scale


@kernel
def learn_mark(chain: MarkChain, profile: int, recent: Array, mark: int, weight: float) -> None:
    memory = chain.settings[0].memory
    _count(chain.counts[profile], mark, weight, memory)
    for order in range(1, chain.settings[0].order + 1):
        row, tag = _find(chain, recent, order)
        context, followers = chain.contexts[row], chain.followers[row]
        if context.tag != tag:
            context.tag = tag
            for each in range(followers.size):
                followers[each] = 0.0
        context.total = _count(followers, mark, weight, memory)


@kernel
def _count(counts: Array, mark: int, weight: float, memory: float) -> float:
    """Returns the total. Counts fade only once it has passed the memory."""
    counts[mark] += weight
    total = 0.0
    for each in range(counts.size):
        total += counts[each]
    if total < 1.25 * memory:
        return total
    total = 0.0
    for each in range(counts.size):
        counts[each] = 0.75 * counts[each] if counts[each] > 1e-3 else 0.0
        total += counts[each]
    return total
