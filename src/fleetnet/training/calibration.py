"""Temperature scaling: one factor on a classifier's logits, fitted to its validation rows.

A network grows overconfident long before its choices get worse. Its plain validation loss would
stop it there, so epochs are judged by the loss that remains at the best factor.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from fleetnet.engine import Array
from fleetnet.methods.activations import Softmax, as_activation
from fleetnet.methods.layers import Dense
from fleetnet.methods.losses import CrossEntropy
from fleetnet.training.objective import Examples, Objective, Score
from fleetnet.training.prediction import Predictor

_LEAST_FACTOR, _GREATEST_FACTOR = 0.05, 4.0
_MOST_STEPS, _TOLERANCE = 30, 1e-3


def can_calibrate(objective: Objective) -> bool:
    last = objective.network.layers[-1]
    is_softmax = type(last) is Dense and isinstance(as_activation(last.activation), Softmax)
    return is_softmax and isinstance(objective.loss, CrossEntropy)


class Calibration:
    """Scores a network at its present weights, as it would be once `apply` had scaled them."""

    def __init__(self, objective: Objective, examples: Examples, threads: int) -> None:
        *hidden, last = objective.network.layers
        assert isinstance(last, Dense)
        unsquashed = copy(objective.network)
        unsquashed.tensors = objective.network.tensors
        unsquashed.layers = (*hidden, replace(last, activation="linear"))
        self._predictor = Predictor([unsquashed], objective.inputs, len(unsquashed.layers))
        self._tensors, self._threads = unsquashed.of_layer(len(hidden)), threads
        rows = examples.rows
        self._inputs, targets = examples.inputs[rows], examples.targets[rows]
        # Classes run down and rows across, because NumPy sums over a short last axis slowly.
        numbered = targets.shape[1] == 1
        self._targets = np.arange(last.units)[:, None] == targets.T if numbered else targets.T
        weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
        self._shares = weights / weights.sum()

    def __call__(self) -> Score:
        logits = self._logits()
        scaled = self._best_factor(logits) * logits
        losses = np.log(np.exp(scaled).sum(axis=0)) - (self._targets * scaled).sum(axis=0)
        wrong = logits.argmax(axis=0) != self._targets.argmax(axis=0)
        return Score(self._mean(losses), self._mean(wrong))

    def apply(self) -> None:
        factor = self._best_factor(self._logits())
        for tensor in self._tensors:
            tensor.values *= factor

    def _logits(self) -> Array:
        logits = np.ascontiguousarray(self._predictor(self._inputs, self._threads).T, np.float64)
        return logits - logits.max(axis=0)

    def _best_factor(self, logits: Array) -> float:
        """By Newton's method: the loss is convex in the factor."""
        # As if one more row had been a toss-up, or a few easy rows would teach it certainty.
        doubt = 1 / (logits.shape[1] + 1)
        wanted = (1 - doubt) * (self._targets * logits).sum(axis=0) + doubt * logits.mean(axis=0)
        low, factor, high = _LEAST_FACTOR, 1.0, _GREATEST_FACTOR
        for _ in range(_MOST_STEPS):
            chances = np.exp(factor * logits)
            chances /= chances.sum(axis=0)
            expected = (chances * logits).sum(axis=0)
            slope = self._mean(expected - wanted)
            curvature = self._mean((chances * (logits - expected) ** 2).sum(axis=0))
            if abs(slope) <= _TOLERANCE * curvature or high - low < _TOLERANCE:
                break
            low, high = (low, factor) if slope > 0 else (factor, high)
            newton = factor - slope / max(curvature, 1e-12)
            factor = newton if low < newton < high else (low + high) / 2
        return factor

    def _mean(self, values: Array) -> float:
        return float((self._shares * values).sum())
