import numpy as np
import pytest

import fleetnet as fn
from fleetnet.engine import Plan, build
from fleetnet.engine.lookup import lookup_gradients
from fleetnet.methods.embedding import BIN_GAIN, GAIN, Embedding


@pytest.mark.parametrize("executor", ["numpy", "compiled"])
def test_a_number_follows_a_broken_line_and_a_category_picks_a_row(executor):
    W = np.random.default_rng(0).normal(size=(1 + 4 + 3, 2))
    slope, bends, vectors = GAIN * W[0], BIN_GAIN * W[1:5], GAIN * W[5:]
    x, category = np.array([-7, -1.5, 0, 0.25, 1.75, 9]), np.array([0, 2, 1, -1, 3, 2])
    layer = Embedding(size=2, bins=4, reach=2, categories=(0, 3))
    y = layer.run(np.c_[x, category], [W], executor=executor).outputs

    heights = np.vstack([np.zeros(2), bends.cumsum(axis=0)])
    for part, line in enumerate((heights - heights[2]).T):
        expected = slope[part] * x + np.interp(x, [-2, -1, 0, 1, 2], line)
        np.testing.assert_allclose(y[:, part], expected, atol=1e-12)
    np.testing.assert_array_equal(y[:, 2:], [*vectors[[0, 2, 1]], [0, 0], [0, 0], vectors[2]])


def test_its_gradients_agree_with_finite_differences():
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=(16, 2)), random.integers(-1, 3, 16)]
    layers = [Embedding(size=3, bins=4, categories=(0, 0, 3)), fn.Dense(4, "tanh"), fn.Output()]
    assert fn.check_gradients(fn.Recipe(layers), X, random.normal(size=16))


def test_it_learns_a_curve_that_a_line_cannot():
    x = np.linspace(-2, 2, 500)
    recipe = fn.Recipe([Embedding(), fn.Output()], optimizer=fn.Adam(fn.Cosine(0.03)))
    model = fn.train(recipe, x[:, None], np.sin(4 * x))
    assert model.evaluate(x[:, None], np.sin(4 * x)).rmse < 0.05


def test_standardising_spares_the_numbers_of_categories():
    X = np.arange(300)[:, None] % 3
    y = np.array([5.0, -20.0, 11.0])[X[:, 0]]
    recipe = fn.Recipe([Embedding(categories=(3,)), fn.Output()], optimizer=fn.Adam(0.02))
    np.testing.assert_allclose(fn.train(recipe, X, y).predict(X[:3]), y[:3], atol=0.5)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([fn.Dense(2), Embedding()], "first layer"),
        ([Embedding(categories=(0, 2, 2))], "categories for 3 columns"),
    ],
)
def test_misuse_is_explained(layers, message):
    with pytest.raises(fn.InputError, match=message):
        fn.train(fn.Recipe([*layers, fn.Output()]), np.eye(2), [0.5, 1.5])


def test_rows_that_no_value_touches_get_a_gradient_of_exactly_zero():
    """Adam would blow the least rounding error up into a full step."""
    random = np.random.default_rng(0)
    plan, coding = Plan(np.float32), Embedding(bins=7, reach=3.5, categories=(0, 4)).coding(2)
    x = plan.constant(np.c_[random.uniform(-1.4, 0.4, 99), random.choice([0, 2], 99)])
    W, dy = (plan.constant(random.normal(size=shape)) for shape in ((12, 8), (99, 16)))
    _, dW = lookup_gradients(plan, x, W, coding, dy)
    plan.keep(dW)
    build(plan).run()
    assert np.flatnonzero(dW.any(axis=1)).tolist() == [0, 3, 4, 8, 10]


def test_the_gradient_at_its_inputs_agrees_with_finite_differences():
    random, layer = np.random.default_rng(0), Embedding(3, 5, 1.0, categories=(0, 3, 0))
    x = np.c_[random.normal(size=20), random.integers(3, size=20), random.normal(size=20)]
    W, dy = random.normal(size=(15, 3)), random.normal(size=(20, 9))
    plan = Plan(np.float64)
    dx, _ = lookup_gradients(plan, *map(plan.constant, (x, W)), layer.coding(3), plan.constant(dy))
    plan.keep(dx)
    build(plan).run()
    rise = layer.run(x + 1e-6, [W]).outputs - layer.run(x - 1e-6, [W]).outputs
    np.testing.assert_allclose(dx, (rise / 2e-6 * dy).reshape(20, 3, 3).sum(axis=2), atol=1e-7)
