"""Gradient descent, an epoch at a time: online, in mini-batches or on the full batch."""

from collections.abc import Callable

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array, Plan, Precision, build
from fleetnet.engine.batches import Backend, Batches, Span, spans
from fleetnet.methods.optimizers import Optimizer
from fleetnet.methods.penalties import Penalties
from fleetnet.methods.schedules import Clock
from fleetnet.model.network import Tensor
from fleetnet.model.scoring import Score
from fleetnet.training.averaging import WeightAverage
from fleetnet.training.objective import Epochs, Objective, RowScores
from fleetnet.training.passes import Gradient
from fleetnet.training.updates import Updates

_LARGEST_WHOLE_BATCH = 1024
"""A larger batch is summed in pieces, which bounds its memory and keeps it in the cache."""
_NOISE_STREAM, _STATISTICS_STREAM = 2, 3


class Descent:
    """`orders(epoch)` gives the rows of `examples`, in the order that an epoch visits them.

    With `drop_last`, it leaves out those that would make a short last batch.
    """

    def __init__(
        self,
        objective: Objective,
        examples: Dataset,
        optimizer: Optimizer,
        orders: Callable[[int], Array],
        *,
        batch_size: int,
        drop_last: bool = False,
        penalties: Penalties = Penalties(),  # noqa: B008
        weight_averaging: float = 0.0,
        precision: Precision = "full",
        seed: int = 0,
        backend: Backend = Backend(),  # noqa: B008
        sums_gradients: bool = False,
        sums_penalty: bool = False,
    ) -> None:
        self.objective, self.examples, self.penalties = objective, examples, penalties
        self.orders, self.seed, self._sums_penalty = orders, seed, sums_penalty
        network, rows = objective.network, len(examples.rows)
        self.batch_size = min(batch_size, rows)
        rows -= rows % self.batch_size if drop_last else 0
        self.steps_taken = 0
        self.batch_rows = np.minimum(self.batch_size, np.arange(rows, 0, -self.batch_size))
        """How many rows each step of an epoch takes."""
        self._steps = np.arange(1.0, len(self.batch_rows) + 1)
        self._average = None
        if weight_averaging:
            self._average = WeightAverage(objective, weight_averaging, len(self._steps))
        self.learner = self._average.learner if self._average else objective
        """The objective whose weights take the steps."""
        self.updates = Updates(
            self.learner.network,
            optimizer,
            penalties,
            self.batch_rows / rows,
            sums_gradients=sums_gradients,
            sums_penalty=sums_penalty,
        )
        self.scores = RowScores(rows, network.dtype)
        if self.batch_size <= _LARGEST_WHOLE_BATCH or network.needs_whole_batch:
            step, dtype = self._plan_step, network.dtype
            self._pass = Batches(rows, self.batch_size, step, dtype, backend, precision).run
        else:
            self._pass = self._pass_in_pieces(backend, precision)
        self._statistics = None
        if self._average and network.needs_whole_batch:
            self._statistics = self._average.statistics_pass(
                examples, self.scores, self.batch_size, backend
            )

    def minimize(self, run: Epochs) -> None:
        while not run.stopped:
            run.end_epoch(*self.epoch(run.epoch + 1, run.epochs))

    def epoch(self, number: int, epochs: int) -> tuple[Score, float]:
        """Visits the rows once. Returns their running score, and the learning rate."""
        self.scores.order[:] = self.orders(number)[: len(self.scores.order)]
        clock = Clock(number, epochs, self._steps + self.steps_taken)
        rate = self.updates.prepare(clock)
        if self._average:
            self._average.prepare(clock.steps)
        self._pass(self.seed, _NOISE_STREAM, number)
        if self._statistics:
            self._statistics.run(self.seed, _STATISTICS_STREAM, number)
        self.steps_taken += len(self._steps)
        return self.objective.mean(self.examples, self.scores), rate

    def penalty(self) -> float:
        """The last epoch's running mean if that is summed, or else the penalty at its end."""
        if self._sums_penalty:
            return self.updates.running_penalty()
        tensors = self.objective.network.trained
        return self.penalties.value(t.values for t in tensors if t.declared.is_weight)

    def starting_loss(self) -> float:
        """The loss of the last epoch's first batch."""
        return float(self.scores.losses[: self.batch_size].mean(dtype=np.float64))

    def largest_gradient(self) -> float:
        sums = self.updates.gradient_sums.values()
        return max(float(np.abs(total).max()) for total in sums) / len(self._steps)

    def _plan_step(self, plan: Plan, span: Span) -> None:
        if span.rows == 1 and self.objective.network.needs_whole_batch:
            # One row has no statistics, so the rows before it come again to fill its batch.
            span = span._replace(
                first_row=span.first_row + 1 - self.batch_size, rows=self.batch_size
            )
        gradients = self.learner.backpropagate(plan, self.examples, self.scores, span, span.rows)
        for tensor, gradient in gradients:
            self._plan_update(plan, span, tensor, gradient)

    def _plan_update(self, plan: Plan, span: Span, tensor: Tensor, gradient: Array) -> None:
        self.updates.plan(plan, span, tensor, gradient)
        if self._average:
            self._average.plan(plan, span, tensor)

    def _pass_in_pieces(self, backend: Backend, precision: Precision) -> Callable[..., None]:
        network, scores = self.learner.network, self.scores
        totals = [tensor.zeros() for tensor in network.trained]
        gradients = [
            (span, Gradient(self.learner, self.examples, span.rows, backend, totals, precision))
            for span in spans(len(scores.order), self.batch_size)
        ]
        plan = Plan(network.dtype, precision=precision)
        for tensor, total in zip(network.trained, totals, strict=True):
            self._plan_update(plan, Span(0, len(self._steps), 0, 0), tensor, total)
        update = build(plan, *backend)

        def run(*entropy: int) -> None:
            for span, gradient in gradients:
                for step in range(span.first_step, span.first_step + span.steps):
                    batch = slice(step * self.batch_size, (step + 1) * self.batch_size)
                    gradient.compute(scores.order[batch], *entropy, step)
                    scores.table[:, batch] = gradient.scores.table
                    update.run(step, step + 1)

        return run
