"""Skewed and positive targets: their losses, their scale and their floor."""

from dataclasses import replace

import numpy as np
import pytest

import fleetnet as fn
from fleetnet.data.dataset import Dataset
from fleetnet.data.traits import is_skewed, stop_at_zero
from fleetnet.training.targets import loss_for_amounts

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 2))
NOISE = RNG.normal(size=2000)
MEANS = 1e6 * np.exp(X[:, 0])
PRICES = MEANS * np.exp(0.5 * NOISE - 0.5**2 / 2)
TABLE = fn.Recipe(
    [fn.Dense(16, "silu"), fn.Output()],
    optimizer=fn.Adam(fn.Cosine(0.05)),
    epochs=15,
    encoding=fn.Encoding(),
)


@pytest.fixture(scope="module")
def linear():
    return fn.train(replace(TABLE, loss="quadratic", layers=[fn.Output()]), X, PRICES)


@pytest.mark.parametrize(
    ("y", "skewed", "bounded"),
    [
        (PRICES, True, True),
        (PRICES * (NOISE > 1), True, True),
        (PRICES - 1e6, False, False),
        (PRICES + 1e9, False, False),
        (NOISE + 10, False, False),
        (RNG.uniform(size=2000), False, True),
        (np.zeros(2000), False, False),
    ],
)
def test_amounts_are_told_from_other_numbers(y, skewed, bounded):
    data = Dataset.of(X, y)
    assert (is_skewed(data), stop_at_zero(data).tolist()) == (skewed, [bounded])


@pytest.mark.parametrize("loss", [None, "poisson", "tweedie"])
def test_large_skewed_targets_are_predicted_without_bias(loss):
    model = fn.train(replace(TABLE, loss=loss), X, PRICES)
    predicted = model.predict(X)
    assert model.recipe.loss == fn.Gamma() or loss
    assert np.median(abs(predicted / MEANS - 1)) < 0.1
    # A model of the logarithms would be 12% too low.
    assert predicted.mean() == pytest.approx(PRICES.mean(), rel=0.04)


def test_a_lighter_tail_gets_the_poisson_loss():
    y = RNG.exponential(size=2000)
    assert loss_for_amounts(Dataset.of(X, y)) == fn.Poisson()


def test_amounts_of_zero_get_a_loss_that_allows_them():
    y = PRICES * (NOISE > 0)
    assert fn.train(replace(TABLE, epochs=2), X, y).recipe.loss == fn.Tweedie()
    with pytest.raises(fn.InputError, match="above zero"):
        fn.train(replace(TABLE, loss="gamma"), X, y)


def test_linear_outputs_stop_at_zero_in_predictions_and_in_scores(linear):
    model = fn.Model.from_bytes(linear.to_bytes())
    assert model.predict(X).min() == 0
    y = PRICES - 1e6
    rmse = np.sqrt(np.mean((model.predict(X) - y) ** 2))
    assert model.evaluate(X, y).rmse == pytest.approx(rmse, rel=1e-5)
    assert fn.assess(model, X, y).predictions.y == pytest.approx(y)


def test_the_floor_goes_when_training_goes_on_with_negative_targets(linear):
    assert fn.train(linear.recipe, X, PRICES - 1e6, weights=linear).predict(X).min() < -1e5


@pytest.mark.parametrize("order", [1, -1])
def test_a_mean_of_unlike_outputs_is_scored_on_its_predictions(linear, order):
    gamma = fn.train(replace(TABLE, epochs=3), X, PRICES)
    mean = fn.average([gamma, linear][::order])
    centre, spread = linear.task.scaling
    unbounded = (gamma.predict(X) + linear.outputs(X)[:, 0] * spread + centre) / 2
    assert mean.predict(X) == pytest.approx(np.maximum(unbounded, 0), abs=10)
    found = mean.evaluate(X, PRICES)
    assert found.rmse == pytest.approx(np.sqrt(np.mean((mean.predict(X) - PRICES) ** 2)))
    assert 0 < found.loss < 2
