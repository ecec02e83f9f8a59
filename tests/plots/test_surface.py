"""A line has two weights, so its plane is the whole of its error surface."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import fleetnet as fn

X = np.random.default_rng(0).normal(1, 1, (40, 1))
Y = 2 * X[:, 0] - 1
RECIPE = fn.Recipe([fn.Dense(1)], optimizer=fn.SGD(0.1, 0.7), epochs=20, standardize=False)


@pytest.fixture(scope="module")
def run():
    path = []
    return fn.train(RECIPE, X, Y, callbacks=lambda run: path.append(run.weights)), path


def test_the_contours_and_the_path_are_where_the_formula_puts_them(run):
    model, path = run
    ax = fn.plots.error_surface(model, path, X, Y, ax=Figure().add_subplot())
    points = np.array([[W.item(), b.item()] for ((W, b),) in path])
    np.testing.assert_array_equal(model.weights[0][0], path[-1][0][0])
    turn = np.linalg.lstsq(ax.lines[0].get_xydata(), points - points[-1])[0]
    np.testing.assert_allclose(turn @ turn.T, np.eye(2), atol=1e-6)
    contours = ax.collections[1]
    assert len(contours.levels) > 10
    for level, line in list(zip(contours.levels, contours.get_paths(), strict=True))[5:-1]:
        slope, intercept = (points[-1] + line.vertices @ turn).T
        losses = 0.5 * ((X * slope + intercept - Y[:, None]) ** 2).mean(axis=0)
        np.testing.assert_allclose(losses, level, rtol=0.1)


def test_a_path_that_spans_no_plane_is_refused(run):
    model, path = run
    with pytest.raises(fn.InputError, match="at least three epochs"):
        fn.plots.error_surface(model, path[:2], X, Y)
    with pytest.raises(fn.InputError, match="along which they change"):
        fn.plots.error_surface(model, path[:1] * 3, X, Y)
