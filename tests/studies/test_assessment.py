import subprocess
import sys

import numpy as np
import pytest
from samples import classes, numbers
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier

import fleetnet as fn
from fleetnet.data.splits import Splitter
from fleetnet.data.tasks import Classification, Regression
from fleetnet.evaluation.assessment import assess, estimate
from fleetnet.evaluation.metric_choice import metrics_for
from fleetnet.evaluation.predictions import Predictions

RECIPE = fn.Recipe([fn.Dense(8, "relu"), fn.Output()], optimizer=fn.Adam(0.02), epochs=3)
WEIGHTS = np.random.default_rng(0).integers(0, 4, 200)


def trained(count):
    X, y = classes(400, count=count)
    X, y = X.round(), np.array(["cat", "dog", "eel"])[y]
    X[300:] = X[200:300]  # equal rows get equal scores, and ties must be handled
    return fn.train(RECIPE, X[:200], y[:200]), X[200:], y[200:], y[:200]


def values(assessment, field="value"):
    return {name: getattr(estimate, field) for name, estimate in assessment.estimates.items()}


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("count", [2, 3])
def test_a_classifier_and_the_constant_score_as_in_scikit_learn(count, weights):
    model, X, y, train_y = trained(count)
    result = assess(model, X, y, train_y=train_y, sample_weight=weights)
    for field, predictor in ("value", model), ("baseline", DummyClassifier().fit(X, train_y)):
        p, options = predictor.predict_proba(X), {"sample_weight": weights}
        ranked = p[:, 1] if count == 2 else p
        truth = y == "dog" if count == 2 else y[:, None] == model.classes
        assert values(result, field) == pytest.approx(
            {
                "accuracy": metrics.accuracy_score(y, predictor.predict(X), **options),
                "log_loss": metrics.log_loss(y, p, **options),
                "roc_auc": metrics.roc_auc_score(truth, ranked, **options),
                "average_precision": metrics.average_precision_score(truth, ranked, **options),
            }
        )


def test_a_regression_scores_as_in_scikit_learn():
    X, y = numbers(200)
    y = 50 + 100 * y
    model = fn.train(RECIPE, X, y)
    result, predicted = assess(model, X, y), model.predict(X)
    assert values(result) == pytest.approx(
        {
            "rmse": metrics.mean_squared_error(y, predicted) ** 0.5,
            "mae": metrics.mean_absolute_error(y, predicted),
            "r2": metrics.r2_score(y, predicted),
        }
    )
    assert result.headline.baseline == pytest.approx(y.var(axis=0).mean() ** 0.5)
    loss, gain = (assess(model, X, y, metric=f"{n}median_absolute_error") for n in ("", "neg_"))
    assert loss.headline.value == -gain.headline.value
    assert (loss.headline.higher_is_better, gain.headline.higher_is_better) == (False, True)


def test_several_labels_in_a_row_score_as_in_scikit_learn():
    X, y = numbers(200, outputs=3)
    y = (y > 0.5).astype(int)
    model = fn.train(RECIPE, X, y)
    found = values(assess(model, X, y, metric="f1_samples"))
    expected = metrics.f1_score(y, model.predict(X), average="samples", zero_division=0)
    assert found["f1_samples"] == pytest.approx(expected)
    assert found["accuracy"] == metrics.accuracy_score(y, model.predict(X))
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, model.predict_proba(X)))


def test_scorers_come_by_name_from_make_scorer_or_as_functions():
    model, X, y, _ = trained(2)
    predicted = model.predict(X)

    def on_positive_inputs(estimator, X, y):
        return np.mean((estimator.predict(X) == y)[X[:, 0] > 0])

    for metric, expected in [
        ("f1", metrics.f1_score(y, predicted, pos_label="dog")),
        ("neg_brier_score", -np.mean((model.predict_proba(X)[:, 1] - (y == "dog")) ** 2)),
        (
            metrics.make_scorer(metrics.recall_score, pos_label="cat"),
            np.mean(predicted[y == "cat"] == "cat"),
        ),
        (on_positive_inputs, np.mean((predicted == y)[X[:, 0] > 0])),
    ]:
        headline = assess(model, X, y, metric=metric).headline
        assert headline.value == pytest.approx(expected)
        assert headline.interval[0] < expected < headline.interval[1]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("acuracy", "Did you mean accuracy"),
        ("rmse", "does not suit"),
        ("f1", "cannot score"),
        (metrics.f1_score, "make_scorer"),
    ],
)
def test_an_unsuitable_metric_is_refused(metric, message):
    model, X, y, _ = trained(3)
    with pytest.raises(fn.InputError, match=message):
        assess(model, X, y, metric=metric)


def test_a_missing_class_leaves_out_what_it_does_not_define():
    model, X, y, _ = trained(2)
    X, y = X[y == "cat"], y[y == "cat"]
    assert list(assess(model, X, y).estimates) == ["accuracy", "log_loss"]
    with pytest.raises(fn.InputError, match="do not define roc_auc"):
        assess(model, X, y, metric="roc_auc")


def test_the_interval_of_accuracy_is_wilsons_and_copies_of_a_row_do_not_narrow_it():
    model, X, y, _ = trained(3)
    expected = stats.binomtest((model.predict(X) == y).sum(), 200).proportion_ci(method="wilson")
    assert assess(model, X, y).headline.interval == pytest.approx(expected)
    copies = np.repeat(np.arange(200), 10)
    for tie in "groups", "time":
        interval = assess(model, X[copies], y[copies], **{tie: copies}).headline.interval
        assert 0.7 < np.ptp(interval) / np.ptp(expected) < 1.5


@pytest.mark.parametrize("metric", ["rmse", "roc_auc"])
def test_intervals_cover_the_truth_about_95_times_in_100(metric):
    random, covered = np.random.default_rng(0), []
    for _ in range(150):
        noise, labels = random.normal(size=(200, 1)), random.integers(2, size=(200, 1))
        if metric == "rmse":
            truth, p = 1, Predictions(Regression(1), noise, np.zeros((200, 1)))
        else:
            truth, scores = stats.norm.cdf(0.5**0.5), stats.norm.cdf(noise + labels)
            p = Predictions(Classification(2, np.arange(2)), labels, np.c_[1 - scores, scores])
        chosen = metrics_for(p.task.name, metric)[:1]
        low, high = estimate(p, p, chosen, splitter=Splitter())[metric].interval
        covered.append(low < truth < high)
    assert 0.9 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize(
    ("metric", "number", "text"),
    [
        ("accuracy", 0.97614, "97.61%"),
        ("roc_auc", 0.99998, "0.999980"),
        ("rmse", 123456.7, "123,457"),
        ("rmse", 0.123456, "0.1235"),
    ],
)
def test_figures_read_plainly(metric, number, text):
    assert fn.Estimate(metric, number, 0, True).format(number) == text


def test_the_usual_metrics_do_not_load_scikit_learn():
    code = """if True:
        import sys, numpy as np, fleetnet as fn
        X = np.random.default_rng(0).normal(size=(40, 3))
        for y in X[:, 0], X[:, 0] > 0:
            model = fn.train(fn.Recipe([fn.Output()], epochs=1), X, y)
            assert len(fn.assess(model, X, y).estimates) >= 3
        assert "sklearn" not in sys.modules
        fn.assess(model, X, y, metric="f1")
        assert "sklearn" in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)
