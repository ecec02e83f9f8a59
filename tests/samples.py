"""Small seeded data sets, and comparisons of weights."""

import numpy as np


def classes(rows=50, shape=(7,), count=3, seed=0):
    """Gaussian rows, labelled by the largest of `count` linear scores."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, *shape))
    scores = X.reshape(rows, -1) @ random.normal(size=(X[0].size, count))
    y = scores.argmax(axis=1)
    y[:count] = np.arange(count)[:rows]
    return X, y


def numbers(rows=50, inputs=7, outputs=2, seed=0):
    """Gaussian rows, with smooth targets between 0 and 1."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, inputs))
    return X, 1 / (1 + np.exp(-X @ random.normal(size=(inputs, outputs))))


def flat(weights):
    return np.concatenate([np.ravel(values) for group in weights for values in group])


def assert_same_bits(one, other):
    np.testing.assert_array_equal(flat(one.weights), flat(other.weights), strict=True)
