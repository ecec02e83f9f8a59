"""What the estimators do that scikit-learn's do not, and their place among its tools."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fleetnet as fn
from fleetnet import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_iris(return_X_y=True)
OWN = {"X_val": X[1::2], "y_val": y[1::2]}


def classifier(**settings):
    usual = {"hidden_layer_sizes": 12, "max_iter": 30, "learning_rate_init": 0.02}
    return MLPClassifier(**usual | {"random_state": 0} | settings)


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), classifier(activation=fn.LeakyReLU(0.1)))
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [1e4, 0.1]}, cv=3).fit(X, y)
    assert search.best_params_ == {"mlpclassifier__alpha": 0.1}
    assert search.best_score_ > 0.85
    assert_array_equal(clone(search.best_estimator_).fit(X, y).predict(X), search.predict(X))


def test_dropout_acts_in_training_only_and_follows_the_seed():
    plain, first, second = (classifier(dropout=rate).fit(X, y) for rate in (0, 0.5, [0.5]))
    assert_array_equal(first.coefs_[0], second.coefs_[0])
    assert first.loss_ > plain.loss_
    hidden = np.maximum(X @ first.coefs_[0] + first.intercepts_[0], 0)
    assert_allclose(first.hidden_activations(X), hidden, atol=1e-12)


def test_each_partial_fit_draws_new_dropout_masks():
    model = classifier(dropout=0.5, learning_rate_init=1e-12)
    first, second = (model.partial_fit(X, y, classes=[0, 1, 2]).loss_ for _ in range(2))
    assert abs(first - second) > 1e-3


def test_l1_is_on_the_scale_of_alpha():
    start = classifier(solver="sgd", momentum=0, max_iter=1, learning_rate_init=1e-300).fit(X, y)
    plain, sparser = (
        classifier(solver="sgd", momentum=0, max_iter=1, l1=l1).fit(X, y) for l1 in (0, 3)
    )
    assert_allclose(plain.coefs_[0] - sparser.coefs_[0], 0.02 * 3 / 150 * np.sign(start.coefs_[0]))
    size = sum(np.abs(W).sum() for W in start.coefs_)
    assert sparser.loss_ - plain.loss_ == pytest.approx(3 / 150 * size)


@pytest.mark.parametrize(("weight", "share"), [(None, 0.1), ("balanced", 0.5), ({"b": 3}, 0.25)])
def test_class_weight(weight, share):
    zeros, labels = np.zeros((100, 1)), ["a"] * 90 + ["b"] * 10
    model = classifier(solver="lbfgs", class_weight=weight).fit(zeros, labels)
    assert model.predict_proba(zeros[:1])[0, 1] == pytest.approx(share, abs=1e-3)


@pytest.mark.parametrize(
    ("loss", "best"),
    [("squared_error", 4), ("absolute_error", 2), ("huber", 2), (fn.Quantile(0.7), 3)],
)
def test_each_loss_finds_its_own_centre(loss, best):
    model = MLPRegressor(loss, (), learning_rate_init=0.02, max_iter=600, random_state=0)
    model.set_params(n_iter_no_change=np.inf).fit(np.zeros((5, 1)), [0, 1, 2, 3, 14])
    assert model.predict([[0]])[0] == pytest.approx(best, abs=0.05)


def test_squared_error_of_probabilities():
    model = classifier(loss="squared_error", alpha=0, max_iter=1, learning_rate_init=1e-300)
    residuals = model.fit(X, y).predict_proba(X) - np.eye(3)[y]
    assert model.loss_ == pytest.approx(0.5 * (residuals**2).sum(axis=1).mean())


def test_an_activation_for_each_layer():
    model = classifier(hidden_layer_sizes=(5, 4), activation=["tanh", "elu"], dropout=0.1).fit(X, y)
    first = np.tanh(X @ model.coefs_[0] + model.intercepts_[0])
    z = first @ model.coefs_[1] + model.intercepts_[1]
    assert_allclose(model.hidden_activations(X, 0), first, atol=1e-12)
    assert_allclose(model.hidden_activations(X), np.where(z > 0, z, np.expm1(z)), atol=1e-12)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_own_validation_rows_stop_on_their_loss(solver):
    noisy = np.where(np.arange(75) % 4 == 0, 0, y[::2])
    model = classifier(solver=solver, early_stopping=True, scoring="loss", max_iter=2000)
    curve = model.fit(X[::2], noisy, **OWN).validation_loss_curve_
    assert len(curve) == model.n_iter_ < 2000
    assert min(curve) == -model.best_validation_score_ == curve[model.model_.history.best_epoch - 1]
    assert min(curve) == pytest.approx(log_loss(y[1::2], model.predict_proba(X[1::2])))


def test_own_validation_rows_leave_training_as_it_is():
    weights = np.arange(75.0)
    watched = classifier().fit(X[::2], y[::2], **OWN, sample_weight_val=weights)
    assert watched.loss_curve_ == classifier().fit(X[::2], y[::2]).loss_curve_
    assert watched.validation_scores_[-1] == pytest.approx(watched.score(*OWN.values(), weights))
    assert classifier(early_stopping=True, max_iter=2).fit(X, y, **OWN).t_ == 2 * len(X)


@pytest.mark.parametrize("constant", [[1], [0, 1]])
def test_a_constant_output_scores_zero_in_validation(constant):
    Y = np.where(np.isin([0, 1], constant), 0.1, X[:, :2])
    model = MLPRegressor(max_iter=2, random_state=0).fit(X, Y, X_val=X, y_val=Y)
    first = 0 if 0 in constant else r2_score(Y[:, 0], model.predict(X)[:, 0])
    assert model.validation_scores_[-1] == pytest.approx(first / 2)


def test_dtype_overrides_the_input_and_threads_change_nothing():
    rows, labels = np.tile(X, (8, 50)), np.tile(y, 8)
    one, two = (
        classifier(hidden_layer_sizes=200, max_iter=2, dtype="float32", n_jobs=n).fit(rows, labels)
        for n in (1, 2)
    )
    assert one.coefs_[0].dtype == np.float32
    assert_array_equal(one.coefs_[0], two.coefs_[0])


def test_sparse_rows_are_never_made_dense():
    rows = sparse.random_array((2000, 20_000), density=1e-3, format="csr", rng=0)
    model = classifier(max_iter=1).fit(rows[:10], np.arange(10) % 3)
    model.predict(rows[:10])  # compiles, which takes memory of its own
    tracemalloc.start()
    model.fit(rows, np.arange(2000) % 3).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 320e6 / 5  # a fifth of what they would take if they were dense


def test_sparse_labels_come_back_sparse():
    labels = sparse.csr_array(np.eye(3, dtype=int)[y])
    predicted = classifier().fit(X, labels).predict(X)
    assert_array_equal(predicted.toarray(), classifier().fit(X, labels.toarray()).predict(X))


def test_a_fitted_model_loads_where_the_estimators_are_not_imported(tmp_path):
    model = classifier(dropout=0.1, early_stopping=True).fit(X, np.array(["a", "b", "c"])[y])
    model.model_.save(tmp_path / "model")
    script = (
        "import sys, fleetnet as fn; model = fn.load(sys.argv[1]);"
        "assert 'fleetnet.estimators' not in sys.modules; print(len(model.history))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"])
    assert int(printed) == model.n_iter_
    assert_array_equal(fn.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize("settings", [{"solver": "lbfgs"}, {"solver": "sgd", "momentum": 1}])
def test_a_regressors_model_saves(settings, tmp_path):
    model = MLPRegressor("poisson", 5, max_iter=3, random_state=0, **settings).fit(X, y)
    model.model_.save(tmp_path / "model")
    assert_array_equal(fn.load(tmp_path / "model").predict(X), model.predict(X))


def test_a_pickle_holds_no_training_rows():
    model = classifier().partial_fit(X + np.pi, y, classes=[0, 1, 2])
    assert (X[0] + np.pi).tobytes() not in pickle.dumps(model)


def test_assigned_weights_take_effect_and_can_be_put_back():
    model = classifier().fit(X, y)
    before, saved = model.predict_proba(X), model.coefs_
    model.coefs_ = [np.zeros_like(W) for W in saved]
    assert np.ptp(model.predict_proba(X), axis=0).max() == 0
    model.coefs_ = saved
    assert_array_equal(model.predict_proba(X), before)
    model.intercepts_[-1][2] = 1000
    assert (model.predict(X) == 2).all()


def test_settings_changed_between_partial_fits_take_effect():
    model = classifier().partial_fit(X, y, classes=[0, 1, 2])
    before = model.coefs_[0].copy()
    model.set_params(learning_rate_init=1e-300).partial_fit(X, y)
    assert_array_equal(model.coefs_[0], before)
    model.set_params(solver="sgd", momentum=0, learning_rate_init=1e-9, alpha=0.75e9 * 100)
    assert_allclose(model.partial_fit(X, y).coefs_[0], before / 2, atol=1e-7)


def test_early_stopping_and_the_solver_may_change_under_warm_start():
    model = classifier(warm_start=True, solver="lbfgs", max_iter=3).fit(X, y)
    model.set_params(solver="adam").fit(X, y).set_params(early_stopping=True).fit(X, y)
    assert (len(model.loss_curve_), len(model.validation_scores_), model.best_loss_) == (6, 3, None)
    assert model.set_params(early_stopping=False).fit(X, y).best_loss_ == min(model.loss_curve_[6:])


def test_a_class_of_one_row_trains_under_early_stopping():
    rows = np.arange(40)[:, None] == 0
    model = classifier(early_stopping=True, scoring="loss", max_iter=300, class_weight="balanced")
    assert model.fit(rows, rows[:, 0]).score(rows, rows[:, 0]) == 1


def test_a_batch_that_weighs_nothing_is_passed_over():
    settings = {"solver": "sgd", "momentum": 0, "shuffle": False, "batch_size": 50, "max_iter": 3}
    weighted = MLPRegressor(random_state=0, **settings).fit(X, y, np.arange(150) >= 50)
    without = MLPRegressor(random_state=0, **settings).fit(X[50:], y[50:])
    assert_allclose(weighted.coefs_[0], without.coefs_[0])


def test_ctrl_c_warns_and_keeps_the_model(monkeypatch):
    def interrupt_in_third_epoch(line):
        if line.startswith("Iteration 3"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="interrupted"):
        patch.setattr("builtins.print", interrupt_in_third_epoch)
        model = classifier(verbose=True).fit(X, y)
    assert_array_equal(model.predict_proba(X), classifier(max_iter=3).fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: classifier(activation="rleu").fit(X, y), "no activation named 'rleu'"),
        (lambda: classifier(activation=["relu", "tanh"]).fit(X, y), "activation has 2 values"),
        (lambda: classifier(hidden_layer_sizes=(3, 0)).fit(X, y), "must be > 0"),
        (lambda: classifier(dropout=1).fit(X, y), "'dropout' parameter"),
        (lambda: classifier(solver="newton").fit(X, y), "'solver' parameter .* 'sgd' or 'lbfgs'"),
        (lambda: classifier(max_iter=10.0).fit(X, y), "'max_iter' parameter"),
        (lambda: classifier(alpha=np.nan).fit(X, y), "'alpha' parameter"),
        (lambda: classifier(shuffle="no").fit(X, y), "'shuffle' parameter"),
        (lambda: classifier(n_jobs=0).fit(X, y), "'n_jobs' parameter"),
        (lambda: classifier(n_iter_no_change=2.5).fit(X, y), "'n_iter_no_change' parameter"),
        (lambda: MLPRegressor("log_loss").fit(X, y), "'loss' parameter"),
        (lambda: classifier().fit(X, y, [1, 2]), "sample_weight"),
        (lambda: classifier(dropout=0.1, solver="lbfgs").fit(X, y), "remove dropout"),
        (lambda: classifier(dtype=int).fit(X, y), "dtype must be"),
        (lambda: classifier(class_weight={7: 2}).fit(X, y), "class_weight"),
        (lambda: classifier(class_weight="balanced").partial_fit(X, y, None, y), "dictionary"),
        (lambda: classifier().fit(X, y, X_val=X), "both X_val and y_val"),
        (lambda: classifier().fit(X, y, X_val=X[:, :2], y_val=y), "2 features"),
        (lambda: classifier().fit(X, y, X_val=X, y_val=y + 1), "the label 3"),
        (lambda: classifier().fit(X, y).hidden_activations(X, 1), "no hidden layer 1"),
        (lambda: MLPRegressor("poisson").fit(X, -y), "not negative"),
        (
            lambda: classifier().fit(X, y).set_params(hidden_layer_sizes=5).partial_fit(X, y),
            "start afresh",
        ),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_numpys_numbers_serve_as_parameters():
    given = {"max_iter": np.int64(2), "alpha": np.float32(0.5), "shuffle": np.True_}
    plain = classifier(max_iter=2, alpha=0.5, dropout=0.25).fit(X, y)
    assert_allclose(classifier(dropout=np.array([0.25]), **given).fit(X, y).loss_, plain.loss_)


def test_there_is_no_model_before_fit():
    with pytest.raises(NotFittedError):
        classifier().model_  # noqa: B018
