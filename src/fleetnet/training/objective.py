"""The loss of a network on some examples, and the plan that backpropagates it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine import Array, Plan, Values, row_sum
from fleetnet.methods.activations import Activation, Linear, as_activation
from fleetnet.methods.augmentation import Augmentation, augment
from fleetnet.methods.layers import Arrays, Dense, Layer
from fleetnet.methods.losses import Loss
from fleetnet.training.batches import Span
from fleetnet.training.inputs import Inputs
from fleetnet.training.network import Network, Tensor
from fleetnet.training.tasks import Task


class Examples(NamedTuple):
    """Checked data. `rows` picks those in use, so that subsets share one copy."""

    inputs: Any
    targets: Array
    rows: Array
    weights: Array | None = None


class Score(NamedTuple):
    loss: float
    error: float


class Ledger:
    """The rows of one pass in the order that they are visited, and what each scored."""

    def __init__(self, rows: int, dtype: Any) -> None:
        self.order = np.zeros(rows, np.int64)
        self.scores = np.zeros((2, rows), dtype)
        self.losses, self.errors = self.scores

    def score(self, examples: Examples, task: Task) -> Score:
        if examples.weights is None:
            totals, count = np.add.reduce(self.scores, 1, np.float64), float(len(self.order))
        else:
            weights = examples.weights[self.order]
            totals, count = (self.scores * weights).sum(1, np.float64), weights.sum(dtype=float)
        loss, error = (totals / count).tolist()
        return Score(loss, task.error(error))


@dataclass(frozen=True, eq=False)
class Objective:
    network: Network
    inputs: Inputs
    task: Task
    loss: Loss
    label_smoothing: float = 0.0
    augmentations: Sequence[Augmentation] = ()

    @cached_property
    def _paired(self) -> Activation | None:
        """The output's activation, if the loss takes it over to work from the logits."""
        last = self.network.layers[-1]
        if type(last) is not Dense:  # a subclass may do more after its activation
            return None
        activation = as_activation(last.activation)
        return activation if type(activation) is self.loss.partner else None

    @cached_property
    def _layers(self) -> tuple[Layer, ...]:
        *hidden, last = self.network.layers
        return (*hidden, replace(last, activation=Linear()) if self._paired else last)  # type: ignore[call-arg]

    def measure(self, plan: Plan, examples: Examples, ledger: Ledger, span: Span) -> None:
        """Plans the scoring of a batch, without dropout, augmentation or smoothing."""
        x = self.inputs.gather(plan, examples.inputs, span.of_rows(ledger.order))
        passes = self.network.forward(plan, x, training=False, layers=self._layers)
        self._compare(plan, passes[-1], examples, ledger, span, share=None)

    def backpropagate(
        self, plan: Plan, examples: Examples, ledger: Ledger, span: Span, batch_size: int
    ) -> Iterator[tuple[Tensor, Array]]:
        """Plans both passes, and yields the gradients of the loss summed over `batch_size`."""
        x = self.inputs.gather(plan, examples.inputs, span.of_rows(ledger.order))
        x = augment(plan, x, self.augmentations)
        passes = self.network.forward(plan, x, training=True, layers=self._layers)
        gradient = self._compare(plan, passes[-1], examples, ledger, span, share=1 / batch_size)
        return self.network.backward(plan, self._layers, passes, gradient)

    def _compare(
        self,
        plan: Plan,
        last: Arrays,
        examples: Examples,
        ledger: Ledger,
        span: Span,
        share: float | None,
    ) -> Array:
        """Plans each row's loss and error and, given its `share` of the batch, its gradient."""
        task, rows, paired = self.task, span.of_rows(ledger.order), self._paired
        smoothing = self.label_smoothing if share is not None else 0
        numbered = examples.targets.shape[1] != task.outputs
        exclusive = task.name == "classification" and task.outputs > 1

        def compare(z: Values, given: Values, per_output: Values, *numbers: Values) -> Values:
            weight, share_of_batch, smoothed, floor = numbers
            exact = np.where(given == per_output, 1.0, 0.0) if numbered else given
            t = exact * (1 - smoothed) + floor if smoothing else exact
            if paired:
                losses, gradient = self.loss.from_logits(z, t)
            else:
                losses, gradient = self.loss.value(z, t), self.loss.gradient(z, t)
            # The largest logit is the largest output, and sooner found.
            o = paired.function(z) if paired and not exclusive else z
            scores = row_sum(losses), task.row_error(o, exact, per_output)
            return scores if share is None else (*scores, gradient * (weight * share_of_batch))

        z = plan.reshape(last.y, (span.rows, task.outputs))
        targets = plan.gather(examples.targets, rows)
        weights = 1.0
        if examples.weights is not None and share is not None:
            weights = plan.gather(examples.weights[:, None], rows)[:, 0, None]
        gradient = plan.array(z.shape)
        scores = [span.of_rows(column)[:, None] for column in ledger.scores]
        plan.map(
            compare,
            z,
            targets[:, 0, None] if numbered else targets,
            plan.constant(task.per_output()),
            weights,
            share or 0.0,
            smoothing,
            smoothing / (task.outputs if exclusive else 2),
            out=scores if share is None else [*scores, gradient],
        )
        return gradient
