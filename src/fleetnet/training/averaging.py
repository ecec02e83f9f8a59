"""Weight averaging: the model is a moving average of the weights that descent visits."""

from dataclasses import replace

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array, Plan, TracedOnce
from fleetnet.engine.batches import Backend, Batches, Span
from fleetnet.model.network import Tensor
from fleetnet.training.objective import Objective, RowScores

_MOST_BATCHES = 50
"""After these, running statistics with a momentum of 0.1 keep under 1% of what they were."""


class WeightAverage:
    """Keeps the average in the objective's network, while descent moves a copy: the `learner`'s.

    So whatever validates, calibrates or saves the network sees the averaged weights.
    """

    def __init__(self, objective: Objective, decay: float, steps: int) -> None:
        network = objective.network
        self._objective, self._decay = objective, decay
        self.learner = replace(objective, network=network.clone())
        self._average_of = dict(zip(self.learner.network.trained, network.trained, strict=True))
        self._shares = np.zeros(steps, network.dtype)

    def prepare(self, steps: Array) -> None:
        """Sets up an epoch. As in Adam, the shares are corrected, so the start has none."""
        self._shares[:] = (1 - self._decay) / (1 - self._decay**steps)

    def plan(self, plan: Plan, span: Span, tensor: Tensor) -> None:
        """Plans the averaging of one of the learner's tensors, after its update."""
        average = self._average_of[tensor].values
        plan.map(_TOWARDS, average, tensor.values, span.of_steps(self._shares), out=average)

    def statistics_pass(
        self, examples: Dataset, scores: RowScores, batch_size: int, backend: Backend
    ) -> Batches:
        """A forward pass over an epoch's first batches, which renews the running statistics.

        Those of the averaged weights are not the average of the learner's.
        """

        def plan_batch(plan: Plan, span: Span) -> None:
            x, _ = self._objective.training_inputs(plan, examples, span.of_rows(scores.order))
            network.forward(plan, x, training=True)

        network = self._objective.network
        rows = min(len(scores.order) // batch_size, _MOST_BATCHES) * batch_size
        return Batches(rows, batch_size, plan_batch, network.dtype, backend)


_TOWARDS = TracedOnce(lambda average, w, share: average + share * (w - average), 3)
