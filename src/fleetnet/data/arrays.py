"""Checks and converts the arrays that callers give. An array that will do is not copied."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from fleetnet.data.gaps import has_gaps
from fleetnet.engine import Array
from fleetnet.errors import InputError

_CHUNK_ELEMENTS = 1 << 18


_SAMPLED_ELEMENTS = 1 << 16


REALS = np.dtype(np.float32), np.dtype(np.float64)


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
        if X.dtype.kind not in "biu" and X.dtype not in REALS:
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


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices that cover the rows in pieces small enough to copy."""
    size = max(1, _CHUNK_ELEMENTS // width)
    return (slice(start, start + size) for start in range(0, rows, size))


def root_mean_square(X: Array, rows: Array | None = None) -> float:
    """The root mean square of the values, from a sample of some rows, or of all."""
    step = -(-len(X if rows is None else rows) * X[0].size // _SAMPLED_ELEMENTS)
    sample = (X[::step] if rows is None else X[rows[::step]]).astype(float).ravel()
    # Each prediction for images asks for this, so it must be quick for one of them.
    return min(float(np.einsum("i,i", sample, sample) / len(sample)) ** 0.5, 1e100)


def column_names(X: Any) -> tuple[str, ...] | None:
    """A frame's own names: not the numbers that pandas and Polars make up for one without."""
    columns = getattr(X, "columns", None)
    names = () if columns is None else tuple(map(str, columns))
    made_up = all(name.removeprefix("column_") == str(at) for at, name in enumerate(names))
    return None if made_up else names


def as_array(values: Any, name: str) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} must all have the same length.") from None
    if isinstance(values, list | tuple) and array.dtype.kind in "SU":
        # Beside text, NumPy writes numbers as text too, and so would make a label of a NaN.
        cells = np.asarray(values, object)
        return array if all(isinstance(cell, str | bytes) for cell in cells.flat) else cells
    return array


def as_targets(y: Any, name: str = "y") -> Array:
    array = as_array(y.toarray() if hasattr(y, "toarray") else y, name)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"{name} must hold a target for each row, but has the shape {array.shape}."
        )
    # Data frames hand over numbers as objects, such as the decimals of a database.
    kinds = Real | Decimal | None if array.size > len(array) else Real | Decimal
    if array.dtype == object and all(isinstance(x, kinds) for x in array.flat):
        typed = np.array(array.tolist())
        array = typed.astype(np.float64) if typed.dtype == object else typed
    require_targets(array, name)
    return array


def require_targets(y: Array, name: str = "y") -> None:
    """Targets must be finite. Where there are several, a row may lack some."""
    require_finite(np.where(np.isnan(y), 0, y) if has_gaps(y) else y, name)


def as_labels(y: Any, name: str = "y") -> Array:
    """Targets as a vector or, if they have several columns, a matrix."""
    array = as_targets(y, name)
    return array[:, 0] if array.shape[1:] == (1,) else array


def distinct(labels: Array, name: str = "y") -> tuple[Array, Array]:
    """The labels that occur, in order, and the position of each row's label among them."""
    try:
        if labels.dtype == object and labels.ndim == 1:  # NumPy would sort every row's object
            present = np.fromiter(sorted(set(labels)), object)
            places = {label: place for place, label in enumerate(present)}
            numbers = np.fromiter(map(places.get, labels), np.intp)
        else:
            present, numbers = np.unique(labels, return_inverse=True)
        complete = all(label is not None and label == label for label in present)
    except TypeError:
        complete = False
    if not complete:
        raise InputError(f"{name} has missing labels, or labels of mixed types: drop or mend them.")
    return present, numbers


def take_rows(X: Any, rows: Array) -> Any:
    """A copy of some rows of an array, a list, a sparse matrix, a frame or a dict of columns."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if isinstance(X, Mapping):
        return {name: take_rows(column, rows) for name, column in X.items()}
    if isinstance(X, Sequence):
        return [X[row] for row in rows]
    return X.tocsr()[rows] if is_sparse(X) else X[rows]


def per_row(values: Any, count: int, name: str) -> Array | None:
    array = None if values is None else as_array(values, name)
    if array is not None and array.shape != (count,):
        raise InputError(f"{name} must hold one value for each of the {count} rows.")
    return array


def row_numbers(rows: Any, count: int) -> Array:
    """The rows that numbers, a mask or a slice pick."""
    everything = np.arange(count)
    try:
        return everything[rows if isinstance(rows, slice) else as_array(rows, "rows")].ravel()
    except IndexError as error:
        raise InputError(f"rows must pick from the {count} rows of X: {error}.") from None


def checked_weights(sample_weight: Any, rows: int, name: str = "sample_weight") -> Array | None:
    if sample_weight is None:
        return None
    weights: Array = as_numbers([[sample_weight]], name)[0, 0]  # of whatever shape
    if weights.shape != (rows,):
        raise InputError(
            f"{name} must hold one number for each of the {rows} rows, "
            f"but has the shape {weights.shape}."
        )
    require_finite(weights, name)
    if weights.min() < 0:
        raise InputError(f"{name} must not be negative.")
    return weights.astype(np.float64)


def rows_with_weight(rows: Array, weights: Array | None) -> Array:
    """Rows of weight zero are left out, so that they cannot affect anything."""
    rows = rows if weights is None else rows[weights[rows] > 0]
    if not len(rows):
        raise InputError("There is no row with a weight above zero to learn from or to score.")
    return rows


def require_same_length(matrix: Any, targets: Array, names: str = "X and y") -> None:
    if matrix.shape[0] != len(targets):
        raise InputError(
            f"{names} must have the same number of rows, not {matrix.shape[0]} and {len(targets)}."
        )


def by_columns(matrix: Array) -> Array:
    """In float64 and laid out by columns, because NumPy sums over short rows slowly."""
    return np.asfortranarray(matrix, np.float64)


def fingerprint(*arrays: Any) -> str:
    """A quick digest of some data, to notice when it has changed."""
    digests = []
    for array in arrays:
        if is_sparse(array):
            digests.append(fingerprint(array.data, array.indices, array.indptr))
        elif array is not None and array.size:
            width = max(len(str(cell)) for cell in array.flat) if array.dtype == object else 0
            dtype = np.dtype(f"U{width}") if width else array.dtype
            digest = zlib.crc32(f"{dtype} {array.shape}".encode())
            for part in chunks(len(array), array.size // len(array) * max(width, 1)):
                digest = zlib.crc32(np.ascontiguousarray(array[part], dtype).data, digest)
            digests.append(f"{digest:08x}")
    return "-".join(digests)


def require_count(value: Any, name: str, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
