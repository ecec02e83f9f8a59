"""From one seed, the estimators learn what scikit-learn's do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network

from fleetnet.estimators import mlp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

random = np.random.default_rng(0)
X = random.normal(size=(230, 7))
Z = X @ random.normal(size=(7, 3)) + random.normal(size=(230, 3))
WEIGHTS = random.uniform(0, 3, 230)
PROBLEMS = {
    "two classes": ("MLPClassifier", {}, np.where(Z[:, 0] > 1, "yes", "no")),
    "three classes": ("MLPClassifier", {}, Z.argmax(axis=1) * 10),
    "several labels": ("MLPClassifier", {}, (Z > 0).astype(int)),
    "one output": ("MLPRegressor", {}, Z[:, 0]),
    "three outputs": ("MLPRegressor", {}, Z * [1, 2, 0.1]),
    "counts": ("MLPRegressor", {"loss": "poisson"}, random.poisson(np.exp(Z[:, :2] / 5))),
}
RECORDS = (
    *("loss_", "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"),
    *("n_iter_", "t_", "n_layers_", "n_outputs_", "n_features_in_"),
)


def twins(problem, **settings):
    name, own, y = PROBLEMS[problem]
    usual = {"hidden_layer_sizes": (20, 9), "max_iter": 5, "alpha": 0.3, "random_state": 3}
    settings = usual | {"batch_size": 64, "learning_rate_init": 0.01} | own | settings
    return getattr(mlp, name)(**settings), getattr(neural_network, name)(**settings), y


def assert_same(ours, theirs, tolerance=1e-10):
    pairs = zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True)
    for got, expected in pairs:
        assert got.dtype == expected.dtype
        assert_allclose(got, expected, rtol=0, atol=tolerance)
    for name in RECORDS:
        assert hasattr(ours, name) == hasattr(theirs, name), name
        expected = getattr(theirs, name, None)
        assert getattr(ours, name, None) == pytest.approx(expected, abs=tolerance), name
    assert ours.out_activation_ == theirs.out_activation_
    rows = X.astype(ours.coefs_[0].dtype)
    if hasattr(theirs, "classes_"):
        assert_array_equal(ours.classes_, theirs.classes_, strict=True)
        assert_array_equal(ours.predict(rows), theirs.predict(rows), strict=True)
        assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=tolerance)
    else:
        assert_allclose(ours.predict(rows), theirs.predict(rows), atol=10 * tolerance, strict=True)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["equal", "weighted"])
@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_five_epochs(problem, solver, early_stopping, weights):
    for activation in ("relu", "tanh", "logistic", "identity"):
        ours, theirs, y = twins(
            problem, solver=solver, early_stopping=early_stopping, activation=activation
        )
        assert_same(ours.fit(X, y, weights), theirs.fit(X, y, weights))


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.3},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.5, "max_iter": 200},
        {"solver": "sgd", "learning_rate": "adaptive", "early_stopping": True, "max_iter": 200},
        {"solver": "sgd", "momentum": 0, "alpha": 0},
        {"solver": "sgd", "momentum": 1, "nesterovs_momentum": False},
        {"learning_rate": "invscaling", "beta_1": 0.5, "beta_2": 0.9, "epsilon": 0.01},
        {"tol": 0.02, "max_iter": 200},
        {"early_stopping": True, "validation_fraction": 0.3, "max_iter": 200},
        {"shuffle": False, "batch_size": "auto"},
        {"batch_size": 1, "max_iter": 1},
        {"hidden_layer_sizes": (), "activation": "logistic"},
    ],
    ids=str,
)
def test_settings_and_what_is_printed(settings, capsys):
    ours, theirs, y = twins("three classes", n_iter_no_change=2, verbose=True, **settings)
    ours.fit(X, y)
    printed = capsys.readouterr().out
    assert_same(ours, theirs.fit(X, y))
    assert printed == capsys.readouterr().out


@pytest.mark.parametrize("problem", PROBLEMS)
def test_lbfgs(problem):
    for weights in (None, WEIGHTS):
        ours, theirs, y = twins(problem, solver="lbfgs", max_iter=8)
        assert_same(ours.fit(X, y, weights), theirs.fit(X, y, weights), 1e-8)


def test_a_batch_that_is_summed_in_pieces():
    ours, theirs, y = twins("three classes", batch_size=1100)
    data = np.tile(X, (11, 1)), np.tile(y, 11), np.tile(WEIGHTS, 11)
    assert_same(ours.fit(*data), theirs.fit(*data))


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_inputs(container):
    ours, theirs, y = twins("three classes", early_stopping=True)
    rows = container(X * (X > 0.5))
    assert_same(ours.fit(rows, y), theirs.fit(rows, y))
    assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows))


def test_float32():
    ours, theirs, y = twins("three classes")
    assert_same(ours.fit(X.astype(np.float32), y), theirs.fit(X.astype(np.float32), y), 1e-4)


def test_the_loss_is_clipped_but_its_gradient_is_not():
    for problem in ("two classes", "three classes"):
        ours, theirs, y = twins(problem, solver="sgd", learning_rate_init=1e-12, max_iter=1)
        ours.fit(X * 1e7, y), theirs.fit(X * 1e7, y)
        assert 5 < ours.loss_ == pytest.approx(theirs.loss_)
        assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=1e-12)


@pytest.mark.parametrize(
    "settings", [{}, {"solver": "sgd", "learning_rate": "invscaling"}], ids=["adam", "sgd"]
)
def test_partial_fit_through_changing_shapes_weights_and_a_pickle(settings):
    ours, theirs, y = twins("three classes", **settings)
    calls = [(0, 70, None), (70, 140, None), (140, 230, None), (0, 90, WEIGHTS), (90, 180, WEIGHTS)]
    for number, (start, stop, weights) in enumerate(calls * 2):
        part = slice(start, stop)
        for model in (ours, theirs):
            model.partial_fit(X[part], y[part], weights if weights is None else weights[part], y)
        ours = pickle.loads(pickle.dumps(ours)) if number == 5 else ours
        assert_same(ours, theirs)


@pytest.mark.parametrize("settings", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
def test_warm_start(settings):
    ours, theirs, y = twins("one output", warm_start=True, **settings)
    for _ in range(3):
        assert_same(ours.fit(X, y), theirs.fit(X, y), 1e-8)


def test_partial_fit_goes_on_from_fit_and_from_assigned_weights():
    ours, theirs, y = twins("three outputs")
    for model in (ours, theirs):
        model.fit(X, y).partial_fit(X, y)
        model.coefs_ = [W / 2 for W in model.coefs_]
        model.intercepts_[0] += 1
        model.partial_fit(X, y)
    assert_same(ours, theirs)


def test_a_shared_generator_is_left_in_the_same_state():
    ours, theirs, y = twins("two classes", early_stopping=True)
    for model in (ours, theirs):
        model.set_params(random_state=np.random.RandomState(1)).fit(X, y)
    assert ours.random_state.rand() == theirs.random_state.rand()


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_defaults_and_tags(name):
    ours, theirs = getattr(mlp, name)(), getattr(neural_network, name)()
    assert ours.get_params().items() >= theirs.get_params().items()
    assert ours.__sklearn_tags__() == theirs.__sklearn_tags__()
    assert {x for x in dir(theirs) if not x.startswith("_")} <= set(dir(ours))
