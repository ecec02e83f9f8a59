"""Finds columns that give the target away."""

import numpy as np

from fleetnet.data.arrays import is_sparse
from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Task, class_numbers
from fleetnet.engine import Array
from fleetnet.model.inputs import Inputs
from fleetnet.notices import muted, notify

_ROWS_SAMPLED = 5000


_LEAST_ROWS, _MOST_TARGETS = 30, 8


_MOST_UNEXPLAINED = {"classification": 0.05, "regression": 0.005}
"""The share of the target's variety that a column may leave, and still count as a copy of it."""


def check_for_target_copies(inputs: Inputs, task: Task, data: Dataset) -> None:
    """A copy may be renamed, rescaled or slightly spoilt."""
    features = inputs.features if len(inputs.shape) == 1 and not is_sparse(data.X) else {}
    if len(features) < 2 or task.name == "multilabel" or data.count < _LEAST_ROWS:
        return
    X, y = data.subset(np.random.default_rng(0).permutation(data.rows)[:_ROWS_SAMPLED])
    with muted():
        X, y = np.asfortranarray(inputs.matrix(X)), task.encode(y)
    targets = y.T if task.name == "regression" else [class_numbers(y)]
    targets = targets[:1] if getattr(task, "levels", ()) else targets  # quantiles repeat it
    # A trend makes any date tell the target, and yet the date is known beforehand.
    columns = inputs.encoder.schema.used if inputs.encoder else ()
    exempt = {data.names.time, *(column.name for column in columns if column.kind == "date")}
    if inputs.encoder:  # what was learnt from these very targets would seem to be a copy of them
        X[:, inputs.encoder.supervised] = 0
    for target in targets if len(targets) <= _MOST_TARGETS else ():
        rows = np.flatnonzero(target == target)  # one of several targets may have gaps
        if len(rows) < _LEAST_ROWS:
            continue
        measure = _Unexplained(target[rows], is_ordered=task.name == "regression")
        for (name, part), own in zip(features.items(), inputs.names or features, strict=True):
            if (
                name not in exempt
                and X[:, part].any()
                and measure(X[rows, part]) < _MOST_UNEXPLAINED[task.name]
            ):
                message = (
                    "this column alone gives the target almost exactly. Unless it is known before "
                    "the target is, leave it out, or the score says nothing about new rows"
                )
                notify("leak", message, own)


class _Unexplained:
    """How much the targets of rows that are neighbours in a column differ, against chance."""

    def __init__(self, targets: Array, is_ordered: bool) -> None:
        _, levels, counts = np.unique(targets, return_inverse=True, return_counts=True)
        self._is_ordered, shares = is_ordered, counts / len(targets)
        self._values = (np.cumsum(counts) - counts / 2)[levels] if is_ordered else levels
        each = 2 * self._values.var() if is_ordered else 1 - (shares**2).sum()
        self._least = self._differences(np.sort(self._values))
        self._by_chance = each * (len(targets) - 1) - self._least

    def __call__(self, column: Array) -> float:
        if self._by_chance < _LEAST_ROWS / 2:
            return 1.0
        return (
            self._differences(self._values[np.lexsort(column.T)]) - self._least
        ) / self._by_chance

    def _differences(self, values: Array) -> float:
        steps = np.diff(values)
        return float(steps @ steps if self._is_ordered else np.count_nonzero(steps))
