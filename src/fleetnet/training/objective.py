"""The loss of a network on some examples, and the plan that backpropagates it.

Examples are a `Dataset` that is ready for a network: X is a matrix, and y is as `Task.encode`
gives it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.data.gaps import has_gaps
from fleetnet.data.scaling import Scaling
from fleetnet.data.tasks import Task
from fleetnet.engine import Array, Plan, Stream, Values
from fleetnet.engine.batches import Span
from fleetnet.errors import InputError
from fleetnet.methods.augmentation import Augmentation, augment, mix
from fleetnet.methods.layers import Arrays
from fleetnet.methods.losses import Loss, quantile_levels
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
    augments_after_scaling: bool = False
    """For going on from a checkpoint of format 1. Otherwise, changes are in the data's units."""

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
        self._compare(plan, passes[-1], examples, scores, span)

    def backpropagate(
        self, plan: Plan, examples: Dataset, scores: RowScores, span: Span, batch_size: int
    ) -> Iterator[tuple[Tensor, Array]]:
        """Plans both passes, and yields the gradients of the loss summed over `batch_size`."""
        x, mixtures = self.training_inputs(plan, examples, span.of_rows(scores.order))
        passes = self._scoring[1].forward(plan, x, training=True)
        gradient = self._compare(plan, passes[-1], examples, scores, span, 1 / batch_size, mixtures)
        return self._scoring[1].backward(plan, passes, gradient)

    def training_inputs(
        self, plan: Plan, examples: Dataset, rows: Stream
    ) -> tuple[Array, list[Array]]:
        """Plans a batch's fetching, augmentation and scaling. It returns what `augment` does."""
        scaling, changes = self.inputs.scaling, self.augmentations
        if scaling is None or not changes or self.augments_after_scaling:
            return augment(plan, self.inputs.gather(plan, examples.X, rows), changes)
        # Gathering centres in float64, which keeps the digits of values such as timestamps.
        early = scaling.centre * all(change.ignores_origin for change in changes)
        centred = replace(self.inputs, scaling=Scaling(early, np.ones_like(scaling.spread)))
        x, mixtures = augment(plan, centred.gather(plan, examples.X, rows), changes)
        late, scale = (plan.constant(v) for v in (scaling.centre - early, 1 / scaling.spread))
        flat = plan.reshape(x, (len(x), len(scale)))
        scaled = plan.map(lambda x, centre, scale: (x - centre) * scale, flat, late, scale)
        return plan.reshape(scaled, x.shape), mixtures

    def _compare(
        self,
        plan: Plan,
        last: Arrays,
        examples: Dataset,
        scores: RowScores,
        span: Span,
        share: float | None = None,
        mixtures: Sequence[Array] = (),
    ) -> Array:
        """Plans each row's loss and error and, given its `share` of the batch, its gradient."""
        task, rows, terms = self.task, span.of_rows(scores.order), self.task.per_output()
        scorer = replace(self._scoring[0], has_gaps=has_gaps(examples.y))
        if scorer.has_gaps:
            in_use = examples.compact(with_inputs=False)
            terms = task.error_terms(in_use.y, in_use.weights)
        smoothing = self.label_smoothing if share is not None else 0

        def compare(z: Values, given: Values, per_output: Values, *numbers: Values) -> Values:
            levels, weight, share_of_batch, smoothed, floor = numbers
            exact = _one_hot(given, per_output) if numbered else given
            t = exact * (1 - smoothed) + floor if smoothing else exact
            loss, gradient = scorer.row_loss(z, t, levels)
            both = loss, scorer.row_error(z, exact, per_output)
            return both if share is None else (*both, gradient * (weight * share_of_batch))

        z = plan.reshape(last.y, (span.rows, task.outputs))
        targets, per_output = plan.gather(examples.y, rows), plan.constant(terms)
        levels = np.array(quantile_levels(self.loss))
        if numbered := examples.y.shape[1] != task.outputs:
            targets = targets[:, 0, None]
        weights: Any = 1.0
        if examples.weights is not None and share is not None:
            weights = plan.gather(examples.weights[:, None], rows)[:, 0, None]
        if mixtures and numbered:
            targets, numbered = plan.map(_one_hot, targets, per_output), False
        for shares in mixtures:
            targets, weights = _mixed(plan, targets, weights, shares)
        gradient = plan.array(z.shape)
        columns = [span.of_rows(column)[:, None] for column in scores.table]
        plan.map(
            compare,
            z,
            targets,
            per_output,
            plan.constant(levels) if len(levels) else 0.0,
            weights,
            share or 0.0,
            smoothing,
            smoothing / (task.outputs if task.is_exclusive else 2),
            out=columns if share is None else [*columns, gradient],
        )
        return gradient


def _one_hot(number: Values, numbers: Values) -> Values:
    return np.where(number == numbers, 1.0, 0.0)


def _mixed(plan: Plan, targets: Array, weights: Any, shares: Array) -> tuple[Array, Any]:
    """Each of a pair counts by its share times its weight, so classes keep their total weights."""
    if isinstance(weights, float):
        return mix(plan, targets, shares), weights
    weighted = mix(plan, plan.map(np.multiply, targets, weights), shares)
    weights = mix(plan, weights, shares)
    return plan.map(np.divide, weighted, weights), weights


class Epochs(Protocol):
    """What a solver needs of the run that it serves."""

    epochs: int

    @property
    def epoch(self) -> int: ...
    @property
    def stopped(self) -> bool: ...
    def end_epoch(self, score: Score, learning_rate: float) -> None: ...
    def stop(self, reason: str) -> None: ...
