"""Scores validation rows as an estimator's `score` would, without leaving compiled code."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fleetnet.engine import Array
from fleetnet.training.batches import Machine
from fleetnet.training.objective import Examples, Objective, Score
from fleetnet.training.passes import Scorer
from fleetnet.training.tasks import Regression


@dataclass(frozen=True, eq=False, kw_only=True)
class _Unexplained(Regression):
    """A row's error is its squared residuals, each as a share of its output's variance."""

    variances: Array

    def per_output(self) -> Array:
        return 1 / np.where(self.variances > 0, self.variances, np.inf) / self.outputs


class Validation:
    def __init__(self, objective: Objective, examples: Examples, machine: Machine) -> None:
        self._scorer = self._errors = Scorer(objective, examples, machine)
        self._weights = None if examples.weights is None else examples.weights[examples.rows]
        self._perfect, self._loss = 1.0, math.nan
        if isinstance(objective.task, Regression):
            y = examples.targets[examples.rows].astype(np.float64)
            y -= y[0]  # so that a constant output's variance is exactly zero
            variances = np.average((y - np.average(y, 0, self._weights)) ** 2, 0, self._weights)
            task = _Unexplained(len(variances), variances=variances)
            self._errors = Scorer(replace(objective, task=task), examples, machine)
            self._perfect = float(np.mean(variances > 0))  # a constant output scores zero

    def __call__(self) -> Score:
        score = self._scorer()
        self._loss = score.loss
        return score

    def score(self) -> float:
        """The accuracy or the R², at the weights of the last call."""
        if math.isnan(self._loss):
            return math.nan
        if self._errors is not self._scorer:
            self._errors()
        scores = self._perfect - self._errors.ledger.errors.astype(np.float64)
        return float(np.average(scores, weights=self._weights))
