"""Scores validation rows as an estimator's `score` would."""

import math
from math import isnan, nan

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Regression
from fleetnet.engine.batches import Backend
from fleetnet.evaluation.metrics import r2_by_output
from fleetnet.evaluation.predictions import Predictions
from fleetnet.model.prediction import Predictor
from fleetnet.model.scoring import Score
from fleetnet.training.objective import Objective
from fleetnet.training.passes import ScoringPass


class Validation:
    def __init__(self, objective: Objective, examples: Dataset, backend: Backend) -> None:
        self._pass, self._last = ScoringPass(objective, examples, backend), Score(nan, nan)
        self._task, self._threads = objective.task, backend.threads
        self._predictor = Predictor([objective.network], objective.inputs)
        self._held = examples.compact(with_inputs=isinstance(self._task, Regression))

    def __call__(self) -> Score:
        self._last = self._pass()
        return self._last

    def score(self) -> float:
        """The accuracy or the R², at the weights of the last call."""
        if not isinstance(self._task, Regression):
            return nan if isnan(self._last.loss) else 1 - self._last.error
        if not math.isfinite(self._last.loss):
            return nan
        held, outputs = self._held, self._predictor(self._held.X, self._threads)
        explained = r2_by_output(Predictions(self._task, held.y, outputs, held.weights))
        return float(np.nan_to_num(explained).mean())  # a constant output scores zero
