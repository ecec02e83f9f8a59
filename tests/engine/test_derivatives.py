"""Derived backward passes against finite differences, for each primitive and each kind of view."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from fleetnet.engine import Plan, build, copy, derive, erf, gradient_at, row_max, row_sum
from fleetnet.engine.convolution import convolve
from fleetnet.engine.formula_derivatives import RULES
from fleetnet.engine.formulas import REDUCTIONS, VOCABULARY
from fleetnet.engine.lookup import lookup
from fleetnet.engine.operations import Coding
from fleetnet.errors import InputError


def run(forward, values, dy=None, executor="numpy"):
    plan = Plan(np.float64)
    inputs = [plan.map(copy, x, out=plan.array(x.shape)) for x in map(plan.constant, values)]
    start = plan.latest
    y = forward(plan, *inputs)
    results = [y] if dy is None else derive(plan, plan.since(start), y, plan.constant(dy), inputs)
    plan.keep(*results)
    build(plan, executor).run(0, 2)  # the second step shows what the first has left behind
    return results


def assert_right(forward, *shapes, executor="numpy"):
    random = np.random.default_rng(0)
    values = [random.normal(size=shape) for shape in shapes]
    dy = random.normal(size=run(forward, values)[0].shape)
    for place, gradient in enumerate(run(forward, values, dy, executor)):
        way = random.normal(size=shapes[place])
        up, down = (
            run(forward, [x + step * way if x is values[place] else x for x in values])[0]
            for step in (1e-6, -1e-6)
        )
        assert gradient.shape == shapes[place]
        assert np.vdot(gradient, way) == pytest.approx(np.vdot(up - down, dy) / 2e-6, 1e-6, 1e-8)


def every_primitive(a, b):
    smooth = np.sqrt(a * a + 1) / np.exp(b) - np.expm1(-a) * np.log(abs(b)) + np.log1p(b * b)
    kinked = np.maximum(a, b) * np.minimum(a, 0.3) + np.where((a > b) | (b > 1), a, 2 * b)
    waves = np.tanh(a) * np.sin(b) + np.cos(a) * erf(b) + np.floor(a) * np.sign(b)
    return smooth + kinked * row_max(a * b) + waves * row_sum(a + row_sum(a * b))


def test_every_primitive_has_a_rule_or_is_flat():
    flat = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "invert"}
    flat |= {"bitwise_and", "bitwise_or", "sign", "floor"}
    assert RULES.keys() == (VOCABULARY | REDUCTIONS | {"where"}) - flat


@pytest.mark.parametrize(
    ("a", "b"),
    [((4, 5), b) for b in [(4, 5), (5,), (4, 1), (1,), (1, 5)]]
    + [((3, 4, 2, 5), b) for b in [(5,), (3, 1, 1, 5), (4, 1, 1)]],
    ids=str,
)
def test_formulas_over_operands_that_broadcast(a, b):
    assert_right(lambda plan, a, b: plan.map(every_primitive, a, b), a, b)


def windows(plan, x, w):
    views = sliding_window_view(x.reshape(2, 6, -1), (3, 6), axis=(1, 2))[:, ::2, ::2]
    return plan.product(views, w, out=plan.array((*views.shape[:3], 4)))


def convolution(plan, x, w, b):
    return plan.map(np.sin, convolve(plan, x, w, b, (3, 3), 2, (1, 1)).out)


def overwriting(plan, x, w):
    z = plan.product(x, w)
    plan.map(np.sin, z, out=z)
    plan.product(x, w, out=z, accumulate=True)
    plan.map(np.multiply, z[:, 1:3], x[:, :2], out=z[:, 1:3])
    plan.map(np.cos, x, out=x)
    return plan.map(np.multiply, z, z)


def row_results(plan, x):
    total, both = plan.array((4, 1)), plan.array(x.shape)
    plan.map(lambda x: (row_sum(x * x), row_max(x)), x, out=[total, both])
    return plan.map(lambda x, total, both: x / total + both, x, total, both)


def turned_axes(plan, x):
    return plan.map(np.multiply, x.transpose(1, 0, 2)[::-1], x[:, 0])


VIEWS = {
    "tied": (lambda p, x, w: p.product(p.map(np.tanh, p.product(x, w)), w.T), (4, 5), (5, 3)),
    "bias": (lambda p, x, w, b: p.product(x, w, bias=b), (2, 4, 5), (5, 3), (3,)),
    "gram": (lambda p, x: p.product(x.T, x), (4, 5)),
    "gate": (lambda p, x: p.map(np.multiply, x[:, :3], x[:, 2:]), (4, 5)),
    "column": (lambda p, x: p.map(np.multiply, x, x[:, 1, None]), (4, 5)),
    "strided": (lambda p, x: p.map(np.maximum, x[:, 0:4:2], x[:, 1:5:2]), (2, 5, 3)),
    "centred": (lambda p, x: p.map(np.subtract, x, p.sum_rows(x)), (4, 5)),
    "packed": (lambda p, x: p.map(np.sin, p.reshape(x, (2, 10))), (4, 5)),
    "spread": (lambda p, x, b: p.map(np.add, x, np.broadcast_to(b, x.shape)), (4, 5), (5,)),
    "unused": (lambda p, x, w: x, (4, 5), (3,)),
    "convolution": (convolution, (2, 6, 5, 2), (3, 3, 2, 4), (4,)),
    "lookup": (lambda p, x, w: lookup(p, x, w, Coding((0, 0), 3, 2, 3, 0.7)), (4, 2), (8, 3)),
    "windows": (windows, (2, 6, 5, 2), (18, 4)),
    "overwriting": (overwriting, (4, 5), (5, 6)),
    "row results": (row_results, (4, 5)),
    "turned axes": (turned_axes, (3, 4, 5)),
}


@pytest.mark.parametrize("executor", ["numpy", "compiled"])
@pytest.mark.parametrize("name", VIEWS)
def test_views(name, executor):
    assert_right(*VIEWS[name], executor=executor)


@pytest.mark.parametrize(
    ("formula", "slopes"),
    [
        (lambda z: 1 / (1 + np.exp(-z)), [0, 0.25, 0]),
        (lambda z: np.where(z > 20, z, np.log1p(np.exp(z))), [0, 0.5, 1]),
        (lambda z: np.where(z > 0, z * np.log(z), 0), [0, 0, np.log(1000) + 1]),
    ],
)
def test_an_overflow_that_has_no_effect_leaves_the_slope_finite(formula, slopes):
    z = np.array([-1000.0, 0, 1000])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(gradient_at(formula, z, y=formula(z), dy=1.0), slopes)


def test_an_operation_without_a_rule_is_named():
    def warp(plan, x):
        return plan.resample(x, plan.array(x.shape[:3]), plan.array(x.shape[:3]))

    with pytest.raises(InputError, match="Resample has no derivative"):
        assert_right(warp, (2, 3, 3, 1))
