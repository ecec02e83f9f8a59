"""A ridge regression on sparse vectors, fitted for every fold at once."""

from typing import Any, NamedTuple, Self

import numpy as np

from fleetnet.data.columns.cross_fitting import Folds
from fleetnet.engine import Array

_PENALTY, _MOST_STEPS, _PATIENCE = 0.3, 40, 3


class Ridge(NamedTuple):
    coefficients: Array
    """A column for each target: for each fold in turn, and last for all the rows."""
    means: Array
    """The mean score of each column, over the rows that it learnt from."""
    width: int
    """The number of targets."""

    @classmethod
    def fit(cls, vectors: Any, codes: Array, folds: Folds) -> Self:
        """`codes` give each row its vector.

        It runs conjugate gradients under a light penalty, and keeps the step with the least
        held-out error, which does much the same as choosing a heavier one.
        """
        from scipy import sparse  # slow to load

        weights = [*(weights for _, weights in folds), folds.weights]
        count, width = folds.targets.shape
        ones = np.ones(count, np.float32), (codes, np.arange(count))
        # Rows with the same vector are one row with their total weight.
        merge = sparse.csr_array(ones, (vectors.shape[0], count))
        totals = (merge @ np.column_stack(weights)).repeat(width, axis=1).astype(np.float32)
        sums = np.hstack([merge @ (own[:, None] * folds.centred(own)) for own in weights])
        shares = totals / totals.sum(axis=0).clip(1e-9)
        held_out, targets = (codes[:, None], _columns(folds, width)), folds.centred(folds.weights)

        residual = vectors.T @ sums.astype(np.float32)
        direction, size = residual.copy(), (residual**2).sum(axis=0)
        coefficients, fitted = np.zeros_like(residual), np.zeros_like(totals)
        least, best_step, best = np.inf, 0, coefficients
        for step in range(_MOST_STEPS):
            moved = vectors @ direction
            moved -= (shares * moved).sum(axis=0)  # the intercept
            curvature = vectors.T @ (totals * moved) + _PENALTY * direction
            length = size / (direction * curvature).sum(axis=0).clip(1e-20)
            coefficients = coefficients + length * direction
            fitted += length * moved
            residual -= length * curvature
            size, last_size = (residual**2).sum(axis=0), size
            direction = residual + size / last_size.clip(1e-20) * direction
            if (error := (folds.weights @ (fitted[held_out] - targets) ** 2).sum()) < 0.999 * least:
                least, best_step, best = error, step, coefficients
            elif step >= best_step + _PATIENCE:
                break
        return cls(best, (shares * (vectors @ best)).sum(axis=0), width)

    @property
    def of_all_rows(self) -> Array:
        return self.coefficients[:, -self.width :]

    def cross_fitted(self, scores: Array, codes: Array, folds: Folds) -> Array:
        """Of `scores`, the vectors times the coefficients, those that each row may be given.

        They are shifted to the mean of the scores from all the rows, which new rows will get.
        """
        columns = _columns(folds, self.width)
        return scores[codes[:, None], columns] - self.means[columns] + self.means[-self.width :]


def _columns(folds: Folds, width: int) -> Array:
    return folds.numbers[:, None] * width + np.arange(width)
