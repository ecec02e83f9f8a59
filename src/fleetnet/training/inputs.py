"""A model's inputs: checking them, and standardising them. The caller's array is not copied."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fleetnet.engine import Array, Plan, Shape, Stream
from fleetnet.errors import InputError

_CHUNK_ELEMENTS = 1 << 18
_LEVEL_SAMPLE = 1 << 16
_REALS = np.dtype(np.float32), np.dtype(np.float64)

Names: TypeAlias = tuple[str, ...]


class Scaling(NamedTuple):
    """`(x - centre) / spread`, for each column."""

    centre: Array
    spread: Array

    @classmethod
    def fit(cls, matrix: Array, rows: Array, weights: Array | None = None) -> "Scaling":
        """The weighted mean and standard deviation of some rows, in float64."""
        shares = np.ones(len(rows)) if weights is None else weights[rows].astype(np.float64)
        shares /= shares.sum()
        # Measured from one of the rows, a constant column's spread is exactly zero.
        origin = matrix[rows[0]].astype(np.float64)
        parts = list(chunks(len(rows), matrix.shape[1]))
        mean = sum(np.einsum("i,ij->j", shares[at], matrix[rows[at]] - origin) for at in parts)
        centre = origin + mean
        squares = (
            np.einsum("i,ij->j", shares[at], (matrix[rows[at]] - centre) ** 2) for at in parts
        )
        with np.errstate(over="ignore", invalid="ignore"):
            spread = np.sqrt(sum(squares))
        if not np.isfinite(spread).all():
            raise InputError("Values beyond 1e150 cannot be standardised: use larger units.")
        return cls(centre, np.where(spread > 4 * np.spacing(np.abs(centre)), spread, 1.0))


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices that cover the rows in pieces small enough to copy."""
    size = max(1, _CHUNK_ELEMENTS // width)
    return (slice(start, start + size) for start in range(0, rows, size))


def level_of(X: Array, rows: Array | None = None) -> float:
    """The root mean square of the values, from a sample of some rows, or of all."""
    rows = np.arange(len(X)) if rows is None else rows
    sample = X[rows[:: -(-len(rows) * X[0].size // _LEVEL_SAMPLE)]]
    return float(np.sqrt(np.mean(np.square(sample.astype(float).clip(-1e100, 1e100)))))


@dataclass(frozen=True, eq=False)
class Inputs:
    """The shape of one row, and how its values are scaled."""

    shape: Shape
    scaling: Scaling | None = None
    names: Names | None = None
    """Those of the training frame's columns."""
    level: float | None = None
    """That of the training rows, by which images in other units are told."""

    def matrix(self, X: Any, name: str = "X") -> Any:
        """X as a matrix with a row for each example. Its values are not checked."""
        # The usual case goes first, because these checks take as long as predicting a row does.
        is_plain = type(X) is np.ndarray and X.dtype in _REALS and X.flags.aligned
        if is_plain and X.ndim == 2 and X.shape[1:] == self.shape and len(X):
            return X
        require_names(X, self.names, name)
        X = as_numbers(X, name)
        shape = X.shape[1:]
        # Flat rows may stand for images, and an axis of length 1 changes nothing.
        same = _squeezed(shape) == _squeezed(self.shape)
        if not same and not (
            prod(shape) == prod(self.shape) and 1 in (len(shape), len(self.shape))
        ):
            raise InputError(
                f"Each row of {name} has the shape {shape}, but the model takes {self.shape}."
            )
        if is_sparse(X) and self.scaling is not None:
            raise InputError(f"A model that standardises needs a dense {name}: use .toarray().")
        return X if X.ndim == 2 else X.reshape(len(X), -1)

    def gather(self, plan: Plan, matrix: Any, rows: Stream) -> Any:
        """Plans the fetching and scaling of a batch."""
        if self.scaling is None:
            batch = plan.gather(matrix, rows)
        else:
            batch = plan.gather(matrix, rows, self.scaling.centre, 1 / self.scaling.spread)
        return plan.reshape(batch, (*rows.shape, *self.shape))


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def column_names(X: Any) -> Names | None:
    """A frame's own names: not the numbers that pandas and Polars make up for one without."""
    columns = getattr(X, "columns", None)
    names = () if columns is None else tuple(map(str, columns))
    made_up = all(name.removeprefix("column_") == str(at) for at, name in enumerate(names))
    return None if made_up else names


def require_names(X: Any, names: Names | None, name: str = "X") -> None:
    """Columns are read by position, so a frame in another order would give wrong answers."""
    if names is None or (given := column_names(X)) is None:
        return
    for at, (ours, theirs) in enumerate(zip(names, given, strict=False)):
        if ours != theirs:
            raise InputError(
                f"Column {at} of {name} is {theirs!r}, but in training it was {ours!r}. "
                "Give the same columns in the same order."
            )


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def as_numbers(X: Any, name: str = "X") -> Any:
    """X as an array or a CSR matrix of a type that the engine reads, with at least one row."""
    is_frame = name == "X" and hasattr(X, "columns")
    try:
        if isinstance(X, np.ndarray) and hasattr(X, "mask") and X.mask.any():
            raise TypeError("some of it is masked")
        if is_sparse(X):
            X = X.tocsr()
            X.check_format(full_check=True)
        else:
            X = np.asarray(X)
        if X.dtype.kind in "cmMV":
            raise TypeError(f"it holds {X.dtype}")
        if X.dtype.kind not in "biu" and X.dtype not in _REALS:
            X = X.astype(np.float32 if X.dtype == np.float16 else np.float64)
    except (TypeError, ValueError) as error:
        hint = " For a table, give the recipe encoding=Encoding()." if is_frame else ""
        message = f"{name} must be a regular array of real numbers: {error}.{hint}"
        raise InputError(message) from None
    if X.ndim < 2:
        raise InputError(
            f"{name} must have a row for each example, but its shape is {X.shape}. "
            f"Use {name}.reshape(-1, 1) for one feature, or {name}.reshape(1, -1) for one example."
        )
    if 0 in X.shape:
        raise InputError(f"{name} is empty: its shape is {X.shape}.")
    if is_sparse(X) or (X.dtype.isnative and X.flags.aligned):
        return X
    return X.astype(X.dtype.newbyteorder("="))


def require_finite(matrix: Any, name: str = "X") -> None:
    values = matrix.data if is_sparse(matrix) else matrix
    if values.dtype.kind != "f" or values.size == 0:
        return
    for part in chunks(len(values), values.size // len(values)):
        finite = np.isfinite(values[part])
        if not finite.all():
            row, *column = np.argwhere(~finite)[0]
            place = f" at row {part.start + row}" + "".join(f", column {j}" for j in column)
            raise InputError(
                f"{name} holds {values[part][row, *column]}{'' if is_sparse(matrix) else place}. "
                "Fill in or drop the values that are missing or infinite."
            )
