"""Cross-validation, sweeps and pruning, from a source of data to the folder of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from fleetnet.data.dataset import Dataset
from fleetnet.data.holdout import CHOOSING_SHARE
from fleetnet.errors import InputError
from fleetnet.evaluation.checks import check_result
from fleetnet.evaluation.estimates import Assessment
from fleetnet.files import PathLike
from fleetnet.methods.settings import written
from fleetnet.model.model import model_file
from fleetnet.model.recipe import Recipe
from fleetnet.notices import Notice, collecting
from fleetnet.studies.comparison import compare
from fleetnet.studies.cross_validation import cross_validate
from fleetnet.studies.learning_curve import learning_curve
from fleetnet.studies.pruning import prune
from fleetnet.studies.results import Comparison, CrossValidation, LearningCurve, Sweep
from fleetnet.studies.sweep import sweep
from fleetnet.threads import deadline_after
from fleetnet.workflow.held_out import divide, usual_valid_share
from fleetnet.workflow.loading import Expected, Source, find_model, load_labelled
from fleetnet.workflow.messages import log, log_readings
from fleetnet.workflow.options import (
    FolderOptions,
    ReadOptions,
    RecipeChoice,
    ScoreOptions,
    SplitOptions,
    WorkerOptions,
)
from fleetnet.workflow.recipe_choice import adapted_to, read_recipe, set_up
from fleetnet.workflow.result import Experiment, Result
from fleetnet.workflow.run_folder import PREDICTIONS, TRIALS, run_folder, title_of
from fleetnet.workflow.split_record import SplitRecord
from fleetnet.workflow.spreadsheet import prediction_columns, write_csv


class CrossValidated(NamedTuple):
    result: CrossValidation
    comparison: Comparison | None
    curve: LearningCurve | None
    source: Source
    seconds: float
    folder: Path
    notices: Sequence[Notice]


def run_cross_validation(
    data: Any,
    choice: RecipeChoice,
    read: ReadOptions,
    scoring: ScoreOptions,
    workers: WorkerOptions,
    output: FolderOptions,
    *,
    folds: int,
    against: Recipe | PathLike | None = None,
    sizes: Sequence[float] | None = None,
) -> CrossValidated:
    """The data's own validation and test rows are left alone."""
    rival = against and read_recipe(against)
    with run_folder(output, data, "cv") as folder, collecting() as notices:
        setup = set_up(data, choice, read, scoring)
        recipe, rows = setup.recipe, setup.source.parts.train
        setup.announce({f"in {folds} folds": rows.count})
        options = {"folds": folds, "metric": scoring.metric, **_spread(workers)}

        began, comparison = perf_counter(), None
        curve = learning_curve(recipe, rows, sizes=sizes, **options) if sizes else None
        if isinstance(rival, Recipe):
            rival = adapted_to(setup.source, replace(rival, task=rival.task or setup.task))
            comparison = compare(recipe, rival, rows, **options)
        result = comparison.first if comparison else cross_validate(recipe, rows, **options)
        seconds = perf_counter() - began

        check_result(result.models[0], setup.source.parts, None)
        folder.save(recipe)
        _write_out_of_fold(result, rows, folder.path / PREDICTIONS)
        log_readings(result.models[0])
        folder.write_report(result, train=rows, title=title_of(data), notices=notices)
    return CrossValidated(result, comparison, curve, setup.source, seconds, folder.path, notices)


