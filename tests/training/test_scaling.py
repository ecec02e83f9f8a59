"""Standardising never blows up a nearly constant column, and still evens out units."""

import numpy as np
import pytest

import fleetnet as fn
from fleetnet.data.scaling import Scaling


def curves(count, seed):
    centres = np.random.default_rng(seed).uniform(0.4, 0.6, count)
    return np.exp(-(((np.linspace(0, 1, 200) - centres[:, None]) / 0.05) ** 2)), centres


def spreads(X):
    rows = np.arange(len(X))
    return Scaling.fit(X, rows).tempered(X, rows).spread


@pytest.mark.parametrize("augment", [[fn.Noise(0.1)], []], ids=["noise", "none"])
def test_an_autoencoder_of_curves_cleans_noisy_ones(augment):
    (X, _), (new, _) = curves(2000, 0), curves(200, 1)
    noisy = new + np.random.default_rng(2).normal(0, 0.1, new.shape)
    recipe = fn.Recipe([fn.Dense(64, "relu"), fn.Output()], augment=augment)
    scaled, plain = (
        fn.train(recipe.with_settings(standardize=x), X, X).evaluate(noisy, new).rmse
        for x in (None, False)
    )
    assert scaled < 1.3 * plain
    assert scaled < (0.03 if augment else 0.1)


def test_the_place_of_a_curve_is_found():
    assert fn.autofit(curves(2000, 0)).test.headline.value < 0.002


def test_rarely_inked_pixels_are_not_blown_up():
    X = fn.datasets.load("mnist").train.X[:2000].reshape(2000, -1)
    assert spreads(X).min() > X.std(axis=0).max() / 4


def test_columns_in_any_units_are_scaled_but_jitter_and_lone_specks_are_not():
    random = np.random.default_rng(0)
    X = random.lognormal(size=(1000, 12)) * 10.0 ** np.arange(-12, 12, 2)
    X = np.c_[X, random.random(1000) < 0.05]
    np.testing.assert_allclose(spreads(X), X.std(axis=0))
    jitter, speck = 0.3 + np.spacing(0.3) * random.integers(9, size=1000), 1e-20 * np.eye(1000)[0]
    assert spreads(np.c_[random.normal(size=1000), jitter, speck]).min() > 0.9
