"""Made-up rows that stand for the training rows when a prediction is explained."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fleetnet.data.arrays import is_sparse, take_rows
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.model.inputs import Inputs
from fleetnet.notices import muted

_ROWS, _SAMPLE = 64, 512
_MOST_COLUMNS = 256
"""Wider arrays are pixels or spectra, which are explained against their mean."""


def background_for(inputs: Inputs, data: Dataset) -> Array:
    """Rows of the matrix that `inputs` makes, which are like those of `data`."""
    random = np.random.default_rng(0)
    # Even steps through the rows' weights, in a random order, draw each as often as it counts.
    rows = random.permutation(data.rows)
    totals = np.cumsum(np.ones(len(rows)) if data.weights is None else data.weights[rows])
    sample = rows[np.searchsorted(totals, (np.arange(_SAMPLE) + 0.5) / _SAMPLE * totals[-1])]
    with muted():
        matrix = inputs.matrix(take_rows(data.X, sample))
    if is_sparse(matrix):
        return np.zeros((1, matrix.shape[1]), np.float32)
    if inputs.encoder is None and (len(inputs.shape) > 1 or inputs.shape[0] > _MOST_COLUMNS):
        return inputs.unit_of(matrix) * matrix.mean(axis=0, dtype=np.float64, keepdims=True)
    return _copula_rows(matrix, inputs.features.values(), random)


def _copula_rows(matrix: Any, columns: Iterable[slice], random: np.random.Generator) -> Array:
    """Each column takes evenly spaced quantiles, in an order that keeps the correlations.

    That order comes from random blends of all the rows, so no row is the source of another.
    Neighbouring blends are opposites, so any even number of first rows is balanced.
    """
    starts, widths = np.transpose([(part.start, part.stop - part.start) for part in columns])
    owners = np.repeat(np.arange(len(starts)), widths)
    # A column's features move together, in an order that its first one leads.
    keys = np.add.reduceat(matrix * 0.5 ** (np.arange(len(owners)) - starts[owners]), starts, 1)
    blends = random.standard_normal((_ROWS // 2, len(matrix)))
    scores = np.einsum("ij,jk->ik", blends, keys - keys.mean(axis=0))
    ranks = np.stack([scores, -scores], axis=1).reshape(_ROWS, -1).argsort(axis=0).argsort(axis=0)
    quantiles = (2 * ranks + 1) * len(matrix) // (2 * _ROWS)
    sources = np.take_along_axis(keys.argsort(axis=0, kind="stable"), quantiles, axis=0)
    made = np.take_along_axis(matrix, sources[:, owners], axis=0)
    return made.astype(np.result_type(matrix, np.float32))
