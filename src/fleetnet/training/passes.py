"""Passes over examples that leave the weights as they are: scoring, and the whole gradient."""

from collections.abc import Sequence

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array, Plan, Precision
from fleetnet.engine.batches import Backend, Batches, Span
from fleetnet.model.scoring import Score
from fleetnet.training.objective import Objective, RowScores


class ScoringPass:
    """Measures the loss and the error on fixed examples, at the network's present weights."""

    def __init__(self, objective: Objective, examples: Dataset, backend: Backend) -> None:
        network, rows = objective.network, len(examples.rows)
        self._examples, self._objective = examples, objective
        self.scores = RowScores(rows, network.dtype)
        self.scores.order[:] = examples.rows

        def plan_batch(plan: Plan, span: Span) -> None:
            objective.measure(plan, examples, self.scores, span)

        self._batches = Batches(rows, network.piece_size, plan_batch, network.dtype, backend)

    def __call__(self) -> Score:
        self._batches.run()
        return self._objective.mean(self._examples, self.scores)


class Gradient:
    """Adds up the gradient of the mean loss over a batch of any size, a piece at a time."""

    def __init__(
        self,
        objective: Objective,
        examples: Dataset,
        rows: int,
        backend: Backend,
        totals: Sequence[Array] | None = None,
        precision: Precision = "full",
    ) -> None:
        network = objective.network
        self.totals = totals or [tensor.zeros() for tensor in network.trained]
        """The gradient of each of the network's trained tensors, without penalties."""
        self.scores = RowScores(rows, network.dtype)
        total_of = dict(zip(network.trained, self.totals, strict=True))

        def plan_batch(plan: Plan, span: Span) -> None:
            for tensor, part in objective.backpropagate(plan, examples, self.scores, span, rows):
                plan.map(np.add, total_of[tensor], part, out=total_of[tensor])

        piece = rows if network.needs_whole_batch else network.piece_size
        self._batches = Batches(rows, piece, plan_batch, network.dtype, backend, precision)

    def compute(self, order: Array, *entropy: int) -> None:
        self.scores.order[:] = order
        for total in self.totals:
            total[...] = 0
        self._batches.run(*entropy)
