"""Random splits, row for row those of scikit-learn with the same seed.

Nearly every run makes one, and scikit-learn takes longer to import than a small table to train.
"""

import numpy as np
from numpy.random import RandomState

from fleetnet.engine import Array


def held_places(size: int, count: int, classes: Array | None, seed: int) -> Array:
    """`count` of the places up to `size`, in the classes' shares, as in `train_test_split`."""
    random = RandomState(seed)
    if classes is None:
        return random.permutation(size)[:count]
    members = _places_by_class(classes)
    kept = _apportioned(np.array(list(map(len, members))), size - count, random)
    parts = zip(members, kept, strict=True)
    return np.concatenate([random.permutation(places)[first:] for places, first in parts])


def fold_numbers(size: int, count: int, classes: Array | None, seed: int) -> Array:
    """The fold that holds out each place, as in a shuffled `KFold` or `StratifiedKFold`."""
    random, dealt, folds = RandomState(seed), np.arange(size) % count, np.empty(size, int)
    if classes is None:
        folds[random.permutation(size)] = np.sort(dealt)
        return folds
    start = 0
    for places in sorted(_places_by_class(classes), key=lambda places: places[0]):
        folds[places] = random.permutation(np.sort(dealt[start : start + len(places)]))
        start += len(places)
    return folds


def _places_by_class(classes: Array) -> list[Array]:
    sizes = np.unique(classes, return_counts=True)[1]
    return np.split(np.argsort(classes, kind="stable"), np.cumsum(sizes)[:-1])


def _apportioned(sizes: Array, total: int, random: RandomState) -> Array:
    """Whole shares of the total, by the largest remainders. Chance breaks their ties."""
    remainders, shares = np.modf(sizes / sizes.sum() * total)
    for remainder in np.unique(remainders)[::-1]:
        if not (lacking := int(total - shares.sum())):
            break
        tied = np.flatnonzero(remainders == remainder)
        shares[random.choice(tied, min(len(tied), lacking), replace=False)] += 1
    return shares.astype(int)
