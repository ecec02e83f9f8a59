import numpy as np
import pytest
from samples import classes, numbers

import fleetnet as fn
from fleetnet.evaluation.assessment import assess
from fleetnet.model.model import average
from fleetnet.studies.cross_validation import cross_validate

RECIPE = fn.Recipe([fn.Dense(8, "relu"), fn.Output()], epochs=5, standardize=True)


def test_folds_with_scalings_of_their_own_become_one_model_and_one_file(tmp_path):
    X, y = numbers(60)
    X, y = 3 + X * np.arange(1, 8), 100 * y
    result = cross_validate(RECIPE, X, y, folds=3)
    result.model.save(tmp_path / "model")
    mean = np.mean([model.predict(X) for model in result.models], axis=0)
    np.testing.assert_allclose(fn.load(tmp_path / "model").predict(X), mean, atol=1e-3)


def test_classifiers_of_different_shapes_are_averaged_too(tmp_path):
    X, y = classes()
    models = [fn.train(RECIPE.with_settings({"layers.0.units": n}), X, y) for n in (3, 9)]
    both, mean = average(models), np.mean([model.predict_proba(X) for model in models], axis=0)
    np.testing.assert_allclose(both.predict_proba(X), mean, atol=1e-6)
    assert both.evaluate(X, y).loss == pytest.approx(-np.log(mean[np.arange(50), y]).mean())
    assert assess(both, X, y).headline.value == np.mean(mean.argmax(axis=1) == y)
    both.save(tmp_path / "model")
    np.testing.assert_array_equal(
        fn.load(tmp_path / "model").predict_proba(X), both.predict_proba(X)
    )


def test_regressions_of_different_shapes_are_averaged_in_the_targets_units():
    X, y = numbers()
    models = [fn.train(RECIPE.with_settings({"layers.0.units": n}), X, n * y + n) for n in (3, 9)]
    mean = np.mean([model.predict(X) for model in models], axis=0)
    np.testing.assert_allclose(average(models).predict(X), mean, atol=1e-4)


def test_models_must_answer_the_same_question():
    X, y = classes()
    with pytest.raises(fn.InputError, match="same task"):
        average([fn.train(RECIPE, X, y), fn.train(RECIPE, X, y + 5)])
    with pytest.raises(fn.InputError, match="list of trained models"):
        average([])


def test_members_may_differ_in_layers_encoding_and_weight(tmp_path):
    X, y = numbers(80, inputs=3, outputs=1)
    frame = {"a": X[:, 0], "b": X[:, 1], "kind": np.where(X[:, 2] > 0, "up", "down")}
    embedded = fn.presets.TABLE.with_settings(hidden=4, bags=2, epochs=2)
    one_hot = RECIPE.with_settings(encoding=fn.Encoding(ignore="b"), dtype="float64")
    models = fn.train(embedded, frame, y), fn.train(one_hot, frame, 3 * y + 1)
    average(models, weights=[1, 3]).save(tmp_path / "model")
    both = fn.load(tmp_path / "model")
    expected = 0.25 * models[0].predict(frame) + 0.75 * models[1].predict(frame)
    np.testing.assert_allclose(both.predict(frame), expected, atol=1e-6)
    assert both.evaluate(frame, y).rmse == pytest.approx(np.sqrt(np.mean((expected - y) ** 2)))
    assert list(fn.permutation_importance(both, frame, y)) == ["a", "b", "kind"]

    resting = embedded.with_settings(learning_rate=0, epochs=1)
    for later in (
        fn.train(resting, frame, y, weights=both),
        fn.prune(both, frame, y, keep=1, epochs=0),
    ):
        np.testing.assert_allclose(later.predict(frame), expected, atol=1e-6)
