import numpy as np
import pytest
from samples import assert_same_bits, classes, numbers
from scipy import sparse, stats
from sklearn.model_selection import KFold, RepeatedKFold

import fleetnet as fn
from fleetnet.studies.comparison import compare
from fleetnet.studies.cross_validation import cross_validate
from fleetnet.studies.learning_curve import learning_curve

X, Y = classes(200)
RECIPE = fn.Recipe([fn.Dense(8, "relu"), fn.Output()], optimizer=fn.Adam(0.02), epochs=5)
STOPPING = RECIPE.with_settings({"stop": [fn.EarlyStopping(3)], "standardize": True})


@pytest.mark.parametrize(
    "recipe",
    [RECIPE, STOPPING, *map(RECIPE.with_settings, [{"bags": 2}, {"calibrate": True}])],
)
def test_each_fold_is_the_model_that_its_training_rows_alone_give(recipe):
    result = cross_validate(recipe, X, Y, folds=4)
    for fold, score in zip(result.folds, result.scores, strict=True):
        alone = fn.train(recipe, X[fold.train_rows], Y[fold.train_rows])
        assert_same_bits(fold.model, alone)
        np.testing.assert_array_equal(result.predictions[fold.rows], alone.predict(X[fold.rows]))
        assert score == np.mean(result.predictions[fold.rows] == Y[fold.rows])
        assert abs(np.bincount(Y[fold.rows]) - np.bincount(Y) / 4).max() < 1
    assert result.probabilities.shape == (200, 3)


def test_the_interval_has_the_correction_of_nadeau_and_bengio():
    X, y = numbers(200)
    result = cross_validate(RECIPE, X, y[:, 0], folds=10)
    spread = np.sqrt((1 / 10 + 1 / 9) * result.scores.var(ddof=1))
    assert result.interval == pytest.approx(stats.t.interval(0.95, 9, result.scores.mean(), spread))
    assert result.headline.metric == "rmse"
    assert result.predictions.shape == (200,)


def test_perfect_folds_still_leave_doubt():
    labels = np.arange(40) % 2
    result = cross_validate(RECIPE.with_settings({"epochs": 100}), labels[:, None], labels)
    expected = stats.binomtest(40, 40).proportion_ci(method="wilson")
    assert (result.mean, *result.interval) == pytest.approx((1, *expected))


def test_noise_scores_chance_despite_early_stopping():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(600, 20)), random.permutation(600) % 2
    recipe = RECIPE.with_settings({"stop": [fn.EarlyStopping(15, "error")], "epochs": 15})
    result = cross_validate(recipe, X, y, folds=20)
    leaky = [  # what stopping on the scored rows would report
        fn.train(recipe, X, y, rows=f.train_rows, valid=(X[f.rows], y[f.rows])).history.valid_error
        for f in result.folds
    ]
    assert 1 - np.mean([min(errors) for errors in leaky]) > 0.55
    assert result.mean == pytest.approx(0.5, abs=0.04)
    assert result.interval[0] < 0.5 < result.interval[1]


def test_groups_govern_the_folds_and_the_split_inside_them():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(100), 6)
    X, y = random.normal(size=(100, 20))[groups], random.integers(2, size=100)[groups]
    X += random.normal(0, 0.01, X.shape)
    recipe = STOPPING.with_settings({"layers.0.units": 64, "epochs": 40})
    assert cross_validate(recipe, X, y).mean > 0.95  # it has met rows that are nearly the same
    result = cross_validate(recipe, X, y, groups=groups)
    assert result.mean < 0.65
    for fold in result.folds:
        assert not set(groups[fold.rows]) & set(groups[fold.train_rows])
        assert min(fold.model.history.valid_loss) > 0.3


def test_in_time_order_only_the_past_trains():
    time = np.random.default_rng(0).permutation(200)
    result = cross_validate(RECIPE, X, Y, folds=4, time=time)
    assert all(time[fold.train_rows].max() < time[fold.rows].min() for fold in result.folds)
    assert sorted(time[result.rows]) == list(range(40, 200))
    assert np.mean(result.predictions == Y[result.rows]) == pytest.approx(result.mean)


