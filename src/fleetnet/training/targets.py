"""What training learns from the targets: their task and, for numbers, their scale and floor."""

from dataclasses import replace

import numpy as np

from fleetnet.data.arrays import as_numbers
from fleetnet.data.dataset import Dataset
from fleetnet.data.gaps import has_gaps
from fleetnet.data.scaling import Scaling
from fleetnet.data.tasks import Classification, Regression, Task, TaskName
from fleetnet.data.traits import has_heavy_tail, is_skewed, stop_at_zero
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.methods.activations import Exp, Linear
from fleetnet.methods.layers import Output
from fleetnet.methods.losses import FOR_AMOUNTS, BinaryCrossEntropy, Gamma, Loss, Poisson, Tweedie
from fleetnet.model.member import Member
from fleetnet.model.recipe import Recipe
from fleetnet.training.inference import (
    complete_like,
    complete_recipe,
    is_standardized,
    output_activation,
)


def learn_task(
    recipe: Recipe,
    name: TaskName,
    data: Dataset,
    seen: Dataset,
    input_shape: Shape,
    as_in_format_1: bool,
) -> tuple[Recipe, Task]:
    """The completed recipe and its task. Scalings learn from the rows `seen`, a part of `data`."""
    is_table = name == "regression" and recipe.encoding is not None and not as_in_format_1
    is_open = recipe.loss is None and isinstance(recipe.layers[-1], Output)
    if is_table and is_open and recipe.standardize is not False and is_skewed(data):
        recipe = replace(recipe, loss=loss_for_amounts(data))
    recipe, task = complete_recipe(recipe, name, data.y, input_shape)
    if isinstance(task, Classification):
        return recipe, task
    task = replace(task, names=data.names.targets)
    _require_each_target(task, seen)
    if not isinstance(task, Regression):
        return recipe, task
    scaling = _scaling(recipe, task, seen, as_in_format_1) if is_standardized(recipe) else None
    _require_reachable(recipe, task, data)
    is_bounded = np.broadcast_to(is_table and stop_at_zero(data), task.outputs)
    floor = np.where(is_bounded, 0.0, -np.inf) if is_bounded.any() else None
    return recipe, replace(task, scaling=scaling, floor=floor)


def keep_task(recipe: Recipe, start: Member, data: Dataset) -> tuple[Recipe, Task]:
    """The same for training on from `start`. A floor goes if the new targets lie below it."""
    recipe, task = complete_like(recipe, start.recipe), start.task
    task.require_order(data.names.targets)
    if not isinstance(task, Regression):
        return recipe, task
    plain = replace(task, scaling=None)
    _require_reachable(recipe, plain, data)
    if task.floor is None:
        return recipe, task
    is_broken = (plain.encode(data.y)[data.rows] < task.floor).any(axis=0)
    return recipe, replace(task, floor=np.where(is_broken, -np.inf, task.floor))


def loss_for_amounts(data: Dataset) -> Loss:
    """For skewed targets. The heavier their tail, the less a large one's error counts."""
    if not has_heavy_tail(data):
        return Poisson()
    return Tweedie() if (as_numbers([data.y[data.rows]], "y") == 0).any() else Gamma()


def _scaling(
    recipe: Recipe, task: Regression, seen: Dataset, as_in_format_1: bool
) -> Scaling | None:
    """Amounts keep their zero and get a mean of 1. Probabilities must keep their range."""
    output, targets = output_activation(recipe), task.encode(seen.y)
    if isinstance(output, Linear) and not isinstance(recipe.loss, FOR_AMOUNTS):
        scaling = _fit(targets, seen)
        is_plain = as_in_format_1 or has_gaps(targets)
        return scaling if is_plain else scaling.tempered(targets, seen.rows)
    if not isinstance(output, Exp) or as_in_format_1:
        return None
    mean = _fit(targets, seen).centre
    return Scaling(np.zeros_like(mean), np.where(mean > 0, mean, 1.0))


def _fit(targets: Array, seen: Dataset) -> Scaling:
    if not has_gaps(targets):
        return Scaling.fit(targets, seen.rows, seen.weights)
    each = [
        Scaling.fit(column[:, None], seen.rows[~np.isnan(column[seen.rows])], seen.weights)
        for column in targets.T
    ]
    return Scaling(*np.hstack(each))


def _require_each_target(task: Task, seen: Dataset) -> None:
    if (is_empty := np.isnan(task.encode(seen.y)[seen.rows]).all(axis=0)).any():
        name = task.output_names[is_empty.argmax()]
        raise InputError(f"No training row has the target {name!r}: leave it out.")


def _require_reachable(recipe: Recipe, task: Regression, data: Dataset) -> None:
    """Refuses targets for which the loss has no minimum."""
    loss, targets = recipe.loss, task.encode(data.y)[data.rows]
    are_amounts = isinstance(loss, FOR_AMOUNTS) or isinstance(output_activation(recipe), Exp)
    if are_amounts and (targets < 0).any():
        raise InputError(
            "An exp output, or a Poisson, Gamma or Tweedie loss, needs targets that are not "
            "negative. For others, set `loss='quadratic'` and use a linear output."
        )
    if isinstance(loss, Gamma) and (targets == 0).any():
        raise InputError("The Gamma loss needs targets above zero: use `loss='tweedie'`.")
    if isinstance(loss, BinaryCrossEntropy) and ((targets < 0) | (targets > 1)).any():
        raise InputError(
            "A single sigmoid output needs two classes, or targets between 0 and 1. "
            "Use a softmax output for more classes, or a linear one for regression."
        )
