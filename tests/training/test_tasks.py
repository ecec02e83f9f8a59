"""What is inferred from the targets, and the form in which answers come back."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import samples

import fleetnet as fn

X, Y = samples.classes(rows=90)
_, SMOOTH = samples.numbers(rows=90)
AUTO = fn.Recipe([fn.Dense(16, "tanh"), fn.Output()], optimizer=fn.Adam(0.05), epochs=60)


@pytest.mark.parametrize(
    ("y", "task", "output", "loss"),
    [
        (Y, "classification", fn.Dense(3, "softmax"), "CrossEntropy"),
        (Y * 1.0, "classification", fn.Dense(3, "softmax"), "CrossEntropy"),
        (Y[:, None], "classification", fn.Dense(3, "softmax"), "CrossEntropy"),
        (np.eye(3)[Y], "classification", fn.Dense(3, "softmax"), "CrossEntropy"),
        (SMOOTH > 0.5, "multilabel", fn.Dense(2, "sigmoid"), "BinaryCrossEntropy"),
        (SMOOTH, "regression", fn.Dense(2), "Quadratic"),
        (np.arange(90) ** 2, "regression", fn.Dense(1), "Quadratic"),
        ((np.arange(90) ** 2).astype(object), "regression", fn.Dense(1), "Quadratic"),
        ([Decimal(n) / 7 for n in range(90)], "regression", fn.Dense(1), "Quadratic"),
    ],
)
def test_the_targets_decide_the_output_and_the_loss(y, task, output, loss):
    recipe = fn.train(replace(AUTO, epochs=1), X, y, executor="numpy").recipe
    assert (recipe.task, recipe.layers[-1], type(recipe.loss).__name__) == (task, output, loss)


@pytest.mark.parametrize(
    ("loss", "task", "output"),
    [
        ("binary_cross_entropy", "classification", fn.Dense(3, "sigmoid")),
        ("poisson", "regression", fn.Dense(1, "exp")),
        ("absolute", "regression", fn.Dense(1)),
    ],
)
def test_a_given_loss_decides_the_output(loss, task, output):
    recipe = fn.train(replace(AUTO, epochs=1, loss=loss), X, Y, executor="numpy").recipe
    assert (recipe.task, recipe.layers[-1]) == (task, output)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["cat", "dög", "eel"]),
        np.array(["cat", "dog", "eel"], object),
        np.array([b"a", b"b", b"c"]),
        np.array([b"a", b"b", b"longer than any number"]),
        np.array([1, 2, 30], "timedelta64[D]"),
        np.array([-7, 1, 2**60]),
        np.array([0, 1, 2], np.uint8),
        np.array([0, 1, 2], np.uint64),
        np.array([0.5, 1.5, 2.0]),
        np.array([False, True, True]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_as_they_were_given(labels, tmp_path):
    model = fn.train(replace(AUTO, task="classification"), X, labels[Y])
    model.save(tmp_path / "model")
    for predictor in (model, fn.load(tmp_path / "model")):
        np.testing.assert_array_equal(predictor.predict(X), labels[Y], strict=True)
        assert predictor.evaluate(X, labels[Y]).accuracy == 1


@pytest.mark.parametrize(
    "labels",
    [
        np.array([b"a", b"b", b"\xff"]),
        pd.date_range("2020", periods=3, tz="Asia/Tokyo"),
        pd.interval_range(0, 3),
    ],
    ids=["bytes", "zones", "intervals"],
)
def test_labels_that_would_not_come_back_are_not_saved(labels, tmp_path):
    model = fn.train(AUTO, X, labels[Y])
    with pytest.raises(fn.InputError, match="Only labels that are"):
        model.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_numbers_held_as_text_are_not_taken_for_a_class_each():
    text = SMOOTH[:, 0].astype(str)
    with pytest.raises(fn.InputError, match="90 different labels in 90 rows"):
        fn.train(AUTO, X, text)
    assert len(fn.train(replace(AUTO, task="classification"), X, text).classes) == 90


@pytest.mark.parametrize(
    ("y", "changes", "message"),
    [
        (Y, {"layers.1": fn.Dense(3, "linear")}, "keeps the model's task"),
        (Y, {"task": "regression"}, "keeps the model's task"),
        (SMOOTH, {"label_smoothing": 0.1}, "label_smoothing is for classes"),
        (SMOOTH, {"class_weight": "balanced"}, "class_weight is for classes"),
    ],
)
def test_training_on_refuses_what_does_not_suit_the_model(y, changes, message):
    with pytest.raises(fn.InputError, match=message):
        fn.train(AUTO.with_settings(changes), X, y, weights=fn.train(AUTO, X, y))


def test_labels_that_number_the_outputs_need_not_all_occur():
    model = fn.train(replace(AUTO, layers=[fn.Dense(10, "softmax")]), X, Y * 3)
    assert model.classes.tolist() == list(range(10))


@pytest.mark.parametrize(
    ("output", "y"),
    [(fn.Dense(1, "sigmoid"), Y % 2), (fn.Dense(3, "sigmoid"), Y), (fn.Dense(3), Y)],
)
def test_probabilities_are_probabilities_whatever_the_output(output, y):
    model = fn.train(AUTO.with_settings({"layers.-1": output}), X, y)
    probabilities = model.predict_proba(X)
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    assert model.evaluate(X, y).accuracy == pytest.approx(np.mean(model.predict(X) == y))
    assert model.evaluate(X, y).accuracy > 0.9


def test_a_multi_label_row_is_right_only_if_every_label_is():
    y = (SMOOTH > 0.5).astype(int)
    model = fn.train(replace(AUTO, epochs=2), X, y)
    right = (model.predict(X) == y).all(axis=1).mean()
    assert 0 < right < 1
    assert model.evaluate(X, y).accuracy == pytest.approx(right)


@pytest.mark.parametrize("y", [SMOOTH, SMOOTH[:, :1], SMOOTH[:, 0]], ids=np.shape)
def test_the_units_of_a_regression_do_not_matter(y):
    recipe = replace(AUTO, epochs=20)
    unit = np.array([1e-12, 1e25])[: y[0].size]
    plain, other = fn.train(recipe, X, y), fn.train(recipe, X * 1e6 + 1e12, (y + 1e4) * unit)
    predictions = other.predict(X * 1e6 + 1e12)
    assert predictions.shape == y.shape
    np.testing.assert_allclose(predictions / unit - 1e4, plain.predict(X), atol=1e-4)
    rmse = np.sqrt(np.mean((predictions - (y + 1e4) * unit) ** 2))
    assert other.evaluate(X * 1e6 + 1e12, (y + 1e4) * unit).rmse == pytest.approx(rmse, rel=1e-4)


def test_a_constant_column_stays_harmless_under_standardising():
    steady = np.column_stack([X, np.full(90, 0.1)])
    model = fn.train(AUTO, steady, SMOOTH)
    assert model.inputs.scaling.spread[-1] == 1


def test_activations_and_summary():
    layers = [fn.Conv2D(2, 3), fn.MaxPool(), fn.Dense(5, "tanh"), fn.Output()]
    images, y = samples.classes(shape=(6, 6))
    model = fn.train(fn.Recipe(layers, epochs=1), images, y)
    pooled, (W, b) = model.activations(images, 1), model.weights[1]
    assert pooled.shape == (50, 2, 2, 2)
    expected = np.tanh(pooled.reshape(50, -1) @ W + b)
    np.testing.assert_allclose(model.activations(images, -2), expected, atol=1e-6)
    counts = [line.split()[-1] for line in model.summary().splitlines()[1:]]
    assert counts == ["20", "0", "45", "18", "83"]
