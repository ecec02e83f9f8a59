"""Error against the size of the training set: would more data help?"""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.studies.cross_validation import run_folds
from fleetnet.studies.folds import summarize
from fleetnet.studies.holdout import hold_out
from fleetnet.studies.metrics import Metric, metrics_for
from fleetnet.studies.predictions import Predictions
from fleetnet.studies.results import Fold, LearningCurve
from fleetnet.studies.study import Division, Job, Study
from fleetnet.studies.workers import workers_for
from fleetnet.training.recipe import Recipe
from fleetnet.training.splits import Splitter

_MOST_TRAINING_ROWS_SCORED = 10_000


def learning_curve(
    recipe: Recipe,
    X: Any,
    y: Any,
    *,
    sizes: Sequence[float] = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0),
    valid: Any = None,
    folds: Any = None,
    groups: Any = None,
    time: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    threads: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> LearningCurve:
    """Trains on nested parts of the rows, and scores each size on the same held-out ones.

    `sizes` are counts of rows, or shares of those that may train. The scores come from five folds,
    unless `folds` or `valid` says otherwise. No stopping rule sees the rows that are scored.
    See `sweep` for the other arguments.
    """
    study = Study.of([recipe], X, y, sample_weight, groups, time)
    metrics = metrics_for(study.task, metric)
    if np.ndim(sizes) != 1 or not len(sizes):
        raise InputError("sizes must be a list of counts or shares, such as [100, 0.5, 1.0].")
    folds = 5 if folds is None and valid is None else folds
    whole, _, scored_on = hold_out(study, valid, None, folds)
    parts = [_nested(study.splitter, division.rows, sizes) for division in whole]
    study = study.divided(
        *(
            Division(rows, division.held)
            for of_one_size in zip(*parts, strict=True)
            for rows, division in zip(of_one_size, whole, strict=True)
        )
    )
    jobs = [Job(recipe, number) for number in range(len(study.divisions))]
    with workers_for(study, threads, cluster, progress) as workers:
        done = run_folds(study, jobs, metrics, workers, interval=folds is None)

    curve = LearningCurve([], [], [], scored_on)
    for start in reversed(range(0, len(done), len(whole))):
        same = done[start : start + len(whole)]
        result = same[0].assessment if folds is None else summarize(recipe, same, metrics, "")
        curve.sizes.append(round(np.mean([len(fold.train_rows) for fold in same])))
        curve.estimates.append(result.headline)
        scores = [_training_score(study, fold, metrics[0], threads) for fold in same]
        curve.train_scores.append(float(np.mean(scores)))
    return curve


def _nested(splitter: Splitter, rows: Array, sizes: Sequence[float]) -> list[Array]:
    """Largest first. Each keeps the classes' shares, or whole groups, or the latest rows."""
    parts = [rows]
    for count in sorted((_count(size, len(rows)) for size in sizes), reverse=True):
        parts.append(_part(splitter, parts[-1], count))
    return parts[1:]


def _part(splitter: Splitter, rows: Array, count: int) -> Array:
    """About `count` of the rows, but two groups or times at least, so that it can be split."""
    share = max(count / len(rows), 2 / (splitter.units(rows).max() + 1))
    part = rows if share >= 1 else splitter.hold_out(rows, share)[1]
    return part if splitter.units(part).max() else rows


def _count(size: Any, rows: int) -> int:
    if isinstance(size, Integral) and 2 <= int(size) <= rows:
        return int(size)
    if isinstance(size, Real) and 0 < float(size) <= 1:
        return max(2, round(float(size) * rows))
    raise InputError(
        f"A size must be a share of the rows, or a count up to the {rows:,} that may train, "
        f"not {size!r}."
    )


def _training_score(study: Study, fold: Fold, metric: Metric, threads: int | None) -> float:
    rows = np.random.default_rng(0).permutation(fold.train_rows)[:_MOST_TRAINING_ROWS_SCORED]
    sample = study.sample(rows)
    predictions = Predictions.of(fold.model, *sample, threads)
    return metric.measure(replace(predictions, X=sample.X if metric.reads_inputs else None))
