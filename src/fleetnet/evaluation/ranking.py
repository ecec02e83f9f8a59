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
    areas = [
        _areas(positive, column, weights)
        for positive, column in zip(truth.T.copy(), scores.T.copy(), strict=True)
        if 0 < np.average(positive, weights=weights) < 1
    ]
    return mean_ranking(areas)


def mean_ranking(rankings: list[Ranking]) -> Ranking:
    """Over those that are defined."""
    areas = [each for each in rankings if not np.isnan(each.roc_auc)]
    roc_auc, average_precision = np.mean(areas, axis=0) if areas else (np.nan, np.nan)
    return Ranking(float(roc_auc), float(average_precision))


def _areas(positive: Array, scores: Array, weights: Array | None) -> Ranking:
    """Both are means over the positive rows, with each one's score as the threshold."""
    (thresholds, hit_tails), (others, miss_tails) = (
        _tails(scores[rows], None if weights is None else weights[rows])
        for rows in (positive, ~positive)
    )
    hits = hit_tails[np.searchsorted(thresholds, thresholds)]
    misses = miss_tails[np.searchsorted(others, thresholds)]
    clear_misses = miss_tails[np.searchsorted(others, thresholds, "right")]
    shares = -np.diff(hit_tails) / hit_tails[0]
    outranked = (misses + clear_misses) / 2 / miss_tails[0]  # a tie counts half
    return Ranking((shares * (1 - outranked)).sum(), (shares * hits / (hits + misses)).sum())


def _tails(scores: Array, weights: Array | None) -> tuple[Array, Array]:
    """The scores in rising order, and the weight of the rows from each place on, down to zero."""
    if weights is None:
        return np.sort(scores), np.arange(len(scores), -1, -1)
    order = np.argsort(scores)
    return scores[order], np.append(np.cumsum(weights[order][::-1])[::-1], 0)
