"""Compares backpropagation with finite differences, and says where they part."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.random import Generator

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array, Executor, Shape
from fleetnet.engine.batches import Backend
from fleetnet.methods.layers import Layer
from fleetnet.methods.residual import walk
from fleetnet.model.network import Network, Tensor
from fleetnet.model.recipe import Recipe, as_recipe
from fleetnet.training.problem import prepare_problem
from fleetnet.training.quasi_newton import FullBatch

_ROWS, _PROBES = 16, 24
_STEPS = (1e-5, 1e-7)
"""A long step has less rounding error, and a short one is less likely to cross a kink."""


@dataclass(frozen=True)
class GradientCheck:
    """It is true if the gradients agree."""

    agrees: bool
    errors: dict[str, float]
    """The largest relative error in each parameter, by names such as "0.W"."""
    wrong_layer: int | None
    """The position of the layer at fault, or of the block around it. None if the gradients agree,
    or the loss is at fault."""
    message: str

    def __bool__(self) -> bool:
        return self.agrees

    def __str__(self) -> str:
        return self.message


def check_gradients(
    recipe: Recipe,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    tolerance: float = 1e-5,
    executor: Executor = "compiled",
) -> GradientCheck:
    """Checks a recipe's layers, loss and penalties in float64, on a few of the rows."""
    data = Dataset.of(X, y, sample_weight)
    recipe = replace(as_recipe(recipe, data), dtype="float64", stop=(), bags=1)
    problem = prepare_problem(recipe, data)
    random = np.random.default_rng(recipe.seed)
    objective, examples = problem.objective(), problem.bags[0].train
    rows, weights = random.permutation(examples.rows)[:_ROWS], examples.weights
    weights = None if weights is None else weights / weights[rows].mean()
    examples = replace(examples, selection=rows, weights=weights)
    network = objective.network
    network.initialize(random, recipe.init)
    function = FullBatch(objective, examples, recipe.penalties, Backend(executor))
    errors = _errors(function, random)
    spoilt = [tensor.layer for tensor in network.trained if not errors[tensor.key] <= tolerance]
    if not spoilt:
        return GradientCheck(True, errors, None, "The gradients agree with finite differences.")
    wrong = _layer_at_fault(network, max(spoilt), random, executor)
    if wrong is None:
        message = f"The gradient of the loss, {objective.loss}, is wrong."
    else:
        path, layer = _innermost_at_fault(network, wrong, random, executor)
        message = f"The backward pass of layer {path}, {layer}, is wrong."
    return GradientCheck(False, errors, wrong, message)


def _errors(function: FullBatch, random: Generator) -> dict[str, float]:
    # Zero biases would put rectifiers exactly on their kinks.
    point = function.point + random.normal(0, 0.01, len(function.point))
    value, slope = function(point)
    rounding = 10 * np.spacing(abs(value) + 1) / _STEPS[0]

    def disagreement(place: int, step: float) -> float:
        nudge = np.zeros_like(point)
        nudge[place] = step
        estimate = (function(point + nudge)[0] - function(point - nudge)[0]) / (2 * step)
        return float(np.nan_to_num(abs(estimate - slope[place]) - rounding, nan=np.inf))

    errors = {}
    for tensor, part in zip(function.tensors, function.parts, strict=True):
        places = part.start + random.permutation(part.stop - part.start)[:_PROBES]
        worst = max(min(disagreement(place, step) for step in _STEPS) for place in places)
        largest = float(np.nan_to_num(np.abs(slope[part]).max()))
        errors[tensor.key] = max(worst, 0) / (largest + 1e-12)
    return errors


def _layer_at_fault(
    network: Network, highest: int, random: Generator, executor: Executor
) -> int | None:
    """A fault spoils every gradient below it, so try each layer alone, from the top down."""
    for index in reversed(range(highest, len(network.layers))):
        layer, shape, tensors = (
            network.layers[index],
            network.shapes[index],
            network.of_layer(index),
        )
        if not _is_right_alone(layer, shape, tensors, index > highest, random, executor):
            return index
    # A wrong loss would have spoilt the last parameters too.
    return None if highest == network.trained[-1].layer else highest


def _innermost_at_fault(
    network: Network, index: int, random: Generator, executor: Executor
) -> tuple[str, Layer]:
    """The layer at that position or, if it is a block, the last inside it that is wrong alone."""
    for path, layer, shape in reversed(list(walk(network.layers, network.shapes[0]))):
        is_inside = path.startswith(f"{index}.")
        if is_inside and not _is_right_alone(
            layer, shape, network.at(path), True, random, executor
        ):
            return path, layer
    return str(index), network.layers[index]


def _is_right_alone(
    layer: Layer,
    shape: Shape,
    tensors: list[Tensor],
    moves_inputs: bool,
    random: Generator,
    executor: Executor,
) -> bool:
    """Checks a layer along one random direction of its weights and, if asked, of its inputs."""
    point, declared = [random.normal(size=(3, *shape))], layer.parameters(shape).values()
    point += [tensor.values.reshape(tensor.declared.shape) for tensor in tensors]
    moves = [moves_inputs, *(tensor.declared.is_trained for tensor in tensors)]
    direction = [
        random.normal(size=part.shape) * move for part, move in zip(point, moves, strict=True)
    ]
    dy = random.normal(size=(3, *layer.output_shape(shape)))

    def along_dy(step: float) -> float:
        x, *weights = (part + step * way for part, way in zip(point, direction, strict=True))
        return float(np.vdot(layer.run(x, weights).outputs, dy))

    result = layer.run(point[0], point[1:], gradient=dy, executor=executor)
    gradients: list[Array | None] = [result.input_gradients, *result.gradients]
    ways = compress(direction, [True, *(parameter.is_trained for parameter in declared)])
    pairs = zip(gradients, ways, strict=True)
    slope = sum(np.vdot(gradient, way) for gradient, way in pairs if gradient is not None)
    estimates = [(along_dy(step) - along_dy(-step)) / (2 * step) for step in _STEPS]
    return bool(np.isclose(estimates, slope, rtol=1e-5, atol=1e-7).any())
