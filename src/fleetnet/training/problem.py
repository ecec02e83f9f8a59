"""Checks a caller's data against a recipe, and readies it: splits, weights, scaling, targets."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.methods.embedding import Embedding
from fleetnet.training import inference
from fleetnet.training.columns import as_table, encode, is_encoded, with_categories
from fleetnet.training.inputs import (
    Inputs,
    Scaling,
    as_numbers,
    column_names,
    is_sparse,
    level_of,
    require_finite,
    require_names,
)
from fleetnet.training.model import Model, require_same_length
from fleetnet.training.network import Network, count_parameters
from fleetnet.training.objective import Examples, Objective
from fleetnet.training.presets import sized
from fleetnet.training.recipe import Recipe, checked_recipe
from fleetnet.training.splits import Splitter, row_numbers
from fleetnet.training.tasks import Classification, Task, as_labels, as_targets
from fleetnet.training.weighting import (
    checked_weights,
    class_factors,
    class_numbers,
    weighty_rows,
)

if TYPE_CHECKING:  # it imports Polars, which only a table needs
    from fleetnet.data.encoding import Encoder


@dataclass(frozen=True, eq=False)
class Problem:
    recipe: Recipe
    """With the task, the last layer and the loss filled in."""
    inputs: Inputs
    task: Task
    bags: list[tuple[Examples, Examples | None]]
    """The training and the validation examples of each network."""
    encoder: "Encoder | None" = None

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
    """See `train` for the arguments. A model to `start` from keeps its encoding and labels."""
    recipe = checked_recipe(recipe)
    is_table = recipe.encoding is not None if start is None else start.encoder is not None
    require_names(X, None if start is None else start.inputs.names)
    names = None if is_table else column_names(X)
    X, y = as_table(X) if is_table else as_numbers(X), as_targets(y)
    require_same_length(X, y)
    count = len(y)
    weights = checked_weights(sample_weight, count)
    rows = weighty_rows(row_numbers(rows, count), weights)
    task_name = inference.task_name(recipe, y) if start is None else start.task.name
    splitter = Splitter.of(as_labels(y), task_name, groups, time, recipe.seed)
    splits = _splits(recipe, rows, splitter, valid is not None)
    fitted = splits[0][0] if all(split is splits[0] for split in splits) else rows

    if start is None:
        recipe, encoder, X = encode(recipe, X, fitted)
        inputs = Inputs(X.shape[1:], names=names)
        matrix = inputs.matrix(X)
    else:
        encoder, inputs, matrix = start.encoder, start.inputs, start.matrix(X)
        recipe = with_categories(replace(recipe, encoding=start.recipe.encoding), encoder)
    _require_usable(recipe, matrix)
    recipe = sized(recipe, len(splits[0][0]), count_parameters(recipe.layers, inputs.shape))
    if start is None:
        recipe, task = inference.settle(recipe, y, inputs.shape)
        scales_inputs, scales_targets = inference.standardizes(recipe, is_sparse(matrix))
        if not is_table and not is_sparse(matrix):
            inputs = replace(inputs, level=level_of(matrix, fitted))
        if scales_inputs and not is_encoded(recipe):
            inputs = replace(inputs, scaling=Scaling.fit(matrix, fitted, weights))
        task = inference.scaled(task, y, fitted, weights) if scales_targets else task
    else:
        recipe, task = inference.settle_like(recipe, start.recipe), start.task
    everything = Examples(matrix, task.encode(y), rows, weights)
    inference.require_reachable(recipe, everything.targets)

    factors = _class_factors(recipe, task, everything._replace(rows=fitted))
    given = None
    if valid is not None:
        given = _weighted(_validation(valid, encoder, inputs, task), factors)
    bags = []
    for kept, held in splits:
        own = None if held is None else _weighted(everything._replace(rows=held), factors)
        bags.append((_weighted(everything._replace(rows=kept), factors), given or own))
    return Problem(recipe, inputs, task, bags, encoder)


def _class_factors(recipe: Recipe, task: Task, examples: Examples) -> Array | None:
    if recipe.class_weight is None or not isinstance(task, Classification):
        return None
    _, targets, rows, weights = examples
    seen = class_numbers(targets)[rows], None if weights is None else weights[rows]
    return class_factors(recipe.class_weight, task.classes, *seen)


def _require_usable(recipe: Recipe, matrix: Any) -> None:
    require_finite(matrix)
    if is_sparse(matrix) and recipe.augment:
        raise InputError("Sparse inputs cannot be augmented: remove augment, or use X.toarray().")
    if is_sparse(matrix) and isinstance(recipe.layers[0], Embedding):
        raise InputError("Sparse inputs cannot be embedded: remove Embedding, or use X.toarray().")


def _splits(
    recipe: Recipe, rows: Array, splitter: Splitter, has_validation: bool
) -> list[tuple[Array, Array | None]]:
    if has_validation or (recipe.bags == 1 and recipe.early_stopping is None):
        return [(rows, None)] * recipe.bags
    if recipe.bags == 1 or splitter.time is not None:
        return [splitter.hold_out(rows, recipe.validation_fraction)] * recipe.bags
    folds = splitter.folds(rows, min(recipe.bags, splitter.units(rows, least=2).max() + 1))
    return [folds[bag % len(folds)] for bag in range(recipe.bags)]


def _validation(valid: Any, encoder: "Encoder | None", inputs: Inputs, task: Task) -> Examples:
    if not isinstance(valid, tuple | list) or len(valid) not in (2, 3):
        raise InputError("valid must be a pair (X, y), or (X, y, sample_weight).")
    X = valid[0] if encoder is None else encoder.transform(valid[0])
    matrix = inputs.matrix(X, "the validation X")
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
