"""Standardising: a centre and a spread for each column."""

from typing import NamedTuple

import numpy as np

from fleetnet.data.arrays import chunks
from fleetnet.engine import Array
from fleetnet.errors import InputError


class Scaling(NamedTuple):
    """`(x - centre) / spread`, for each column."""

    centre: Array
    spread: Array

    @classmethod
    def fit(cls, matrix: Array, rows: Array, weights: Array | None = None) -> "Scaling":
        """The weighted mean and standard deviation of some rows, in float64."""
        shares = np.ones(len(rows)) if weights is None else weights[rows].astype(np.float64)
        shares /= shares.sum()
        # Measured from one of the rows, a constant column's spread is exactly zero.
        origin = matrix[rows[0]].astype(np.float64)
        parts = list(chunks(len(rows), matrix.shape[1]))
        mean = sum(np.einsum("i,ij->j", shares[at], matrix[rows[at]] - origin) for at in parts)
        centre = origin + mean
        squares = (
            np.einsum("i,ij->j", shares[at], (matrix[rows[at]] - centre) ** 2) for at in parts
        )
        with np.errstate(over="ignore", invalid="ignore"):
            spread = np.sqrt(sum(squares))
        if not np.isfinite(spread).all():
            raise InputError("Values beyond 1e150 cannot be standardised: use larger units.")
        return cls(centre, np.where(spread > 4 * np.spacing(np.abs(centre)), spread, 1.0))
