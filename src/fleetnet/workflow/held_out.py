"""Finds the rows that `test` and `valid` stand for, and checks them before any training."""

from contextlib import suppress
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from fleetnet.data.arrays import (
    as_labels,
    distinct,
    require_count,
    require_finite,
    root_mean_square,
)
from fleetnet.data.dataset import PART_WORDS, Dataset, PartName, Parts
from fleetnet.data.holdout import TEST_SHARE, HeldOut, as_held_out, hold_out
from fleetnet.data.splits import Splitter
from fleetnet.data.tasks import TaskName
from fleetnet.errors import InputError
from fleetnet.evaluation.metric_choice import metrics_for
from fleetnet.model.inputs import Inputs
from fleetnet.model.model import Model
from fleetnet.model.recipe import Recipe
from fleetnet.workflow.loading import Expected, Source, chosen_part, is_path, load_labelled
from fleetnet.workflow.options import ReadOptions, ScoreOptions, SplitOptions


def divide(
    source: Source,
    options: SplitOptions,
    read: ReadOptions,
    task: TaskName,
    valid_share: float,
    model: Model | None = None,
    ties_copies: bool = True,
) -> Parts[Dataset]:
    """An option decides if it is given, or else the data's own part, or else the usual share.

    The test rows depend on the data and `options` alone, so every job holds out the same ones.
    """
    metrics_for(task, options.metric)  # a misspelt name is refused before training, not after
    require_count(options.split_seed or 0, "`split_seed=`", least=0)
    data = source.parts.train

    def held(part: PartName, usual: float) -> HeldOut:
        given = getattr(options, part)
        if (share := as_share(given)) is not None:
            return as_held_out(share, part)
        if given is None:
            rows = source.parts.by_name.get(part)
        else:
            expected = Expected.by(model) if model else _expected(data, task)
            rows = _other_rows(given, part, source, read, options, expected)
        if rows is not None:
            _require_usable(rows, part, data, task)
        return rows or usual

    splitter = Splitter.of(data, task, options.split_seed or 0, source.encoding.get("ignore", ()))
    splitter = splitter if ties_copies else splitter.ignoring_copies()
    return hold_out(data, splitter, held("valid", valid_share), held("test", TEST_SHARE))


def usual_valid_share(recipe: Recipe, data: Dataset) -> float:
    """Rows for the learning curves; but the latest rows are worth too much to be spent on those."""
    return 0 if recipe.holds_out_rows or data.time is not None else recipe.validation_fraction


def as_share(given: Any) -> float | None:
    with suppress(ValueError):
        return float(given) if isinstance(given, str | Real) else None
    return None


def _expected(data: Dataset, task: TaskName) -> Expected:
    has_labels = task == "classification" and as_labels(data.y).ndim == 1
    classes = distinct(as_labels(data.y))[0] if has_labels else None
    if not data.is_table:
        level = (
            root_mean_square(data.X) / (255 if data.scales_bytes else 1) if data.is_images else None
        )
        return Expected(
            task, classes, Inputs(data.X.shape[1:], None, None, level, data.scales_bytes)
        )
    from fleetnet.workflow.table_loading import preview_schema  # Arrow is slow to load

    return Expected(task, classes, schema=preview_schema(data.X), targets=data.names.targets)


def _other_rows(
    given: Any,
    part: PartName,
    own: Source,
    read: ReadOptions,
    scoring: ScoreOptions,
    expected: Expected,
) -> Dataset:
    """A table is read for the same target, which need not be in the same place."""
    read = replace(read, target=None, ignore=(), categorical=(), numeric=(), text=())
    names = own.parts.train.names
    columns = ScoreOptions(names.group, names.time, names.weight)
    parts = load_labelled(given, read, columns, expected).parts
    if len(parts.by_name) > 1:
        return chosen_part(parts, part)
    paths = [Path(x).expanduser().resolve() for x in (given, own.given) if is_path(x)]
    if given is own.given or (len(paths) == 2 and paths[0] == paths[1]):
        raise InputError(f"`{part}=` names the training data itself: give it a share, such as 0.2.")
    return replace(parts.train, origin=f"{PART_WORDS[part]} {parts.train.origin}")


def _require_usable(rows: Dataset, part: PartName, training: Dataset, task: TaskName) -> None:
    if not training.is_table:
        matrix = Inputs(training.X.shape[1:]).matrix(rows.X, f"the {PART_WORDS[part]} X")
        require_finite(matrix, f"The {PART_WORDS[part]} X")
    labels, known = as_labels(rows.y), as_labels(training.y)
    are_labels = task == "classification" and labels.ndim == known.ndim == 1
    if are_labels and (new := set(labels.tolist()) - set(known.tolist())):
        raise InputError(
            f"The {rows.origin} have the label {min(new, key=str)!r}, which no training row has. "
            "Remove those rows, or add some to the training rows."
        )
