"""Scores a model on held-out rows, with intervals, beside a constant predictor."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan, nan
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.studies.averaging import Ensemble
from fleetnet.studies.metrics import ACCURACY, Metric, metrics_for
from fleetnet.studies.predictions import Predictions
from fleetnet.studies.results import Assessment, Estimate
from fleetnet.studies.statistics import Interval, jackknife, wilson
from fleetnet.training.model import Model
from fleetnet.training.splits import Splitter, per_row
from fleetnet.training.weighting import weighty_rows

_BLOCKS = 30


def assess(
    model: Model | Ensemble,
    X: Any,
    y: Any,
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
        model: A trained model.
        X: The rows, in any form that `model.predict` takes.
        y: Their targets.
        metric: A scikit-learn scorer or its name. By default, accuracy or RMSE.
        train_y: The targets that the constant predictor learns from; by default, `y` itself.
        sample_weight: How much each row counts.
        groups: A label for each row. Rows that share one are not taken to be independent.
        time: A time for each row. Nor are rows that are close in time.
        threads: The most threads to use.
    """
    predictions = Predictions.of(model, X, y, sample_weight, threads)
    if train_y is None:
        constant = predictions.constant(predictions.targets, predictions.weights)
    else:
        constant = predictions.constant(predictions.task.encode(train_y, "train_y"))
    count = len(predictions)
    ties = Splitter(None, per_row(groups, count, "groups"), per_row(time, count, "time"))
    return judge(predictions, constant, metrics_for(model.task.name, metric), X, ties)


def judge(
    predictions: Predictions,
    constant: Predictions,
    metrics: Sequence[Metric],
    X: Any = None,
    ties: Splitter | None = None,
) -> Assessment:
    """With `ties`, which says what rows belong together, the first metric gets an interval."""
    rows = weighty_rows(np.arange(len(predictions)), predictions.weights)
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
    if ties is not None:
        headline = estimates[first.name]
        if isnan(headline.value):
            raise InputError(
                f"These {len(rows)} rows do not define {first.name}: "
                "give it more varied ones, or choose another metric."
            )
        interval = _interval(first, headline.value, ours, ties, ties.units(rows))
        estimates[first.name] = replace(headline, interval=first.clip(interval))
    return Assessment(estimates, predictions)


def _interval(
    metric: Metric, value: float, predictions: Predictions, ties: Splitter, units: Array
) -> Interval:
    count, weights = int(units.max()) + 1, predictions.weights
    if metric is ACCURACY and ties.groups is None and ties.time is None:
        return wilson(value, count if weights is None else weights.sum() ** 2 / (weights**2).sum())
    # A block is a stretch of time, or else some whole groups or rows taken at random.
    places = units if ties.time is not None else np.random.default_rng(0).permutation(count)[units]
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
