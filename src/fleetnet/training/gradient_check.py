"""Compares backpropagation with finite differences, and says where they part."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fleetnet.engine import Executor
from fleetnet.training.batches import Machine
from fleetnet.training.problem import pose
from fleetnet.training.quasi_newton import FullBatch
from fleetnet.training.recipe import Recipe

_ROWS, _PROBES = 16, 24
_STEPS = (1e-5, 1e-7)
"""A long step has less rounding error, and a short one is less likely to cross a kink."""


@dataclass(frozen=True)
class GradientCheck:
    """It is true if the gradients agree."""

    errors: dict[str, float]
    """The largest relative error in each parameter, by names such as "0.W"."""
    wrong_layer: int | None
    message: str

    def __bool__(self) -> bool:
        return self.wrong_layer is None

    def __str__(self) -> str:
        return self.message


def check_gradients(
    recipe: Recipe, X: Any, y: Any, *, tolerance: float = 1e-5, executor: Executor = "compiled"
) -> GradientCheck:
    """Checks a recipe's layers, loss and penalties in float64, on a few of the rows."""
    problem = pose(replace(recipe, dtype="float64", stop=(), bags=1), X, y)
    random = np.random.default_rng(recipe.seed)
    objective, examples = problem.objective(), problem.bags[0][0]
    examples = examples._replace(rows=random.permutation(examples.rows)[:_ROWS])
    objective.network.initialize(random, recipe.init)
    function = FullBatch(objective, examples, recipe.penalties, Machine(executor))
    # Zero biases would put rectifiers exactly on their kinks.
    point = function.point + random.normal(0, 0.01, len(function.point))
    value, slope = function(point)

    def disagreement(place: int, step: float) -> float:
        nudge = np.zeros_like(point)
        nudge[place] = step
        estimate = (function(point + nudge)[0] - function(point - nudge)[0]) / (2 * step)
        rounding = 10 * np.spacing(abs(value) + 1) / _STEPS[0]
        return float(np.nan_to_num(abs(estimate - slope[place]) - rounding, nan=np.inf))

    errors, wrong = {}, None
    for tensor, part in zip(function.tensors, function.parts, strict=True):
        places = part.start + random.permutation(part.stop - part.start)[:_PROBES]
        worst = max(min(disagreement(place, step) for step in _STEPS) for place in places)
        errors[tensor.key] = max(worst, 0) / (np.nan_to_num(np.abs(slope[part]).max()) + 1e-12)
        wrong = wrong if errors[tensor.key] <= tolerance else tensor.layer
    if wrong is None:
        return GradientCheck(errors, None, "The gradients agree with finite differences.")
    return GradientCheck(errors, *_blame(problem.recipe, function, wrong, random, executor))


def _blame(
    recipe: Recipe, function: FullBatch, wrong: int, random: np.random.Generator, executor: Executor
) -> tuple[int, str]:
    """A fault spoils the gradients of every layer below it, so try those above, each alone."""
    network = function.objective.network
    for index in reversed(range(wrong, len(network.layers))):
        layer = network.layers[index]
        weights = [t.values.reshape(t.declared.shape) for t in network.of_layer(index)]
        x, direction = random.normal(size=(2, 3, *network.shapes[index]))
        dy = random.normal(size=(3, *network.shapes[index + 1]))
        dx = layer.run(x, weights, gradient=dy, executor=executor).input_gradients
        ahead, behind = (layer.run(x + step * direction, weights).outputs for step in (1e-6, -1e-6))
        estimate = ((ahead - behind).ravel() * dy.ravel()).sum() / 2e-6
        if not np.isclose(estimate, (dx * direction).sum(), rtol=1e-4, atol=1e-7):
            return index, f"The backward pass of layer {index}, {layer}, is wrong."
    suspect = f"layer {wrong}, {network.layers[wrong]}, are wrong"
    if wrong == network.tensors[-1].layer:
        suspect += f", or else that of the loss, {recipe.loss}"
    return wrong, f"The gradients of the parameters of {suspect}."
