"""Frames, arrays and lists as tables."""

import datetime
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from fleetnet.data.columns.table import Table
from fleetnet.errors import InputError


def as_table(data: Any) -> Table:
    """Takes a pandas or Polars frame, a matrix, a list of rows or records, or a dict of columns."""
    if isinstance(data, Table):
        return data
    columns, names = _columns(data)
    positions = [str(position) for position in range(len(columns))]
    names = positions if names is None else [str(name) for name in names]
    series = [as_series(name, cells) for name, cells in zip(names, columns, strict=True)]
    if len({len(cells) for cells in series}) > 1:
        raise InputError("The table's columns must all have the same length.")
    # Both libraries make up names for a frame that was given none.
    made_up = names in (positions, [f"column_{position}" for position in positions])
    if made_up:
        series = [cells.alias(name) for name, cells in zip(positions, series, strict=True)]
    table = Table.of(series, named=not made_up)
    if 0 in table.shape:
        raise InputError(f"The table is empty: its shape is {table.shape}.")
    return table


def _columns(data: Any) -> tuple[Sequence[Any], Sequence[Any] | None]:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        frame = data.lazy().collect()
        return frame.get_columns(), frame.columns
    if hasattr(data, "iloc") and data.ndim == 2:
        return [cells for _, cells in data.items()], list(data.columns)
    if isinstance(data, Mapping):
        return list(data.values()), list(data)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = list(dict.fromkeys(name for row in data for name in row))
        return [[row.get(name) for row in data] for name in names], names
    if hasattr(data, "toarray"):
        data = data.toarray()
    matrix = np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)
    if matrix.dtype.names:
        return [matrix[name] for name in matrix.dtype.names], matrix.dtype.names
    if matrix.ndim != 2:
        raise InputError(
            f"A table needs rows of equal length, but this has the shape {matrix.shape}. Reshape "
            "your data: use .reshape(-1, 1) for one column, or .reshape(1, -1) for one row."
        )
    return list(matrix.T), None


def as_series(name: str, cells: Any) -> pl.Series:
    """One column of any library. It needs no PyArrow, and may mix numbers and text."""
    if isinstance(cells, pl.Series):
        return (
            _from_objects(name, cells.to_list()) if cells.dtype == pl.Object else cells.alias(name)
        )
    if hasattr(cells, "iloc"):
        if cells.dtype.name == "category":
            levels = as_series(name, cells.cat.categories.to_series()).cast(pl.String)
            codes = pl.Series(cells.cat.codes.to_numpy()).replace(-1, None)
            return levels.gather(codes).cast(pl.Categorical)
        if getattr(cells.dtype, "tz", None):
            cells = cells.dt.tz_convert(None)
        is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O"
        cells = cells.to_numpy() if is_plain else np.where(cells.isna(), None, cells.astype(object))
    if isinstance(cells, str) or not np.iterable(cells):
        raise InputError(f"Column {name!r} must be a list of cells. For one row, pass [row].")
    if not isinstance(cells, np.ndarray):
        return _from_objects(name, list(cells))
    match cells.dtype.kind:
        case "c":
            raise InputError(f"Complex data not supported: column {name!r} holds {cells.dtype}.")
        case "M" | "m":
            return pl.Series(name, cells.astype(f"{cells.dtype.kind}8[us]"))
        case "f" if cells.dtype != np.float32:
            return pl.Series(name, cells.astype(np.float64, copy=False))
        case "b" | "i" | "u" | "f":
            return pl.Series(name, cells.astype(cells.dtype.newbyteorder("="), copy=False))
    return _from_objects(name, cells.tolist())


def _from_objects(name: str, cells: list[Any]) -> pl.Series:
    types = set(map(type, cells)) - {type(None)}
    if types <= {str}:
        return pl.Series(name, cells, pl.String)
    if types <= {bool, np.bool_}:
        return pl.Series(name, [None if cell is None else bool(cell) for cell in cells])
    if types == {int}:
        return pl.Series(name, cells, strict=False)
    if all(issubclass(kind, numbers.Real) for kind in types):
        return pl.Series(name, np.array(cells, np.float64))
    if types == {datetime.timedelta}:
        return pl.Series(name, cells)
    return pl.Series(name, [spell(cell) for cell in cells], pl.String)


def spell(cell: Any) -> str | None:
    """A Python value as a text file would hold it."""
    if cell is None or (isinstance(cell, float) and cell != cell):
        return None
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
