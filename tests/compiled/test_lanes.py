import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stream_tpp.compiled import lanes
from stream_tpp.compiled.elementary import decay, exp, log, log1p, scalar_log1p
from stream_tpp.compiled.jit import entry
from stream_tpp.compiled.lanes import load, store

TWINS = {
    "operators": lambda x, y: (x + y) * (x - y) / -y,
    "scalars": lambda x, y: (2 - x) / 4 + 0.5 / y,
    "multiply_add": lambda x, y: x * 4 + y,
    "if_less": lambda x, y: np.where(x < y, 1, y),
    "at_least": np.fmax,
    "at_most": np.fmin,
    "floor": lambda x, y: np.floor(x),
    "sqrt": lambda x, y: np.sqrt(x),
    "lane": lambda x, y: np.repeat(x[5::8], 8),
    "float32": lambda x, y: x.astype(np.float32),
}
OTHERS = ["total", "two", "exponent", "exp", "kept", "spent", "log", "log1p", "scalar_log1p"]


@entry
def every_function(xs, ys, narrow, outs):
    for row in range(len(xs)):
        x, y, out = load(xs[row]), load(ys[row]), outs[row]
        store(narrow, x)
        kept, spent = decay(x)
        values = (
            (x + y) * (x - y) / -y,
            (2 - x) / 4 + 0.5 / y,
            lanes.multiply_add(x, 4, y),
            lanes.if_less(x, y, 1, y),
            lanes.at_least(x, y),
            lanes.at_most(x, y),
            lanes.floor(x),
            lanes.sqrt(x),
            lanes.splat(lanes.lane(x, 5)),
            load(narrow),
            lanes.splat(lanes.total(x)),
            lanes.power_of_two(x),
            lanes.binary_exponent(x),
            exp(x),
            kept,
            spent,
            log(x),
            log1p(x),
        )
        for index in range(len(values)):
            store(out[index], values[index])
        for index in range(8):
            out[-1, index] = scalar_log1p(xs[row, index])


def computed(name, x, y=None):
    names, rows = [*TWINS, *OTHERS], np.array(x, float).reshape(-1, 8)
    out = np.empty((len(rows), len(names), 8))
    every_function(rows, rows if y is None else y.reshape(-1, 8), np.empty(8, np.float32), out)
    return out[:, names.index(name)].ravel()


@pytest.mark.parametrize("name", TWINS)
def test_arithmetic_is_exactly_that_of_numpy(name):
    x, y = np.random.default_rng(0).normal(0, 10, (2, 80))
    x[:4] = np.nan, np.inf, -np.inf, y[3]
    with np.errstate(invalid="ignore"):
        assert_array_equal(computed(name, x, y), TWINS[name](x, y))


def test_total_adds_in_one_fixed_order():
    x = np.random.default_rng(0).normal(size=(100, 8))
    halves = x[:, :4] + x[:, 4:]
    quarters = halves[:, :2] + halves[:, 2:]
    assert_array_equal(computed("total", x)[::8], quarters[:, 0] + quarters[:, 1])


def test_powers_of_two_and_their_exponents():
    exponents = np.resize(np.arange(-1022, 1024), 2048)
    assert_array_equal(computed("two", exponents), np.ldexp(1.0, exponents))
    for mantissa in (1.0, 1.999):
        assert_array_equal(computed("exponent", np.ldexp(mantissa, exponents)), exponents)


@pytest.mark.parametrize(
    ("name", "twin", "x", "error"),
    [
        ("exp", np.exp, np.linspace(-5, 5, 4000), 2e-15),
        ("exp", np.exp, np.linspace(-200, 700, 4000), 1e-13),
        ("kept", lambda x: np.exp(-x), np.geomspace(1e-30, 200, 4000), 1e-13),
        ("spent", lambda x: -np.expm1(-x), np.geomspace(1e-300, 1e300, 40_000), 2e-15),
        ("log", np.log, np.geomspace(1e-300, 1e300, 4000), 2e-15),
        ("log", np.log, np.linspace(0.5, 2, 4000), 2e-15),
        ("log1p", np.log1p, np.geomspace(1e-300, 1e300, 40_000), 2e-15),
        ("log1p", np.log1p, -np.geomspace(1e-20, 1 - 1e-15, 4000), 2e-15),
        ("scalar_log1p", np.log1p, np.geomspace(1e-20, 1e3, 4000), 2e-15),
    ],
)
def test_elementary_functions_keep_their_precision(name, twin, x, error):
    assert_allclose(computed(name, x), twin(x), rtol=error)


def test_a_long_decay_stops_short_of_denormal_numbers():
    kept = computed("kept", [200, 700, 745, 1e3, 1e10, 1e100, 1e308, np.inf])
    assert np.all((kept**3 > np.finfo(float).tiny) & (kept < 1e-80))
