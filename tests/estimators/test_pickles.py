"""A pickled estimator names nothing that a move of fleetnet's modules could break."""

import copy
import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris

import fleetnet as fn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_iris(return_X_y=True)
QUICK = {"epochs": 2, "random_state": 0}
ESTIMATORS = [
    fn.MLPClassifier(5, fn.LeakyReLU(0.2), max_iter=3, early_stopping=True, random_state=0),
    fn.MLPRegressor(fn.Quantile(0.7), 5, solver="lbfgs", max_iter=3, random_state=0),
    fn.TabularClassifier(bags=2, optimizer=fn.Adam(fn.Cosine(0.01)), **QUICK),
    fn.TabularRegressor(recipe=fn.presets.plain, **QUICK),
    fn.TabularRegressor(recipe=fn.presets.TABLE, bags=1, **QUICK),
]


class OwnMLP(fn.MLPRegressor):
    def __init__(self, width):
        super().__init__(hidden_layer_sizes=width, max_iter=2)
        self.width = width


class OwnTabular(fn.TabularRegressor):
    pass


def through_a_pickle(estimator):
    content = pickle.dumps(estimator)
    texts = {x for _, x, _ in pickletools.genops(content) if isinstance(x, str)}
    names = {text for text in texts if "fleetnet" in text}
    assert f"fleetnet:{type(estimator).__name__}" in names
    assert {name.removeprefix("fleetnet:").partition(".")[0] for name in names} <= {*fn.__all__}
    assert all(name.startswith("fleetnet:") for name in names)
    return pickle.loads(content)


@pytest.mark.parametrize("unfitted", ESTIMATORS, ids=lambda x: type(x).__name__)
def test_before_and_after_fit(unfitted):
    estimator = through_a_pickle(unfitted)
    assert estimator.get_params() == unfitted.get_params() == copy.copy(unfitted).get_params()
    expected = estimator.fit(X, y).predict(X)
    assert_array_equal(through_a_pickle(estimator).predict(X), expected, strict=True)


def test_midway_through_partial_fit():
    first = fn.MLPClassifier(5, dropout=0.2, random_state=0).partial_fit(X, y, classes=[0, 1, 2])
    second = through_a_pickle(first).partial_fit(X, y)
    assert_array_equal(first.partial_fit(X, y).coefs_[0], second.coefs_[0])
    assert first.loss_curve_ == second.loss_curve_


@pytest.mark.parametrize("estimator", [OwnMLP(3), OwnTabular(bags=1, **QUICK)], ids=str)
def test_a_users_subclass_stays_what_it_is(estimator):
    again = pickle.loads(pickle.dumps(estimator.fit(X, y.astype(np.float64))))
    assert (type(again), again.get_params()) == (type(estimator), estimator.get_params())
    assert_array_equal(again.predict(X), estimator.predict(X))
