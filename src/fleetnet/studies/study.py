"""A study's data and splits, which all of its fits share, and how one fit is made and scored."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.data.holdout import CHOOSING_SHARE, as_held_out, hold_out, make_folds
from fleetnet.data.splits import Splitter
from fleetnet.data.tasks import TaskName
from fleetnet.engine import Array
from fleetnet.errors import DivergenceError, InputError
from fleetnet.evaluation.assessment import assess_outputs
from fleetnet.evaluation.metrics import Metric
from fleetnet.evaluation.predictions import plain_outputs
from fleetnet.model.model import Model
from fleetnet.model.recipe import Recipe
from fleetnet.notices import muted
from fleetnet.studies.results import Fold
from fleetnet.training.finishing import without_intervals
from fleetnet.training.inference import ignored_columns, task_name
from fleetnet.training.train import train


class Split(NamedTuple):
    """Rows to train on, and any that the result is scored on."""

    train: Dataset
    held: Dataset | None
    role: Literal["validates", "scores", "tests"] = "scores"
    """Only rows that validate may steer training. Rows that test are not even watched."""


class Job(NamedTuple):
    recipe: Recipe
    split: int


class Fit(NamedTuple):
    model: Model | None
    outputs: Array | None = None
    """For what was held out."""
    failure: str = ""


@dataclass(frozen=True, eq=False)
class Study:
    data: Dataset
    task: TaskName
    splitter: Splitter
    splits: Sequence[Split] = ()

    @classmethod
    def of(cls, data: Dataset, *recipes: Recipe) -> Self:
        """The first recipe's seed decides every split."""
        encodes = {recipe.encoding is not None for recipe in recipes}
        if len(encodes) == 1:  # or else each recipe reads X in its own way
            data = data.converted(is_table=encodes.pop())
        task = task_name(recipes[0], data)
        data = replace(data, task=task).without_weightless_rows()
        study = cls(
            data, task, Splitter.of(data, task, recipes[0].seed, ignored_columns(recipes[0]))
        )
        for recipe in recipes[1:]:
            study.require_task(recipe)
        return study

    def require_task(self, recipe: Recipe) -> None:
        if (task := task_name(recipe, self.data)) != self.task:
            raise InputError(f"{self.task} cannot be compared with {task}: set the recipe's task.")

    def hold_out(self, valid: Any, folds: Any, test: Any = None) -> tuple[list[Split], Split, str]:
        """The splits that score each recipe, the split that tests, and a phrase for the former."""
        if valid is not None and folds is not None:
            raise InputError("Give `valid=` or `folds=`, not both.")
        valid = as_held_out(valid, "valid") or (CHOOSING_SHARE if folds is None else None)
        parts = hold_out(self.data, self.splitter, valid, as_held_out(test, "test"))
        final = Split(parts.train, parts.test, "tests")
        if parts.valid is not None:
            if parts.valid.time is not None and parts.valid.is_part_of(parts.train):
                # The latest rows choose, and then the winner must learn from them too.
                both = np.union1d(parts.train.rows, parts.valid.rows)
                final = final._replace(train=parts.train.subset(both))
            phrase = f"{parts.valid.count:,} validation rows"
            return [Split(parts.train, parts.valid, "validates")], final, phrase
        pairs, phrase = make_folds(parts.train, self.splitter, folds)
        return [Split(fold.train, fold.valid) for fold in pairs], final, phrase

    def rows_of(self, held: Dataset | None) -> Array | None:
        """The numbers of some rows, if they were held out from the study's own."""
        return held.rows if held is not None and held.is_part_of(self.data) else None

    def fit(self, job: Job, threads: int) -> Fit:
        data, held, role = self.splits[job.split]
        # Where held-out rows cannot change the weights, a fold's are watched, to draw its curves.
        is_watched = role == "scores" and not job.recipe.learns_from_validation
        valid = held if role == "validates" or is_watched else None
        try:
            with nullcontext() if role == "tests" else without_intervals():
                model = train(job.recipe, data, valid=valid, threads=threads)
        except DivergenceError as error:
            return Fit(None, failure=str(error))
        return self.recall(model, job, threads)

    def recall(self, model: Model, job: Job, threads: int | None) -> Fit:
        """The fit of a job whose model is already at hand."""
        if (held := self.splits[job.split].held) is None:
            return Fit(model)
        # A copy predicts, so that the model does not keep the plans that this makes.
        with muted():
            outputs = plain_outputs(Model(list(map(replace, model.members))), held[0], threads)
        if not np.isfinite(outputs).all():
            return Fit(None, failure="Training diverged: some predictions are not finite.")
        return Fit(model, outputs)

    def fold(self, fit: Fit, job: Job, metrics: list[Metric], *, interval: bool) -> Fold:
        """Scores a fit, beside the constant that its training rows suggest."""
        data, held, _ = self.splits[job.split]
        assert fit.model is not None and fit.outputs is not None and held is not None
        found = assess_outputs(
            fit.model.task,
            fit.outputs,
            held,
            data,
            metrics,
            interval=interval,
            exposure=fit.model.exposure,
        )
        return Fold(fit.model, data.rows, held.rows, found)
