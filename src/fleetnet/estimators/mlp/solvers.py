"""The library's two methods of minimising, set up to take the steps that scikit-learn takes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.engine.batches import Backend
from fleetnet.methods.optimizers import Optimizer
from fleetnet.methods.penalties import Penalties
from fleetnet.model.scoring import Score
from fleetnet.training.descent import Descent
from fleetnet.training.objective import Objective
from fleetnet.training.quasi_newton import FullBatch


@dataclass
class OptimizerState:
    """What `partial_fit` carries from one call to the next."""

    solver: str
    initial_rate: float
    slowdown: float = 1.0
    steps: int = 0
    moments: list[list[Array]] = field(default_factory=list)

    @property
    def learning_rate(self) -> float:
        return self.initial_rate / self.slowdown


class MiniBatches(Descent):
    """Each batch is a problem of its own: its loss and its penalty are divided by its weight."""

    def __init__(
        self,
        objective: Objective,
        examples: Dataset,
        optimizer: Optimizer,
        batch_size: int,
        penalties: Penalties,
        backend: Backend,
    ) -> None:
        order, self._given = examples.rows.copy(), examples.weights
        if examples.weights is not None:
            examples = replace(examples, weights=np.zeros_like(examples.weights))
        super().__init__(
            objective,
            examples,
            optimizer,
            lambda epoch: order,
            batch_size=batch_size,
            penalties=penalties,
            backend=backend,
            sums_penalty=True,
        )
        self.random: np.random.RandomState | None = None
        """Permutes the last epoch's order, to make the next."""
        self._order = order
        self._strengths = np.array([[penalties.l1], [penalties.l2]])
        self.updates.strengths[...] = self._strengths / self.batch_rows

    def refill(self, examples: Dataset) -> None:
        """Overwrites the examples with others of the same shapes, which saves planning again."""
        self.examples.X[...], self.examples.y[...] = examples.X, examples.y
        self._order[:], self._given = examples.rows, examples.weights

    def resume(self, state: OptimizerState, optimizer: Optimizer) -> None:
        """Goes on from `state`, whose moments are from now on the ones being updated."""
        moments = list(self.updates.state.values())
        for ours, theirs in zip(moments, state.moments, strict=False):
            for moment, earlier in zip(ours, theirs, strict=False):
                if moment is not earlier:
                    moment[...] = earlier
        self.updates.optimizer, self.steps_taken, state.moments = optimizer, state.steps, moments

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
        return super().epoch(number, epochs)


class ScaledFullBatch(FullBatch):
    """Scales the loss in the value, but not in the gradient."""

    def __init__(self, scale: float, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._scale = scale

    def __call__(self, point: Array) -> tuple[float, Array]:
        _, slope = super().__call__(point)
        return self._scale * self.score.loss + self.penalty, slope
