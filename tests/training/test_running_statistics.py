"""What training owes to tensors that are saved but not trained, and to whole batches."""

from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn

X, Y = samples.classes(rows=48)
RECIPE = fn.Recipe(
    [fn.Dense(5), fn.BatchNorm("tanh", momentum=1), fn.Output()],
    optimizer=fn.Adam(0.05),
    batch_size=16,
    epochs=4,
    shuffle=False,
    dtype="float64",
)


def assert_statistics_are_of(rows, model):
    (W, b), (_, _, mean, variance), _ = model.weights
    np.testing.assert_allclose(mean, (rows @ W + b).mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(variance, (rows @ W + b).var(axis=0, ddof=1), atol=1e-12)


@pytest.mark.parametrize(("rows", "batch_size"), [(49, 16), (1500, 1500), (1101, 1100)])
def test_a_large_batch_is_whole_and_a_lone_last_row_gets_company(rows, batch_size):
    X, y = samples.classes(rows=rows)
    layers = [fn.Dense(5, frozen=True), *RECIPE.layers[1:]]
    model = fn.train(replace(RECIPE, layers=layers, batch_size=batch_size, l2=0.1), X, y)
    assert_statistics_are_of(X[-batch_size:], model)


def test_averaged_weights_have_statistics_of_their_own():
    assert_statistics_are_of(X[-16:], fn.train(replace(RECIPE, weight_averaging=0.9), X, Y))


def test_the_best_epoch_keeps_its_statistics():
    recipe, wrong = replace(RECIPE, stop=fn.EarlyStopping(3), epochs=20), (X, (Y + 1) % 3)
    model = fn.train(recipe, X, Y, valid=wrong)
    assert model.history.best_epoch < len(model.history)
    assert model.evaluate(*wrong).loss == pytest.approx(min(model.history.valid_loss), rel=1e-12)


@pytest.mark.parametrize("averaging", [0, 0.9])
def test_a_checkpoint_keeps_them(averaging, tmp_path):
    layers = [fn.Dense(5, frozen=True), fn.Residual([fn.Dense(5), fn.BatchNorm()]), fn.Output()]
    recipe = replace(RECIPE, layers=layers, optimizer=fn.Muon(0.05), weight_averaging=averaging)
    path = tmp_path / "checkpoint"
    fn.train(recipe, X, Y, checkpoint=path, callbacks=lambda run: run.epoch == 2 and run.stop())
    samples.assert_same_bits(fn.train(recipe, X, Y, checkpoint=path), fn.train(recipe, X, Y))


def test_lbfgs_refuses_batch_statistics():
    with pytest.raises(fn.InputError, match="LBFGS cannot train BatchNorm"):
        fn.train(replace(RECIPE, optimizer=fn.LBFGS()), X, Y)


@pytest.mark.parametrize("optimizer", [fn.LBFGS(), fn.Muon(0.05), fn.AdamW(0.05)], ids=str)
def test_frozen_weights_escape_penalties_and_decay(optimizer):
    recipe = replace(RECIPE, layers=[fn.Dense(5, frozen=True), fn.Output()], optimizer=optimizer)
    start = [(np.eye(7, 5), np.ones(5)), (np.zeros((5, 3)), np.zeros(3))]
    model = fn.train(replace(recipe, l2=0.1), X, Y, weights=start)
    np.testing.assert_array_equal(samples.flat(model.weights[:1]), samples.flat(start[:1]))


def test_nothing_to_train():
    with pytest.raises(fn.InputError, match="nothing to learn"):
        fn.train(replace(RECIPE, layers=[fn.Dense(3, "softmax", frozen=True)]), X, Y)
