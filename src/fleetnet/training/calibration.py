"""Temperature scaling: one factor on a classifier's logits, fitted to its validation rows.

A network grows overconfident long before its choices get worse. Its plain validation loss would
stop it there, so epochs are judged by the loss that remains at the best factor.
"""

import numpy as np

from fleetnet.data.arrays import by_columns
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.methods.activations import Softmax, as_activation
from fleetnet.methods.layers import Dense
from fleetnet.methods.losses import CrossEntropy
from fleetnet.model.network import Network
from fleetnet.model.prediction import Predictor
from fleetnet.model.scoring import Score, Scorer
from fleetnet.training.objective import Objective

_LEAST_FACTOR, _GREATEST_FACTOR = 0.05, 4.0
_SHARPENING = 1.2
"""A mean of calibrated networks is too unsure. With two classes, this would harm the ranking."""
_MOST_STEPS, _TOLERANCE = 30, 1e-3


def can_calibrate(objective: Objective) -> bool:
    last = objective.network.layers[-1]
    is_softmax = type(last) is Dense and isinstance(as_activation(last.activation), Softmax)
    return is_softmax and isinstance(objective.loss, CrossEntropy)


def scale_logits(network: Network, factor: float) -> None:
    for tensor in network.of_layer(len(network.layers) - 1):
        tensor.values *= factor


class Calibration:
    """Scores a network at its present weights, as it would be once its logits were scaled."""

    def __init__(self, objective: Objective, examples: Dataset, threads: int) -> None:
        self._scorer, network = Scorer.of(objective.network, objective.task, objective.loss)
        self._predictor, self._threads = Predictor([network], objective.inputs), threads
        self._examples = held = examples.compact()
        # Classes run down and rows across, because NumPy sums over a short last axis slowly.
        self._targets = objective.task.wanted_outputs(held.y).T
        weights = np.ones(held.count) if held.weights is None else held.weights
        self._shares = weights / weights.sum()

    def __call__(self) -> Score:
        logits = self._logits()
        factor = best_factor(logits, self._targets, self._shares)
        return self._scorer(factor * logits.T, self._targets.T, self._shares)

    def best_factor(self) -> float:
        return best_factor(self._logits(), self._targets, self._shares)

    def _logits(self) -> Array:
        logits = by_columns(self._predictor(self._examples.X, self._threads)).T
        return logits - logits.max(axis=0)


def calibrated(probabilities: Array, targets: Array, weights: Array | None) -> tuple[Array, float]:
    """For one member of many: a softmax's outputs with its logits scaled, and that factor."""
    logits = np.log(np.maximum(by_columns(probabilities).T, np.finfo(np.float32).tiny))
    logits -= logits.max(axis=0)
    weights = np.ones(len(targets)) if weights is None else weights
    factor = float(best_factor(logits, targets.T, weights / weights.sum()))
    factor *= _SHARPENING if len(logits) > 2 else 1
    return _softmax(factor * logits).T, factor


def best_factor(logits: Array, targets: Array, shares: Array) -> float:
    """By Newton's method, as the loss is convex in it. Classes run down, and rows across."""
    # As if one more row had been a toss-up, or a few easy rows would teach it certainty.
    doubt = 1 / (logits.shape[1] + 1)
    wanted = (1 - doubt) * (targets * logits).sum(axis=0) + doubt * logits.mean(axis=0)
    low, factor, high = _LEAST_FACTOR, 1.0, _GREATEST_FACTOR
    for _ in range(_MOST_STEPS):
        chances = _softmax(factor * logits)
        expected = (chances * logits).sum(axis=0)
        slope = float((shares * (expected - wanted)).sum())
        curvature = float((shares * (chances * (logits - expected) ** 2).sum(axis=0)).sum())
        if abs(slope) <= _TOLERANCE * curvature or high - low < _TOLERANCE:
            break
        low, high = (low, factor) if slope > 0 else (factor, high)
        newton = factor - slope / max(curvature, 1e-12)
        factor = newton if low < newton < high else (low + high) / 2
    return factor


def _softmax(logits: Array) -> Array:
    chances = np.exp(logits)
    chances /= chances.sum(axis=0)
    return chances
