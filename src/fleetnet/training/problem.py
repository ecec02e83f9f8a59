"""Checks a caller's data against a recipe, and readies it: splits, weights, scaling, targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.training import inference
from fleetnet.training.inputs import Inputs, Scaling, as_numbers, is_sparse, require_finite
from fleetnet.training.model import Model, require_same_length
from fleetnet.training.network import Network
from fleetnet.training.objective import Examples, Objective
from fleetnet.training.recipe import Recipe
from fleetnet.training.splits import Splitter
from fleetnet.training.tasks import Classification, Task, as_targets
from fleetnet.training.weighting import (
    checked_weights,
    class_factors,
    class_numbers,
    weighty_rows,
)


@dataclass(frozen=True, eq=False)
class Problem:
    recipe: Recipe
    """With the task, the last layer and the loss filled in."""
    inputs: Inputs
    task: Task
    bags: list[tuple[Examples, Examples | None]]
    """The training and the validation examples of each network."""

    def objective(self) -> Objective:
        """The loss of a new network, whose weights are all zero."""
        recipe = self.recipe
        assert recipe.loss is not None
        network = Network(recipe.layers, self.inputs.shape, recipe.dtype)
        if not network.tensors:
            raise InputError("These layers have nothing to learn: add a Dense layer.")
        return Objective(
            network, self.inputs, self.task, recipe.loss, recipe.label_smoothing, recipe.augment
        )


def pose(
    recipe: Recipe,
    X: Any,
    y: Any,
    *,
    valid: Any = None,
    sample_weight: Any = None,
    rows: Any = None,
    groups: Any = None,
    time: Any = None,
    start: Model | None = None,
) -> Problem:
    """See `train` for the arguments. A model to `start` from keeps its scaling and its labels."""
    if not isinstance(recipe, Recipe):
        raise InputError(f"The first argument must be a Recipe, not {type(recipe).__name__}.")
    X, y = as_numbers(X), as_targets(y)
    inputs = Inputs(X.shape[1:]) if start is None else start.inputs
    matrix, count = inputs.matrix(X), X.shape[0]
    require_same_length(matrix, y)
    require_finite(matrix)
    if is_sparse(matrix) and recipe.augment:
        raise InputError("Sparse inputs cannot be augmented: remove augment, or use X.toarray().")
    if start is None:
        recipe, task = inference.settle(recipe, y, inputs.shape)
    else:
        recipe, task = inference.settle_like(recipe, start.recipe), start.task
    targets, weights = task.encode(y), checked_weights(sample_weight, count)
    inference.require_reachable(recipe, targets)

    rows = weighty_rows(np.arange(count) if rows is None else _row_numbers(rows, count), weights)
    numbers = class_numbers(targets) if isinstance(task, Classification) else None
    groups, time = _per_row(groups, count, "groups"), _per_row(time, count, "time")
    splits = _splits(recipe, rows, Splitter(numbers, groups, time, recipe.seed), valid is not None)
    fitted = splits[0][0] if len(splits) == 1 else rows

    scales_inputs, scales_targets = inference.standardizes(recipe, is_sparse(matrix))
    if scales_inputs and start is None:
        inputs = replace(inputs, scaling=Scaling.fit(matrix, fitted, weights))
    if scales_targets and start is None:
        task = inference.scaled(task, y, fitted, weights)
        targets = task.encode(y)

    factors = None
    if recipe.class_weight is not None and isinstance(task, Classification):
        seen = class_numbers(targets)[fitted], None if weights is None else weights[fitted]
        factors = class_factors(recipe.class_weight, task.classes, *seen)
    everything = Examples(matrix, targets, rows, weights)
    given = None if valid is None else _weighted(_validation(valid, inputs, task), factors)
    bags = []
    for kept, held in splits:
        own = None if held is None else _weighted(everything._replace(rows=held), factors)
        bags.append((_weighted(everything._replace(rows=kept), factors), given or own))
    return Problem(recipe, inputs, task, bags)


def _splits(
    recipe: Recipe, rows: Array, splitter: Splitter, has_validation: bool
) -> list[tuple[Array, Array | None]]:
    if has_validation or (recipe.bags == 1 and recipe.early_stopping is None):
        return [(rows, None)] * recipe.bags
    if recipe.bags == 1 or splitter.time is not None:
        return [splitter.hold_out(rows, recipe.validation_fraction)] * recipe.bags
    return list(splitter.folds(rows, recipe.bags))


def _validation(valid: Any, inputs: Inputs, task: Task) -> Examples:
    if not isinstance(valid, tuple | list) or len(valid) not in (2, 3):
        raise InputError("valid must be a pair (X, y), or (X, y, sample_weight).")
    matrix = inputs.matrix(valid[0], "the validation X")
    targets = task.encode(valid[1], "the validation y")
    require_same_length(matrix, targets, "The validation X and y")
    require_finite(matrix, "The validation X")
    weights = checked_weights(valid[2], len(targets)) if len(valid) == 3 else None
    return Examples(matrix, targets, np.arange(len(targets)), weights)


def _weighted(examples: Examples, factors: Array | None) -> Examples:
    """Brings in the classes' weights, and scales the result to a mean of 1 over the rows in use."""
    weights = examples.weights
    if factors is not None:
        weights = factors[class_numbers(examples.targets)] * (1 if weights is None else weights)
    if weights is None:
        return examples
    rows = weighty_rows(examples.rows, weights)
    return examples._replace(rows=rows, weights=weights / weights[rows].mean())


def _row_numbers(rows: Any, count: int) -> Array:
    try:
        numbers: Array = np.arange(count)[np.asarray(rows)]
    except IndexError as error:
        raise InputError(f"rows must pick from the {count} rows of X: {error}.") from None
    return numbers.ravel()


def _per_row(values: Any, count: int, name: str) -> Array | None:
    if values is not None and np.shape(values) != (count,):
        raise InputError(f"{name} must hold one value for each of the {count} rows.")
    return None if values is None else np.asarray(values)
