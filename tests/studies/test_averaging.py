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
