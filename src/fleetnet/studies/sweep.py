"""A sweep: many recipes on the same rows, one winner, and one look at the test rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from fleetnet.data.arrays import require_count
from fleetnet.data.dataset import Dataset
from fleetnet.errors import DivergenceError, InputError
from fleetnet.evaluation.metric_choice import metrics_for
from fleetnet.evaluation.metrics import Metric
from fleetnet.files import PathLike
from fleetnet.model.network import Network
from fleetnet.model.recipe import Recipe, as_recipe
from fleetnet.studies import search_space
from fleetnet.studies.folds import summarize
from fleetnet.studies.halving import halved
from fleetnet.studies.results import Fold, Sweep, Trial, ranking
from fleetnet.studies.study import Fit, Job, Split, Study
from fleetnet.studies.workers import Workers, workers_for
from fleetnet.threads import cancelled_after, deadline_after
from fleetnet.training.finishing import with_intervals_from
from fleetnet.training.problem import as_examples, prepare_problem

_USUAL_DRAWS, _DRAWS_IN_A_LIMIT = 27, 243


def sweep(
    recipe: Recipe | Callable[..., Recipe],
    vary: Mapping[str, Any] | None,
    X: Any,
    y: Any = None,
    *,
    valid: Any = None,
    test: Any = None,
    folds: Any = None,
    groups: Any = None,
    time: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    draws: int | None = None,
    restarts: int = 1,
    halving: bool | None = None,
    time_limit: float | None = None,
    test_all: bool = False,
    threads: int | None = None,
    cluster: Any = None,
    out: PathLike | None = None,
    progress: bool = False,
) -> Sweep:
    """Tries settings, and picks the best. See `cross_validate` for the arguments not given here.

    Args:
        vary: Values for paths such as "optimizer.learning_rate" or "layers.0.units", or for
            shorthands such as "dropout". "depth", "width" and "parameters" reshape the hidden
            Dense layers, the last to fit a budget. None draws the rate, the decay, the
            dropout and the shape from around the recipe's own.
        valid: `(X, y)`, or a share of the rows, to choose on. Without it or `folds`, a fifth.
        test: `(X, y)`, or a share of the rows, that only the winner meets.
        folds: Scores each trial by cross-validation. The winner is then trained on all the folds.
        draws: Tries that many combinations at random, from lists, `Between` or SciPy's
            distributions, instead of the whole grid.
        restarts: Tries each combination from that many seeds, counting up from the recipe's.
        halving: Trains every trial for a ninth of its epochs, the best third for a third, and the
            best of those in full. It is the default with `time_limit`, or with nothing to `vary`.
        time_limit: Seconds for the whole sweep. Trials that there is no time for are left out.
        test_all: Lets every trial meet the test rows. The winner is still chosen without them.
        out: A folder that keeps each finished fit, so that the same call resumes.
    """
    deadline, data = deadline_after(time_limit), Dataset.of(X, y, sample_weight, groups, time)
    if time_limit and (halving is False or test_all):
        raise InputError("`time_limit=` needs halving, and leaves no time for `test_all=True`.")
    halving = bool(time_limit or vary is None) if halving is None else halving
    recipe = as_recipe(recipe, data)
    study = Study.of(data, recipe)
    metrics = metrics_for(study.task, metric, recipe.loss)
    splits, final, scored_on = study.hold_out(valid, folds, test)
    if test_all and final.held is None:
        raise InputError("`test_all=True` needs test rows: give some, or a share as `test=0.2`.")
    study = replace(study, splits=[*splits, final])
    vary = search_space.around(recipe) if vary is None else vary
    if draws is None and halving and search_space.needs_draws(vary):
        draws = _DRAWS_IN_A_LIMIT if time_limit else _USUAL_DRAWS
    trials = _planned(recipe, vary, draws, restarts, study)
    if final.held is not None:
        _require_usable(final, study, trials[0].recipe, metrics[0])
    with workers_for(study, threads, cluster, progress, out) as workers:
        validate = partial(_validated, study, scored_on, metrics, workers)
        if halving:
            count, is_refitted = splits[0].train.count, final.train is not splits[0].train
            trials = halved(trials, validate, count, deadline, is_refitted=is_refitted)
        else:
            trials = [trial for trial in validate(trials, inf) if trial]
        trials = _finished(trials, study, metrics, workers, test_all)
    ranked = [trials[place] for place in ranking(trials)]
    rows = study.rows_of(final.held), study.rows_of(splits[0].held) if folds is None else None
    return Sweep(trials, ranked, scored_on, test_all, *rows, workers.reused)


def _planned(
    recipe: Recipe, vary: Mapping[str, Any], draws: int | None, restarts: int, study: Study
) -> list[Trial]:
    """Every recipe is made, and so checked, before any is trained."""
    require_count(restarts, "restarts")

    def network(recipe: Recipe) -> Network:
        return prepare_problem(recipe, study.splits[-1].train).objective().network

    trials = []
    for choice in search_space.choices(vary, draws, recipe.seed):
        varied = search_space.apply(recipe, choice, network)
        study.require_task(varied)
        for restart in range(restarts):
            trials.append(Trial(choice, replace(varied, seed=varied.seed + restart), restart, None))
    return trials


def _require_usable(final: Split, study: Study, recipe: Recipe, metric: Metric) -> None:
    """A fault in the test rows would otherwise show only after all the training."""
    assert final.held is not None
    if study.rows_of(final.held) is None:
        problem = prepare_problem(recipe, final.train)
        as_examples(final.held, problem.inputs, problem.task, "test")
    y = final.held.compact(with_inputs=False).y
    if metric.needs_variety and (y == y[0]).all():
        raise InputError(
            f"All {len(y)} test rows have one target, so they do not define {metric.name}: "
            "test on more rows, or choose another metric."
        )


def _validated(
    study: Study,
    scored_on: str,
    metrics: list[Metric],
    workers: Workers,
    trials: list[Trial],
    seconds: float,
) -> list[Trial | None]:
    """None for each trial that there was no time for."""
    count = len(study.splits) - 1
    jobs = [Job(trial.recipe, number) for trial in trials for number in range(count)]
    done: dict[int, Fold | str] = {}

    def receive(number: int, fit: Fit) -> None:
        done[number] = fit.failure or study.fold(fit, jobs[number], metrics, interval=count == 1)

    def scored(trial: Trial, outcomes: list[Fold | str | None]) -> Trial | None:
        if None in outcomes:
            return None
        folds = [outcome for outcome in outcomes if isinstance(outcome, Fold)]
        if len(folds) < count:
            return replace(trial, failure=next(x for x in outcomes if isinstance(x, str)))
        if count == 1:
            return replace(trial, validation=folds[0].assessment, fitted=folds[0].model)
        return replace(trial, validation=summarize(trial.recipe, folds, metrics, scored_on))

    with cancelled_after(seconds):
        workers.run(jobs, receive)
    return [
        scored(trial, [done.get(place * count + fold) for fold in range(count)])
        for place, trial in enumerate(trials)
    ]


def _finished(
    trials: list[Trial], study: Study, metrics: list[Metric], workers: Workers, test_all: bool
) -> list[Trial]:
    """Gives the winner, or every trial, a model of its own and a score on any test rows."""
    order = [place for place in ranking(trials) if not trials[place].diverged]
    if not order:
        raise DivergenceError(f"Every trial diverged. The last said: {trials[-1].failure}")
    trials, places = list(trials), order if test_all else order[:1]
    jobs = {place: Job(trials[place].recipe, len(study.splits) - 1) for place in places}
    has_more_rows = study.splits[-1].train is not study.splits[0].train
    unfitted = places if has_more_rows else []

    def receive(place: int, fit: Fit) -> None:
        if fit.model is None:
            trials[place] = replace(trials[place], validation=None, failure=fit.failure)
            return
        trials[place] = replace(trials[place], fitted=fit.model)
        if fit.outputs is not None:
            test = study.fold(fit, jobs[place], metrics, interval=True).assessment
            trials[place] = replace(trials[place], test=test)

    for place in places:
        if not has_more_rows and (model := trials[place].fitted) is not None:
            model = with_intervals_from(model, study.splits[0].held, workers.threads)
            receive(place, study.recall(model, jobs[place], workers.threads))
    workers.run([jobs[place] for place in unfitted], lambda n, fit: receive(unfitted[n], fit))
    # A winner that diverges on all the rows gives way to the next.
    stands = test_all or not trials[places[0]].diverged
    return trials if stands else _finished(trials, study, metrics, workers, test_all)
