"""Sample weights, class weights and losses, on inputs so blank that the answer is known."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn

BLANK = fn.Recipe([fn.Output()], optimizer=fn.SGD(fn.Cosine(0.5)), epochs=500)


def constant(y, sample_weight=None, **settings):
    X = np.zeros((len(y), 1))
    return fn.train(replace(BLANK, **settings), X, y, sample_weight=sample_weight)


@pytest.mark.parametrize("output", [fn.Dense(2, "softmax"), fn.Dense(1, "sigmoid")])
@pytest.mark.parametrize(
    ("class_weight", "share"), [(None, 0.1), ("balanced", 0.5), ({1: 3}, 0.25)]
)
def test_class_weights_move_the_outputs_and_not_the_probabilities(output, class_weight, share):
    model = constant([0] * 90 + [1] * 10, layers=[output], class_weight=class_weight)
    assert model.outputs([[0]])[0, -1] == pytest.approx(share, abs=1e-3)
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(0.1, abs=1e-3)


def test_balancing_counts_the_sample_weights():
    model = constant(["a", "a", "b"], [1, 2, 30], class_weight="balanced")
    assert model.outputs([[0]])[0] == pytest.approx([0.5, 0.5], abs=1e-3)


def test_sample_weights_move_the_mean():
    model = constant([0, 10], [3, 1], layers=[fn.Dense(1)])
    assert model.predict([[0]]) == pytest.approx([2.5], abs=1e-4)


@pytest.mark.parametrize(
    ("loss", "answer"),
    [
        ("quadratic", 20),
        ("poisson", 20),
        ("absolute", 0),
        (fn.Quantile(0.9), 100),
        # Its delta is in standard deviations, here 40, and the outlier's pull is shared by four.
        (fn.Huber(0.1), 0.1 * 40 / 4),
    ],
    ids=str,
)
def test_each_loss_finds_its_own_centre_and_knows_it_for_a_constant(loss, answer):
    with pytest.warns(fn.TrainingWarning, match="no better than a constant.*the epoch limit"):
        model = constant([0, 0, 0, 0, 100], loss=loss, optimizer=fn.SGD(fn.Cosine(0.09)))
    assert model.predict([[0]]) == pytest.approx([answer], abs=0.05)


def test_a_classifier_that_learnt_nothing_says_so():
    with pytest.warns(fn.TrainingWarning, match="no better than a constant"):
        constant([0] * 9 + [1])


def test_a_model_that_learnt_something_is_not_warned_of():
    X, y = samples.numbers(outputs=1)
    counts = fn.Recipe([fn.Dense(1, "exp")], optimizer=fn.SGD(5e-4), epochs=300, standardize=False)
    start = [(np.zeros((7, 1)), np.log([1000]))]
    with warnings.catch_warnings(action="error"):
        fn.train(BLANK, X, y)
        fn.train(BLANK, *samples.classes())
        # Large counts have a large loss, of which any improvement is a small part.
        fn.train(counts, X, 1000 + 30 * y, weights=start)


@pytest.mark.parametrize(
    "settings",
    [{}, {"stop": [fn.EarlyStopping(2)]}, {"optimizer": fn.LBFGS()}, {"batch_size": 1}],
    ids=str,
)
def test_rows_of_weight_zero_are_harmless(settings):
    recipe = replace(BLANK, **{"epochs": 4, "batch_size": 16, "optimizer": fn.SGD(0.05)} | settings)
    X, y = samples.numbers()
    weights = np.r_[np.zeros(20), np.arange(1, 51)]
    wild_X, wild_y = np.r_[np.full((20, 7), 1e30), X], np.r_[np.full((20, 2), -1e30), y]
    with_them = fn.train(recipe, wild_X, wild_y, sample_weight=weights)
    without = fn.train(recipe, X, y, sample_weight=weights[20:])
    samples.assert_same_bits(with_them, without)
    score = with_them.evaluate(wild_X, wild_y, sample_weight=weights)
    assert score == without.evaluate(X, y, sample_weight=weights[20:])


def test_a_whole_weight_equals_that_many_copies():
    recipe = replace(BLANK, epochs=5, batch_size="full", standardize=True, dtype="float64")
    X, y = samples.classes()
    copies = np.arange(50) % 3 + 1
    weighted = fn.train(recipe, X, y, sample_weight=copies)
    repeated = fn.train(recipe, X.repeat(copies, axis=0), y.repeat(copies))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))
    np.testing.assert_allclose(weighted.history.train_error, repeated.history.train_error)
