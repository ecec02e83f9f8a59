"""Divides rows into parts: stratified by class, by whole groups, or in the order of time."""

import warnings
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.training.tasks import distinct

Split: TypeAlias = tuple[Array, Array]
"""The rows that train, and the rows held out."""


@dataclass(frozen=True, eq=False)
class Splitter:
    """Each array has an entry for every row of the data. Time outranks groups, and they classes."""

    classes: Array | None = None
    groups: Array | None = None
    time: Array | None = None
    seed: int = 0

    def hold_out(self, rows: Array, fraction: float) -> Split:
        """Sets aside about that share of the rows: the latest, if they have a time."""
        from sklearn.model_selection import GroupShuffleSplit, train_test_split

        units = self._units(rows, least=2)
        count = int(np.clip(round(fraction * len(rows)), 1, len(rows) - 1))
        if self.time is not None:
            late = units >= max(1, np.sort(units)[-count])
            return rows[~late], rows[late]
        if self.groups is not None:
            share = int(np.clip(round(fraction * (units.max() + 1)), 1, units.max()))
            splitter = GroupShuffleSplit(1, test_size=share, random_state=self._state)
            kept, held = next(splitter.split(rows, groups=units))
            return rows[kept], rows[held]
        movable, strata = rows, None
        if self.classes is not None:
            _, numbers, sizes = np.unique(
                self.classes[rows], return_inverse=True, return_counts=True
            )
            shared, kinds = sizes[numbers] > 1, int((sizes > 1).sum())
            # A class with one row must train, and both sides need room for each of the others.
            if 0 < kinds <= count <= shared.sum() - kinds:
                movable, strata = rows[shared], numbers[shared]
        _, held = train_test_split(
            movable, test_size=count, stratify=strata, random_state=self._state
        )
        return np.setdiff1d(rows, held), np.sort(held)

    def folds(self, rows: Array, count: int) -> list[Split]:
        """Holds out each of `count` parts in turn. In time order, only earlier rows train."""
        from sklearn import model_selection

        units = self._units(rows, least=count + (self.time is not None))
        if self.time is not None:
            moments = model_selection.TimeSeriesSplit(count).split(np.arange(units.max() + 1))
            return [(rows[units <= a[-1]], rows[np.isin(units, b)]) for a, b in moments]
        classes = None
        if self.classes is not None:
            _, numbers, sizes = np.unique(
                self.classes[rows], return_inverse=True, return_counts=True
            )
            classes = numbers if sizes.max() >= count else None
        grouped = self.groups is not None
        name = f"{'' if classes is None else 'Stratified'}{'Group' if grouped else ''}KFold"
        splitter = getattr(model_selection, name)(count, shuffle=True, random_state=self._state)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            parts = list(splitter.split(rows, classes, units if grouped else None))
        return [(rows[kept], rows[held]) for kept, held in parts]

    @property
    def _state(self) -> int:
        return self.seed % 2**32

    def _units(self, rows: Array, least: int) -> Array:
        """Numbers the sets of rows that must stay together, in the order of any time."""
        units, kind = np.arange(len(rows)), "rows"
        if self.groups is not None:
            units, kind = _ranks(self.groups[rows], "groups"), "groups"
        if self.time is not None:
            moments = _ranks(self.time[rows], "time")
            ends = np.zeros(units.max() + 1, np.int64)
            np.maximum.at(ends, units, moments)  # a group belongs to the time of its last row
            units, kind = _ranks(ends[units], "time"), "different times"
        if units.max() + 1 < least:
            raise InputError(f"This split needs at least {least} {kind}, not {units.max() + 1}.")
        return units


def _ranks(values: Array, name: str) -> Array:
    return distinct(values, name)[1]
