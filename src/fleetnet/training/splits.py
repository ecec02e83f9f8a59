"""Divides rows into parts: stratified by class, by whole groups, or in the order of time."""

import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from numbers import Integral, Real
from typing import Any, NamedTuple, Self, TypeAlias, get_args

import numpy as np

from fleetnet.data.dataset import Dataset, Part
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.training.inference import guess_task
from fleetnet.training.inputs import is_sparse
from fleetnet.training.recipe import TaskName
from fleetnet.training.tasks import as_array, as_labels, distinct

Split: TypeAlias = tuple[Array, Array]
"""The rows that train, and the rows held out."""

_MANY_GROUPS = 2000
"""Beyond this, chance balances the classes, and stratifying by groups takes seconds."""
_FILTERS = threading.Lock()
"""The warning filters belong to the whole process, so one thread at a time may change them."""


class Parts(NamedTuple):
    """Row numbers. A part that was not asked for is None."""

    train: Array
    valid: Array | None
    test: Array | None


def split(X: Any, y: Any, *, valid: float = 0.1, test: float = 0.2, **options: Any) -> Dataset:
    """Copies the rows into `.train`, `.valid` and `.test`. See `split_rows` for the options."""
    parts = split_rows(y, valid=valid, test=test, **options)
    shape = (len(X),) if isinstance(X, Sequence) else getattr(X, "shape", ())
    if shape[:1] != np.shape(y)[:1]:
        raise InputError("X must be an array, list or frame with the same number of rows as y.")
    train, *held = (None if r is None else Part(take_rows(X, r), take_rows(y, r)) for r in parts)
    assert train is not None
    return Dataset(train, valid=held[0], test=held[1])


def split_rows(
    y: Any,
    *,
    valid: float = 0.0,
    test: float = 0.2,
    groups: Any = None,
    time: Any = None,
    task: TaskName | None = None,
    seed: int = 0,
) -> Parts:
    """Sets aside those shares of the rows, keeping the proportions of any classes.

    Rows that share a value in `groups` stay together. With `time`, the latest rows test, and
    those before them validate. By default the targets decide whether the `task` has classes.
    """
    if task not in (None, *get_args(TaskName)):
        raise InputError(f"task must be one of {', '.join(get_args(TaskName))}, not {task!r}.")
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, not {seed!r}.")
    labels = as_labels(y)
    return Splitter.of(labels, task, groups, time, seed).parts(np.arange(len(labels)), valid, test)


def take_rows(X: Any, rows: Array) -> Any:
    """A copy of some rows of an array, a list, a sparse matrix or a frame."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if isinstance(X, Sequence):
        return [X[row] for row in rows]
    return X.tocsr()[rows] if is_sparse(X) else X[rows]


def per_row(values: Any, count: int, name: str) -> Array | None:
    array = None if values is None else as_array(values, name)
    if array is not None and array.shape != (count,):
        raise InputError(f"{name} must hold one value for each of the {count} rows.")
    return array


def row_numbers(rows: Any, count: int) -> Array:
    """The rows that numbers, a mask or a slice pick; for None, all of them."""
    everything = np.arange(count)
    if rows is None:
        return everything
    try:
        return everything[rows if isinstance(rows, slice) else as_array(rows, "rows")].ravel()
    except IndexError as error:
        raise InputError(f"rows must pick from the {count} rows of X: {error}.") from None


@dataclass(frozen=True, eq=False)
class Splitter:
    """Each array has an entry for every row of the data. Time outranks groups, and they classes."""

    classes: Array | None = None
    groups: Array | None = None
    time: Array | None = None
    seed: int = 0

    @classmethod
    def of(cls, labels: Array, task: TaskName | None, groups: Any, time: Any, seed: int) -> Self:
        classes = None
        if (task or guess_task(labels)) == "classification":
            classes = labels.argmax(axis=1) if labels.ndim == 2 else _ranks(labels, "y")
        count = len(labels)
        return cls(classes, per_row(groups, count, "groups"), per_row(time, count, "time"), seed)

    def of_rows(self, rows: Array) -> Self:
        """The splitter of data that has only those rows."""
        arrays = (None if x is None else x[rows] for x in (self.classes, self.groups, self.time))
        classes, groups, time = arrays
        return type(self)(classes, groups, time, self.seed)

    def parts(self, rows: Array, valid: float, test: float) -> Parts:
        """`valid` and `test` are shares of all these rows."""
        for name, share in ("valid", valid), ("test", test):
            if not isinstance(share, Real) or not 0 <= share < 1:
                raise InputError(f"{name} must be a share of the rows, such as 0.2, not {share!r}.")
        if valid + test >= 1:
            raise InputError("valid and test leave no rows to train on: make them smaller.")
        rest, test_rows = self.hold_out(rows, test) if test else (rows, None)
        kept, valid_rows = self.hold_out(rest, valid / (1 - test)) if valid else (rest, None)
        return Parts(kept, valid_rows, test_rows)

    def hold_out(self, rows: Array, fraction: float) -> Split:
        """Sets aside about that share of the rows: the latest, if they have a time."""
        from sklearn.model_selection import train_test_split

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
        _, held = train_test_split(
            movable, test_size=count, stratify=strata, random_state=self._state
        )
        return np.setdiff1d(rows, held), np.sort(held)

    def folds(self, rows: Array, count: int) -> list[Split]:
        """Holds out each of `count` parts in turn. In time order, only earlier rows train."""
        from sklearn import model_selection

        units = self.units(rows, least=count + (self.time is not None))
        if self.time is not None:
            moments = model_selection.TimeSeriesSplit(count).split(np.arange(units.max() + 1))
            return [(rows[units <= a[-1]], rows[np.isin(units, b)]) for a, b in moments]
        kind = "KFold" if self.groups is None else "GroupKFold"

        def divided(name: str, classes: Array | None) -> list[Split]:
            splitter = getattr(model_selection, name)(count, shuffle=True, random_state=self._state)
            with _FILTERS, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The least populated class")
                parts = list(splitter.split(rows, classes, None if self.groups is None else units))
            return [(rows[kept], rows[held]) for kept, held in parts]

        if self.classes is None or (self.groups is not None and units.max() >= _MANY_GROUPS):
            return divided(kind, None)
        _, classes, sizes = np.unique(self.classes[rows], return_inverse=True, return_counts=True)
        folds = divided(f"Stratified{kind}", classes) if sizes.max() >= count else []
        # Balancing the classes of a few groups can leave a fold empty.
        return folds if folds and all(len(held) for _, held in folds) else divided(kind, None)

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
