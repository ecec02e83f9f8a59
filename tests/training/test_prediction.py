"""Prediction equals a plain NumPy forward pass, at any size and from any number of threads."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import fleetnet as fn

X = np.random.default_rng(0).normal(size=(30_011, 12))


@pytest.fixture(scope="module")
def model():
    recipe = fn.Recipe([fn.Dense(100, "tanh"), fn.Dense(30, "softmax")], epochs=1, dtype="float64")
    return fn.train(recipe, X[:300], np.arange(300) % 30)


def expected(model, rows):
    (W0, b0), (W1, b1) = model.weights
    return special.softmax(np.tanh(rows @ W0 + b0) @ W1 + b1, axis=1)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("rows", [1, 2, 3, 256, 257, 481, 3841, len(X)])
def test_any_number_of_rows(model, rows, threads):
    wanted = expected(model, X[-rows:])
    assert_allclose(model.predict_proba(X[-rows:], threads=threads), wanted, atol=1e-14)
    assert_array_equal(model.predict(X[-rows:], threads=threads), wanted.argmax(axis=1))


@pytest.mark.parametrize("widths", [(128, 128), (1700, 40), (3, 500)])
@pytest.mark.parametrize("group", [1, 3, 20, 100])
def test_an_answer_has_the_same_bits_whichever_rows_come_with_it(widths, group):
    layers = [*(fn.Dense(units, "relu") for units in widths), fn.Output()]
    rows = X[:600]
    regressor = fn.train(fn.Recipe(layers, epochs=1), rows, rows[:, 0])
    in_groups = [regressor.predict(rows[start : start + group]) for start in range(0, 600, group)]
    assert_array_equal(np.concatenate(in_groups), regressor.predict(rows))


@pytest.mark.parametrize("rows", [1, 50, len(X)])
def test_any_layout(model, rows):
    part = np.round(X[:rows] * (X[:rows] > 0))
    for given in (np.asfortranarray(part), part.astype(np.uint8), sparse.csr_array(part)):
        assert_allclose(model.predict_proba(given), expected(model, part), atol=1e-14)


def test_an_answer_outlives_the_next_call(model):
    first = model.predict_proba(X[:1])
    model.predict_proba(X[1:2])
    assert_allclose(first, expected(model, X[:1]))


def test_threads_share_a_model(model):
    parts = [X[start : start + [1, 5, 600, 5000][start % 4]] for start in range(120)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.predict_proba, parts))
    for part, answer in zip(parts, together, strict=True):
        assert_array_equal(answer, model.predict_proba(part))


def test_a_million_rows_need_memory_only_for_their_labels(model):
    rows = np.broadcast_to(X[0], (1_000_000, 12))
    model.predict(X[:5000])
    tracemalloc.start()
    labels = model.predict(rows, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (labels == expected(model, X[:1]).argmax()).all()
    assert peak < labels.nbytes + 16e6  # their probabilities would take 240 MB


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("rows", [1, 7, len(X)])
def test_a_value_that_is_not_finite_is_named_and_harms_no_later_call(model, rows, value):
    bad = X[:rows].copy()
    bad[-1, 11] = value
    with pytest.raises(fn.InputError, match=f"{value} at row {rows - 1}, column 11"):
        model.predict(bad)
    with pytest.raises(fn.InputError, match=f"holds {value}"):
        model.predict(sparse.csr_array(bad))
    assert_allclose(model.predict_proba(X[:rows]), expected(model, X[:rows]), atol=1e-14)


def test_values_that_overflow_are_refused():
    recipe = fn.Recipe([fn.Dense(2, "softmax")], epochs=1)
    with pytest.raises(fn.InputError, match="overflow float32"):
        fn.train(recipe, X[:20], np.arange(20) % 2).predict(X[:3] * 1e300)


def test_spare_rows_cannot_overflow():
    """Were three rows padded with a row of zeros, it would lie far outside the scaled data."""
    rows, recipe = X[:50, :1] + 1e6, fn.Recipe([fn.Dense(1, "exp")], epochs=1)
    counts = fn.train(recipe, rows, np.arange(50) % 4.0, weights=[([[-1.0]], [0.0])])
    assert_allclose(counts.predict(rows[:3]), counts.predict(rows)[:3], rtol=1e-6)
