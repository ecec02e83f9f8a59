"""The weight of each row in the loss, from sample weights and class weights."""

from collections.abc import Mapping

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError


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
