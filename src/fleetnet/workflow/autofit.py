"""`autofit`: from raw data to a model, its test score and its notices, in one call."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

from fleetnet.data.dataset import Dataset, Parts
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.model.model import Model
from fleetnet.model.recipe import Recipe
from fleetnet.notices import collecting, muted
from fleetnet.threads import checked_threads, deadline_after
from fleetnet.training.migration import task_if_begun_in_format_1
from fleetnet.training.train import train
from fleetnet.workflow.held_out import divide, usual_valid_share
from fleetnet.workflow.loading import find_model, names_columns
from fleetnet.workflow.messages import log, log_readings
from fleetnet.workflow.options import (
    FolderOptions,
    PresetName,
    ReadOptions,
    RecipeChoice,
    SplitOptions,
    options_among,
)
from fleetnet.workflow.recipe_choice import Setup, set_up
from fleetnet.workflow.refit import FIRST_SHARE, all_rows, refitted
from fleetnet.workflow.result import Experiment, Result
from fleetnet.workflow.run_folder import run_folder
from fleetnet.workflow.split_record import SplitRecord
from fleetnet.workflow.time_limit import fitted_to_time


def autofit(
    data: Any,
    target: Any = None,
    *,
    preset: PresetName | None = None,
    recipe: Recipe | PathLike | None = None,
    start: Any = None,
    time_limit: float | None = None,
    refit: bool = False,
    test: Any = None,
    valid: Any = None,
    group: Any = None,
    time: Any = None,
    weight: Any = None,
    split_seed: int | None = None,
    metric: Any = None,
    ignore: Sequence[str | int] = (),
    categorical: Sequence[str | int] = (),
    numeric: Sequence[str | int] = (),
    text: Sequence[str | int] = (),
    image_size: int | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    out: PathLike | bool | None = None,
    overwrite: bool = False,
    resume: bool = False,
    report: bool = True,
    threads: int | None = None,
    scheduler: Any = None,
    progress: bool = False,
    set: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Result:
    """Does all that `fleetnet train` does. Its keywords are that command's flags.

    Args:
        data: "mnist" or "fashion-mnist"; the path of a table, a .npz file or a folder of pictures;
            a data frame; or `(X, y)`.
        target: A table's column to predict, by default the last; a list of several; or the
            targets themselves.
        preset: The tuned defaults to start from. By default, those that suit the data.
        recipe: A recipe, or its TOML file, to start from instead.
        start: A model, its file or an earlier result, to train on from.
        time_limit: Seconds for reading and training. A table's portfolio races for so long. For
            other recipes, the length of training and a preset's width are scaled to fill them.
        refit: Once the model is scored, train it again on all the rows, and keep that one.
        test: Rows for the final score: other data, a share, or 0. By default the data's own test
            part, or else a fifth.
        valid: The same for the rows that guide training.
        group: A column, or a label for each row. Equal ones stay on one side of every split.
        time: A column, or a time for each row. Every split then holds out the latest rows.
        weight: A column, or a number for each row: how much it counts, in training and in scores.
        split_seed: Chooses which rows are held out. Unlike `seed`, it has no part in training.
        metric: The headline figure: any scorer of scikit-learn. By default, accuracy or RMSE.
        ignore: Columns to leave out.
        categorical: Columns to read as categories.
        numeric: Columns to read as numbers.
        text: Columns to read as free text.
        image_size: The longer side of pictures, in pixels. By default their own, up to 64.
        header, separator, decimal, day_first, sheet, encoding: As for `read_table`.
        out: A folder for the results and for a checkpoint; True takes a new one under `runs`.
            By default nothing is written, until the result's `save` is called.
        overwrite: Replace an earlier run in that folder.
        resume: Finish the run that was interrupted in that folder.
        report: Whether to write report.html there.
        threads: The most threads to use. By default, one for each core.
        scheduler: A Dask client or its scheduler's address, to train a portfolio's networks on.
        progress: Whether to show the progress on standard error.
        set: Changes to the recipe by path, such as `{"layers.0.units": 50}`.
        settings: Changes by name or shorthand, such as `epochs=10`, `hidden=[64]`, `seed=1` or
            `pretrained="timm/resnet18.a1_in1k"`.
    """
    deadline = deadline_after(time_limit)
    if not names_columns(target, data):
        data, target = (data, target), None
    read, options = options_among(ReadOptions, locals()), options_among(SplitOptions, locals())
    if "column_encoding" in settings:  # `encoding` is that of a text file
        settings["encoding"] = settings.pop("column_encoding")
    choice = RecipeChoice(preset, recipe, settings | dict(set or {}))
    earlier, record = None if start is None else find_model(start), SplitRecord.beside(start)
    options, threads = record.completed(options), checked_threads(threads)
    if resume and not out:
        raise InputError("To resume, name the folder of the interrupted run with `out=`.")
    place = FolderOptions(None if isinstance(out, bool | None) else Path(out), overwrite, report)

    with (
        run_folder(place, data, resume=resume) if out else nullcontext() as folder,
        collecting() as notices,
    ):
        unfinished = folder.unfinished_recipe() if folder and resume else None
        if (
            folder
            and unfinished
            and (task := task_if_begun_in_format_1(folder.checkpoint / "state"))
        ):
            unfinished, record = replace(unfinished, task=task), replace(record, ties_copies=False)
        setup = set_up(data, choice, read, options, start=earlier, unfinished=unfinished)
        share = usual_valid_share(setup.recipe, setup.source.parts.train)
        parts = divide(setup.source, options, read, setup.task, share, earlier, record.ties_copies)
        parts = record.with_caveats(parts, earlier) if earlier else parts
        experiment = Experiment(
            setup.source, parts, options, notices, threads, folder, record.ties_copies
        )
        whole = all_rows(parts) if refit and len(parts.by_name) > 1 else None
        if time_limit and not unfinished:
            deadline -= (1 - FIRST_SHARE) * (deadline - perf_counter()) if whole else 0
            setup = _within_time(setup, choice, parts, deadline, threads, earlier)
        setup.announce(experiment.counts)

        began = perf_counter()
        how: dict[str, Any] = {"threads": threads, "cluster": scheduler, "progress": progress}
        with folder.checkpointing(setup.recipe, resume) if folder else nullcontext() as checkpoint:
            model = train(
                setup.recipe,
                parts.train,
                valid=parts.valid,
                weights=earlier,
                checkpoint=checkpoint,
                **how,
            )
        result = experiment.finish(model, perf_counter() - began)
        log_readings(model)
        log.info(
            f"Trained {model.parameter_count:,} parameters in {result.seconds:.1f} s; "
            f"{_ending(model)}."
        )
        if whole:
            log.info(f"Training again, on all {whole.count:,} rows.")
            with muted():
                model = refitted(model, setup.recipe, whole, weights=earlier, **how)
            result = experiment.replaced(result, model)
        if folder:
            result.write_report(folder)
            folder.discard_checkpoint()
    return result


def _within_time(
    setup: Setup,
    choice: RecipeChoice,
    parts: Parts[Dataset],
    deadline: float,
    threads: int,
    start: Model | None,
) -> Setup:
    """What the user has set stays as it is."""
    if "epochs" in choice.settings:
        raise InputError("Give `epochs=` or `time_limit=`, not both.")
    if start is not None and (len(start.members) > 1 or start.portfolio_recipe):
        raise InputError(
            "To train on from a model of several members, give `epochs=`, not a limit."
        )
    is_shaped = any(path.partition(".")[0] in ("layers", "hidden") for path in choice.settings)
    may_resize = not (start or choice.recipe or is_shaped or setup.recipe.encoding)
    recipe = fitted_to_time(setup.recipe, parts, deadline, threads, may_resize=may_resize)
    if any(path.startswith("augment") for path in choice.settings):
        recipe = replace(recipe, augment=setup.recipe.augment)
    return replace(setup, recipe=recipe)


def _ending(model: Model) -> str:
    history = model.history
    if len(model.members) > 1:
        return f"the model weighs {len(model.networks)} networks of {len(model.members)} designs"
    if len(model.histories) > 1:
        return f"the model averages {len(model.histories)} networks"
    kept = (
        f", and kept epoch {history.best_epoch}" if model.members[0].recipe.early_stopping else ""
    )
    return f"it stopped after epoch {len(history)} because {history.stop_reason}{kept}"
