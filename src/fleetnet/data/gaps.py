"""Several targets may have gaps, as NaN. A row trains and scores on the targets that it has."""

import numpy as np

from fleetnet.engine import Array, Values


def has_gaps(y: Array) -> bool:
    is_several = y.ndim == 2 and y.shape[1] > 1
    return is_several and y.dtype.kind == "f" and bool(np.isnan(y.max()))


def filled(t: Values, filling: Values) -> Values:
    """A formula for targets with something else in their gaps."""
    return np.where(t == t, t, filling)


def column_means(values: Array, weights: Array | None) -> Array:
    """Each column's weighted mean over the rows that have it, or NaN if none has."""
    if not has_gaps(values):
        return np.average(values, axis=0, weights=weights)
    totals = np.average(filled(values, 0.0), axis=0, weights=weights)
    shares = np.average(values == values, axis=0, weights=weights)
    return np.divide(totals, shares, np.full(len(shares), np.nan), where=shares > 0)


def gap_factors(targets: Array, weights: Array | None) -> Array:
    """Factors for the targets' errors, by which each counts alike however many rows have it."""
    shares = np.average(targets == targets, axis=0, weights=weights)
    return np.divide(1, shares * np.mean(shares > 0), np.zeros(len(shares)), where=shares > 0)
