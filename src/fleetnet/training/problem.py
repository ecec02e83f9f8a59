"""Checks a data set against a recipe, and readies it: splits, encoding, scaling and weights."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fleetnet.data.arrays import (
    as_numbers,
    is_sparse,
    require_finite,
    require_same_length,
    root_mean_square,
    rows_with_weight,
)
from fleetnet.data.dataset import PART_WORDS, Dataset, PartName, Parts
from fleetnet.data.holdout import make_bags
from fleetnet.data.scaling import Scaling, wide_bounds
from fleetnet.data.splits import Splitter
from fleetnet.data.tasks import Classification, Task, class_numbers
from fleetnet.data.traits import are_signals
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.methods.augmentation import Noise
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.settings import field_values
from fleetnet.model.inputs import Inputs, require_names
from fleetnet.model.member import Member
from fleetnet.model.network import Network, count_parameters
from fleetnet.model.recipe import Recipe
from fleetnet.notices import muted
from fleetnet.training import inference
from fleetnet.training.objective import Objective
from fleetnet.training.sizing import sized
from fleetnet.training.targets import keep_task, learn_task
from fleetnet.training.weighting import class_factors

if TYPE_CHECKING:
    from fleetnet.data.columns.cross_fitting import Folds


@dataclass(frozen=True, eq=False)
class Problem:
    recipe: Recipe
    """With the task, the last layer and the loss filled in."""
    inputs: Inputs
    task: Task
    bags: list[Parts[Dataset]]
    """The training and the validation examples of each network."""
    as_in_format_1: bool = False
    """See `migration`."""

    def objective(self) -> Objective:
        """The loss of a new network, whose weights are all zero."""
        recipe = self.recipe
        assert recipe.loss is not None
        network = Network(recipe.layers, self.inputs.shape, recipe.dtype)
        return Objective(
            network,
            self.inputs,
            self.task,
            recipe.loss,
            recipe.label_smoothing,
            recipe.augment,
            augments_after_scaling=self.as_in_format_1,
        )


def prepare_problem(
    recipe: Recipe,
    data: Dataset,
    valid: Dataset | None = None,
    start: Member | None = None,
    *,
    holds_out_rows: bool = True,
    as_in_format_1: bool = False,
) -> Problem:
    """A member to `start` from keeps its encoding, its scaling and its labels."""
    is_table = recipe.encoding is not None if start is None else start.inputs.encoder is not None
    data = data.converted(is_table=is_table).without_weightless_rows()
    if data.scales_bytes and (as_in_format_1 or (start and not start.inputs.scales_bytes)):
        data, valid = data.with_float_pixels(), valid and valid.with_float_pixels()
    name = inference.task_name(recipe, data) if start is None else start.task.name
    splitter = Splitter.of(data, name, recipe.seed, inference.ignored_columns(recipe))
    splitter = splitter.ignoring_copies() if as_in_format_1 else splitter
    if valid is None and holds_out_rows and recipe.holds_out_rows:
        bags = make_bags(data, splitter, recipe.bags, recipe.validation_fraction)
    else:
        bags = [Parts(data)] * recipe.bags
    # Encodings and scalings learn from every row that some network trains on.
    seen = bags[0].train if all(bag is bags[0] for bag in bags) else data

    if start is None:
        inputs, matrix = _learn_inputs(recipe, seen, splitter, as_in_format_1)
    else:
        require_names(data.names.columns, start.inputs.names)
        inputs, matrix = start.inputs, _matrix_to_train_on(start, seen, splitter)
        recipe = replace(recipe, encoding=start.recipe.encoding)
    recipe = with_categories(recipe, inputs)
    _require_usable(recipe, matrix)
    recipe = sized(recipe, bags[0].train.count, count_parameters(recipe.layers, inputs.shape))
    if start is None:
        recipe, task = learn_task(recipe, name, data, seen, inputs.shape, as_in_format_1)
        inputs = _learn_scaling(recipe, inputs, replace(seen, X=matrix), as_in_format_1)
    else:
        recipe, task = keep_task(recipe, start, data)
    examples = Dataset(matrix, task.encode(data.y), data.weights)

    factors = _class_factors(recipe, task, examples.subset(seen.rows))
    if isinstance(task, Classification):
        task = replace(task, class_weights=factors)
    given = None if valid is None else _weighted(as_examples(valid, inputs, task), factors)

    def ready(part: Dataset) -> Dataset:
        return _weighted(examples.subset(part.rows), factors)

    bags = [Parts(ready(bag.train), ready(bag.valid) if bag.valid else given) for bag in bags]
    return Problem(recipe, inputs, task, bags, as_in_format_1)


def as_examples(data: Dataset, inputs: Inputs, task: Task, part: PartName = "valid") -> Dataset:
    """Held-out rows, checked and made ready for a network."""
    data, word = data.compact(), PART_WORDS[part]
    require_names(data.names.columns, inputs.names, f"the {word} X")
    with muted():
        matrix = inputs.matrix(data.X, f"the {word} X")
    task.require_order(data.names.targets)
    targets = task.encode(data.y, f"the {word} y")
    require_same_length(matrix, targets, f"The {word} X and y")
    require_finite(matrix, f"The {word} X")
    return Dataset(matrix, targets, data.weights)


def _learn_inputs(
    recipe: Recipe, seen: Dataset, splitter: Splitter, as_in_format_1: bool
) -> tuple[Inputs, Any]:
    """How to read rows, learnt from those in use; and all the rows, read in that way."""
    if recipe.encoding is not None:
        from fleetnet.data.columns.encoder import Encoder  # Arrow is slow to load

        one_hot = not isinstance(recipe.layers[0], Embedding)
        folds = None if as_in_format_1 else partial(_folds, seen, splitter)
        options = field_values(recipe.encoding)
        encoder, matrix = Encoder.learn(seen.X, seen.rows, one_hot=one_hot, folds=folds, **options)
        return Inputs(matrix.shape[1:], encoder=encoder), matrix
    inputs = Inputs(seen.X.shape[1:], names=seen.names.columns)
    matrix = inputs.matrix(seen.X)
    if is_sparse(matrix):
        return inputs, matrix
    are_fractions = seen.is_images and matrix.dtype.kind == "f" and matrix.max() <= 1
    inputs = replace(inputs, scales_bytes=seen.scales_bytes or bool(are_fractions))
    unit, are_pixels = inputs.unit_of(matrix), seen.is_images and not are_signals(seen)
    bounds = unit * wide_bounds(matrix, seen.rows, is_shared=are_pixels)
    return replace(inputs, level=unit * root_mean_square(matrix, seen.rows), bounds=bounds), matrix


def _matrix_to_train_on(start: Member, seen: Dataset, splitter: Splitter) -> Any:
    if (encoder := start.inputs.encoder) is None:
        return start.inputs.matrix(seen.X)
    return encoder.transform_to_train_on(
        seen.X, seen.rows, partial(_folds, seen, splitter, start.task)
    )


def _folds(seen: Dataset, splitter: Splitter, task: Task | None = None) -> "Folds":
    """The rows in use, for what an encoding learns from targets. A `task` numbers the classes."""
    from fleetnet.data.columns.cross_fitting import Folds  # Arrow is slow to load

    if isinstance(task, Classification):
        targets, classes = class_numbers(task.encode(seen.y)), len(task.classes)
    elif splitter.classes is not None:
        targets = splitter.classes
        classes = max(targets.max() + 1, *seen.y.shape[1:], 2)
    else:
        targets, classes = as_numbers(seen.y.reshape(len(seen.y), -1), "y").astype(float), 0
    return Folds.of(targets, classes, seen.weights, seen.rows, splitter)


def with_categories(recipe: Recipe, inputs: Inputs) -> Recipe:
    """Tells the recipe's embedding which columns hold categories."""
    first, *rest = recipe.layers
    if inputs.encoder is None or not isinstance(first, Embedding):
        return recipe
    categories = inputs.encoder.categories if any(inputs.encoder.categories) else ()
    return replace(recipe, layers=(replace(first, categories=categories), *rest))


