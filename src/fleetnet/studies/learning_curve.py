"""Error against the size of the training set: would more data help?"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.data.splits import Splitter
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.evaluation.assessment import assess_outputs
from fleetnet.evaluation.metric_choice import metrics_for
from fleetnet.evaluation.metrics import Metric
from fleetnet.evaluation.predictions import plain_outputs
from fleetnet.model.recipe import Recipe, as_recipe
from fleetnet.notices import muted
from fleetnet.studies.cross_validation import run_folds
from fleetnet.studies.folds import summarize
from fleetnet.studies.results import Fold, LearningCurve
from fleetnet.studies.study import Job, Split, Study
from fleetnet.studies.workers import workers_for

_MOST_TRAINING_ROWS_SCORED = 10_000


def learning_curve(
    recipe: Recipe | Callable[..., Recipe],
    X: Any,
    y: Any = None,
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
    data = Dataset.of(X, y, sample_weight, groups, time)
    recipe = as_recipe(recipe, data)
    study = Study.of(data, recipe)
    metrics = metrics_for(study.task, metric, recipe.loss)
    if np.ndim(sizes) != 1 or not len(sizes):
        raise InputError("sizes must be a list of counts or shares, such as [100, 0.5, 1.0].")
    folds = 5 if folds is None and valid is None else folds
    whole, _, scored_on = study.hold_out(valid, folds)
    parts = [_nested(study.splitter, split.train.rows, sizes) for split in whole]
    splits = [
        Split(study.data.subset(rows), split.held)
        for of_one_size in zip(*parts, strict=True)
        for rows, split in zip(of_one_size, whole, strict=True)
    ]
    study = replace(study, splits=splits)
    jobs = [Job(recipe, number) for number in range(len(splits))]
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
    seen = study.data.subset(rows).compact()
    with muted():
        outputs = plain_outputs(fold.model, seen.X, threads)
    found = assess_outputs(fold.model.task, outputs, seen, seen, [metric], interval=False)
    return found.headline.value
