"""Notices a network that has learnt nothing."""

import warnings

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.data.gaps import has_gaps
from fleetnet.engine import Array
from fleetnet.engine.batches import Backend
from fleetnet.errors import TrainingWarning
from fleetnet.methods.losses import Loss
from fleetnet.model.history import History
from fleetnet.training.objective import Objective
from fleetnet.training.passes import ScoringPass

_LEAST_PROGRESS = 1e-3
"""The share of the way from a constant's loss to a perfect one that counts as having learnt."""


def loss_to_beat(objective: Objective, examples: Dataset) -> float:
    """A little under the loss of the best constant prediction."""
    loss, outputs = objective.loss, objective.task.outputs
    targets = examples.y[examples.rows].astype(np.float64)
    weights = None if examples.weights is None else examples.weights[examples.rows]
    if targets.shape[1] != outputs:  # class numbers: each class stands for all of its rows
        weights = np.bincount(targets[:, 0].astype(int), weights, minlength=outputs)
        shares = weights / weights.sum()

        def mean_loss(where_right: Array, where_wrong: Array) -> float:
            right = loss.value(where_right, np.ones(outputs))
            wrong = loss.value(where_wrong, np.zeros(outputs))
            return float((shares * right + (1 - shares) * wrong).sum())

        constant, perfect = mean_loss(shares, shares), mean_loss(np.ones(outputs), 0 * shares)
    else:
        best = np.broadcast_to(_best_constant(loss, targets, weights), targets.shape)
        terms = (np.where(targets == targets, loss.value(o, targets), 0) for o in (best, targets))
        constant, perfect = (float(np.average(x.sum(axis=1), weights=weights)) for x in terms)
    return constant - _LEAST_PROGRESS * (constant - perfect)


def _best_constant(loss: Loss, targets: Array, weights: Array | None) -> Array:
    if not has_gaps(targets):
        return loss.best_constant(targets, weights)
    best = np.zeros(targets.shape[1])
    for place, column in enumerate(targets.T):
        if (rows := column == column).any():
            own = None if weights is None else weights[rows]
            (best[place],) = loss.best_constant(column[rows, None], own)
    return best


def warn_if_constant(
    objective: Objective, examples: Dataset, history: History, backend: Backend
) -> None:
    with np.errstate(all="ignore"):  # a user's loss may be undefined for a perfect prediction
        bar = loss_to_beat(objective, examples)
    # The running mean lags behind the weights, so a poor one is checked before it is believed.
    if history.train_loss[-1] >= bar and ScoringPass(objective, examples, backend)().loss >= bar:
        warnings.warn(
            "The network fits its training rows no better than a constant does "
            f"(training stopped because {history.stop_reason}). "
            "Try another learning rate, more epochs, or standardize=True.",
            TrainingWarning,
            stacklevel=5,
        )
