"""What a model learns after its networks: trends, a background, a threshold and intervals."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np

from fleetnet.data.arrays import require_same_length
from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Classification, MultiLabel
from fleetnet.errors import InputError, TrainingWarning
from fleetnet.methods.thresholds import ThresholdRule, as_rule, best_threshold, require_suited
from fleetnet.model.background import background_for
from fleetnet.model.intervals import require_intervals_suit, suits_intervals
from fleetnet.model.mixing import Mixable
from fleetnet.model.model import Model, as_model
from fleetnet.notices import muted
from fleetnet.threads import checked_threads
from fleetnet.training.conformal import conformal_intervals
from fleetnet.training.out_of_fold import OutOfFold
from fleetnet.training.trends import with_trends

_LONG_TRAINING = 10**10
"""Rows visited times parameters: about a second, beside which a spread costs little."""
_fits_intervals = ContextVar("fits_intervals", default=True)


def finished(
    model: Model,
    data: Dataset,
    out_of_fold: Callable[[], OutOfFold | None],
    *,
    are_unseen: bool = True,
) -> Model:
    """`data` is the training rows. `out_of_fold` is a function, as it takes a pass over them.

    Unless its rows `are_unseen` by the weights that training began with, they give no intervals.
    """
    model, rule = with_trends(model, _readable(model, data), threads=1), model.recipe.threshold
    model = _with_backgrounds(model, data) if _fits_intervals.get() else model
    if rule is not None:
        require_suited(rule, model.task)
        threshold = rule if isinstance(rule, float) else _best(rule, model, out_of_fold())
        if threshold is None:
            message = "No held-out rows have both classes, so the model has no threshold."
            warnings.warn(message, TrainingWarning, stacklevel=3)
        return replace(model, threshold=threshold)
    is_wanted = suits_intervals(model.task) and are_unseen and _fits_intervals.get()
    if not is_wanted or (held := out_of_fold()) is None or held.data.caveat:
        return model
    varies = (
        len(model.networks) > 1
        or len(model.history) * data.count * model.parameter_count >= _LONG_TRAINING
    )
    held = held._replace(data=_readable(model, held.data))
    return replace(model, intervals=conformal_intervals(model, held, varies=varies))


@contextmanager
def without_intervals() -> Iterator[None]:
    """For the many fits of a study, which are only scored. They get no backgrounds either."""
    token = _fits_intervals.set(False)
    try:
        yield
    finally:
        _fits_intervals.reset(token)


def choose_threshold(
    model: Any,
    threshold: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    threads: int | None = None,
) -> Model:
    """A copy of a classifier that decides by another threshold. Its probabilities are the same.

    Args:
        model: A trained model, or a fitted estimator. It is not changed.
        threshold: As in a recipe: a probability, a metric such as "f1", the cost of missing each
            class such as `{"fraud": 20}`, or None for the likelier class.
        X: For a metric or for costs, rows that the model did not train on.
        y: Their labels.
        sample_weight: How much each row counts.
        threads: The most threads to use.
    """
    model, rule = as_model(model), as_rule(threshold)
    require_suited(rule, model.task)
    if rule is None or isinstance(rule, float):
        return _with_threshold(model, rule, rule)
    if X is None:
        raise InputError(f"To choose a threshold for {rule!r}, give held-out rows X and y.")
    chosen = _best(rule, model, _predicted(model, Dataset.of(X, y, sample_weight), threads))
    if chosen is None:
        raise InputError("To choose a threshold, give rows of both classes.")
    return _with_threshold(model, rule, chosen)


def _with_threshold(model: Model, rule: ThresholdRule | None, threshold: float | None) -> Model:
    """The recipe keeps the rule, so that training on from the model chooses again."""
    recipe = model.portfolio_recipe and replace(model.portfolio_recipe, threshold=rule)
    members = [replace(x, recipe=replace(x.recipe, threshold=rule)) for x in model.members]
    return replace(model, members=members, portfolio_recipe=recipe, threshold=threshold)


def fit_intervals(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    threads: int | None = None,
) -> Model:
    """A copy of a regression model, whose `predict_interval` rests on these rows.

    Args:
        model: A trained model, or a fitted estimator. It is not changed.
        X: Rows that the model did not train on. Any others would make the intervals too narrow.
        y: Their targets.
        sample_weight: How much each row counts.
        groups: A label for each row. Rows that share one are not taken to be independent.
        time: A time for each row. Nor are rows that are close in time.
        threads: The most threads to use.
    """
    model = as_model(model)
    require_intervals_suit(model.task)
    held = _predicted(model, Dataset.of(X, y, sample_weight, groups, time), threads)
    if (intervals := conformal_intervals(model, held, varies=True)) is None:
        raise InputError("To fit intervals, give rows that hold some values of every target.")
    return replace(model, intervals=intervals)


def refitted(
    changed: Model, earlier: Model, data: Dataset, valid: Dataset | None, threads: int | None
) -> Model:
    """Gives a changed copy of a model a threshold and intervals of its own.

    Without `valid` rows it has no intervals, and takes the threshold at which it decides most
    like the `earlier` model on `data`.
    """
    data, rule = _readable(changed, data), earlier.recipe.threshold
    changed = _with_backgrounds(with_trends(changed, data, threads=1), data)
    if earlier.threshold is None:
        return with_intervals_from(changed, valid, threads)
    if not isinstance(rule, str | dict):
        return _with_threshold(changed, rule, earlier.threshold)
    with muted():
        chosen = _best(rule, changed, _predicted(changed, valid, threads)) if valid else None
        if chosen is None:
            data = data.compact()
            data = replace(data, y=earlier.predict(data.X, threads=threads))
            chosen = _best("balanced_accuracy", changed, _predicted(changed, data, threads))
    return _with_threshold(changed, rule, chosen or earlier.threshold)


def with_intervals_from(model: Model, valid: Dataset | None, threads: int | None) -> Model:
    """With the intervals and backgrounds that it can have, from any validation rows."""
    if valid is None:
        return model
    model = _with_backgrounds(model, valid.without_weightless_rows())
    if valid.caveat or not suits_intervals(model.task):
        return model
    with muted():
        held = _predicted(model, valid, threads)
    return replace(model, intervals=conformal_intervals(model, held, varies=True))


def _predicted(model: Model, data: Dataset, threads: int | None) -> OutOfFold:
    data = _readable(model, data).compact()
    model.task.require_order(data.names.targets)
    outputs = model.mean_outputs(model.matrices(data.X), checked_threads(threads))
    require_same_length(outputs, data.y)
    return OutOfFold(data, outputs)


def _best(rule: str | dict[str, float], model: Model, held: OutOfFold | None) -> float | None:
    """Several labels share one threshold, for which each known cell counts as a row."""
    if held is None:
        return None
    task, data = model.task, held.data.compact(with_inputs=False)
    assert isinstance(task, Classification | MultiLabel)
    targets, chances = task.encode(data.y), task.probabilities(held.outputs)
    if isinstance(task, Classification):
        targets, chances = targets[:, -1:], chances[:, 1:]
    weights = ~np.isnan(targets) * (1.0 if data.weights is None else data.weights[:, None])
    truth = targets > 0.5
    if not (weights[truth].any() and weights[~truth].any()):
        return None
    return best_threshold(rule, task, truth.ravel(), chances.ravel(), weights.ravel())


def _readable(model: Model, data: Dataset) -> Dataset:
    """With an X from which rows can be taken, as they cannot from a dictionary of columns."""
    is_table = all(member.inputs.encoder for member in model.members)
    return data.converted(is_table=True) if is_table else data


def _with_backgrounds(model: Model, data: Dataset) -> Model:
    """A model that is trained on keeps the backgrounds that it has, as it does its encoding."""
    data = _readable(model, data)
    filled = {
        inputs: replace(
            inputs,
            background=background_for(Mixable(inputs, model.exposure), data),
        )
        for inputs in {member.inputs for member in model.members}
        if inputs.background is None
    }
    members = [replace(x, inputs=filled.get(x.inputs, x.inputs)) for x in model.members]
    return replace(model, members=members)
