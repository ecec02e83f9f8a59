"""Targets in folds, so that a feature that is learnt from them never tells a row its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fleetnet.data.columns.features import Scale
from fleetnet.data.splits import Splitter
from fleetnet.engine import Array

_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Folds:
    """Each array has an entry for each training row."""

    targets: Array
    """A matrix of numbers; or, if there are `classes`, a vector of their numbers."""
    classes: int
    weights: Array
    """With a mean of 1."""
    numbers: Array
    """The fold of each row."""
    is_timed: bool = False
    """Whether a fold may learn only from those with lower numbers."""

    @classmethod
    def of(
        cls, targets: Array, classes: int, weights: Array | None, rows: Array, splitter: Splitter
    ) -> Self:
        """Groups and copies stay in one fold. The arrays have an entry for every row of a table."""
        numbers = np.zeros(len(targets), np.intp)
        is_timed, units = splitter.time is not None, splitter.units(rows)
        if is_timed:  # by rows, for a few moments may hold most of them
            starts = np.cumsum(sizes := np.bincount(units)) - sizes
            numbers[rows] = (starts * _FOLDS // len(rows))[units]
        elif units.any():
            for number, (_, held) in enumerate(splitter.folds(rows, min(_FOLDS, units.max() + 1))):
                numbers[held] = number
        shares = np.ones(len(rows)) if weights is None else weights[rows] / weights[rows].mean()
        return cls(targets[rows], classes, shares, numbers[rows], is_timed)

    def __getitem__(self, rows: Array | slice) -> Self:
        parts = {name: getattr(self, name)[rows] for name in ("targets", "weights", "numbers")}
        return replace(self, **parts)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """For each fold, its rows, and the weights of all rows in what is learnt for it."""
        for number in range(_FOLDS):
            is_known = self.numbers < number if self.is_timed else self.numbers != number
            yield np.flatnonzero(self.numbers == number), self.weights * is_known

    def narrowed(self, width: int) -> Self:
        """With a matrix of targets that has at most so many columns, and no outliers or gaps."""
        if self.classes:
            # The first of two classes says nothing that the second does not.
            codes = np.array([[0.0], [1.0]]) if self.classes <= 2 else _blend(self.classes, width)
            return replace(self, targets=codes[self.targets], classes=0)
        even = np.column_stack([on_even_scale(column, column) for column in self.targets.T])
        return replace(self, targets=even @ _blend(even.shape[1], width))

    def centred(self, weights: Array) -> Array:
        """The targets less their weighted mean."""
        return self.targets - weights @ self.targets / (weights.sum() or 1)


def on_even_scale(values: Array, like: Array) -> Array:
    """The values on the scale of a column of numbers `like` these; or zeros, if those are equal."""
    scale = Scale.learn("value", like)
    return np.zeros(len(values)) if scale is None else scale(values)


def _blend(columns: int, width: int) -> Array:
    """A matrix that keeps a few columns as they are, and mixes more at random."""
    if columns <= width:
        return np.eye(columns)
    return np.random.default_rng(0).normal(size=(columns, width))
