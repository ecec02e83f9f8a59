"""ROC AUC and average precision, as scikit-learn defines them.

Every fold of every classifier reports these. Here they share one sort, whereas scikit-learn's
take longer to import than most networks do to train.
"""

from typing import NamedTuple

import numpy as np

from fleetnet.engine import Array


class Ranking(NamedTuple):
    roc_auc: float
    average_precision: float


def ranking_scores(truth: Array, scores: Array, weights: Array | None) -> Ranking:
    """Their means over the columns that have both kinds of row, or NaN if none has."""
    mass = np.ones(len(truth)) if weights is None else weights
    areas = [
        _areas(positive, column, mass)
        for positive, column in zip(truth.T, scores.T, strict=True)
        if mass[positive].any() and mass[~positive].any()
    ]
    roc_auc, average_precision = np.mean(areas, axis=0) if areas else (np.nan, np.nan)
    return Ranking(float(roc_auc), float(average_precision))


def _areas(positive: Array, scores: Array, mass: Array) -> tuple[float, float]:
    order = np.argsort(-scores)
    # Rows with equal scores pass a threshold together.
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    hits, passed = np.cumsum((mass * positive)[order])[ends], np.cumsum(mass[order])[ends]
    recall, fallout = (np.append(0, x / x[-1]) for x in (hits, passed - hits))
    return float(np.trapezoid(recall, fallout)), float((np.diff(recall) * hits / passed).sum())
