"""The layers that a pretrained network adds to a recipe, and the weights that they start from."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array, Plan, Shape, build
from fleetnet.engine.batches import Span
from fleetnet.errors import InputError
from fleetnet.methods.convolution import Conv2D
from fleetnet.methods.layers import Layer
from fleetnet.methods.residual import Residual, flattened
from fleetnet.methods.resize import Resize
from fleetnet.model.inputs import Inputs
from fleetnet.model.network import Network
from fleetnet.model.timm import STRIDE, Config, read_resnet
from fleetnet.training.problem import Problem

_COLOURS = Conv2D(3, 1, frozen=True)
"""Turns grey or colour pixels, in any units, into the normalised colours that a network knows."""
_LEAST_SHARE = 160 / 224
"""Of the side that a network learnt from. Enlarging small images further only takes longer."""
_SAMPLED_VALUES = 1 << 23


def pretrained_layers(name: str, input_shape: Shape) -> tuple[Layer, ...]:
    """From images as they are to the network's pooled features. They keep their proportions."""
    _channels(input_shape)
    native, own = Config.read(name).side, sqrt(input_shape[0] * input_shape[1])
    scale = min(max(own, _LEAST_SHARE * native), native) / own
    sides = tuple(STRIDE * max(1, round(side * scale / STRIDE)) for side in input_shape[:2])
    resize = () if sides == input_shape[:2] else (Resize(*sides),)
    return (_COLOURS, *resize, *read_resnet(name)[0])


def pretrained_network(problem: Problem) -> Network:
    """The recipe's first layers, with the weights of its `pretrained` network."""
    recipe, inputs = problem.recipe, problem.inputs
    assert recipe.pretrained is not None
    channels, config = _channels(inputs.shape), Config.read(recipe.pretrained)
    resnet, weights = read_resnet(recipe.pretrained)
    resize = [layer for layer in recipe.layers[1:2] if isinstance(layer, Resize)]
    expected = (_COLOURS, *resize, *resnet)
    layers = recipe.layers[: len(expected)]
    if _form(layers) != _form(expected):
        raise InputError(
            f"The recipe's first layers are not those of {recipe.pretrained}. Start from its own "
            "recipe, which `pretrained=` alone or presets.pretrained(name) gives, and change only "
            "the layers that follow, as `hidden=` does."
        )
    if inputs.scaling is not None:
        raise InputError("A pretrained network scales its own inputs: set `standardize=False`.")
    black, white = _black_and_white(inputs, problem.bags[0].train)
    mean, deviation = np.array(config.mean), np.array(config.deviation)
    spread = np.eye(3) if channels == 3 else np.ones((1, 3))
    W, b = spread / (white - black) / deviation, -(black / (white - black) + mean) / deviation
    network = Network(layers, inputs.shape, recipe.dtype)
    network.weights = [(W[None, None], b), *weights]
    return network


def _channels(shape: Shape) -> int:
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            "`pretrained=` is for images shaped (height, width) or (height, width, 3), "
            f"but each row has the shape {shape}."
        )
    return (*shape, 1)[2]


def _form(layers: Sequence[Layer]) -> list[object]:
    """What the layers compute, whether or not they are frozen."""
    return [
        (len(x.layers), len(x.shortcut), x.activation)
        if isinstance(x, Residual)
        else replace(x, frozen=False)
        for x in flattened(layers)
    ]


def _black_and_white(inputs: Inputs, examples: Dataset) -> tuple[float, float]:
    """0 and 1, or 0 and 255, if the training images look like that. Otherwise, their own range."""
    values = _sample(inputs, examples)
    low, high = float(values.min()), float(values.max())
    if low >= 0 and high <= 1:
        return 0, 1
    return (0, 255) if low >= 0 and 127 < high <= 255 else (low, max(high, low + 1e-6))


def _sample(inputs: Inputs, examples: Dataset) -> Array:
    """Some rows, as a network gets them."""
    rows = examples.rows[:: 1 + examples.count * examples.X.shape[1] // _SAMPLED_VALUES]
    plan = Plan(np.float32)
    values = inputs.gather(plan, examples.X, Span(0, 1, 0, len(rows)).of_rows(rows.copy()))
    plan.keep(values)
    build(plan).run()
    return values
