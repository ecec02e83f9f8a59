"""Standardising: a centre and a spread for each column."""

from typing import NamedTuple

import numpy as np

from fleetnet.data.arrays import chunks
from fleetnet.engine import Array
from fleetnet.errors import InputError

_SAMPLED_ELEMENTS, _LEAST_ROWS = 1 << 19, 200
_WIDE = 8


class Scaling(NamedTuple):
    """`(x - centre) / spread`, for each column."""

    centre: Array
    spread: Array

    @classmethod
    def fit(
        cls, matrix: Array, rows: Array, weights: Array | None = None, unit: float = 1.0
    ) -> "Scaling":
        """The weighted mean and standard deviation of some rows times `unit`, in float64."""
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
        return cls(
            centre * unit, np.where(spread > 4 * np.spacing(np.abs(centre)), spread * unit, 1.0)
        )

    def tempered(
        self, matrix: Array, rows: Array, noise: float = 0.0, unit: float = 1.0
    ) -> "Scaling":
        """With wider spreads for nearly constant columns, which would be blown up without bound.

        Their deviation is no guide to later values. But a column in small units must still be
        scaled, so only those that are spiky, or the quiet part of a signal, are left small.
        `noise` is the deviation of any noise that training adds.
        """
        some = rows[:: -(-len(rows) // max(_LEAST_ROWS, _SAMPLED_ELEMENTS // matrix.shape[1]))]
        offsets = matrix[some] * np.float64(unit) - self.centre
        varies = (self.spread != 1) | (np.ptp(offsets, axis=0) > 0)
        spread = np.where(varies, self.spread, 0)
        if not varies.any():
            return self
        variances = (spread / spread.max()) ** 2
        usual = spread.max() * np.sqrt(np.average(variances, weights=variances))
        evenness = np.abs(offsets).mean(axis=0) / self.spread  # 0.8 for a normal distribution
        if _is_signal(offsets / spread.max(), variances):
            is_quiet = varies & (spread < usual / 2)
            is_quiet &= (evenness < 0.65) | (is_quiet.sum() >= _WIDE)
        else:
            is_quiet = (spread < 1e-3 * usual) & (evenness < 0.2)
        if matrix.dtype.kind == "f":  # it differs only by rounding
            is_quiet |= spread < 4 * np.finfo(matrix.dtype).eps * np.abs(self.centre)
        # Never beyond 1, so such a column is at worst left as it is.
        floor = np.where(is_quiet, min(usual, 1.0), 0)
        return self._replace(spread=np.hypot(np.maximum(self.spread, floor), noise))


def _is_signal(offsets: Array, variances: Array) -> bool:
    """Whether many columns vary together with their neighbours, as pixels and spectra do."""
    is_wide = variances.sum() ** 2 >= _WIDE * (variances**2).sum()
    return bool(
        is_wide and np.vdot(offsets[:, 1:], offsets[:, :-1]) > np.vdot(offsets, offsets) / 2
    )


def wide_bounds(matrix: Array, rows: Array, *, is_shared: bool) -> Array:
    """For each column, its range over some rows, with as much again on either side.

    Pixels, and other columns that share their units, share one range too.
    """
    # Columns that share a range show it in a sample, but a lone one may have a rare, large value.
    step = -(-len(rows) * matrix.shape[1] // _SAMPLED_ELEMENTS) if is_shared else 1
    blocks = (matrix[rows[::step][part]] for part in chunks(len(rows[::step]), matrix.shape[1]))
    extremes = np.concatenate([(x.min(axis=0), x.max(axis=0)) for x in blocks], dtype=float)
    low, high = extremes.min(axis=0), extremes.max(axis=0)
    if is_shared or np.unique_counts(high[high > low]).counts.max(initial=0) > max(
        _WIDE, len(high) / 4
    ):
        low[:], high[:] = low.min(), high.max()
    with np.errstate(over="ignore"):
        margin = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
        return np.stack([low - margin, high + margin])
