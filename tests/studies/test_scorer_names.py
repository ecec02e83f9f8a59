"""A scorer's name gives scikit-learn's value, wherever that gives one."""

import numpy as np
import pytest
from sklearn import metrics

import fleetnet as fn
from fleetnet.evaluation.metric_choice import metrics_for

pytestmark = pytest.mark.filterwarnings("ignore")

random = np.random.default_rng(0)
X = random.normal(size=(90, 3))
Z = X + random.normal(size=X.shape)
LABELS = [[0, 1], [1, 2], [-1, 1], [2, 5], [False, True], ["no", "yes"], [10, 50, 90], list("abc")]
TARGETS = {
    **{str(x): np.array(x)[Z[:, : len(x)].argmax(axis=1)] for x in LABELS},
    "several labels": (Z > 0).astype(int),
    "numbers": 9 + Z[:, 0],
}


@pytest.mark.parametrize("targets", TARGETS)
def test_every_name(targets):
    y, kind = TARGETS[targets], fn.MLPRegressor if targets == "numbers" else fn.MLPClassifier
    estimator = kind(hidden_layer_sizes=(), solver="lbfgs", random_state=0).fit(X, y)
    predictions, compared = fn.assess(estimator, X, y).predictions, 0
    for name in metrics.get_scorer_names():
        try:
            expected = metrics.get_scorer(name)(estimator, X, y)
        except (ValueError, TypeError, AttributeError):
            continue
        found = metrics_for(predictions.task.name, name)[0].measure(predictions)
        assert found == pytest.approx(expected, nan_ok=True), name
        compared += 1
    assert compared >= 10


@pytest.mark.parametrize("labels", [[2, 5], ["no", "yes"]])
def test_where_it_gives_none_the_second_class_is_the_positive_one(labels):
    y = TARGETS[str(labels)]
    estimator = fn.MLPClassifier((), solver="lbfgs", random_state=0).fit(X, y)
    expected = metrics.f1_score(y, estimator.predict(X), pos_label=labels[1])
    assert fn.assess(estimator, X, y, metric="f1").headline.value == pytest.approx(expected)


def test_a_made_scorer_is_named_after_its_function_and_its_sign():
    loss = metrics.make_scorer(metrics.max_error, greater_is_better=False)
    assert metrics_for("regression", loss)[0].name == "neg_max_error"
    assert metrics_for("regression", metrics.make_scorer(metrics.r2_score))[0].name == "r2_score"
