"""A study's data and splits, which all of its fits share, and how one fit is made and judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import DivergenceError, InputError
from fleetnet.studies.assessment import judge
from fleetnet.studies.metrics import Metric
from fleetnet.studies.predictions import Predictions, plain_outputs, unscaled
from fleetnet.studies.results import Fold
from fleetnet.training.inference import task_name
from fleetnet.training.inputs import Names, as_numbers, column_names
from fleetnet.training.model import Model, require_same_length
from fleetnet.training.recipe import Recipe, TaskName, checked_recipe
from fleetnet.training.splits import Splitter, take_rows
from fleetnet.training.tasks import as_labels, as_targets
from fleetnet.training.train import train
from fleetnet.training.weighting import checked_weights, weighty_rows


class Sample(NamedTuple):
    X: Any
    y: Array
    weights: Array | None = None

    @classmethod
    def of(cls, is_table: bool, X: Any, y: Any, weights: Any = None) -> Self:
        """Converts the data once, so that no fit needs a copy of its own."""
        if is_table:
            from fleetnet.data.tables import as_table

        X, y = as_table(X) if is_table else as_numbers(X), as_targets(y)
        require_same_length(X, y)
        return cls(X, y, checked_weights(weights, len(y)))


class Division(NamedTuple):
    """Rows to train on, and what the result is scored on: other rows, other data, or nothing."""

    rows: Array
    held: Array | Sample | None
    role: Literal["validates", "scores", "tests"] = "scores"
    """Only rows that validate may steer training. Rows that test are not even watched."""


class Job(NamedTuple):
    recipe: Recipe
    division: int


class Fit(NamedTuple):
    model: Model | None
    outputs: Array | None = None
    """For what was held out."""
    failure: str = ""


@dataclass(frozen=True, eq=False)
class Study:
    data: Sample
    is_table: bool
    task: TaskName
    splitter: Splitter
    names: Names | None
    """Those of a frame that has become an array."""
    divisions: tuple[Division, ...] = ()

    @classmethod
    def of(
        cls, recipes: Sequence[Recipe], X: Any, y: Any, weights: Any, groups: Any, time: Any
    ) -> Self:
        """The first recipe's seed decides every split."""
        encodes = [checked_recipe(recipe).encoding is not None for recipe in recipes]
        is_table = all(encodes)
        data, names = Sample.of(is_table, X, y, weights), None if is_table else column_names(X)
        if any(encodes) and names is not None:  # each recipe reads the frame in its own way
            data, names = data._replace(X=X), None
        task = task_name(recipes[0], data.y)
        splitter = Splitter.of(as_labels(data.y), task, groups, time, recipes[0].seed)
        study = cls(data, is_table, task, splitter, names)
        for recipe in recipes[1:]:
            study.require_task(recipe)
        return study

    def require_task(self, recipe: Recipe) -> None:
        if (task := task_name(recipe, self.data.y)) != self.task:
            raise InputError(f"{self.task} cannot be compared with {task}: set the recipe's task.")

    @property
    def rows(self) -> Array:
        return weighty_rows(np.arange(len(self.data.y)), self.data.weights)

    def divided(self, *divisions: Division) -> Self:
        return replace(self, divisions=divisions)

    def sample(self, held: Array | Sample, *, inputs: bool = True) -> Sample:
        if isinstance(held, Sample):
            return held
        X, y, weights = self.data
        X = take_rows(X, held) if inputs else None
        return Sample(X, y[held], None if weights is None else weights[held])

    def fit(self, job: Job, threads: int) -> Fit:
        recipe, (rows, held, role) = job.recipe, self.divisions[job.division]
        sample = None if held is None else self.sample(held)
        # Where held-out rows cannot change the weights, a fold's are watched, to draw its curves.
        only_watches = role == "scores" and not recipe.learns_from_validation
        try:
            model = train(
                recipe,
                self.data.X,
                self.data.y,
                valid=sample if role == "validates" or only_watches else None,
                sample_weight=self.data.weights,
                rows=rows,
                groups=self.splitter.groups,
                time=self.splitter.time,
                threads=threads,
            )
        except DivergenceError as error:
            return Fit(None, failure=str(error))
        return self._tried(model, sample, threads)

    def recall(self, model: Model, job: Job, threads: int | None) -> Fit:
        """The fit of a job whose model is already at hand."""
        held = self.divisions[job.division].held
        return self._tried(model, None if held is None else self.sample(held), threads)

    def fold(self, fit: Fit, job: Job, metrics: list[Metric], *, interval: bool) -> Fold:
        """Scores a fit, beside the constant that its training rows suggest."""
        rows, held, _ = self.divisions[job.division]
        assert fit.model is not None and fit.outputs is not None and held is not None
        task, (_, y, weights) = unscaled(fit.model.task), self.data
        sample = self.sample(held, inputs=metrics[0].reads_inputs)
        predictions = Predictions(task, task.encode(sample.y), fit.outputs, sample.weights)
        seen = task.encode(y[rows]), None if weights is None else weights[rows]
        if isinstance(held, Sample):
            held, ties = np.arange(len(held.y)), Splitter()
        else:
            ties = self.splitter.of_rows(held)
        constant = predictions.constant(*seen)
        assessment = judge(predictions, constant, metrics, sample.X, ties if interval else None)
        return Fold(fit.model, rows, held, assessment)

    def _tried(self, model: Model, sample: Sample | None, threads: int | None) -> Fit:
        if self.names is not None and model.encoder is None:
            model.inputs = replace(model.inputs, names=self.names)
        if sample is None:
            return Fit(model)
        # A copy predicts, so that the model does not keep the plans that this makes.
        outputs = plain_outputs(replace(model), sample.X, threads)
        if not np.isfinite(outputs).all():
            return Fit(None, failure="Training diverged: some predictions are not finite.")
        return Fit(model, outputs)
