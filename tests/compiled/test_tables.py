from typing import Annotated, NamedTuple

import numpy as np
import pytest

from stream_tpp.compiled.tables import Array, Row, Sizes, Table, allocate, extract, grown, walk


class Inner(NamedTuple):
    pairs: Annotated[Array, Table(np.float32, "profiles", "marks", "marks")]


class Outer(NamedTuple):
    seen: Annotated[Array, Table(np.int64, "keys", "marks")]
    fixed: Annotated[Array, Table(np.float64, 3)]
    inner: Inner


@pytest.fixture
def state():
    sizes = Sizes(keys=3, marks=2, profiles=2)
    state = allocate(Outer, sizes, inner=allocate(Inner, sizes))
    for _, _, array in walk(state):
        array.flat = np.arange(1, array.size + 1)
    return state


def test_every_array_is_named_shaped_and_aligned(state):
    found = [(name, array.shape, array.ctypes.data % 64) for name, _, array in walk(state)]
    assert found == [("seen", (3, 2), 0), ("fixed", (3,), 0), ("inner.pairs", (2, 2, 2), 0)]


def test_growing_keeps_values_in_place_and_pads_with_zeros(state):
    larger = grown(state, Sizes(keys=4, marks=3, profiles=2))
    assert larger.seen.tolist() == [[1, 2, 0], [3, 4, 0], [5, 6, 0], [0, 0, 0]]
    assert larger.inner.pairs[1].tolist() == [[5, 6, 0], [7, 8, 0], [0, 0, 0]]
    assert larger.fixed is state.fixed


def test_an_extract_has_the_chosen_rows_and_shares_nothing(state):
    part = extract(state, keys=[2, 0])
    assert part.seen.tolist() == [[5, 6], [1, 2]]
    for (_, _, copy), (_, _, original) in zip(walk(part), walk(state), strict=True):
        assert not np.shares_memory(copy, original)


def test_a_row_reads_and_writes_its_table():
    table = np.zeros(2, [("count", np.int64)])
    row = Row(table, 1)
    row.count += 2
    row["count"] += 1
    assert table["count"].tolist() == [0, row.count] == [0, 3]