def _learn_scaling(recipe: Recipe, inputs: Inputs, seen: Dataset, as_in_format_1: bool) -> Inputs:
    is_wanted = inference.scales_inputs(recipe, is_sparse(seen.X))
    # Encoded columns have their scale already, and the numbers of categories must stay whole.
    has_categories = isinstance(first := recipe.layers[0], Embedding) and any(first.categories)
    if not is_wanted or inputs.encoder is not None or has_categories:
        return inputs
    noise = math.hypot(*(each.std for each in recipe.augment if isinstance(each, Noise)))
    unit = inputs.unit_of(seen.X)
    scaling = Scaling.fit(seen.X, seen.rows, seen.weights, unit)
    if not as_in_format_1:
        scaling = scaling.tempered(seen.X, seen.rows, noise, unit)
    return replace(inputs, scaling=scaling)


def _require_usable(recipe: Recipe, matrix: Any) -> None:
    require_finite(matrix)
    if is_sparse(matrix) and recipe.augment:
        raise InputError("Sparse inputs cannot be augmented: remove augment, or use X.toarray().")
    if is_sparse(matrix) and isinstance(recipe.layers[0], Embedding):
        raise InputError("Sparse inputs cannot be embedded: remove Embedding, or use X.toarray().")


def _class_factors(recipe: Recipe, task: Task, examples: Dataset) -> Array | None:
    if recipe.class_weight is None or not isinstance(task, Classification):
        return None
    seen = examples.compact(with_inputs=False)
    return class_factors(recipe.class_weight, task.classes, class_numbers(seen.y), seen.weights)


def _weighted(examples: Dataset, factors: Array | None) -> Dataset:
    """Brings in the classes' weights, and scales the result to a mean of 1 over the rows in use."""
    weights = examples.weights
    if factors is not None:
        weights = factors[class_numbers(examples.y)] * (1 if weights is None else weights)
    if weights is None:
        return examples
    rows = rows_with_weight(examples.rows, weights)
    return replace(examples, selection=rows, weights=weights / weights[rows].mean())
