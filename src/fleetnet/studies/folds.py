"""Sums up the scores of folds."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.evaluation.estimates import Estimate
from fleetnet.evaluation.metrics import ACCURACY, Metric
from fleetnet.evaluation.statistics import Mean, corrected_mean, wilson
from fleetnet.model.recipe import Recipe
from fleetnet.studies.results import CrossValidation, Fold


def summarize(
    recipe: Recipe, folds: list[Fold], metrics: Sequence[Metric], scored_on: str
) -> CrossValidation:
    estimates, names = {}, folds[0].assessment.predictions.task.names or ()
    of_targets = (m._replace(name=f"{m.name}[{name}]") for name in names for m in metrics)
    for metric in (*metrics, *of_targets):
        # A fold that lacks a class may leave a metric undefined.
        found = [fold.assessment.estimates.get(metric.name) for fold in folds]
        defined = [estimate for estimate in found if estimate and not isnan(estimate.value)]
        if len(defined) >= 2:
            estimates[metric.name] = _mean_of(defined, metric, folds)
        elif metric is metrics[0]:
            raise InputError(
                f"Only {len(defined)} of these folds define {metric.name}: "
                "use fewer folds, or another metric."
            )
    return CrossValidation(recipe, folds, estimates, scored_on)


def mean_over(folds: Sequence[Fold], scores: Array) -> Mean:
    held, trained = np.sum([(len(fold.rows), len(fold.train_rows)) for fold in folds], axis=0)
    return corrected_mean(scores[~np.isnan(scores)], held / trained)


def _mean_of(estimates: list[Estimate], metric: Metric, folds: list[Fold]) -> Estimate:
    mean = mean_over(folds, np.array([estimate.value for estimate in estimates]))
    interval = mean.interval
    if metric is ACCURACY and mean.standard_error < 1e-12:  # folds that agree prove no certainty
        interval = wilson(mean.value, len(np.unique(np.concatenate([f.rows for f in folds]))))
    baseline = float(np.mean([estimate.baseline for estimate in estimates]))
    return replace(
        estimates[0], value=mean.value, baseline=baseline, interval=metric.clip(interval)
    )
