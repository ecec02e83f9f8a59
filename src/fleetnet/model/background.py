"""Made-up rows that stand for the training rows when a prediction is explained."""

import numpy as np

from fleetnet.data.arrays import is_sparse, take_rows
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.model.mixing import Mixable
from fleetnet.notices import muted

_ROWS, _SAMPLE = 64, 512
_FEWEST_ROWS = 5
"""A blend of fewer would give them away."""
_MOST_COLUMNS = 256
"""Wider arrays are pixels or spectra, which are explained against their mean."""


def background_for(mixable: Mixable, data: Dataset) -> Array | None:
    """Rows in the `mixable` form, which are like those of `data`."""
    if data.count < _FEWEST_ROWS:
        return None
    random = np.random.default_rng(0)
    size = min(data.count, _SAMPLE) if data.weights is None else _SAMPLE
    # Even steps through the rows' weights, in a random order, draw each as often as it counts.
    rows = random.permutation(data.rows)
    totals = np.cumsum(np.ones(len(rows)) if data.weights is None else data.weights[rows])
    sample = rows[np.searchsorted(totals, (np.arange(size) + 0.5) / size * totals[-1])]
    inputs, X = mixable.inputs, take_rows(data.X, sample)
    with muted():
        matrix = inputs.matrix(X)
    if is_sparse(matrix):
        return np.zeros((1, matrix.shape[1]), np.float32)
    if inputs.encoder is None and (len(inputs.shape) > 1 or inputs.shape[0] > _MOST_COLUMNS):
        return inputs.unit_of(matrix) * matrix.mean(axis=0, dtype=np.float64, keepdims=True)
    owners = np.unique(mixable.columns, return_inverse=True)[1]
    return _copula_rows(mixable.rows(matrix, mixable.extras(X)), owners, random)


def _copula_rows(matrix: Array, owners: Array, random: np.random.Generator) -> Array:
    """Each column takes evenly spaced quantiles, in an order that keeps the correlations.

    That order comes from random blends of all the rows, so no row is the source of another.
    Neighbouring blends are opposites, so any even number of first rows is balanced.
    """
    # A column's values move together, in an order that its first one leads.
    together = owners.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(owners[together], prepend=-1))
    shares = 0.5 ** (np.arange(len(owners)) - starts[owners[together]])
    keys = np.add.reduceat(matrix[:, together] * shares, starts, axis=1)
    blends = random.standard_normal((_ROWS // 2, len(matrix)))
    keys -= keys.mean(axis=0)
    scores = np.einsum("ij,jk->ik", blends, keys)
    if keys.shape[1] <= min(blends.shape):  # there is room to match the covariances exactly
        scores = np.linalg.qr(scores).Q @ np.linalg.qr(keys, mode="r")
    ranks = np.stack([scores, -scores], axis=1).reshape(_ROWS, -1).argsort(axis=0).argsort(axis=0)
    quantiles = (2 * ranks + 1) * len(matrix) // (2 * _ROWS)
    sources = np.take_along_axis(keys.argsort(axis=0), quantiles, axis=0)
    return np.take_along_axis(matrix, sources[:, owners], axis=0)
