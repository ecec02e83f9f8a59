import dataclasses
import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import fleetnet as fn
from fleetnet.estimators import TabularClassifier, TabularRegressor
from fleetnet.model.shorthands import SHORTHANDS

UNMET = {"check_sample_weight_equivalence_on_dense_data": "repeats change the batches and folds"}


@parametrize_with_checks(
    [TabularClassifier(bags=2, epochs=20), TabularRegressor(bags=2, epochs=20)],
    expected_failed_checks=lambda estimator: UNMET,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def claims():
    random = np.random.default_rng(0)
    amount, kind = random.normal(size=6000), random.integers(3, size=6000)
    chance = 1 / (1 + np.exp(3.5 - 1.5 * amount - np.array([-1, 0, 1])[kind]))
    X = pl.DataFrame({"amount": amount, "kind": np.array(["car", "home", "boat"])[kind]})
    return X, np.where(random.random(6000) < chance, "Fraud", "fine"), chance


@pytest.fixture(scope="module")
def fitted(claims):
    return TabularClassifier(bags=4, epochs=12, random_state=0).fit(*claims[:2])


def test_the_probabilities_of_a_rare_class_are_the_true_ones(fitted, claims):
    X, y, chance = claims
    assert fitted.classes_.tolist() == ["Fraud", "fine"]
    guessed = fitted.predict_proba(X)[:, 0]
    assert guessed.mean() == pytest.approx(np.mean(y == "Fraud"), rel=0.12)
    assert np.abs(guessed - chance).mean() < 0.02


def test_its_file_is_an_ordinary_model(fitted, claims, tmp_path):
    fitted.save(tmp_path / "model.safetensors")
    model, X = fn.load(tmp_path / "model.safetensors"), claims[0]
    np.testing.assert_allclose(model.predict_proba(X), fitted.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(model.predict(X), fitted.predict(X))


def test_columns_in_another_order_are_refused(fitted, claims):
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(claims[0].select("kind", "amount"))


def test_pandas_and_polars_give_the_same_model(claims):
    pd = pytest.importorskip("pandas")
    X, y = claims[0][:300], claims[2][:300]
    frame = pd.DataFrame(X.to_dict(as_series=False), index=np.arange(300)[::-1])
    regressor = TabularRegressor(bags=2, epochs=3, random_state=0)
    expected = regressor.fit(X, y).predict(X)
    np.testing.assert_array_equal(regressor.fit(frame, pd.Series(y)).predict(frame), expected)


def test_columns_of_an_array_are_chosen_by_position():
    X = np.random.default_rng(0).integers(4, size=(60, 3))
    regressor = TabularRegressor(ignore=[0], categorical=[2], bags=2, epochs=2).fit(X, X[:, 1])
    assert regressor.model_.encoder.categories == (0, 4)
    np.testing.assert_array_equal(regressor.predict(X * [9, 1, 1]), regressor.predict(X))


def test_units_for_labels_that_never_occur_are_left_out():
    X = np.linspace(-1, 1, 40)[:, None]
    y = np.where(X[:, 0] > 0, 4, 1)
    recipe = fn.Recipe([fn.Dense(5, "softmax")], optimizer=fn.Adam(0.3), epochs=100)
    classifier = TabularClassifier(recipe=recipe, random_state=0).fit(X, y)
    assert classifier.predict_proba(X).shape == (40, 2)
    assert classifier.predict(X[[0, -1]]).tolist() == [1, 4]


def test_a_gap_in_a_list_of_labels_is_not_a_class():
    with pytest.raises(ValueError, match="NaN"):
        TabularClassifier().fit(np.ones((3, 1)), ["a", "b", np.nan])


def test_every_setting_of_a_recipe_is_a_parameter_that_help_shows():
    wanted = {field.name for field in dataclasses.fields(fn.Recipe)} - {"task"} | {*SHORTHANDS}
    assert wanted <= TabularRegressor().get_params().keys()
    assert wanted <= inspect.signature(TabularClassifier).parameters.keys()
    with pytest.raises(TypeError, match="epocs"):
        TabularRegressor(epocs=3)


def test_a_grid_search_varies_settings_shorthands_and_paths(claims):
    X, y = claims[0][:300], claims[2][:300]
    usual = {"bags": 1, "epochs": 20, "stop": (), "set": {"optimizer.weight_decay": 0.3}, "seed": 5}
    grid = {"learning_rate": [1e-9, 0.01], "hidden": [[8, 8]], "l2": [1e-5]}
    recipe = (
        GridSearchCV(TabularRegressor(**usual), grid, cv=2).fit(X, y).best_estimator_.model_.recipe
    )
    assert (recipe.optimizer.learning_rate, recipe.optimizer.weight_decay) == (0.01, 0.3)
    assert [layer.units for layer in recipe.layers if isinstance(layer, fn.Dense)] == [8, 8, 1]
    assert (recipe.l2, recipe.seed, recipe.stop) == (1e-5, 5, ())


def test_sample_weight_gives_the_weighted_mean():
    X, y = np.arange(40)[:, None] % 2, np.arange(40) // 20 * 4.0
    recipe = fn.Recipe([fn.Output()], optimizer="lbfgs")
    regressor = TabularRegressor(recipe=recipe, random_state=0).fit(X, y, np.where(y, 3, 1))
    np.testing.assert_allclose(regressor.predict(X), 3, atol=1e-2)


def test_a_class_that_weighs_nothing_keeps_its_column():
    X, y = np.arange(60.0)[:, None], np.repeat(["a", "b", "c"], 20)
    classifier = TabularClassifier(bags=2, epochs=30, random_state=0).fit(X, y, y != "a")
    assert classifier.classes_.tolist() == ["a", "b", "c"]
    assert classifier.predict_proba(X[[30, 55]]).argmax(axis=1).tolist() == [1, 2]


def test_predict_is_the_models_own_under_class_weights(claims):
    X, y = claims[0][:600], claims[1][:600]
    classifier = TabularClassifier(bags=2, epochs=5, class_weight="balanced", random_state=0)
    np.testing.assert_array_equal(classifier.fit(X, y).predict(X), classifier.model_.predict(X))


def test_nullable_integer_labels_stay_integers():
    pd = pytest.importorskip("pandas")
    X, y = np.arange(20.0)[:, None], pd.Series([3, 7] * 10, dtype="Int64")
    assert TabularClassifier(bags=1, epochs=1).fit(X, y).predict(X).dtype.kind == "i"


def test_several_targets_with_gaps_and_several_quantiles():
    x = np.linspace(-1, 1, 200)[:, None]
    y = pd.DataFrame({"up": x[:, 0], "down": np.where(np.arange(200) % 3, -x[:, 0], np.nan)})
    quick = {"bags": 1, "hidden": [], "epochs": 20, "learning_rate": 0.03, "random_state": 0}
    numbers = fn.TabularRegressor(**quick).fit(x, y)
    assert numbers.model_.task.names == ("up", "down") and numbers.score(x, y) > 0.9
    labels = (y > 0).astype("boolean").mask(y.isna())
    classifier = fn.TabularClassifier(**quick).fit(x, labels)
    assert classifier.predict([[-0.9], [0.9]]).tolist() == [[0, 1], [1, 0]]
    assert classifier.predict_proba(x).shape == (200, 2) and classifier.score(x, labels) > 0.9
    quantiles = fn.TabularRegressor(loss=fn.Quantile([0.2, 0.8]), **quick).fit(x, y.up)
    assert quantiles.predict(x).shape == (200, 2) and quantiles.score(x, y.up) > 0.8
