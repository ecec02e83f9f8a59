"""Finds copies of a row. A model that is tested on one, having trained on another, is flattered."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np

from fleetnet.data.arrays import chunks, is_sparse
from fleetnet.data.dataset import Dataset
from fleetnet.data.gaps import filled, has_gaps
from fleetnet.engine import Array

_FEW_DISTINCT_ROWS = 32
_FULL_SHARE = 0.25
"""Rows that make up this share of all the rows that their columns could form repeat by chance."""
_MOST_DISAGREEING = 0.1
"""If more of the repeats have another target, they are new measurements at the same point."""
_COLUMNS_SUMMED = 64


def find_copies(data: Dataset, ignore: Sequence[str | int] = ()) -> Array | None:
    """A number for each row, which its copies share. None if rows repeat only as is natural."""
    if data.is_table:
        from fleetnet.data.columns.copies import number_distinct_rows  # slow to load

        table = data.X.drop(map(data.X.find, ignore))
        numbers = number_distinct_rows(table)
        columns = (number_distinct_rows(table.drop(set(table.names) - {x})) for x in table.names)
        levels: Iterator[int] = (len(np.unique(column)) for column in columns if column is not None)
    elif is_sparse(data.X) or (isinstance(data.X, np.ndarray) and data.X.dtype.kind in "biuf"):
        numbers, levels = number_rows(data.X), _levels(data.X)
    else:
        return None
    return None if numbers is None or _repeats_are_natural(numbers, data.y, levels) else numbers


def count_repeated(training: Dataset, held: Dataset) -> int:
    """How many of the held rows are copies of training rows. Each X is a matrix of numbers."""
    parts = [training] if held.is_part_of(training) else [training, held]
    numbers = number_rows(*(part.X for part in parts))
    if numbers is None:
        return 0
    if _repeats_are_natural(
        numbers, np.concatenate([part.y for part in parts]), _levels(training.X)
    ):
        return 0
    return int(np.isin(numbers[-len(held.y) :][held.rows], numbers[training.rows]).sum())


def number_rows(*arrays: Any) -> Array | None:
    """A number for each row of the arrays in turn, equal for equal rows; None if all differ."""
    # Rows whose sums differ cannot be equal, which spares nearly all of them a closer look.
    sums = np.concatenate([_weighted_sums(X) for X in arrays])
    _, numbers, counts = np.unique(sums, return_inverse=True, return_counts=True)
    suspects, starts = counts[numbers] > 1, np.cumsum([0, *(X.shape[0] for X in arrays)])
    numbers, first = np.arange(len(sums)), dict[int, int]()
    for X, start in zip(arrays, starts.tolist(), strict=False):
        for row in np.flatnonzero(suspects[start : start + X.shape[0]]).tolist():
            numbers[start + row] = first.setdefault(hash(_content(X, row)), start + row)
    return numbers if len(first) < suspects.sum() else None


def _weighted_sums(X: Any) -> Array:
    random = np.random.default_rng(0)
    if is_sparse(X):
        return X.sorted_indices() @ random.random(X.shape[1])
    places = random.permutation(X[0].size)[:_COLUMNS_SUMMED]
    index, weights = np.unravel_index(places, X.shape[1:]), random.random(len(places))
    with np.errstate(all="ignore"):
        parts = (X[part][:, *index] * weights for part in chunks(len(X), len(places)))
        # In C order, every row is added up in the same way.
        return np.concatenate([np.ascontiguousarray(part).sum(axis=1) for part in parts])


def _content(X: Any, row: int) -> bytes:
    if not is_sparse(X):
        return np.add(X[row], 0.0, dtype=np.float64).tobytes()  # the sum makes -0.0 equal to 0.0
    stored = slice(*X.indptr[row : row + 2])
    cells = np.column_stack([X.indices[stored], X.data[stored]]).astype(np.float64)
    return np.unique(cells[cells[:, 1] != 0], axis=0).tobytes()


def _levels(X: Any) -> Iterator[int]:
    """How many different values each column has."""
    for place in np.ndindex(X.shape[1:]):
        column = X[:, [*place]].toarray() if is_sparse(X) else X[:, *place]
        yield len(np.unique(column))


def _repeats_are_natural(numbers: Array, y: Array, levels: Iterable[int]) -> bool:
    _, first, numbers = np.unique(numbers, return_index=True, return_inverse=True)
    if len(first) <= _FEW_DISTINCT_ROWS:
        return True
    y = filled(y, np.inf) if has_gaps(y) else y
    disagreeing = (y != y[first[numbers]]).reshape(len(y), -1).any(axis=1).sum()
    if disagreeing > _MOST_DISAGREEING * (len(y) - len(first)):
        return True
    return all(_FULL_SHARE * possible <= len(first) for possible in accumulate(levels, mul))
