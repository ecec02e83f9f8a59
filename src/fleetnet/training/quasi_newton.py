"""SciPy's L-BFGS, over the compiled gradient."""

import math
from typing import Any

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.engine.batches import Backend
from fleetnet.methods.optimizers import LBFGS
from fleetnet.methods.penalties import Penalties
from fleetnet.model.scoring import Score
from fleetnet.training.objective import Epochs, Objective
from fleetnet.training.passes import Gradient


class FullBatch:
    """The penalised loss over all examples, as a function of one flat vector of parameters."""

    def __init__(
        self, objective: Objective, examples: Dataset, penalties: Penalties, backend: Backend
    ) -> None:
        self.objective, self.examples, self.penalties = objective, examples, penalties
        self.tensors = objective.network.trained
        self.score, self.penalty = Score(math.nan, math.nan), 0.0
        """The two parts of the value, at the last point."""
        self._gradient = Gradient(objective, examples, len(examples.rows), backend)
        sizes = [tensor.values.size for tensor in self.tensors]
        self._is_weight = np.repeat([float(t.declared.is_weight) for t in self.tensors], sizes)
        ends = np.cumsum(sizes).tolist()
        self.parts = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]

    @property
    def point(self) -> Array:
        return np.concatenate([tensor.values.ravel() for tensor in self.tensors], dtype=np.float64)

    @point.setter
    def point(self, point: Array) -> None:
        for tensor, part in zip(self.tensors, self.parts, strict=True):
            tensor.values[...] = point[part].reshape(tensor.values.shape)

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The value and the gradient. Dropout and augmentation draw the same at every call."""
        self.point, penalties = point, self.penalties
        self._gradient.compute(self.examples.rows, 0)
        self.score = self.objective.mean(self.examples, self._gradient.scores)
        slope = np.concatenate(self._gradient.totals, axis=None, dtype=np.float64)
        if penalties.l1 or penalties.l2:
            weights = point * self._is_weight
            self.penalty = penalties.value([weights])
            slope = penalties.gradient(slope, weights, penalties.l1, penalties.l2)
        for tensor, part in zip(self.tensors, self.parts, strict=True):
            if tensor.mask is not None:
                slope[part] *= tensor.mask.ravel()
        return self.score.loss + self.penalty, slope


class QuasiNewton:
    """SciPy's own tests of convergence are absolute, so they end a small loss's run too soon.

    Unless it `stops_as_scipy`, the tolerance is relative to the loss, and any progress counts.
    """

    def __init__(self, function: FullBatch, settings: LBFGS, stops_as_scipy: bool = True) -> None:
        self.objective, self.penalties = function.objective, function.penalties
        self.function, self.settings, self._stops_as_scipy = function, settings, stops_as_scipy
        self.result: Any = None
        """SciPy's account of the last minimisation."""
        self._slope = np.zeros(1)

    def minimize(self, run: Epochs) -> None:
        from scipy.optimize import minimize

        def evaluate(point: Array) -> float:
            value, self._slope = self.function(point)
            return value

        def after_iteration(intermediate_result: Any) -> None:
            least = self.settings.tolerance * abs(intermediate_result.fun)
            if not self._stops_as_scipy and self.largest_gradient() <= least:
                run.stop("L-BFGS converged")
            run.end_epoch(self.function.score, math.nan)
            if run.stopped:
                raise StopIteration

        options = {
            "maxiter": run.epochs,
            "maxcor": self.settings.memory,
            "gtol": self.settings.tolerance,
            "maxfun": self.settings.max_evaluations,
        }
        if not self._stops_as_scipy:
            options |= {"gtol": 0, "ftol": 0}
        with np.errstate(all="ignore"):  # a line search may try a step that overflows
            self.result = minimize(
                evaluate,
                self.function.point,
                jac=lambda point: self._slope,  # always asked for just after the value
                method="L-BFGS-B",
                callback=after_iteration,
                options=options,
            )
        self.function.point = self.result.x
        if run.epoch == 0:
            evaluate(self.result.x)
            run.end_epoch(self.function.score, math.nan)
        if not run.stopped:
            run.stop("L-BFGS converged" if self.result.success else "L-BFGS could go no further")

    def penalty(self) -> float:
        return self.function.penalty

    def starting_loss(self) -> float:
        return self.function.score.loss

    def largest_gradient(self) -> float:
        return float(np.abs(self._slope).max())