def run_sweep(
    data: Any,
    choice: RecipeChoice,
    read: ReadOptions,
    options: SplitOptions,
    workers: WorkerOptions,
    output: FolderOptions,
    *,
    vary: Mapping[str, Any],
    folds: int | None,
    resume: bool,
    **search: Any,
) -> tuple[Sweep, Result]:
    """Every trial, and the winner's result. `search` holds further arguments of `sweep`."""
    deadline = deadline_after(search.get("time_limit"))
    space = vary if vary or search.get("restarts", 1) > 1 else None
    if folds is not None and options.valid is not None:
        raise InputError("Give `folds=` or `valid=`, not both.")
    with run_folder(output, data, "sweep", resume) as folder, collecting() as notices:
        setup = set_up(
            data, choice, read, options, varied=["learning_rate"] if space is None else space
        )
        choosing = options if folds is None else replace(options, valid="0")
        parts = divide(setup.source, choosing, read, setup.task, CHOOSING_SHARE)
        if folds is None and parts.valid is None:
            raise InputError(
                "A sweep needs rows to choose on: give `valid=` a share, or use `folds=`."
            )
        experiment = Experiment(setup.source, parts, options, notices, workers.threads, folder)
        setup.announce(experiment.counts)

        began = perf_counter()
        search |= {"valid": parts.valid, "test": parts.test, "folds": folds, "out": folder.path}
        if search.get("time_limit"):  # reading has taken some of it
            search["time_limit"] = max(deadline - began, 1e-3)
        trials = sweep(
            setup.recipe, space, parts.train, metric=options.metric, **search, **_spread(workers)
        )
        assert trials.best.fitted is not None
        result = experiment.finish(trials.best.fitted, perf_counter() - began)
        _write_trials(trials, folder.path / TRIALS)
        log_readings(result.model)
        if trials.reused:
            log.info(f"Reused {trials.reused:,} fits from an earlier run.")
        result.write_report(folder, trials)
    return trials, result


class Stage(NamedTuple):
    """A model before or after pruning."""

    parameters: int
    bytes: int
    assessment: Assessment | None


def run_pruning(
    model: PathLike,
    data: Any,
    choice: RecipeChoice,
    read: ReadOptions,
    options: SplitOptions,
    output: FolderOptions,
    *,
    threads: int | None,
    **pruning: Any,
) -> tuple[Stage, Stage, Result]:
    """Tests on the rows that the model's own run did. `pruning` holds arguments of `prune`."""
    whole, record = find_model(model), SplitRecord.beside(model)
    size, options = model_file(model).stat().st_size, record.completed(options)
    recipe = read_recipe(choice.recipe or whole.recipe).with_settings(choice.settings)
    with run_folder(output, data, "pruned") as folder, collecting() as notices:
        source = load_labelled(data, read, options, Expected.by(whole))
        share = usual_valid_share(recipe, source.parts.train)
        parts = divide(source, options, read, whole.task.name, share, whole, record.ties_copies)
        parts = record.with_caveats(parts, whole)
        experiment = Experiment(
            source, parts, options, notices, threads, folder, record.ties_copies
        )
        if (epochs := pruning.get("epochs")) is None or epochs > 0:
            shown = replace(recipe, epochs=epochs or recipe.epochs)
            log.info(f"Recipe, for each round:\n{shown.describe()}")

        began = perf_counter()
        pruned = prune(
            whole,
            parts.train,
            valid=parts.valid,
            recipe=recipe,
            threads=threads,
            progress=True,
            **pruning,
        )
        result = experiment.finish(pruned, perf_counter() - began)
        result.write_report(folder)
        before = Stage(
            whole.parameter_count, size, experiment.assess(whole, parts.test or parts.valid)
        )
    after = Stage(
        pruned.parameter_count, model_file(folder.path).stat().st_size, result.test or result.valid
    )
    return before, after, result


def _spread(workers: WorkerOptions) -> dict[str, Any]:
    return {"threads": workers.threads, "cluster": workers.scheduler, "progress": True}


def _write_out_of_fold(result: CrossValidation, rows: Dataset, path: Path) -> None:
    classes, names = result.models[0].classes, result.models[0].task.output_names
    columns = prediction_columns(result.predictions, result.probabilities, classes, names)
    truth, places = result.out_of_fold.y, rows.subset(result.rows).rows_in_source
    write_csv({"row": places} | ({"target": truth} if truth.ndim == 1 else {}) | columns, path)


def _write_trials(result: Sweep, path: Path) -> None:
    trials = result.ranked
    columns = {name: [written(t.settings[name]) for t in trials] for name in trials[0].settings}
    scores = {
        "seed": [trial.recipe.seed for trial in trials],
        "score": [None if trial.diverged else trial.score for trial in trials],
        "test": [trial.test and trial.test.headline.value for trial in trials],
        "failure": [trial.failure or None for trial in trials],
    }
    write_csv(columns | scores, path)
