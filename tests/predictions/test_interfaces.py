"""Thresholds, intervals and reasons, through the estimators and the commands."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import fleetnet as fn
from fleetnet.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(4000, 3)), columns=["a", "b", "c"])
NUMBERS = (3 * X.a + RANDOM.normal(size=4000)).to_numpy()
LABELS = np.where(NUMBERS > 4, "yes", "no")
QUICK = {"random_state": 0, "epochs": 3, "bags": 2, "hidden": [8]}


@pytest.mark.parametrize(
    "estimator",
    [
        fn.TabularRegressor(**QUICK),
        fn.MLPRegressor(max_iter=5, early_stopping=True, validation_fraction=0.5, random_state=0),
    ],
    ids=lambda x: type(x).__name__,
)
def test_regressors(estimator):
    estimator = pickle.loads(pickle.dumps(estimator.fit(X[:2000], NUMBERS[:2000])))
    low, high = estimator.predict_interval(X[2000:], 0.8)
    assert np.mean((low < NUMBERS[2000:]) & (high > NUMBERS[2000:])) == pytest.approx(0.8, abs=0.04)
    found = estimator.explain(X[:5])
    assert found.columns == ("a", "b", "c")
    totals = found.base + found.contributions.sum(axis=1)
    np.testing.assert_allclose(totals, estimator.predict(X[:5]), atol=1e-4)


def test_an_mlp_with_other_weights_has_no_intervals():
    mlp = fn.MLPRegressor(max_iter=1, early_stopping=True, random_state=0).fit(X, NUMBERS)
    mlp.coefs_ = [2 * each for each in mlp.coefs_]
    with pytest.raises(InputError, match="never trained on"):
        mlp.predict_interval(X)


def test_classifiers():
    tabular = fn.TabularClassifier(threshold={"yes": 20}, **QUICK).fit(X, LABELS)
    assert (tabular.predict(X) == "yes").mean() > 1.5 * (LABELS == "yes").mean()
    for each in tabular, fn.MLPClassifier(8, max_iter=2, random_state=0).fit(X, LABELS):
        said = each.predict(X, threshold=0.3) == "yes"
        np.testing.assert_array_equal(said, each.predict_proba(X)[:, 1] >= 0.3)


@pytest.fixture
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_in_an_empty_folder")
def test_the_command_writes_intervals_and_reasons(fleetnet):
    model = fn.TabularRegressor(**QUICK).fit(X[:400], NUMBERS[:400]).model_
    model.save("model")
    X[:20].to_csv("new.csv", index=False)
    for _ in range(2):  # it knows the file for its own
        fleetnet("predict model new.csv --interval 0.8 --explain 2 --out out.csv")
    written = pd.read_csv("out.csv")
    np.testing.assert_allclose(
        written[["low", "high"]].T, model.predict_interval(X[:20], 0.8), 1e-4
    )
    totals = written.filter(like="contribution").sum(axis=1)
    np.testing.assert_allclose(totals, written.prediction, atol=1e-4)
    largest = abs(model.explain(X[:20]).contributions).argmax(axis=1)
    assert written.reason_1.tolist() == X.columns[largest].tolist()
    assert "--threshold" in fleetnet("predict model new.csv --threshold 0.2", status=1).err


@pytest.mark.usefixtures("_in_an_empty_folder")
def test_the_commands_choose_and_overrule_a_threshold(fleetnet):
    X[:600].assign(y=LABELS[:600]).to_csv("rows.csv", index=False)
    options = "--epochs 3 --bags 2 --hidden 8 --no-report"
    fleetnet(f"train rows.csv --threshold 'f0.5 of yes' {options} --out run")
    assert 'threshold = "f0.5 of yes"' in Path("run/recipe.toml").read_text("utf-8")
    for flag, threshold in ("", fn.load("run").threshold), ("--threshold 0.1", 0.1):
        written = pd.DataFrame(fleetnet(f"predict run rows.csv --explain 1 {flag}").csv)
        chances = written.probability_yes.astype(float)
        np.testing.assert_array_equal(written.prediction == "yes", chances >= threshold)
    totals = written.filter(like="contribution").astype(float).sum(axis=1)
    np.testing.assert_allclose(totals, logit(chances), atol=1e-3)
