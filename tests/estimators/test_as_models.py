"""Whatever takes a model takes a fitted estimator, and does the same with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import fleetnet as fn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_iris(return_X_y=True)


@pytest.fixture(scope="module")
def mlp():
    return fn.MLPClassifier(8, max_iter=5, random_state=0).fit(X, y)


@pytest.fixture(scope="module", params=["mlp", "tabular"])
def fitted(request, mlp):
    tabular = fn.TabularClassifier(bags=2, epochs=3, hidden=8, random_state=0)
    return mlp if request.param == "mlp" else tabular.fit(X, y)


def test_assess_average_and_importance(fitted):
    assert fn.assess(fitted, X, y).headline.value == pytest.approx(fitted.score(X, y))
    assert_allclose(fn.average([fitted] * 2).predict_proba(X), fitted.predict_proba(X), atol=1e-6)
    ours, theirs = (fn.permutation_importance(x, X, y) for x in (fitted, fitted.model_))
    np.testing.assert_equal(ours, theirs)


def test_pruning_and_training_on_leave_the_estimator_alone(fitted):
    before, recipe = fitted.predict_proba(X), fitted.model_.recipe
    for job in (
        lambda start: fn.prune(start, X, y, keep=0.5, rounds=1),
        lambda start: fn.train(recipe, X, y, weights=start),
    ):
        assert_array_equal(job(fitted).predict_proba(X), job(fitted.model_).predict_proba(X))
    assert_array_equal(fitted.predict_proba(X), before)


def test_the_report_and_the_curves(fitted, tmp_path):
    fn.write_report(fitted, tmp_path / "report.html", test=(X, y))
    assert "on 150 test rows" in (tmp_path / "report.html").read_text("utf-8")
    curves = [list(line.get_ydata()) for line in fn.plots.training_curves(fitted).lines]
    assert fitted.model_.history.train_loss in curves


def test_the_plots_of_weights(mlp):
    for plot in (fn.plots.weight_images, fn.plots.hinton_images):
        assert plot(mlp, shape=(2, 2)).has_data()


def test_export(mlp, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    fn.export_onnx(mlp, tmp_path / "mlp.onnx")
    (found,) = runtime.InferenceSession(tmp_path / "mlp.onnx").run(["probabilities"], {"X": X})
    assert_allclose(found, mlp.predict_proba(X), atol=1e-6)
