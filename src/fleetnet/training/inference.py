"""Works out what a recipe leaves unsaid, from the targets: the task, the output and the loss."""

from dataclasses import replace
from math import prod

import numpy as np

from fleetnet.data.arrays import as_labels, distinct
from fleetnet.data.dataset import Dataset
from fleetnet.data.task_rule import are_probabilities, has_fractions, hold_yes_or_no
from fleetnet.data.tasks import Classification, MultiLabel, Regression, Task, TaskName
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.memory import require_memory
from fleetnet.methods.activations import Activation, Sigmoid, Softmax, as_activation
from fleetnet.methods.layers import Dense, Output
from fleetnet.methods.losses import (
    FOR_AMOUNTS,
    BinaryCrossEntropy,
    CrossEntropy,
    natural_loss,
    quantile_levels,
)
from fleetnet.methods.optimizers import LBFGS
from fleetnet.model.network import count_parameters, layer_shapes
from fleetnet.model.recipe import Recipe

_MOST_GUESSED_CLASSES = 20
_SMALL_BATCH = 96


def output_activation(recipe: Recipe) -> Activation:
    return as_activation(getattr(recipe.layers[-1], "activation", "linear"))


def task_name(recipe: Recipe, data: Dataset) -> TaskName:
    """The recipe's task or, if it names none, the one that its last layer and the targets imply."""
    if recipe.task is not None:
        return recipe.task
    y, last, output = as_labels(data.y), recipe.layers[-1], output_activation(recipe)
    if isinstance(output, Softmax) or isinstance(recipe.loss, CrossEntropy):
        return "classification"
    if quantile_levels(recipe.loss):
        return "regression"
    if isinstance(last, Output) and recipe.loss is None:
        return data.guess_task()
    binary = isinstance(output, Sigmoid) or isinstance(recipe.loss, BinaryCrossEntropy)
    if y.ndim == 2:
        if not (binary and hold_yes_or_no(y).all()):
            return "regression"
        return "classification" if are_probabilities(y) else "multilabel"
    if y.dtype.kind not in "biuf":
        return "classification"
    if has_fractions(y):
        return "regression"
    if isinstance(last, Output):
        return "classification" if binary else "regression"
    units = next((layer.units for layer in recipe.layers[::-1] if isinstance(layer, Dense)), 1)
    two_labels = binary and len(distinct(y)[0]) <= 2
    return "classification" if units > 1 or two_labels else "regression"


