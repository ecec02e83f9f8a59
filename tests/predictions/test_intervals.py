import pickle

import numpy as np
import pandas as pd
import pytest

import fleetnet as fn
from fleetnet.errors import InputError
from fleetnet.model.intervals import Scores

RECIPE = fn.Recipe(
    [fn.Dense(16, "silu"), fn.Output()], optimizer=fn.AdamW(fn.Cosine(0.02)), epochs=15, bags=3
)


def varying_noise(rows, seed):
    random = np.random.default_rng(seed)
    X = random.uniform(size=(rows, 3))
    return X, 3 * X[:, 0] + 0.1 * 20 ** X[:, 1] * random.normal(size=rows)


TRAIN, FRESH = varying_noise(3000, 0), varying_noise(8000, 1)


def covered(model, X, y, level=0.9):
    low, high = model.predict_interval(X, level)
    return (low <= y) & (y <= high)


@pytest.fixture(scope="module")
def model():
    return fn.train(RECIPE, *TRAIN)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_coverage_holds_where_it_is_quiet_and_where_it_is_noisy(model, level):
    inside, noise = covered(model, *FRESH, level), FRESH[0][:, 1]
    assert inside.mean() == pytest.approx(level, abs=0.025)
    for rows in noise < 0.25, noise > 0.75:
        # The mean of the networks errs less than each one did on its held-out rows.
        assert level - 0.05 < inside[rows].mean() < level + (1 - level) * 0.7
    widths = np.ptp(model.predict_interval(FRESH[0], level), axis=0)
    assert widths[noise > 0.75].mean() > 6 * widths[noise < 0.25].mean()  # the noise's is 9.5


def test_intervals_survive_a_file_and_a_pickle(model):
    for copy in fn.Model.from_bytes(model.to_bytes()), pickle.loads(pickle.dumps(model)):
        for ours, theirs in zip(
            *(m.predict_interval(FRESH[0]) for m in (model, copy)), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("rows", [30, 300])
def test_windows_hold_their_level_on_average(rows):
    random, chances = np.random.default_rng(0), []
    for _ in range(300):
        low, high = Scores.of(random.uniform(-1, 1, rows), np.ones(rows), np.arange(rows)).window(
            0.8
        )
        chances.append((high - low) / 2)
    assert 0.79 < np.mean(chances) < 0.82


def test_skewed_residuals_give_a_narrower_lopsided_window():
    scores = np.random.default_rng(0).exponential(size=5000) - 1
    low, high = Scores.of(scores, np.ones(5000), np.arange(5000)).window(0.9)
    assert np.exp(-low - 1) - np.exp(-high - 1) == pytest.approx(0.9, abs=0.01)
    assert high - low < 0.85 * np.log(0.95 / 0.05)


def test_rows_count_by_their_weights():
    random = np.random.default_rng(0)
    X, is_noisy = random.normal(size=(3000, 3)), random.random(3000) < 0.5
    y = X[:, 0] + np.where(is_noisy, 1, 0.01) * random.normal(size=3000)
    model = fn.train(RECIPE, X, y, sample_weight=np.where(is_noisy, 1, 1e-4))
    low, high = model.predict_interval(X)
    assert (high - low).mean() == pytest.approx(2 * 1.645, rel=0.1)


def test_intervals_cover_new_groups():
    random = np.random.default_rng(0)
    shop = np.arange(600).repeat(8)
    X = pd.DataFrame({"shop": [f"shop {n}" for n in shop], "x": random.normal(size=len(shop))})
    y = X.x.to_numpy() + random.normal(size=600)[shop] + 0.1 * random.normal(size=len(shop))
    recipe = RECIPE.with_settings(layers=[fn.Embedding(), *RECIPE.layers], encoding=fn.Encoding())
    model = fn.train(recipe, X[:1600], y[:1600], groups=shop[:1600])
    assert covered(model, X[1600:], y[1600:]).mean() == pytest.approx(0.9, abs=0.05)
    assert model.intervals.scores[0].independent_rows < 400


def test_with_time_the_latest_residuals_set_the_width():
    random = np.random.default_rng(0)
    X, time = random.normal(size=(3000, 3)), np.arange(3000)
    y = X[:, 0] + np.where(time < 2500, 0.1, 1) * random.normal(size=3000)
    low, high = fn.train(RECIPE.with_settings(bags=2), X, y, time=time).predict_interval(X)
    assert (high - low).mean() == pytest.approx(2 * 1.645, rel=0.2)


def test_each_of_several_targets_with_gaps_has_its_own_interval_above_its_floor():
    def targets(X, y):
        return np.column_stack([y, np.random.default_rng(0).poisson(5 * X[:, 2])])

    y = targets(*TRAIN)
    y[::3, 0] = y[1::3, 1] = np.nan
    model = fn.train(RECIPE.with_settings(encoding=fn.Encoding()), TRAIN[0], y)
    np.testing.assert_allclose(covered(model, FRESH[0], targets(*FRESH)).mean(0), 0.9, atol=0.03)
    assert model.predict_interval(FRESH[0])[0][:, 1].min() == 0


def test_changed_models_drop_their_intervals_until_fresh_rows_fit_them(model):
    valid = varying_noise(1000, 2)
    short = model.recipe.with_settings(epochs=1)
    changed = [
        fn.train(RECIPE.with_settings(bags=1, epochs=1), *TRAIN),
        fn.train(short, *TRAIN, weights=model),
        fn.prune(model, *TRAIN, keep=0.3, epochs=0),
        fn.average([model, model]),
    ]
    for each in changed:
        with pytest.raises(InputError, match="has no intervals"):
            each.predict_interval(FRESH[0])
    refitted = [
        fn.fit_intervals(changed[2], *valid),
        fn.train(short, *TRAIN, weights=model, valid=valid),
    ]
    for each in refitted:
        assert covered(each, *FRESH).mean() == pytest.approx(0.9, abs=0.03)


def test_a_sweep_gives_intervals_to_its_winner():
    result = fn.sweep(RECIPE.with_settings(bags=1), {"l2": [0, 1]}, *TRAIN)
    assert covered(result.best.model, *FRESH).mean() == pytest.approx(0.9, abs=0.035)
    assert result.best.model.explain(FRESH[0][:1]).contributions.shape == (1, 3)


def test_intervals_that_cannot_be_given_are_refused(model):
    with pytest.raises(InputError, match="between 0 and 1"):
        model.predict_interval(FRESH[0], 90)
    with pytest.raises(InputError, match="3,000 held-out rows, which are too few"):
        model.predict_interval(FRESH[0], 0.9999)
    classifier = fn.train(RECIPE.with_settings(bags=1, epochs=1), TRAIN[0], TRAIN[1] > 1)
    with pytest.raises(InputError, match="for regression"):
        classifier.predict_interval(FRESH[0])
