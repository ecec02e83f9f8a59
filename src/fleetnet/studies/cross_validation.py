"""Cross-validation: every row is scored by a model that never saw it."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from fleetnet.data.dataset import Dataset
from fleetnet.errors import DivergenceError, TrainingWarning
from fleetnet.evaluation.metric_choice import metrics_for
from fleetnet.evaluation.metrics import Metric
from fleetnet.model.recipe import Recipe, as_recipe
from fleetnet.studies.folds import summarize
from fleetnet.studies.results import CrossValidation, Fold
from fleetnet.studies.study import Fit, Job, Study
from fleetnet.studies.workers import Workers, workers_for


def cross_validate(
    recipe: Recipe | Callable[..., Recipe],
    X: Any,
    y: Any = None,
    *,
    folds: Any = 5,
    groups: Any = None,
    time: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    threads: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> CrossValidation:
    """Trains on all folds but one, in turn. Scaling, encoding and stopping see only those rows.

    Args:
        recipe: What to train, or a preset. Its seed also decides the folds.
        X: The rows, in any form that `train` takes.
        y: Their targets.
        folds: How many; or a scikit-learn splitter; or pairs of training and held-out rows.
        groups: A label for each row. Rows that share one are held out together.
        time: A time for each row. Each fold is then scored on rows later than it trained on.
        metric: A scikit-learn scorer or its name. By default, accuracy or RMSE.
        sample_weight: How much each row counts, in training and in the scores.
        threads: How many folds to train at once; by default, one for each available core.
        cluster: A Dask client, or its scheduler's address, to train on instead.
        progress: Whether to count the finished folds on standard error.
    """
    data = Dataset.of(X, y, sample_weight, groups, time)
    (result,) = validate_each(
        [as_recipe(recipe, data)], data, folds, metric, threads, cluster, progress
    )
    if not result.headline.beats_constant:
        message = f"On held-out rows, the recipe does no better than a constant: {result}."
        warnings.warn(message, TrainingWarning, stacklevel=2)
    return result


def validate_each(
    recipes: Sequence[Recipe],
    data: Dataset,
    folds: Any,
    metric: Any,
    threads: int | None,
    cluster: Any,
    progress: bool,
) -> list[CrossValidation]:
    """Cross-validates recipes on the same folds."""
    study = Study.of(data, *recipes)
    metrics = metrics_for(study.task, metric, recipes[0].loss)
    splits, _, scored_on = study.hold_out(None, 0 if folds is None else folds)
    study, count = replace(study, splits=splits), len(splits)
    jobs = [Job(recipe, number) for recipe in recipes for number in range(count)]
    with workers_for(study, threads, cluster, progress) as workers:
        done = run_folds(study, jobs, metrics, workers)
    return [
        summarize(recipe, done[place * count : (place + 1) * count], metrics, scored_on)
        for place, recipe in enumerate(recipes)
    ]


def run_folds(
    study: Study,
    jobs: Sequence[Job],
    metrics: list[Metric],
    workers: Workers,
    *,
    interval: bool = False,
) -> list[Fold]:
    """A fold for each job. If one diverges, so does the whole."""
    done = {}

    def receive(number: int, fit: Fit) -> None:
        if fit.model is None:
            raise DivergenceError(fit.failure)
        done[number] = study.fold(fit, jobs[number], metrics, interval=interval)

    workers.run(jobs, receive)
    return [done[number] for number in range(len(jobs))]