def test_folds_may_be_a_splitter_or_rows_and_x_may_be_sparse():
    given = cross_validate(RECIPE, X, Y, folds=KFold(4))
    listed = cross_validate(RECIPE, sparse.csr_matrix(X), Y.tolist(), folds=KFold(4).split(X))
    np.testing.assert_allclose(listed.probabilities, given.probabilities, atol=1e-4)
    np.testing.assert_array_equal(given.folds[0].rows, np.arange(50))
    repeated = cross_validate(RECIPE, X, Y, folds=RepeatedKFold(n_splits=2, n_repeats=2))
    assert (len(repeated.scores), len(repeated.predictions)) == (4, 200)


def test_rows_of_weight_zero_count_for_nothing():
    weights = np.arange(200) % 4
    spoilt = np.where(weights == 0, 0, Y)
    one, other = (cross_validate(RECIPE, X, y, sample_weight=weights) for y in (Y, spoilt))
    assert one.estimates == other.estimates


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "from 2 up"),
        ({"folds": "five"}, "from 2 up"),
        ({"folds": 201}, "at least 201 rows"),
        ({"folds": [([0, 1], [1, 2])] * 2}, "trains on rows"),
        ({"folds": KFold(2), "groups": np.arange(200) % 7}, "trains on groups"),
        ({"folds": KFold(2), "time": np.arange(200)}, "later"),
        ({"threads": 0}, "threads"),
        ({"cluster": 3}, "cluster must be"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_bad_options_say_what_to_change(options, message):
    with pytest.raises(fn.InputError, match=message):
        cross_validate(RECIPE, X, Y, **options)


@pytest.mark.parametrize("metric", ["neg_log_loss", "roc_auc_ovr"])
def test_a_class_that_most_folds_lack_is_no_obstacle(metric):
    result = cross_validate(RECIPE, X, np.append(Y[:-1], 3), metric=metric)
    plain = result.estimates["log_loss" if metric == "neg_log_loss" else "roc_auc"]
    assert abs(result.mean) == plain.value


def test_a_recipe_no_better_than_a_constant_says_so_once():
    with pytest.warns(fn.TrainingWarning, match="no better than a constant") as caught:
        cross_validate(RECIPE, 0 * X, np.arange(200) % 2)
    assert len(caught) == 1


def test_a_fold_that_diverges_is_an_error():
    with pytest.raises(fn.DivergenceError, match="learning rate"):
        cross_validate(RECIPE.with_settings({"optimizer": fn.SGD(1e20)}), X, Y)


def test_compare_is_the_corrected_paired_t_test_on_the_same_folds():
    slow = RECIPE.with_settings({"optimizer.learning_rate": 0.001, "seed": 7})
    result = compare(slow, RECIPE.with_settings({"epochs": 20}), X, Y, metric="log_loss")
    for ours, theirs in zip(result.first.folds, result.second.folds, strict=True):
        np.testing.assert_array_equal(ours.rows, theirs.rows)
    plain = stats.ttest_rel(result.first.scores, result.second.scores).statistic
    assert result.t == pytest.approx(plain * np.sqrt(0.1 / (0.1 + 1 / 9)))
    assert result.p_value == pytest.approx(2 * stats.t.sf(abs(result.t), 9))
    assert "second recipe is better" in repr(result)
    same = compare(RECIPE, RECIPE, X, Y, folds=3)
    assert (same.difference, same.p_value) == (0, 1)


@pytest.mark.parametrize("held", [{"folds": 3}, {"valid": 1 / 3}])
def test_error_falls_as_the_training_set_grows(held):
    X, y = classes(900)
    recipe = RECIPE.with_settings({"epochs": 40})
    curve = learning_curve(recipe, X, y, sizes=[1.0, 12, 0.1], **held)
    assert curve.sizes == [12, 60, 600]
    assert curve.scores == sorted(curve.scores)
    assert curve.train_scores[0] > curve.scores[0] + 0.1
    with pytest.raises(fn.InputError, match="up to the 600"):
        learning_curve(recipe, X, y, sizes=[601], **held)


def test_a_learning_curve_keeps_enough_groups_to_stop_on():
    curve = learning_curve(STOPPING, X, Y, groups=np.arange(200) // 25, folds=2)
    assert curve.sizes == [50, 50, 50, 50, 100]
