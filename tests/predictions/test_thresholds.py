import pickle
from functools import partial

import numpy as np
import pytest
from sklearn import metrics

import fleetnet as fn
from fleetnet.data.tasks import Classification
from fleetnet.errors import InputError, TrainingWarning
from fleetnet.methods.thresholds import best_threshold

RECIPE = fn.Recipe([fn.Dense(8, "relu"), fn.Output()], optimizer=fn.Adam(0.02), epochs=5)


def churn(rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3)).astype(np.float32)
    return X, np.where(2 * X[:, 0] - 3 + random.logistic(size=rows) > 0, "yes", "no")


TRAIN, FRESH = churn(1500, 0), churn(2000, 1)


@pytest.fixture(scope="module")
def model():
    return fn.train(RECIPE.with_settings(threshold="f1", bags=2), *TRAIN)


def minus_cost(y, said, sample_weight):
    return -(sample_weight * (y != said) * np.where(y, 7, 2)).sum()


@pytest.mark.parametrize(
    ("rule", "oracle"),
    [
        ("accuracy", metrics.accuracy_score),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("f1", metrics.f1_score),
        ("f1 of no", partial(metrics.f1_score, pos_label=0)),
        ("f2", partial(metrics.fbeta_score, beta=2)),
        ("f1_macro", partial(metrics.f1_score, average="macro")),
        ("jaccard", metrics.jaccard_score),
        ("matthews_corrcoef", metrics.matthews_corrcoef),
        ({"yes": 7.0, "no": 2.0}, minus_cost),
    ],
)
def test_no_other_threshold_does_better(rule, oracle):
    random = np.random.default_rng(0)
    chances, weights = random.integers(1, 12, 200) / 12, random.exponential(size=200)
    truth = random.random(200) < chances**2
    best = best_threshold(rule, Classification(2, np.array(["no", "yes"])), truth, chances, weights)
    ours, *others = (
        oracle(truth, chances >= each, sample_weight=weights) for each in (best, *set(chances))
    )
    assert ours == pytest.approx(max(others))


def test_the_threshold_decides_everywhere_and_leaves_probabilities_alone(model):
    X, y = FRESH
    plain = fn.train(RECIPE.with_settings(bags=2), *TRAIN)
    chances = model.predict_proba(X)
    np.testing.assert_array_equal(chances, plain.predict_proba(X))
    said = np.where(chances[:, 1] >= model.threshold, "yes", "no")
    for copy in model, fn.Model.from_bytes(model.to_bytes()), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict(X), said)
    assert model.evaluate(X, y).accuracy == pytest.approx((said == y).mean())
    assert fn.assess(model, X, y).headline.value == pytest.approx((said == y).mean())
    ours, theirs = (fn.assess(each, X, y, metric="f1").headline.value for each in (model, plain))
    assert ours == pytest.approx(metrics.f1_score(y, said, pos_label="yes"))
    assert ours > theirs
    np.testing.assert_array_equal(model.predict(X, threshold=0.8) == "yes", chances[:, 1] >= 0.8)


@pytest.mark.parametrize("last", [fn.Output(), fn.Dense(1, "sigmoid")])
def test_a_threshold_is_on_probabilities_without_the_class_weights(last):
    model = fn.train(
        RECIPE.with_settings(layers=[last], threshold=0.3, class_weight="balanced"), *TRAIN
    )
    said = np.where(model.predict_proba(FRESH[0])[:, 1] >= 0.3, "yes", "no")
    np.testing.assert_array_equal(model.predict(FRESH[0]), said)
    assert model.evaluate(*FRESH).accuracy == pytest.approx((said == FRESH[1]).mean())


def test_costs_give_about_bayes_threshold(model):
    chosen = fn.choose_threshold(model, {"yes": 9}, *churn(20_000, 2))
    assert chosen.threshold == pytest.approx(1 / (1 + 9), abs=0.04)
    assert fn.Recipe.from_toml(chosen.recipe.to_toml()).threshold == {"yes": 9}


def test_several_labels_share_a_threshold():
    X = TRAIN[0]
    recipe = RECIPE.with_settings(task="multilabel", threshold="f2")
    y = (X[:, :2] + X[::-1, :2] > 1).astype(int)
    model = fn.train(recipe, X, y)
    said = model.predict_proba(X) >= model.threshold
    assert model.threshold < 0.4
    np.testing.assert_array_equal(model.predict(X), said)
    assert model.evaluate(X, y).accuracy == pytest.approx((said == y).all(axis=1).mean())


def test_a_fold_never_chooses_its_threshold_on_the_rows_that_score_it():
    recipe, (X, y) = RECIPE.with_settings(threshold="f1"), TRAIN
    fold = fn.cross_validate(recipe, X, y, folds=2, metric="f1").folds[0]
    assert fold.model.threshold == fn.train(recipe, X, y, rows=fold.train_rows).threshold


def test_a_changed_model_keeps_no_stale_threshold(model):
    other = fn.train(model.recipe, *FRESH, weights=model)
    assert other.threshold not in (None, model.threshold)
    with pytest.warns(TrainingWarning, match="their average has none"):
        assert fn.average([model, other]).threshold is None


@pytest.mark.parametrize(
    ("rule", "y", "message"),
    [
        (1.5, TRAIN[1], "between 0 and 1"),
        ("recall", TRAIN[1], "one of accuracy"),
        ({"yes": -1}, TRAIN[1], "above 0"),
        ({"maybe": 2}, TRAIN[1], "names 'maybe'"),
        ("f1", np.arange(1500) % 3, "has 3 classes"),
        (0.2, TRAIN[0][:, 0], "is regression"),
    ],
)
def test_unusable_thresholds_are_refused(rule, y, message):
    with pytest.raises(InputError, match=message):
        fn.train(RECIPE.with_settings(threshold=rule, epochs=1), TRAIN[0], y)


def test_pruning_chooses_the_threshold_again(model):
    cut = partial(fn.prune, model, *TRAIN, keep=0.3, epochs=0)
    alone, validated = cut(), cut(valid=FRESH)
    assert validated.threshold == fn.choose_threshold(alone, "f1", *FRESH).threshold
    wanted = model.predict(TRAIN[0])
    refitted, stale = (
        metrics.balanced_accuracy_score(wanted, alone.predict(TRAIN[0], threshold=each))
        for each in (None, model.threshold)
    )
    assert refitted > stale
