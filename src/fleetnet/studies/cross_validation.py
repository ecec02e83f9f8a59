"""Cross-validation: every row is scored by a model that never saw it."""

import warnings
from collections.abc import Sequence
from typing import Any

from fleetnet.errors import DivergenceError, TrainingWarning
from fleetnet.studies.folds import divide, summarize
from fleetnet.studies.metrics import Metric, metrics_for
from fleetnet.studies.results import CrossValidation, Fold
from fleetnet.studies.study import Fit, Job, Study
from fleetnet.studies.workers import Workers, workers_for
from fleetnet.training.recipe import Recipe


def cross_validate(
    recipe: Recipe,
    X: Any,
    y: Any,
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
        recipe: What to train. Its seed also decides the folds.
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
    study = Study.of([recipe], X, y, sample_weight, groups, time)
    (result,) = validate_each([recipe], study, folds, metric, threads, cluster, progress)
    if not result.headline.beats_constant:
        message = f"On held-out rows, the recipe does no better than a constant: {result}."
        warnings.warn(message, TrainingWarning, stacklevel=2)
    return result


def validate_each(
    recipes: Sequence[Recipe],
    study: Study,
    folds: Any,
    metric: Any,
    threads: int | None,
    cluster: Any,
    progress: bool,
) -> list[CrossValidation]:
    """Cross-validates recipes on the same folds."""
    metrics = metrics_for(study.task, metric)
    divisions, scored_on = divide(study, study.rows, folds)
    study, count = study.divided(*divisions), len(divisions)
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
