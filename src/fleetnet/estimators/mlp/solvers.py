"""The library's two methods of minimising, set up to take the steps that scikit-learn takes."""

import warnings
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from fleetnet.data.arrays import is_sparse
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.estimators.mlp import parameters
from fleetnet.estimators.mlp.conventions import UncorrectedAdam
from fleetnet.estimators.mlp.parameters import Parameters
from fleetnet.model.scoring import Score
from fleetnet.training.descent import Descent
from fleetnet.training.objective import Objective
from fleetnet.training.quasi_newton import FullBatch, QuasiNewton

_LARGEST_KEPT_BYTES = 1 << 24
"""`partial_fit` keeps its program, with a copy of X, when planning could outlast training."""


class MiniBatches(Descent):
    """Each batch is a problem of its own: its loss and its penalty are divided by its weight."""

    state: SimpleNamespace
    """What `partial_fit` carries from one call to the next. It is plain data, for pickles."""
    planned_for: Any = None
    """If the program may serve another call, all that its plan depends on."""

    def __init__(self, objective: Objective, examples: Dataset, rule: Any, **options: Any) -> None:
        order, self._given = examples.rows.copy(), examples.weights
        if examples.weights is not None:
            examples = replace(examples, weights=np.zeros_like(examples.weights))
        super().__init__(objective, examples, rule, lambda _: order, sums_penalty=True, **options)
        self.random: np.random.RandomState | None = None
        """Permutes the last epoch's order, to make the next."""
        self._order = order
        self._strengths = np.array([[self.penalties.l1], [self.penalties.l2]])
        self.updates.strengths[...] = self._strengths / self.batch_rows

    def refill(self, examples: Dataset) -> None:
        """Overwrites the examples with others of the same shapes, which saves planning again."""
        self.examples.X[...], self.examples.y[...] = examples.X, examples.y
        self._order[:], self._given = examples.rows, examples.weights

    def resume(self, state: SimpleNamespace) -> None:
        """Goes on from `state`, whose moments are from now on the ones being updated."""
        moments = list(self.updates.state.values())
        for ours, theirs in zip(moments, state.moments, strict=False):
            for moment, earlier in zip(ours, theirs, strict=False):
                if moment is not earlier:
                    moment[...] = earlier
        self.state, self.steps_taken, state.moments = state, state.steps, moments

    def epoch(self, number: int, epochs: int) -> tuple[Score, float]:
        if self.random is not None:
            self.random.shuffle(self._order)
        if self._given is not None and self.examples.weights is not None:
            weights = self._given[self._order]
            totals = np.add.reduceat(weights, np.arange(0, len(weights), self.batch_size))
            totals[totals == 0] = np.inf  # a batch that weighs nothing has no gradient
            factors = np.repeat(self.batch_rows / totals, self.batch_rows)
            self.examples.weights[self._order] = weights * factors
            self.updates.strengths[...] = self._strengths / totals
        outcome = super().epoch(number, epochs)
        self.state.steps = self.steps_taken
        return outcome


def mini_batches(
    mlp: Parameters,
    objective: Objective,
    examples: Dataset,
    state: SimpleNamespace | None,
    last: MiniBatches | None,
    incremental: bool,
) -> MiniBatches:
    """If it is `incremental`, it goes on from `state`, with the `last` program if that fits."""
    rows = parameters.rows_per_step(mlp, examples.count)
    if mlp.batch_size not in ("auto", rows):
        warnings.warn(
            "Got `batch_size` less than 1 or larger than sample size. "
            f"It is going to be clipped to {rows}.",
            stacklevel=5,
        )
    if not incremental or state is None or state.solver != mlp.solver:
        state = SimpleNamespace(solver=mlp.solver, slowdown=1.0, steps=0, moments=[])
    if mlp.learning_rate == "constant":
        state.slowdown = 1.0
    state.learning_rate = mlp.learning_rate_init / state.slowdown
    rule = parameters.optimizer(mlp, state.learning_rate, UncorrectedAdam)
    penalties, backend = parameters.penalties(mlp), parameters.backend(mlp)
    options = {"batch_size": rows, "penalties": penalties, "backend": backend}

    X, y, weights = examples.X, examples.y, examples.weights
    if incremental and not is_sparse(X) and X.nbytes <= _LARGEST_KEPT_BYTES:
        data = X.shape, X.dtype, y.dtype, weights is None
        key = data, options, objective.loss, rule.state, mlp.nesterovs_momentum
        if last is None or last.planned_for != key:
            own = replace(examples, X=X.copy(), y=y.copy())
            last = MiniBatches(objective, own, rule, **options)
        batches, last.planned_for, last.updates.optimizer = last, key, rule
        batches.refill(examples)
    else:
        batches = MiniBatches(objective, examples, rule, **options)
    batches.resume(state)
    return batches


def lbfgs(mlp: Parameters, objective: Objective, examples: Dataset, scale: float) -> QuasiNewton:
    """The loss is multiplied by `scale` in the value, but not in the gradient."""

    class Scaled(FullBatch):
        def __call__(self, point: Array) -> tuple[float, Array]:
            _, slope = super().__call__(point)
            return scale * self.score.loss + self.penalty, slope

    total = float(examples.count if examples.weights is None else examples.weights.sum())
    if examples.weights is not None:
        examples = replace(examples, weights=examples.weights / examples.weights.mean())
    loss = Scaled(objective, examples, parameters.penalties(mlp, total), parameters.backend(mlp))
    return QuasiNewton(loss, parameters.optimizer(mlp, mlp.learning_rate_init))
