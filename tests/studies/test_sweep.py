import numpy as np
import pytest
from samples import assert_same_bits, classes, numbers
from scipy import stats

import fleetnet as fn
from fleetnet.studies.cross_validation import cross_validate
from fleetnet.studies.search_space import Between, choices, equal_widths
from fleetnet.studies.sweep import sweep

ALL_X, ALL_Y = classes(400)
X, Y = ALL_X[:200], ALL_Y[:200]
VALID, TEST = (ALL_X[200:300], ALL_Y[200:300]), (ALL_X[300:], ALL_Y[300:])
RECIPE = fn.Recipe([fn.Dense(8, "relu"), fn.Output()], optimizer=fn.SGD(0.3), epochs=5)
RATE = "optimizer.learning_rate"


def test_a_grid_trains_each_combination_and_only_the_winner_meets_the_test_rows():
    vary = {RATE: np.array([0.001, 0.5]), "layers.0.units": range(4, 6)}
    result = sweep(RECIPE, vary, X, Y, valid=VALID, test=TEST)
    assert [tuple(t.settings.values()) for t in result.trials] == [
        (0.001, 4),
        (0.001, 5),
        (0.5, 4),
        (0.5, 5),
    ]
    for trial in result.trials:
        alone = fn.train(RECIPE.with_settings(trial.settings), X, Y)
        assert_same_bits(trial.model, alone)
        assert trial.score == np.mean(alone.predict(VALID[0]) == VALID[1])
        assert (trial.test is not None) == (trial is result.best)
    assert result.best.score == max(trial.score for trial in result.trials)
    assert result.test.headline.value == np.mean(result.best.model.predict(TEST[0]) == TEST[1])
    assert not result.tested_all


def test_testing_every_trial_is_declared_and_does_not_choose():
    wrong = TEST[0], (TEST[1] + 1) % 3
    result = sweep(RECIPE, {RATE: [0.001, 0.5]}, X, Y, valid=VALID, test=wrong, test_all=True)
    assert result.best is result.trials[1]
    assert result.trials[0].test.headline.value > result.test.headline.value
    assert "every other trial" in repr(result)


def test_by_folds_the_winner_is_trained_on_all_but_the_test_rows():
    result = sweep(RECIPE, {RATE: [0.001, 0.5]}, X, Y, folds=3, test=0.25)
    rest = np.setdiff1d(np.arange(200), result.test_rows)
    assert len(rest) == 150
    assert_same_bits(result.best.model, fn.train(result.best.recipe, X[rest], Y[rest]))
    for trial in result.trials:
        assert trial.score == cross_validate(trial.recipe, X[rest], Y[rest], folds=3).mean
        assert trial.model.predict(X).shape == (200,)


def test_restarts_change_the_seed_but_not_the_rows_and_a_lower_error_wins():
    X, y = numbers(200)
    result = sweep(RECIPE, {}, X, y, restarts=3)
    assert [trial.recipe.seed for trial in result.trials] == [0, 1, 2]
    held = X[result.valid_rows], y[result.valid_rows]
    errors = [trial.model.evaluate(*held).rmse for trial in result.trials]
    assert [trial.score for trial in result.ranked] == pytest.approx(sorted(set(errors)), rel=1e-5)
    assert "flatters" in repr(result)


@pytest.mark.parametrize("held", [{}, {"folds": 2}])
def test_a_trial_that_diverges_is_recorded_and_the_rest_go_on(held):
    result = sweep(RECIPE, {RATE: [1e20, 0.5]}, X, Y, test=0.2, test_all=True, **held)
    failed, winner = result.trials
    assert (failed.diverged, failed.model, "learning rate" in failed.failure) == (True, None, True)
    assert np.isnan(failed.score)
    assert result.ranked == [winner, failed]
    with pytest.raises(fn.DivergenceError, match="Every trial"):
        sweep(RECIPE, {RATE: [1e20]}, X, Y, **held)


