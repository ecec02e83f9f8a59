"""SciPy's L-BFGS, over the compiled gradient."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.methods.optimizers import LBFGS
from fleetnet.methods.penalties import Penalties
from fleetnet.training.batches import Machine
from fleetnet.training.objective import Examples, Objective, Score
from fleetnet.training.passes import Gradient
from fleetnet.training.updates import penalty_of

if TYPE_CHECKING:
    from fleetnet.training.loop import Run


class FullBatch:
    """The penalised loss over all examples, as a function of one flat vector of parameters."""

    def __init__(
        self, objective: Objective, examples: Examples, penalties: Penalties, machine: Machine
    ) -> None:
        self.objective, self.examples, self.penalties = objective, examples, penalties
        self.tensors = objective.network.tensors
        self.score, self.penalty = Score(math.nan, math.nan), math.nan
        """The two parts of the value, at the last point."""
        self._gradient = Gradient(objective, examples, len(examples.rows), machine)
        ends = np.cumsum([tensor.values.size for tensor in self.tensors]).tolist()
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
        self.score = self._gradient.ledger.score(self.examples, self.objective.task)
        slope = np.empty_like(point)
        for tensor, g, part in zip(self.tensors, self._gradient.totals, self.parts, strict=True):
            if tensor.declared.is_weight:
                g = penalties.gradient(g, tensor.values, penalties.l1, penalties.l2)
            slope[part].reshape(g.shape)[...] = g if tensor.mask is None else g * tensor.mask
        self.penalty = penalty_of(self.objective.network, penalties)
        return self.score.loss + self.penalty, slope


class QuasiNewton:
    def __init__(self, function: FullBatch, settings: LBFGS) -> None:
        self.objective, self.penalties = function.objective, function.penalties
        self.function, self.settings = function, settings
        self.result: Any = None
        """SciPy's account of the last minimisation."""
        self._slope = np.zeros(1)

    def minimize(self, run: "Run") -> None:
        from scipy.optimize import minimize

        def evaluate(point: Array) -> tuple[float, Array]:
            value, self._slope = self.function(point)
            return value, self._slope

        def after_iteration(intermediate_result: Any) -> None:
            run.end_epoch(self.function.score, math.nan)
            if run.stopped:
                raise StopIteration

        options = {
            "maxiter": run.epochs,
            "maxcor": self.settings.memory,
            "gtol": self.settings.tolerance,
            "maxfun": self.settings.max_evaluations,
        }
        with np.errstate(all="ignore"):  # a line search may try a step that overflows
            self.result = minimize(
                evaluate,
                self.function.point,
                jac=True,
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
