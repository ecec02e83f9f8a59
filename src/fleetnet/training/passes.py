"""Passes over examples that leave the weights as they are: scoring, and the whole gradient."""

from collections.abc import Sequence

import numpy as np

from fleetnet.engine import Array, Plan
from fleetnet.training.batches import Batches, Machine, Span
from fleetnet.training.network import Network
from fleetnet.training.objective import Examples, Ledger, Objective, Score

_PIECE_BYTES = 1 << 20


def piece_size(network: Network) -> int:
    """How many rows to take at a time, so that their activations stay near the processor."""
    row_bytes = sum(int(np.prod(shape)) for shape in network.shapes[1:]) * network.dtype.itemsize
    return int(np.clip(_PIECE_BYTES // row_bytes // 48 * 48, 96, 480))


class Scorer:
    """Measures the loss and the error on fixed examples, at the network's present weights."""

    def __init__(self, objective: Objective, examples: Examples, machine: Machine) -> None:
        network, rows = objective.network, len(examples.rows)
        self._examples, self._task = examples, objective.task
        self.ledger = Ledger(rows, network.dtype)
        self.ledger.order[:] = examples.rows

        def plan_batch(plan: Plan, span: Span) -> None:
            objective.measure(plan, examples, self.ledger, span)

        self._batches = Batches(rows, piece_size(network), plan_batch, network.dtype, machine)

    def __call__(self) -> Score:
        self._batches.run()
        return self.ledger.score(self._examples, self._task)


class Gradient:
    """Adds up the gradient of the mean loss over a batch of any size, a piece at a time."""

    def __init__(
        self,
        objective: Objective,
        examples: Examples,
        rows: int,
        machine: Machine,
        totals: Sequence[Array] | None = None,
    ) -> None:
        network = objective.network
        self.totals = totals or [tensor.zeros() for tensor in network.tensors]
        """The gradient of each of the network's tensors, without penalties."""
        self.ledger = Ledger(rows, network.dtype)
        total_of = dict(zip(network.tensors, self.totals, strict=True))

        def plan_batch(plan: Plan, span: Span) -> None:
            for tensor, part in objective.backpropagate(plan, examples, self.ledger, span, rows):
                plan.map(np.add, total_of[tensor], part, out=total_of[tensor])

        self._batches = Batches(rows, piece_size(network), plan_batch, network.dtype, machine)

    def compute(self, order: Array, *entropy: int) -> None:
        self.ledger.order[:] = order
        for total in self.totals:
            total[...] = 0
        self._batches.run(*entropy)
