"""Notices a network that has learnt nothing."""

import warnings

import numpy as np

from fleetnet.errors import TrainingWarning
from fleetnet.training.batches import Machine
from fleetnet.training.history import History
from fleetnet.training.objective import Examples, Objective
from fleetnet.training.passes import Scorer


def constant_loss(objective: Objective, examples: Examples) -> float:
    """The loss of always predicting the mean target."""
    targets = examples.targets[examples.rows].astype(np.float64)
    weights = None if examples.weights is None else examples.weights[examples.rows]
    outputs = objective.task.outputs
    if targets.shape[1] != outputs:  # class numbers: each class stands for all of its rows
        weights = np.bincount(targets[:, 0].astype(int), weights, minlength=outputs)
        shares = weights / weights.sum()
        right, wrong = (objective.loss.value(shares, np.full(outputs, t)) for t in (1.0, 0.0))
        return float((shares * right + (1 - shares) * wrong).sum())
    mean = np.broadcast_to(np.average(targets, axis=0, weights=weights), targets.shape)
    return float(np.average(objective.loss.value(mean, targets).sum(axis=1), weights=weights))


def warn_if_constant(
    objective: Objective, examples: Examples, history: History, machine: Machine
) -> None:
    baseline = constant_loss(objective, examples)
    bar = baseline - 1e-3 * abs(baseline)
    # The running mean lags behind the weights, so a poor one is checked before it is believed.
    if history.train_loss[-1] >= bar and Scorer(objective, examples, machine)().loss >= bar:
        warnings.warn(
            "The network fits its training rows no better than a constant does "
            f"(training stopped because {history.stop_reason}). "
            "Try another learning rate, more epochs, or standardize=True.",
            TrainingWarning,
            stacklevel=4,
        )
