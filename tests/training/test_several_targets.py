"""Several targets, with gaps in them; and several quantiles of one."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fleetnet as fn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
WEIGHTS = RNG.uniform(size=400)
WHOLE = X[:, :2] * [1000, 1] + RNG.normal(size=(400, 2)) * [100, 0.1] + [0, 5]
IS_GAP = RNG.uniform(size=(400, 2)) < [0.2, 0.5]
NUMBERS = pd.DataFrame(np.where(IS_GAP, np.nan, WHOLE), columns=["price", "rooms"])
LINE = fn.Recipe([fn.Output()], optimizer=fn.Adam(fn.Cosine(0.1)), epochs=40)


def for_each(score, truth, predicted, **options):
    """scikit-learn's score of each target, on the rows that have it."""
    return [
        score(truth[rows, j], predicted[rows, j], sample_weight=WEIGHTS[rows], **options)
        for j, rows in enumerate(~IS_GAP.T)
    ]


@pytest.fixture(scope="module")
def model():
    return fn.Model.from_bytes(fn.train(LINE, X, NUMBERS).to_bytes())


def test_each_target_is_learnt_from_the_rows_that_have_it(model):
    inputs = np.c_[X, np.ones(400)]
    for j, rows in enumerate(~IS_GAP.T):
        best = inputs @ np.linalg.lstsq(inputs[rows], WHOLE[rows, j])[0]
        assert model.predict(X)[:, j] == pytest.approx(best, abs=0.01 * best.std())


def test_each_target_is_scored_on_the_rows_that_have_it(model):
    predicted = model.predict(X)
    found = fn.assess(model, X, NUMBERS, sample_weight=WEIGHTS, metric="median_absolute_error")
    values = {name: estimate.value for name, estimate in found.estimates.items()}
    for name, score in [
        ("median_absolute_error", metrics.median_absolute_error),
        ("mae", metrics.mean_absolute_error),
        ("r2", metrics.r2_score),
    ]:
        each = for_each(score, WHOLE, predicted)
        assert [values[f"{name}[price]"], values[f"{name}[rooms]"]] == pytest.approx(each)
        assert values[name] == pytest.approx(np.mean(each))
    rmse = np.mean(for_each(metrics.mean_squared_error, WHOLE, predicted)) ** 0.5
    assert values["rmse"] == pytest.approx(rmse)
    assert model.evaluate(X, NUMBERS, sample_weight=WEIGHTS).rmse == pytest.approx(rmse, rel=1e-5)


def test_the_history_scores_gaps_as_evaluate_does():
    model = fn.train(replace(LINE, epochs=2), X, NUMBERS, valid=(X[:99], NUMBERS[:99]))
    found, history = model.evaluate(X[:99], NUMBERS[:99]), model.history
    last = history.valid_loss[-1], history.valid_error[-1]
    assert last == pytest.approx((found.loss, found.rmse), rel=1e-4)


def test_columns_of_yes_and_no_are_labels():
    truth = WHOLE > [0, 5]
    y = pd.DataFrame(np.where(IS_GAP, None, np.where(truth, "yes", "no")), columns=["a", "b"])
    model = fn.train(LINE, X, y)
    assert np.mean(model.predict(X) == truth) > 0.9
    found = fn.assess(model, X, y, sample_weight=WEIGHTS, metric="f1_macro").estimates
    each = for_each(metrics.f1_score, truth, model.predict(X))
    assert [found[f"f1_macro{x}"].value for x in ("[a]", "")] == pytest.approx(
        [each[0], np.mean(each)]
    )
    areas = for_each(metrics.roc_auc_score, truth, model.predict_proba(X))
    assert [found[f"roc_auc{x}"].value for x in ("[a]", "[b]", "")] == pytest.approx(
        [*areas, np.mean(areas)]
    )
    losses = for_each(metrics.log_loss, truth, model.predict_proba(X))
    assert found["log_loss[b]"].value == pytest.approx(losses[1], rel=1e-4)


def test_folds_score_each_target():
    result = fn.cross_validate(LINE, X, NUMBERS, folds=2)
    assert result.estimates["rmse[rooms]"].value == pytest.approx(0.1, rel=0.2)
    assert len(result.rows) == (~IS_GAP).any(axis=1).sum()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (NUMBERS.assign(rooms=X[:, 0] > 0), "'rooms' holds yes or no, but 'price' holds numbers"),
        (NUMBERS.assign(rooms=np.nan), "No training row has the target 'rooms'"),
        (NUMBERS.assign(rooms=["cat", "dog"] * 200), "'rooms' does not"),
        (NUMBERS.assign(rooms=np.inf), "inf"),
    ],
)
def test_targets_that_cannot_be_learnt_are_refused(y, message):
    with pytest.raises(fn.InputError, match=message):
        fn.train(LINE, X, y)


def test_targets_in_another_order_are_refused(model):
    with pytest.raises(fn.InputError, match="training's order: price, rooms"):
        fn.assess(model, X, NUMBERS[["rooms", "price"]])


LEVELS = [0.1, 0.5, 0.9]
SPREADS = RNG.uniform(1, 5, size=(2000, 1))
NOISY = SPREADS[:, 0] * RNG.normal(size=2000)
QUANTILES = replace(LINE, loss=fn.Quantile(LEVELS), epochs=20)


@pytest.fixture(scope="module")
def quantiles():
    models = [fn.train(replace(QUANTILES, seed=seed), SPREADS, NOISY) for seed in range(2)]
    return fn.Model.from_bytes(fn.average(models).to_bytes())


def test_each_output_finds_its_quantile_and_none_cross(quantiles):
    expected = SPREADS * [NormalDist().inv_cdf(level) for level in LEVELS]
    assert quantiles.predict(SPREADS) == pytest.approx(expected, abs=0.6)
    with pytest.warns(fn.DataWarning):  # the lines cross at a spread of zero
        assert (np.diff(quantiles.predict([[-9.0], [0.0]])) >= 0).all()


def test_quantiles_are_scored_by_their_pinball_loss(quantiles):
    predicted, found = quantiles.predict(SPREADS), fn.assess(quantiles, SPREADS, NOISY)

    def pinball(columns):
        pairs = zip(columns, LEVELS, strict=True)
        return np.mean([metrics.mean_pinball_loss(NOISY, x, alpha=level) for x, level in pairs])

    assert (found.headline.metric, found.headline.value) == (
        "pinball",
        pytest.approx(pinball(predicted.T)),
    )
    constants = np.quantile(NOISY, LEVELS)[:, None].repeat(2000, axis=1)
    assert found.headline.baseline == pytest.approx(pinball(constants), rel=1e-3)
    assert found.estimates["coverage"].value == pytest.approx(0.8, abs=0.02)
    rmse = metrics.root_mean_squared_error(NOISY, predicted[:, 1])
    assert found.estimates["rmse"].value == pytest.approx(rmse)
    assert quantiles.evaluate(SPREADS, NOISY).rmse == pytest.approx(rmse, rel=1e-5)


def test_quantiles_that_make_no_sense_are_refused(quantiles):
    with pytest.raises(fn.InputError, match="rising order"):
        fn.Quantile([0.9, 0.1])
    with pytest.raises(fn.InputError, match="for one target"):
        fn.train(QUANTILES, X, WHOLE)
    with pytest.raises(fn.InputError, match="3 quantiles, but the last layer has 1"):
        fn.train(replace(QUANTILES, layers=[fn.Dense(1)]), SPREADS, NOISY)
    with pytest.raises(fn.InputError, match="levels of quantiles"):
        fn.train(replace(QUANTILES, loss="absolute"), SPREADS, NOISY, weights=quantiles)