def complete_recipe(
    recipe: Recipe, name: TaskName, y: Array, input_shape: Shape
) -> tuple[Recipe, Task]:
    """The recipe with its task, last layer and loss filled in, and that task, not yet scaled."""
    labels = as_labels(y)
    columns = labels.shape[1] if labels.ndim == 2 else 1
    classes = np.arange(columns)
    if name == "classification" and labels.ndim == 1:
        classes = _classes(labels)
        is_guess = recipe.task is None and isinstance(recipe.layers[-1], Output)
        if is_guess and len(classes) > max(_MOST_GUESSED_CLASSES, len(labels) // 2):
            raise InputError(
                f"y has {len(classes)} different labels in {len(labels)} rows. If they are numbers "
                "held as text, convert them; if they are classes, set `task='classification'`."
            )
    levels = quantile_levels(recipe.loss)
    if levels and (name != "regression" or columns > 1):
        raise InputError("Several quantiles are for one target, of numbers: give one level.")
    if isinstance(recipe.layers[-1], Output):
        last = replace(
            _output(recipe, name, len(levels or classes)), frozen=recipe.layers[-1].frozen
        )
        recipe = replace(recipe, layers=(*recipe.layers[:-1], last))
    loss = recipe.loss or natural_loss(output_activation(recipe))
    recipe = replace(recipe.tabulated(), task=name, loss=loss)
    _require_room(recipe, input_shape, len(y))
    outputs = prod(layer_shapes(recipe.layers, input_shape)[-1])
    _require_suited(recipe)
    if levels and outputs != len(levels):
        raise InputError(
            f"There are {len(levels)} quantiles, but the last layer has {outputs} units. "
            f"Use Dense({len(levels)}), or Output()."
        )
    if name == "regression":
        return recipe, Regression(outputs, flat=np.ndim(y) == 1 and not levels, levels=levels)
    if name == "multilabel":
        return recipe, MultiLabel(outputs, flat=np.ndim(y) == 1)
    return recipe, _classification(recipe, classes, outputs)


def complete_like(recipe: Recipe, earlier: Recipe) -> Recipe:
    """Fills in a recipe from the completed one of the model that it trains on from."""
    *hidden, last = recipe.layers
    layers = (*hidden, earlier.layers[-1] if isinstance(last, Output) else last)
    task, loss = recipe.task or earlier.task, recipe.loss or earlier.loss
    recipe = replace(recipe.tabulated(), layers=layers, task=task, loss=loss)
    # The model's labels and scaling were chosen for its output, and would be wrong for another.
    if task != earlier.task or output_activation(recipe) != output_activation(earlier):
        raise InputError(
            f"Training on keeps the model's task, {earlier.task}, and its output's activation. "
            "End the layers with Output() or, to change them, give weights=model.weights."
        )
    if quantile_levels(loss) != quantile_levels(earlier.loss):
        raise InputError("Training on keeps the model's outputs, and so the levels of quantiles.")
    _require_suited(recipe)
    return recipe


def _require_suited(recipe: Recipe) -> None:
    if recipe.task != "classification" and recipe.class_weight is not None:
        raise InputError(f"class_weight is for classes, but the task is {recipe.task}: remove it.")
    if recipe.task == "regression" and recipe.label_smoothing:
        raise InputError("label_smoothing is for classes, but this is regression: remove it.")


def _require_room(recipe: Recipe, input_shape: Shape, rows: int) -> None:
    """Counts the weights, their gradients, the optimiser's state and a batch's activations."""
    parameters, optimizer = count_parameters(recipe.layers, input_shape), recipe.optimizer
    itemsize = np.dtype(recipe.dtype).itemsize
    if isinstance(optimizer, LBFGS):
        state = 8 * optimizer.memory * (2 * parameters + 11 * optimizer.memory)
    else:
        state = len(optimizer.state) * parameters * itemsize
    # Large batches go through in pieces, so only a small one is sure to be held at once.
    batch = min(recipe.rows_per_batch(rows), _SMALL_BATCH)
    activations = batch * sum(map(prod, layer_shapes(recipe.layers, input_shape)[1:]))
    copies = recipe.bags + 1 + (recipe.early_stopping is not None)
    require_memory(
        (copies * parameters + 2 * activations) * itemsize + state,
        "Training by this recipe",
        "use smaller layers, smaller batches or fewer bags",
    )


def _classes(labels: Array) -> Array:
    classes = distinct(labels)[0]
    if has_fractions(classes) and len(classes) > _MOST_GUESSED_CLASSES:
        raise InputError(
            f"y holds {len(classes)} different real numbers, which do not look like classes. "
            "For regression, use a linear output."
        )
    return classes


def _output(recipe: Recipe, name: TaskName, units: int) -> Dense:
    if name == "regression":
        return Dense(units, "exp" if isinstance(recipe.loss, FOR_AMOUNTS) else "linear")
    exclusive = name == "classification" and not isinstance(recipe.loss, BinaryCrossEntropy)
    return Dense(units, "softmax" if exclusive else "sigmoid")


def _classification(recipe: Recipe, classes: Array, outputs: int) -> Classification:
    # Labels that number the outputs need not all occur.
    shared = outputs == 1 and not isinstance(output_activation(recipe), Softmax)
    room = 2 if shared else outputs
    if classes.dtype.kind in "iu" and classes[0] >= 0 and classes[-1] < room:
        classes = np.arange(room, dtype=np.result_type(classes, np.min_scalar_type(room - 1)))
    if len(classes) < 2:
        raise InputError(
            f"Every row has the label {classes[0]}: there must be at least two classes."
        )
    if len(classes) != room:
        raise InputError(
            f"y has {len(classes)} classes, but the last layer has {outputs} units. "
            f"Use Dense({len(classes)}, 'softmax'), or Output()."
        )
    exact = isinstance(output_activation(recipe), Sigmoid if shared else Softmax)
    return Classification(outputs, classes, normalizes=not exact)


def is_standardized(recipe: Recipe) -> bool:
    return recipe.task == "regression" if recipe.standardize is None else recipe.standardize


def scales_inputs(recipe: Recipe, sparse: bool) -> bool:
    """For a completed recipe. A pretrained network scales its own."""
    if recipe.standardize and sparse:
        raise InputError("Standardising would make a sparse X dense: leave standardize unset.")
    return is_standardized(recipe) and not sparse and not recipe.pretrained


def ignored_columns(recipe: Recipe) -> tuple[str | int, ...]:
    return recipe.encoding.ignore if recipe.encoding else ()
