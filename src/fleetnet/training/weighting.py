"""The weight of each row in the loss, from sample weights and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.training.inputs import as_numbers, require_finite


def checked_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights: Array = as_numbers([[sample_weight]], "sample_weight")[0, 0]  # of whatever shape
    if weights.shape != (rows,):
        raise InputError(
            f"sample_weight must hold one number for each of the {rows} rows, "
            f"but has the shape {weights.shape}."
        )
    require_finite(weights, "sample_weight")
    if weights.min() < 0:
        raise InputError("sample_weight must not be negative.")
    return weights.astype(np.float64)


def class_numbers(targets: Array) -> Array:
    """Each row's class, from encoded targets: the likeliest one, if they are soft."""
    return targets[:, 0] if targets.shape[1] == 1 else targets.argmax(axis=1)


def class_factors(
    class_weight: str | Mapping[str, float], classes: Array, numbers: Array, weights: Array | None
) -> Array:
    """A weight for each class. "balanced" gives each the same total over the rows in `numbers`."""
    if isinstance(class_weight, str):
        totals = np.bincount(numbers, weights, minlength=len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, totals.max())
    names = [str(label) for label in classes.tolist()]
    if classes.dtype.kind == "f":  # a key of 1 also means the label 1.0
        names = [name if name in class_weight else name.removesuffix(".0") for name in names]
    if unknown := sorted(set(class_weight) - set(names)):
        raise InputError(f"class_weight names {unknown[0]!r}, but the classes are {names[:20]}.")
    return np.array([class_weight.get(name, 1.0) for name in names])


def weighty_rows(rows: Array, weights: Array | None) -> Array:
    """Rows of weight zero are left out, so that they cannot affect anything."""
    rows = rows if weights is None else rows[weights[rows] > 0]
    if not len(rows):
        raise InputError("There is no row with a weight above zero to learn from or to score.")
    return rows
