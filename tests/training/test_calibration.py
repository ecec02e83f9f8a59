from dataclasses import replace

import numpy as np
import pytest

import fleetnet as fn

STILL = fn.Recipe([fn.Dense(3, "softmax")], optimizer=fn.SGD(0), epochs=1, calibrate=True)


def drawn_from_softmax(rows):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (rows, 3))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("confidence", [0.4, 1.0, 8.0])
def test_it_recovers_the_logits_that_made_the_labels(confidence):
    X, y = drawn_from_softmax(20_000)
    start = [(confidence * np.eye(3), np.zeros(3))]
    model = fn.train(STILL, X[:100], y[:100], valid=(X, y), weights=start)
    np.testing.assert_allclose(model.weights[0][0], np.eye(3), atol=0.03)


def test_the_best_epochs_recorded_figures_are_the_models():
    X, y = drawn_from_softmax(600)
    valid, weights = (X[300:], y[300:]), np.linspace(0.5, 2, 300)
    layers = [fn.Dense(30, "relu"), fn.Output()]
    recipe = fn.Recipe(layers, optimizer=fn.Adam(0.05), stop=fn.EarlyStopping(5), calibrate=True)
    model = fn.train(recipe, X[:300], y[:300], valid=(*valid, weights))
    history, result = model.history, model.evaluate(*valid, sample_weight=weights)
    assert history.valid_loss[history.best_epoch - 1] == pytest.approx(result.loss, rel=1e-5)
    assert history.valid_error[history.best_epoch - 1] == pytest.approx(result.error, abs=1e-6)


def test_a_few_easy_rows_do_not_teach_certainty():
    X, y = np.tile(10 * np.eye(3), (3, 1)), np.tile([0, 1, 2], 3)
    model = fn.train(STILL, X, y, valid=(X, y), weights=[(np.eye(3), np.zeros(3))])
    assert model.predict_proba(X).max() == pytest.approx(0.9 + 0.1 / 3, abs=1e-3)


def test_regression_is_left_as_it_is():
    X, _ = drawn_from_softmax(100)
    recipe = fn.Recipe([fn.Output()], epochs=2, bags=2)
    plain, asked = (fn.train(replace(recipe, calibrate=c), X, X[:, 0]) for c in (False, True))
    np.testing.assert_array_equal(plain.predict(X), asked.predict(X))
