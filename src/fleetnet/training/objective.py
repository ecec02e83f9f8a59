"""The loss of a network on some examples, and the plan that backpropagates it.

Examples are a `Dataset` that is ready for a network: X is a matrix, and y is as `Task.encode`
gives it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Task
from fleetnet.engine import Array, Plan, Values
from fleetnet.engine.batches import Span
from fleetnet.errors import InputError
from fleetnet.methods.augmentation import Augmentation, augment
from fleetnet.methods.layers import Arrays
from fleetnet.methods.losses import Loss
from fleetnet.model.inputs import Inputs
from fleetnet.model.network import Network, Tensor
from fleetnet.model.scoring import Score, Scorer


class RowScores:
    """The rows of one pass in the order that they are visited, and what each scored."""

    def __init__(self, rows: int, dtype: Any) -> None:
        self.order = np.zeros(rows, np.int64)
        self.table = np.zeros((2, rows), dtype)
        self.losses, self.errors = self.table


@dataclass(frozen=True, eq=False)
class Objective:
    network: Network
    inputs: Inputs
    task: Task
    loss: Loss
    label_smoothing: float = 0.0
    augmentations: Sequence[Augmentation] = ()

    def __post_init__(self) -> None:
        if not self.network.trained:
            raise InputError(
                "These layers have nothing to learn: add a Dense layer that is not frozen."
            )

    @cached_property
    def _scoring(self) -> tuple[Scorer, Network]:
        return Scorer.of(self.network, self.task, self.loss)

    def mean(self, examples: Dataset, scores: RowScores) -> Score:
        weights = None if examples.weights is None else examples.weights[scores.order]
        return self._scoring[0].mean(scores.table, weights)

    def measure(self, plan: Plan, examples: Dataset, scores: RowScores, span: Span) -> None:
        """Plans the scoring of a batch, without dropout, augmentation or smoothing."""
        x = self.inputs.gather(plan, examples.X, span.of_rows(scores.order))
        passes = self._scoring[1].forward(plan, x, training=False)
        self._compare(plan, passes[-1], examples, scores, span, share=None)

    def backpropagate(
        self, plan: Plan, examples: Dataset, scores: RowScores, span: Span, batch_size: int
    ) -> Iterator[tuple[Tensor, Array]]:
        """Plans both passes, and yields the gradients of the loss summed over `batch_size`."""
        x = self.inputs.gather(plan, examples.X, span.of_rows(scores.order))
        x = augment(plan, x, self.augmentations)
        passes = self._scoring[1].forward(plan, x, training=True)
        gradient = self._compare(plan, passes[-1], examples, scores, span, share=1 / batch_size)
        return self._scoring[1].backward(plan, passes, gradient)

    def _compare(
        self,
        plan: Plan,
        last: Arrays,
        examples: Dataset,
        scores: RowScores,
        span: Span,
        share: float | None,
    ) -> Array:
        """Plans each row's loss and error and, given its `share` of the batch, its gradient."""
        task, rows, scorer = self.task, span.of_rows(scores.order), self._scoring[0]
        smoothing = self.label_smoothing if share is not None else 0
        numbered = examples.y.shape[1] != task.outputs

        def compare(z: Values, given: Values, per_output: Values, *numbers: Values) -> Values:
            weight, share_of_batch, smoothed, floor = numbers
            exact = np.where(given == per_output, 1.0, 0.0) if numbered else given
            t = exact * (1 - smoothed) + floor if smoothing else exact
            loss, gradient = scorer.row_loss(z, t)
            both = loss, scorer.row_error(z, exact, per_output)
            return both if share is None else (*both, gradient * (weight * share_of_batch))

        z = plan.reshape(last.y, (span.rows, task.outputs))
        targets = plan.gather(examples.y, rows)
        weights = 1.0
        if examples.weights is not None and share is not None:
            weights = plan.gather(examples.weights[:, None], rows)[:, 0, None]
        gradient = plan.array(z.shape)
        columns = [span.of_rows(column)[:, None] for column in scores.table]
        plan.map(
            compare,
            z,
            targets[:, 0, None] if numbered else targets,
            plan.constant(task.per_output()),
            weights,
            share or 0.0,
            smoothing,
            smoothing / (task.outputs if task.is_exclusive else 2),
            out=columns if share is None else [*columns, gradient],
        )
        return gradient


class Epochs(Protocol):
    """What a solver needs of the run that it serves."""

    epochs: int

    @property
    def epoch(self) -> int: ...
    @property
    def stopped(self) -> bool: ...
    def end_epoch(self, score: Score, learning_rate: float) -> None: ...
    def stop(self, reason: str) -> None: ...
