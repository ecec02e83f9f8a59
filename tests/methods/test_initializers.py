import numpy as np
import pytest
import samples
from scipy import stats

import fleetnet as fn


def first_layer(layer, init=None, shape=(300,), seed=0):
    recipe = fn.Recipe([layer, fn.Output()], optimizer=fn.SGD(0), init=init, epochs=1, seed=seed)
    return fn.train(recipe, *samples.classes(rows=4, shape=shape)).weights[0]


def assert_drawn_from(values, distribution):
    assert stats.kstest(values.ravel(), distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("init", "activation", "distribution"),
    [
        (fn.Gaussian(0.3), "relu", stats.norm(0, 0.3)),
        (fn.Gaussian(0.3, mean=-1), "relu", stats.norm(-1, 0.3)),
        (fn.Uniform(0.1), "relu", stats.uniform(-0.1, 0.2)),
        (fn.Glorot(), "relu", stats.norm(0, (2 / 400) ** 0.5)),
        (fn.He(), "tanh", stats.norm(0, (2 / 300) ** 0.5)),
        (None, "tanh", stats.norm(0, (2 / 400) ** 0.5)),
        (None, "relu", stats.norm(0, (2 / 300) ** 0.5)),
    ],
)
def test_distributions(init, activation, distribution):
    W, b = first_layer(fn.Dense(100, activation), init)
    assert W.shape == (300, 100)
    assert_drawn_from(W, distribution)
    assert not b.any()


@pytest.mark.parametrize(("init", "fans"), [(fn.He(), 25 * 20), (fn.Glorot(), 25 * (20 + 40))])
def test_the_fans_of_a_filter_count_its_area(init, fans):
    W, _ = first_layer(fn.Conv2D(40, 5), init, shape=(5, 5, 20))
    assert W.shape == (5, 5, 20, 40)
    assert_drawn_from(W, stats.norm(0, (2 / fans) ** 0.5))


def test_sparse_zeroes_exactly_its_share():
    W, _ = first_layer(fn.Dense(100), fn.Sparse(0.8, fn.Uniform(0.1)))
    assert np.count_nonzero(W) == 6000
    assert W.any(axis=0).all()
    assert_drawn_from(W[W != 0], stats.uniform(-0.1, 0.2))


def test_the_seed_decides():
    one, again, other = (first_layer(fn.Dense(5), seed=seed)[0] for seed in (1, 1, 2))
    assert (one == again).all()
    assert (one != other).all()
