"""The one scorer: each row's loss and error, as formulas that plans compile and NumPy runs."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fleetnet.data.arrays import by_columns, chunks
from fleetnet.data.gaps import filled, has_gaps
from fleetnet.data.tasks import Classification, MultiLabel, Task
from fleetnet.engine import Array, Values, row_sum
from fleetnet.methods.activations import Activation, as_activation
from fleetnet.methods.layers import Dense
from fleetnet.methods.losses import Loss, pinball, quantile_levels
from fleetnet.model.network import Network


class Score(NamedTuple):
    loss: float
    error: float
    """The misclassified share, or the RMSE."""


@dataclass(frozen=True, eq=False)
class Scorer:
    task: Task
    loss: Loss
    activation: Activation | None = None
    """The output's activation, if the scorer is given logits, from which no loss overflows."""
    has_gaps: bool = False
    """Whether the formulas must pass over targets that are NaN."""

    @classmethod
    def of(cls, network: Network, task: Task, loss: Loss) -> tuple[Self, Network]:
        """A scorer, and the part of the network whose outputs it takes."""
        last = network.layers[-1]
        # A subclass of Dense may do more after its activation.
        if (
            type(last) is Dense
            and type(activation := as_activation(last.activation)) is loss.partner
        ):
            return cls(task, loss, activation), network.up_to_logits()
        return cls(task, loss), network

    def row_loss(self, z: Values, t: Values, levels: Values) -> tuple[Values, Values]:
        """A formula for each row's loss, and its gradient at z. `levels` are those of quantiles."""
        wanted = filled(t, 0.0) if self.has_gaps else t
        if quantile_levels(self.loss):
            terms, gradient = pinball(z, wanted, levels)
        elif self.activation:
            terms, gradient = self.loss.from_logits(z, wanted)
        else:
            terms, gradient = self.loss.value(z, wanted), self.loss.gradient(z, wanted)
        if self.has_gaps:
            terms, gradient = np.where(t == t, terms, 0.0), np.where(t == t, gradient, 0.0)
        return row_sum(terms), gradient

    def row_error(self, z: Values, t: Values, per_output: Values) -> Values:
        task = self.task
        if isinstance(task, Classification | MultiLabel) and task.threshold:
            # Only a finished model has a threshold, so no plan compiles this.
            chances = task.probabilities(self.activation.function(z) if self.activation else z)
            o = task.decisions(chances)[:, -task.outputs :]
        else:  # the largest logit is the largest output, and sooner found
            o = self.activation.function(z) if self.activation and not task.is_exclusive else z
        return task.row_error(o, filled(t, o) if self.has_gaps else t, per_output)

    def mean(self, scores: Array, weights: Array | None) -> Score:
        """`scores` has two rows: the loss of each example, and its error."""
        if weights is None:
            totals, count = np.add.reduce(scores, 1, np.float64), float(scores.shape[1])
        else:
            totals, count = (scores * weights).sum(1, np.float64), weights.sum(dtype=float)
        loss, error = (totals / count).tolist()
        return Score(loss, self.task.error(error))

    def __call__(self, outputs: Array, targets: Array, weights: Array | None) -> Score:
        """Scores outputs that are already at hand."""
        scores, scorer = np.empty((2, len(outputs))), replace(self, has_gaps=has_gaps(targets))
        per_output = self.task.error_terms(targets, weights)
        levels = np.array(quantile_levels(self.loss))
        with np.errstate(all="ignore"):  # a formula works out both sides of each `where`
            for part in chunks(*outputs.shape):
                z, t = by_columns(outputs[part]), self.task.wanted_outputs(targets[part])
                scores[0, part] = scorer.row_loss(z, t, levels)[0][:, 0]
                z = z if self.activation else self.task.as_predicted(z)
                scores[1, part] = scorer.row_error(z, t, per_output)[:, 0]
        return self.mean(scores, weights)
