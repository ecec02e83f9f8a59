"""Scores a model on held-out rows, with intervals, beside a constant predictor."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan, nan
from typing import Any

import numpy as np

from fleetnet.data.arrays import require_same_length, rows_with_weight
from fleetnet.data.dataset import Dataset
from fleetnet.data.splits import Splitter
from fleetnet.data.tasks import Task
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.evaluation.estimates import Assessment, Estimate
from fleetnet.evaluation.metric_choice import metrics_for
from fleetnet.evaluation.metrics import ACCURACY, Metric
from fleetnet.evaluation.predictions import Predictions, plain_outputs, unscaled
from fleetnet.evaluation.statistics import Interval, jackknife, wilson
from fleetnet.model.exposure import Exposure
from fleetnet.model.model import as_model

_BLOCKS = 30


def assess(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    metric: Any = None,
    train_y: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    threads: int | None = None,
) -> Assessment:
    """Scores a model on rows that it has not seen. The first metric comes with an interval.

    Args:
        model: A trained model, or a fitted estimator.
        X: The rows, in any form that `model.predict` takes.
        y: Their targets.
        metric: A scikit-learn scorer or its name. By default, accuracy or RMSE.
        train_y: The targets that the constant predictor learns from, or a `Dataset` with their
            weights. By default, `y` itself.
        sample_weight: How much each row counts.
        groups: A label for each row. Rows that share one are not taken to be independent.
        time: A time for each row. Nor are rows that are close in time.
        threads: The most threads to use.
    """
    model, data = as_model(model), Dataset.of(X, y, sample_weight, groups, time).compact()
    outputs = plain_outputs(model, data.X, threads)
    seen = data if train_y is None else train_y
    if not isinstance(seen, Dataset):
        seen = Dataset.of(None, seen, y_name="train_y")
    metrics = metrics_for(model.task.name, metric, model.members[0].recipe.loss)
    return assess_outputs(model.task, outputs, data, seen, metrics, exposure=model.exposure)


def assess_outputs(
    task: Task,
    outputs: Array,
    held: Dataset,
    seen: Dataset,
    metrics: Sequence[Metric],
    *,
    interval: bool = True,
    exposure: Exposure | None = None,
) -> Assessment:
    """Scores the `plain_outputs` for `held`, beside the constant that suits the `seen` rows.

    With an `exposure`, the constant is a rate. It is that of `held` if `seen` has targets alone.
    """
    held = held.compact(with_inputs=metrics[0].reads_inputs or exposure is not None)
    if exposure is not None:
        seen = exposure.rates(held if seen.X is None else seen)
    seen = seen.compact(with_inputs=False)
    task = unscaled(task)
    task.require_order(held.names.targets)
    predictions = Predictions(task, task.encode(held.y), outputs, held.weights)
    require_same_length(outputs, predictions.targets)
    constant = predictions.constant(task.encode(seen.y, "train_y"), seen.weights)
    if exposure is not None:
        constant = replace(constant, outputs=constant.outputs * exposure.matrix(held.X))
    splitter = Splitter(None, held.groups, held.time) if interval else None
    estimates = estimate(predictions, constant, metrics, held.X, splitter)
    for place, name in enumerate(task.names or ()):
        estimates |= _of_target(place, name, predictions, constant, metrics)
    return Assessment(estimates, predictions, str(held))


def _of_target(
    place: int,
    name: str,
    predictions: Predictions,
    constant: Predictions,
    metrics: Sequence[Metric],
) -> dict[str, Estimate]:
    """The scores of one of several targets, under names such as "rmse[price]"."""
    ours, theirs = predictions.of_target(place), constant.of_target(place)
    if not len(ours) or (ours.weights is not None and not ours.weights.any()):
        return {}
    estimates = {}
    # A caller's own scorer is written for all the targets at once.
    for metric in (each for each in metrics if not each.reads_inputs):
        if not isnan(value := _if_defined(metric, ours)):
            key, baseline = f"{metric.name}[{name}]", metric.measure(theirs)
            estimates[key] = Estimate(key, value, baseline, metric.higher_is_better)
    return estimates


def estimate(
    predictions: Predictions,
    constant: Predictions,
    metrics: Sequence[Metric],
    X: Any = None,
    splitter: Splitter | None = None,
) -> dict[str, Estimate]:
    """The first metric gets an interval if a `splitter` says which rows belong together."""
    rows = rows_with_weight(np.arange(len(predictions)), predictions.weights)
    first = metrics[0]
    ours, theirs = (
        replace(p, X=X if first.reads_inputs else None) for p in (predictions, constant)
    )
    if len(rows) < len(predictions):
        ours, theirs = ours[rows], theirs[rows]
    estimates = {}
    for metric in metrics:
        value = metric.measure(ours)
        if metric is first or not isnan(value):
            baseline = metric.measure(theirs)
            estimates[metric.name] = Estimate(metric.name, value, baseline, metric.higher_is_better)
    if splitter is not None:
        headline = estimates[first.name]
        if isnan(headline.value):
            raise InputError(
                f"These {len(rows)} rows do not define {first.name}: "
                "give it more varied ones, or choose another metric."
            )
        interval = _interval(first, headline.value, ours, splitter, splitter.units(rows))
        estimates[first.name] = replace(headline, interval=first.clip(interval))
    return estimates


def _interval(
    metric: Metric, value: float, predictions: Predictions, splitter: Splitter, units: Array
) -> Interval:
    count, weights = int(units.max()) + 1, predictions.weights
    if metric is ACCURACY and splitter.groups is None and splitter.time is None:
        return wilson(value, count if weights is None else weights.sum() ** 2 / (weights**2).sum())
    # A block is a stretch of time, or else some whole groups or rows taken at random.
    places = (
        units if splitter.time is not None else np.random.default_rng(0).permutation(count)[units]
    )
    block_count = min(count, _BLOCKS)
    blocks = places * block_count // count
    others = (np.flatnonzero(blocks != block) for block in range(block_count))
    scores = [_if_defined(metric, predictions[rows]) if len(rows) else nan for rows in others]
    if np.isnan(scores).any():  # the score rests on a single block, so it could be anything
        return metric.bounds
    mean = jackknife(value, scores)
    if metric is not ACCURACY:
        return mean.interval
    # As many independent rows as would give that margin, but no more than there are.
    margin = (mean.interval[1] - value) / 1.96
    worth = value * (1 - value) / margin**2 if margin > 1e-12 else count
    return wilson(value, min(worth, len(predictions)))


def _if_defined(metric: Metric, predictions: Predictions) -> float:
    try:
        return metric.measure(predictions)
    except InputError:  # some scorers refuse rows among which a class is missing
        return nan
