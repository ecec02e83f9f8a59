"""Counts with an exposure: networks learn the rate, and predictions and scores are of counts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fleetnet as fn

RNG = np.random.default_rng(0)
IS_YOUNG = RNG.uniform(size=600) < 0.4
# The young are insured for less time, so counts alone would hide their higher rate.
YEARS = RNG.uniform(0.1, np.where(IS_YOUNG, 1, 4))
POLICIES = pd.DataFrame({"years": YEARS, "young": IS_YOUNG})
CLAIMS = RNG.poisson(YEARS * np.where(IS_YOUNG, 3, 1))
RECIPE = fn.Recipe(
    [fn.Output()],
    optimizer=fn.Adam(fn.Cosine(0.1)),
    batch_size="full",
    epochs=200,
    encoding=fn.Encoding(),
    exposure="years",
)


def rate_of(rows):
    return CLAIMS[rows].sum() / YEARS[rows].sum()


def rmse(predicted, rows=slice(None)):
    return np.sqrt(np.mean((predicted - CLAIMS)[rows] ** 2))


@pytest.fixture(scope="module")
def model():
    return fn.Model.from_bytes(fn.train(RECIPE, POLICIES, CLAIMS).to_bytes())


@pytest.mark.parametrize("loss", [None, "quadratic"])
def test_a_prediction_is_the_likeliest_rate_times_the_exposure(model, loss):
    model = fn.train(replace(RECIPE, loss=loss), POLICIES, CLAIMS) if loss else model
    rates = np.where(IS_YOUNG, rate_of(IS_YOUNG), rate_of(~IS_YOUNG))
    assert model.predict(POLICIES) == pytest.approx(rates * YEARS, rel=1e-3)
    assert model.predict({"young": [True], "years": [0]}) == pytest.approx([0], abs=1e-12)
    assert list(model.encoder.features) == ["young"]


def test_scores_are_of_counts_beside_a_constant_rate(model):
    found = fn.assess(model, POLICIES, CLAIMS).headline
    expected = rmse(model.predict(POLICIES))
    assert (found.value, model.evaluate(POLICIES, CLAIMS).rmse) == pytest.approx([expected] * 2)
    assert found.baseline == pytest.approx(rmse(rate_of(slice(None)) * YEARS))
    fold = fn.cross_validate(RECIPE, POLICIES, CLAIMS, folds=2).folds[0]
    constant = rate_of(fold.train_rows) * YEARS
    assert fold.assessment.headline.baseline == pytest.approx(rmse(constant, fold.rows))


def test_the_exposure_has_its_share_of_an_explanation(model):
    found = model.explain(POLICIES[:5])
    assert found.columns == ("young", "years")
    assert found.base + found.contributions.sum(axis=1) == pytest.approx(
        model.predict(POLICIES[:5]), abs=1e-4
    )


def test_an_array_gives_its_exposure_by_position():
    X = POLICIES.to_numpy(float)
    estimator = fn.TabularRegressor(recipe=RECIPE, exposure=0, random_state=0).fit(X, CLAIMS)
    assert estimator.predict([[2.0, 1.0]]) == pytest.approx([2 * rate_of(IS_YOUNG)], rel=1e-3)


def test_training_on_keeps_the_exposure(model):
    further = fn.train(replace(RECIPE, exposure=None), POLICIES, CLAIMS, weights=model)
    assert further.predict(POLICIES) == pytest.approx(model.predict(POLICIES), rel=0.01)


def test_exposures_that_make_no_sense_are_refused(model):
    with pytest.raises(fn.InputError, match="Every row needs an exposure"):
        model.predict(POLICIES.assign(years=-1))
    with pytest.raises(fn.InputError, match="no column 'years'"):
        model.predict(POLICIES[["young"]])
    with pytest.raises(fn.InputError, match="is zero in"):
        fn.train(RECIPE, POLICIES.assign(years=YEARS * IS_YOUNG), CLAIMS)
    with pytest.raises(fn.InputError, match="same exposure"):
        fn.average([model, fn.train(replace(RECIPE, exposure=None), POLICIES, CLAIMS + 0.5)])
