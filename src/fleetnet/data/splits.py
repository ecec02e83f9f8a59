"""Divides rows into parts: stratified by class, by whole groups, or in the order of time."""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from typing import Self, TypeAlias

import numpy as np

from fleetnet.data.arrays import as_labels, distinct
from fleetnet.data.copies import find_copies
from fleetnet.data.dataset import Dataset
from fleetnet.data.shuffled_splits import fold_numbers, held_places
from fleetnet.data.tasks import TaskName
from fleetnet.engine import Array
from fleetnet.errors import InputError

RowSplit: TypeAlias = tuple[Array, Array]
"""The rows that train, and the rows held out."""

_MANY_GROUPS = 2000
"""Beyond this, chance balances the classes, and stratifying by groups takes seconds."""
_FILTERS = threading.Lock()
"""The warning filters belong to the whole process, so one thread at a time may change them."""


def _no_copies() -> None:
    return None


@dataclass(frozen=True, eq=False)
class Splitter:
    """Splits by time if there is any, or else by groups, or else keeping the classes' shares.

    Each array has an entry for every row of the data.
    """

    classes: Array | None = None
    groups: Array | None = None
    time: Array | None = None
    seed: int = 0
    find_copies: Callable[[], Array | None] = _no_copies
    """Numbers the copies of each row, which stay together. It is slow, and so is called late."""

    @classmethod
    def of(cls, data: Dataset, task: TaskName, seed: int, ignore: Sequence[str | int] = ()) -> Self:
        """Rows that differ only in a table's `ignore`d columns count as copies."""
        classes = None
        if task == "classification":
            labels = as_labels(data.y)
            classes = labels.argmax(axis=1) if labels.ndim == 2 else _ranks(labels, "y")
        return cls(classes, data.groups, data.time, seed, partial(find_copies, data, ignore))

    def ignoring_copies(self) -> Self:
        return replace(self, find_copies=_no_copies)

    def hold_out(self, rows: Array, fraction: float) -> RowSplit:
        """Sets aside about that share of the rows: the latest, if they have a time."""
        if (originals := self._originals(rows, least=2)) is not None:
            return self._with_copies(rows, self.hold_out(originals, fraction)[1])
        units = self.units(rows, least=2)
        count = int(np.clip(round(fraction * len(rows)), 1, len(rows) - 1))
        if self.time is not None or self.groups is not None:
            sizes = np.bincount(units)
            timed = self.time is not None
            chosen = _latest(sizes, count) if timed else _at_random(sizes, count, self._state)
            return rows[~chosen[units]], rows[chosen[units]]
        movable, strata = rows, None
        if self.classes is not None:
            _, numbers, sizes = np.unique(
                self.classes[rows], return_inverse=True, return_counts=True
            )
            shared, kinds = sizes[numbers] > 1, int((sizes > 1).sum())
            # A class with one row must train, and both sides need room for each of the others.
            if 0 < kinds <= count <= shared.sum() - kinds:
                movable, strata = rows[shared], numbers[shared]
        held = movable[held_places(len(movable), count, strata, self._state)]
        return np.setdiff1d(rows, held), np.sort(held)

    def folds(self, rows: Array, count: int) -> list[RowSplit]:
        """Holds out each of `count` parts in turn. In time order, only earlier rows train."""
        if (originals := self._originals(rows, least=count)) is not None:
            return [self._with_copies(rows, held) for _, held in self.folds(originals, count)]
        units = self.units(rows, least=count + (self.time is not None))
        if self.time is not None:
            from sklearn.model_selection import TimeSeriesSplit  # it is slow to load

            moments = TimeSeriesSplit(count).split(np.arange(units.max() + 1))
            return [(rows[units <= a[-1]], rows[np.isin(units, b)]) for a, b in moments]

        def divided(classes: Array | None) -> list[RowSplit]:
            if self.groups is None or classes is None:
                folds = fold_numbers(units.max() + 1, count, classes, self._state)[units]
                return [(rows[folds != fold], rows[folds == fold]) for fold in range(count)]
            from sklearn.model_selection import StratifiedGroupKFold

            splitter = StratifiedGroupKFold(count, shuffle=True, random_state=self._state)
            with _FILTERS, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The least populated class")
                parts = list(splitter.split(rows, classes, units))
            return [(rows[kept], rows[held]) for kept, held in parts]

        if self.classes is None or (self.groups is not None and units.max() >= _MANY_GROUPS):
            return divided(None)
        _, classes, sizes = np.unique(self.classes[rows], return_inverse=True, return_counts=True)
        folds = divided(classes) if sizes.max() >= count else []
        # Balancing the classes of a few groups can leave a fold empty.
        return folds if folds and all(len(held) for _, held in folds) else divided(None)

    def units(self, rows: Array, least: int = 1) -> Array:
        """Numbers the sets of rows that must stay together, in the order of any time."""
        units, kind = np.arange(len(rows)), "rows"
        if self.groups is not None:
            units, kind = _ranks(self.groups[rows], "groups"), "groups"
        if self.time is not None:
            moments = _ranks(_as_times(self.time[rows]), "time")
            ends = np.zeros(units.max() + 1, np.int64)
            np.maximum.at(ends, units, moments)  # a group belongs to the time of its last row
            units, kind = _ranks(ends[units], "time"), "different times"
        if units.max() + 1 < least:
            raise InputError(f"This split needs at least {least} {kind}, not {units.max() + 1}.")
        return units

    @cached_property
    def _copies(self) -> Array | None:
        return self.find_copies() if self.groups is None and self.time is None else None

    def _originals(self, rows: Array, least: int) -> Array | None:
        """The first of each set of copies among the rows, if there are any copies."""
        if self._copies is None:
            return None
        _, first = np.unique(self._copies[rows], return_index=True)
        return rows[np.sort(first)] if least <= len(first) < len(rows) else None

    def _with_copies(self, rows: Array, held: Array) -> RowSplit:
        assert self._copies is not None
        is_held = np.isin(self._copies[rows], self._copies[held])
        return rows[~is_held], rows[is_held]

    @property
    def _state(self) -> int:
        return self.seed % 2**32


def _latest(sizes: Array, count: int) -> Array:
    """Marks the last moments, as many as come nearest `count` rows: at least one, and not all."""
    after = sizes.sum() - np.cumsum(sizes)[:-1]
    return np.arange(len(sizes)) > np.abs(after - count).argmin()


def _at_random(sizes: Array, count: int, seed: int) -> Array:
    """Marks groups with about `count` rows in all. A share of the groups could hold any number."""
    chosen = np.zeros(len(sizes), bool)
    order = np.random.RandomState(seed).permutation(len(sizes))
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        if size < 2 * count:  # taking it comes nearer than leaving it
            chosen[group], count = True, count - size
    if chosen.all() or not chosen.any():
        chosen[order[sizes[order].argmin()]] ^= True
    return chosen


def _as_times(values: Array) -> Array:
    """Text is read as dates, because its alphabetical order may not be that of time."""
    if not isinstance(values[0], str):
        return values
    try:
        return np.array([datetime.fromisoformat(text) for text in values.tolist()])
    except (TypeError, ValueError) as error:
        message = f"time must hold numbers, dates, or text such as 2024-01-31 14:00 ({error})."
        raise InputError(message) from None


def _ranks(values: Array, name: str) -> Array:
    return distinct(values, name)[1]
