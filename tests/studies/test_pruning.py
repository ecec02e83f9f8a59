import numpy as np
import pytest
from samples import assert_same_bits, classes, numbers

import fleetnet as fn
from fleetnet.studies.pruning import prune

X, Y = classes(300)
RECIPE = fn.Recipe([fn.Dense(10, "relu"), fn.Output()], optimizer=fn.Adam(0.02), epochs=15)


@pytest.fixture(scope="module")
def model():
    return fn.train(RECIPE, X, Y)


def matrices(model):
    return np.concatenate([W.ravel() for W, _ in model.weights])


def test_eighty_of_a_hundred_weights_stay_zero_through_adam_and_a_reload(model, tmp_path):
    pruned = prune(model, X, Y, keep=0.2)
    zeros = matrices(pruned) == 0
    assert (zeros.size, zeros.sum()) == (100, 80)
    pruned.save(tmp_path / "pruned")
    loaded = fn.load(tmp_path / "pruned")
    further = fn.train(loaded.recipe, X, Y, weights=loaded)
    np.testing.assert_array_equal(matrices(further) == 0, zeros)
    assert pruned.parameter_count == 20 + 13
    assert matrices(model).all()


def test_the_largest_weights_remain_and_retraining_wins_back_accuracy(model):
    cut, before = prune(model, X, Y, keep=0.3, epochs=0), matrices(model)
    threshold = np.sort(abs(before))[-30]
    np.testing.assert_array_equal(matrices(cut), np.where(abs(before) >= threshold, before, 0))
    assert prune(model, X, Y, keep=0.3).evaluate(X, Y).loss < 0.7 * cut.evaluate(X, Y).loss


def test_pruning_again_never_brings_a_weight_back(model):
    once = prune(model, X, Y, keep=0.3, epochs=1)
    assert prune(once, X, Y, keep=0.9, epochs=1).parameter_count == once.parameter_count
    twice = prune(once, X, Y, keep=0.1, epochs=1)
    assert np.count_nonzero(matrices(twice)) == 10
    assert not matrices(twice)[matrices(once) == 0].any()
    narrow = prune(once, X, Y, keep=0.5, by="units", epochs=1)
    assert np.count_nonzero(matrices(narrow)) <= 30


def test_no_layer_is_left_empty(model):
    assert all(W.any() for W, _ in prune(model, X, Y, keep=0.001, epochs=0).weights)


@pytest.mark.parametrize("by", ["weights", "units"])
def test_the_file_shrinks(by, tmp_path):
    whole = fn.train(RECIPE.with_settings({"layers.0.units": 2000, "epochs": 1}), X, Y)
    whole.save(tmp_path / "whole")
    prune(whole, X, Y, keep=0.1, by=by).save(tmp_path / "pruned")
    assert (tmp_path / "pruned").stat().st_size < 0.3 * (tmp_path / "whole").stat().st_size


def test_units_and_filters_that_carry_nothing_go_first_and_change_nothing():
    images, labels = classes(60, (8, 8))
    layers = [
        fn.Conv2D(4, 3, "relu"),
        fn.Conv2D(4, 3, "relu"),
        fn.MaxPool(2),
        fn.Dropout(0.1),
        fn.Dense(6, "relu"),
        fn.Output(),
    ]
    model = fn.train(fn.Recipe(layers, epochs=1), images, labels)
    weights = model.weights
    for W, b in weights[:-1]:
        W[..., ::2], b[:] = 0, 1  # half of each layer is a constant, which the next one relies on
    model.networks[0].weights = weights
    pruned = prune(model, images, labels, keep=0.5, by="units", epochs=0)
    assert [W.shape for W, _ in pruned.weights] == [(3, 3, 1, 2), (3, 3, 2, 2), (8, 3), (3, 3)]
    np.testing.assert_allclose(pruned.predict_proba(images), model.predict_proba(images), atol=1e-5)


@pytest.mark.parametrize("by", ["weights", "units"])
def test_every_bag_of_a_regression_is_pruned_alike_on_any_threads(by):
    X, y = numbers(200)
    model = fn.train(RECIPE.with_settings({"bags": 2}), X, 100 * y)
    one, two = (prune(model, X, 100 * y, keep=0.5, by=by, threads=n) for n in (1, 2))
    assert_same_bits(one, two)
    assert one.parameter_count == 2 * {"weights": 45 + 12, "units": 7 * 5 + 5 + 5 * 2 + 2}[by]
    assert one.evaluate(X, 100 * y).rmse < 0.5 * (100 * y).std()


@pytest.mark.parametrize(
    "options",
    [{"keep": 0}, {"keep": 10}, {"keep": "half"}, {"by": "layers"}, {"rounds": 0}, {"epochs": -1}],
)
def test_bad_options_are_named(model, options):
    with pytest.raises(fn.InputError, match=next(iter(options))):
        prune(model, X, Y, **{"keep": 0.5} | options)


def test_units_need_a_hidden_layer():
    model = fn.train(fn.Recipe([fn.Output()], epochs=1), X, Y)
    with pytest.raises(fn.InputError, match="no hidden units"):
        prune(model, X, Y, keep=0.5, by="units")
