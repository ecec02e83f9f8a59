"""Divides a study into folds, and sums up their scores."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan
from numbers import Integral
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.studies.metrics import ACCURACY, Metric
from fleetnet.studies.results import CrossValidation, Estimate, Fold
from fleetnet.studies.statistics import Mean, corrected_mean, wilson
from fleetnet.studies.study import Division, Study
from fleetnet.training.recipe import Recipe
from fleetnet.training.splits import Split


def divide(study: Study, rows: Array, folds: Any) -> tuple[list[Division], str]:
    """The folds of those rows, and a phrase for them. See `cross_validate` for `folds`."""
    splitter = study.splitter
    if isinstance(folds, Integral) and int(folds) >= 2:
        splits, kind = splitter.folds(rows, int(folds)), "folds"
        if splitter.time is not None:
            kind = "folds in time order"
        elif splitter.groups is not None:
            kind = "folds of whole groups"
        elif splitter.classes is not None:
            kind = "stratified folds"
    else:
        splits, kind = _given(study, rows, folds), "given folds"
    return [Division(kept, held) for kept, held in splits], f"{len(splits)} {kind}"


def _given(study: Study, rows: Array, folds: Any) -> list[Split]:
    everything, groups = np.arange(len(study.data.y)), study.splitter.groups
    try:
        if hasattr(folds, "get_n_splits"):
            folds = folds.split(everything, study.data.y, groups)
        splits = [
            (np.intersect1d(everything[kept], rows), np.intersect1d(everything[held], rows))
            for kept, held in folds
        ]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "folds must be a whole number from 2 up, a scikit-learn splitter, "
            f"or pairs of row numbers ({error})."
        ) from None
    if len(splits) < 2 or not all(len(part) for split in splits for part in split):
        raise InputError("There must be two or more folds, each with rows to train and to score.")
    units = everything if groups is None else groups
    if any(np.isin(units[held], units[kept]).any() for kept, held in splits):
        kind = "rows" if groups is None else "groups"
        raise InputError(f"A fold trains on {kind} that it is scored on: keep them apart.")
    if study.splitter.time is not None:
        moments = study.splitter.units(everything)
        if any(moments[kept].max() >= moments[held].min() for kept, held in splits):
            raise InputError("With time, each fold must be scored on later rows than it trains on.")
    return splits


def summarize(
    recipe: Recipe, folds: list[Fold], metrics: Sequence[Metric], scored_on: str
) -> CrossValidation:
    estimates = {}
    for metric in metrics:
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
