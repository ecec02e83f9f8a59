"""Pools against PyTorch's, forward and backward, and the rule that tells signals from images."""

from dataclasses import replace

import numpy as np
import pytest
import samples
from torch_twin import assert_matches_torch, pooled, torch

import fleetnet as fn

RECIPE = fn.Recipe([fn.Output()], optimizer=fn.SGD(0.3), batch_size=16, epochs=3)
WINDOWS = [(2, None, 0), (2, 1, 1), (3, 2, 1), (3, 1, 0), (2, 3, 0), (3, None, 1), (2, 5, 1)]


def assert_pools_as_torch(layer, x):
    theirs = torch.tensor(x, requires_grad=True)
    outputs = pooled(layer, theirs)
    gradient = np.random.default_rng(1).normal(size=outputs.shape)
    outputs.backward(torch.tensor(gradient))
    assert layer.output_shape(x.shape[1:]) == outputs.shape[1:]
    for executor in ("numpy", "compiled"):
        ours = layer.run(x, gradient=gradient, executor=executor)
        np.testing.assert_allclose(ours.outputs, outputs.detach(), atol=1e-12)
        np.testing.assert_allclose(ours.input_gradients, theirs.grad, atol=1e-12)


@pytest.mark.parametrize("kind", [fn.MaxPool, fn.AvgPool])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize(
    ("shape", "signal"), [((7, 8, 3), None), ((6, 5), None), ((9, 4), True), ((10,), True)]
)
def test_windows(kind, window, shape, signal):
    below_the_padding = np.random.default_rng(0).normal(-3, 1, (3, *shape))
    assert_pools_as_torch(kind(*window, signal=signal), below_the_padding)


@pytest.mark.parametrize("layer", [fn.GlobalAvgPool(), fn.GlobalMaxPool()], ids=str)
@pytest.mark.parametrize("shape", [(4, 4, 9), (7, 3, 2), (1, 1, 5), (11, 3), (5, 1)])
def test_global_pools_even_with_equal_values(layer, shape):
    assert_pools_as_torch(layer, np.random.default_rng(0).integers(5, size=(3, *shape)) - 9.0)


@pytest.mark.parametrize(
    "pools",
    [
        [fn.MaxPool(3, 2, 1), fn.GlobalAvgPool()],
        [fn.AvgPool(3, 2, 1), fn.GlobalMaxPool()],
        [fn.MaxPool(2, 1), fn.AvgPool(2, 3)],
    ],
    ids=str,
)
def test_training_through_pools(pools):
    recipe = replace(RECIPE, layers=[fn.Conv2D(4, 2, "tanh"), *pools, fn.Dense(3, "softmax")])
    assert_matches_torch(recipe, *samples.classes(shape=(9, 8)))


@pytest.mark.parametrize("shape", [(30,), (30, 2)])
def test_a_recipe_with_conv1d_pools_signals_before_it_and_after(shape):
    layers = [fn.AvgPool(), fn.Conv1D(4, 3, "tanh"), fn.MaxPool(3, 2, 1), fn.Conv1D(5, 2, "tanh")]
    recipe = replace(RECIPE, layers=[*layers, fn.GlobalAvgPool(), fn.Dense(3, "softmax")])
    assert recipe.layers[:3:2] == (fn.AvgPool(signal=True), fn.MaxPool(3, 2, 1, signal=True))
    assert fn.Recipe.from_toml(recipe.to_toml()) == recipe
    assert_matches_torch(recipe, *samples.classes(shape=shape))


def test_signals_are_found_and_pooled_inside_blocks():
    block = fn.Residual([fn.Conv1D(2, 3, stride=2, padding=1)], [fn.AvgPool()])
    model = fn.train(replace(RECIPE, layers=[block, fn.Output()]), *samples.classes(shape=(8, 2)))
    assert model.networks[0].shapes[1] == (4, 2)


def test_a_recipe_with_conv1d_augments_signals():
    recipe = fn.Recipe([fn.Conv1D(2, 3), fn.Output()], augment=[fn.Shift(), fn.Cutout(4, False)])
    assert recipe.augment == (fn.Shift(signal=True), fn.Cutout(4, signal=False))
    with pytest.raises(fn.InputError, match="Affine is for images"):
        replace(recipe, augment=[fn.Affine()])


def test_rows_of_two_axes_are_grey_images_unless_it_is_said():
    assert fn.MaxPool().output_shape((8, 6)) == (4, 3, 1)
    assert fn.MaxPool(signal=True).output_shape((8, 6)) == (4, 6)


@pytest.mark.parametrize(
    ("make", "shape", "message"),
    [
        (lambda: fn.MaxPool(3, padding=2), (8, 8), "at most half of its size"),
        (lambda: fn.AvgPool(5, signal=True), (4, 8), "does not fit signals of 4 steps"),
        (lambda: fn.AvgPool(5), (4, 8), "does not fit images of 4 x 8"),
        (fn.GlobalMaxPool, (8,), "needs images or signals"),
    ],
)
def test_what_cannot_be_pooled(make, shape, message):
    with pytest.raises(fn.InputError, match=message):
        make().output_shape(shape)
