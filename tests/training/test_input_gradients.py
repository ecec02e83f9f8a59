from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn


def trained(layers, X, y, **settings):
    return fn.train(fn.Recipe(layers, epochs=2, dtype="float64", **settings), X, y)


def finite_differences(function, X):
    steps = 1e-5 * np.eye(X[0].size).reshape(-1, *X.shape[1:])
    slopes = [(function(X + step) - function(X - step)) / 2e-5 for step in steps]
    return np.stack(slopes, axis=-1).reshape(len(X), -1, *X.shape[1:])


def test_through_standardising_bags_and_an_average_of_unlike_models():
    X, y = samples.numbers(rows=600)
    X, y = X * np.arange(1, 8) + 30, y * [1, 1000]
    block = fn.Residual([fn.BatchNorm("tanh"), fn.Dense(7), fn.Dropout(0.5)])
    one = trained([block, fn.Output()], X, y, bags=2)
    other = trained([fn.Embedding(bins=0), fn.Dense(4, "gelu"), fn.Output()], X[:99], y[:99])
    model = fn.average([one, other], [1, 3])
    wanted = finite_differences(model.predict, X)
    np.testing.assert_allclose(model.input_gradients(X), wanted, rtol=1e-5, atol=1e-6)


def test_probabilities_by_pixels():
    X, y = samples.classes(shape=(5, 4, 2))
    model = trained([fn.Conv2D(3, 2, "tanh", frozen=True), fn.AvgPool(), fn.Output()], X, y)
    gradients = model.input_gradients(X[:3])
    assert gradients.shape == (3, 3, 5, 4, 2)
    np.testing.assert_allclose(gradients, finite_differences(model.predict_proba, X[:3]), atol=1e-8)


def test_bytes_are_their_own_unit():
    pixels = np.random.default_rng(0).integers(256, size=(30, 4, 4), dtype=np.uint8)
    (member,) = trained([fn.Output()], pixels / 255, np.arange(30) % 3).members
    model = fn.Model([replace(member, inputs=replace(member.inputs, scales_bytes=True))])
    wanted = model.input_gradients(pixels / 255) / 255
    np.testing.assert_allclose(model.input_gradients(pixels), wanted, atol=1e-9)


@pytest.mark.parametrize("loss", [None, fn.Quantile((0.4, 0.6))])
def test_through_a_tables_scales_trend_and_floor(loss):
    random = np.random.default_rng(0)
    X = np.c_[random.exponential(50, 400), np.ones(400), random.uniform(size=400)]
    y = np.maximum(X[:, 0] + 100 * X[:, 2] - 60, 0)
    options = {"encoding": fn.Encoding(), "optimizer": fn.Adam(0.1), "batch_size": 20, "loss": loss}
    model = trained([fn.Dense(8, "tanh"), fn.Output()], X, y, **options)
    assert model.inputs.trend is not None and model.task.floor is not None
    X = random.uniform([-100, 1, -1], [400, 1, 2], (300, 3))
    steps = np.diag([0.02, 1, 1e-4])
    slopes = [(model.predict(X + x) - model.predict(X - x)) / (2 * x.sum()) for x in steps]
    wanted = np.stack(slopes, axis=-1).reshape(len(X), -1, 3)
    is_close = np.isclose(model.input_gradients(X), wanted, rtol=0.01, atol=0.01)
    assert is_close.mean() > 0.99  # a few steps straddle a knot


def test_categories_and_missing_values_are_refused():
    X, y = samples.classes()
    with pytest.raises(fn.InputError, match="'0' as a category, which has no gradient"):
        trained([fn.Output()], X, y, encoding=fn.Encoding(categorical=0)).input_gradients(X)
    with pytest.raises(fn.InputError, match="holds nan"):
        trained([fn.Output()], X, y).input_gradients(X * np.nan)