def test_on_noise_the_winner_is_flattered_by_validation_but_not_by_its_test_rows():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(2200, 20)), random.permutation(2200) % 2
    recipe = RECIPE.with_settings({"stop": [fn.EarlyStopping(5, "error")]})
    result = sweep(recipe, {RATE: [0.1, 1]}, X, y, valid=0.02, test=0.9, restarts=10)
    assert result.best.score > 0.6
    low, high = result.test.headline.interval
    assert 0.45 < low < 0.5 < high < 0.55


def test_random_draws_are_seeded_and_follow_their_distributions():
    vary = {"a": Between(1e-4, 1.0, log=True), "b": Between(1, 3), "c": stats.norm(), "d": ["x"]}
    drawn = choices(vary, 300, seed=0)
    assert drawn[:5] == choices(vary, 5, seed=0) != choices(vary, 5, seed=1)
    assert stats.kstest([x["a"] for x in drawn], stats.loguniform(1e-4, 1).cdf).pvalue > 0.01
    assert {x["b"] for x in drawn} == {1, 2, 3}
    assert len({x["a"] for x in choices({"a": range(10)}, 9, seed=0)}) == 9
    assert len(choices({"a": range(10)}, 50, seed=0)) == 10
    result = sweep(RECIPE, {RATE: Between(0.1, 0.2)}, X, Y, draws=2)
    assert [0.1 < t.recipe.optimizer.learning_rate < 0.2 for t in result.trials] == [True, True]


def test_equal_widths_are_the_classic_ones_and_the_nearest():
    assert [equal_widths(784, 10, n, 636_010) for n in range(1, 6)] == [800, 493, 399, 346, 311]
    for inputs, outputs, depth, budget in np.random.default_rng(0).integers(1, 60, (200, 4)):
        w = np.arange(1, 500)
        counts = (inputs + 1) * w + (depth - 1) * (w + 1) * w + (w + 1) * outputs
        expected = w[abs(counts - budget**2).argmin()]
        assert equal_widths(inputs, outputs, depth, budget**2) == expected


def test_depths_share_a_budget_and_repeat_what_follows_the_hidden_layer():
    hidden, dropout = fn.Dense(8, "relu"), fn.Dropout(0.1)
    recipe = RECIPE.with_settings({"layers": [hidden, dropout, fn.Output()]})
    result = sweep(recipe, {"depth": [1, 2, 3], "parameters": [2000]}, X, Y)
    assert [trial.model.parameter_count for trial in result.trials] == [2005, 1992, 2062]
    layers = sweep(recipe, {"depth": [2], "width": [5]}, X, Y).best.recipe.layers
    assert layers == (fn.Dense(5, "relu"), dropout) * 2 + (fn.Output(),)


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        ({"optimizer.learnig_rate": [1]}, {}, "Did you mean learning_rate"),
        ({RATE: [0.1, -1]}, {}, "cannot be -1"),
        ({RATE: 0.1}, {}, "list of values"),
        ({RATE: []}, {}, "list of values"),
        ({RATE: Between(0.1, 1)}, {}, "how many draws"),
        ({"width": [3], "parameters": [100]}, {}, "not both"),
        ({"task": ["regression"]}, {}, "cannot be compared"),
        ({}, {"valid": VALID, "folds": 3}, "not both"),
        ({}, {"valid": X}, "must be a pair"),
        ({}, {"test": (X[:, :2], Y)}, "test X has the shape"),
        ({}, {"test_all": True}, "needs test rows"),
        ({}, {"restarts": 0}, "restarts"),
        ({}, {"metric": "acuracy"}, "Did you mean"),
    ],
)
def test_mistakes_are_caught_before_any_training(vary, options, message, tmp_path):
    with pytest.raises(fn.InputError, match=message):
        sweep(RECIPE, vary, X, Y, out=tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_test_rows_that_cannot_define_the_metric_are_refused_before_training(tmp_path):
    order = np.arange(100)
    rows, labels = order[:, None] / 100, order % 2 * (order < 80)
    with pytest.raises(fn.InputError, match="All 20 test rows have one target"):
        fn.sweep(RECIPE, {}, rows, labels, test=0.2, time=order, metric="roc_auc", out=tmp_path)
    assert not any(tmp_path.iterdir())
