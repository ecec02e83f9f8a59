"""What was predicted for some rows, beside the truth. Every score is worked out from this."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fleetnet.data.arrays import by_columns, take_rows
from fleetnet.data.gaps import column_means, filled, has_gaps
from fleetnet.data.tasks import Classification, MultiLabel, Regression, Task, class_numbers
from fleetnet.engine import Array
from fleetnet.evaluation.ranking import Ranking, mean_ranking, ranking_scores
from fleetnet.methods.losses import Quantile
from fleetnet.model.model import Model


@dataclass(frozen=True, eq=False)
class Predictions:
    task: Task
    """Without any scaling of the targets, or any floor."""
    targets: Array
    """The truth, as `task.encode` gives it."""
    outputs: Array
    """A row of probabilities for each row or, in regression, of numbers in the targets' units."""
    weights: Array | None = None
    X: Any = None
    """The inputs, which are present only while a caller's own scorer runs."""

    @property
    def y(self) -> Array:
        """The true labels or numbers."""
        if isinstance(self.task, Classification):
            return self.task.classes[class_numbers(self.targets)]
        if self.levels:
            return self.targets[:, 0]
        y = self.task.decode(self.targets)
        return np.where(np.isnan(self.targets), np.nan, y) if has_gaps(self.targets) else y

    @property
    def levels(self) -> tuple[float, ...]:
        return self.task.levels if isinstance(self.task, Regression) else ()

    @property
    def central(self) -> Self:
        """Of several quantiles, the one nearest the median alone. Other predictions stay whole."""
        task = self.task
        return self.of_target(task.middle) if isinstance(task, Regression) and task.levels else self

    def of_target(self, place: int) -> Self:
        """One of several targets or quantiles by itself, on the rows that have it."""
        targets, outputs = self.targets[:, [place]], self.outputs[:, [place]]
        rows = np.flatnonzero(targets == targets)
        task: Task = Regression(1)
        if isinstance(self.task, MultiLabel):
            task = Classification(1, np.arange(2), threshold=self.task.threshold)
            targets, outputs = (targets > 0.5).astype(np.int32), np.hstack([1 - outputs, outputs])
        alone = replace(self, task=task, targets=targets, outputs=outputs)
        return alone if len(rows) == len(self) else alone[rows]

    @property
    def by_target(self) -> list[Self]:
        """Each of several targets that some row has."""
        return [p for p in map(self.of_target, range(self.task.outputs)) if len(p)]

    @property
    def predicted(self) -> Array:
        if isinstance(self.task, Classification):
            return self.task.classes[self.scores.argmax(axis=1)]
        return self.task.decode(self.outputs)

    @property
    def scores(self) -> Array:
        """The outputs with any class weights or threshold applied. The largest decides."""
        task = self.task
        if isinstance(task, Classification | MultiLabel) and task.threshold is not None:
            return task.decisions(self.outputs)
        return task.weighted(self.outputs) if isinstance(task, Classification) else self.outputs

    @property
    def probabilities(self) -> Array | None:
        return None if isinstance(self.task, Regression) else self.outputs

    @property
    def truth(self) -> Array:
        """Whether each row has each class, or each label."""
        if isinstance(self.task, Classification):
            return class_numbers(self.targets)[:, None] == np.arange(self.outputs.shape[1])
        return self.targets > 0.5

    @property
    def row_errors(self) -> Array:
        """As training counts them: whether each row is wrong, or its mean squared error."""
        task = self.task
        outputs = by_columns(self.scores[:, -task.outputs :])  # two classes may share one
        targets = filled(task.wanted_outputs(self.targets), outputs)
        return task.row_error(outputs, targets, task.error_terms(self.targets, self.weights))[:, 0]

    @cached_property
    def ranking(self) -> Ranking:
        if has_gaps(self.targets):
            return mean_ranking([p.ranking for p in self.by_target])
        # Of two classes, the second is the positive one.
        first = int(isinstance(self.task, Classification) and self.outputs.shape[1] == 2)
        return ranking_scores(self.truth[:, first:], self.outputs[:, first:], self.weights)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: Array) -> Self:
        weights, X = (None if x is None else take_rows(x, rows) for x in (self.weights, self.X))
        return type(self)(self.task, self.targets[rows], self.outputs[rows], weights, X)

    def constant(self, targets: Array, weights: Array | None = None) -> Self:
        """The predictions of those targets' mean, their quantiles, or their classes' shares."""
        width = self.outputs.shape[1]
        if self.levels:
            mean = Quantile(self.levels).best_constant(targets[:, :1], weights)
        elif targets.shape[1] == width:
            mean = column_means(targets.astype(np.float64), weights)
        else:
            totals = np.bincount(targets[:, 0], weights, minlength=width)
            mean = totals / totals.sum()
        task = replace(self.task, threshold=None)
        if isinstance(task, Classification):
            task = replace(task, class_weights=None)
        return replace(self, task=task, outputs=np.broadcast_to(mean, self.outputs.shape))


def unscaled(task: Task) -> Task:
    return replace(task, scaling=None, floor=None) if isinstance(task, Regression) else task


def plain_outputs(model: Model, X: Any, threads: int | None = None) -> Array:
    if isinstance(model.task, Classification | MultiLabel):
        return model.predict_proba(X, threads=threads)
    values = model.predict(X, threads=threads)
    return values.reshape(len(values), -1)
