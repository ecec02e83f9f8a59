"""Frames, arrays and lists as tables. Each column keeps the type that its library gave it."""

import datetime
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetnet.data.columns.arrow import filled, from_numpy, from_strings, to_numpy
from fleetnet.data.columns.cells import SAMPLE_SIZE, Cells
from fleetnet.data.columns.table import Table
from fleetnet.errors import InputError

_CELL_TYPES = (str, int, float, Decimal, datetime.date, datetime.time, datetime.timedelta)


def as_table(data: Any) -> Table:
    """Takes a pandas, Polars or Arrow frame, a matrix, a list of rows or records, or a dict."""
    if isinstance(data, Table):
        return data
    columns, names = _columns(data)
    positions = [str(position) for position in range(len(columns))]
    names = positions if names is None else [str(name) for name in names]
    # pandas and Polars make up names for a frame that was given none.
    made_up = names in (positions, [f"column_{position}" for position in positions])
    named = zip(positions if made_up else names, columns, strict=True)
    cells = [part for name, column in named for part in _spread(name, column)]
    if len(set(map(len, cells))) > 1:
        raise InputError("The table's columns must all have the same length.")
    table = Table.of(cells, named=not made_up)
    if 0 in table.shape:
        raise InputError(f"The table is empty: its shape is {table.shape}.")
    return table


def as_record(data: Any) -> Mapping[Any, Any] | None:
    """The cells of a table of one row, by their names, if they can be had cheaply."""
    if isinstance(data, list | tuple):
        return data[0] if len(data) == 1 and isinstance(data[0], Mapping) else None
    if isinstance(data, Mapping):
        return data if _is_record(data) else None
    if hasattr(data, "iloc") and data.ndim == 2 and len(data) == 1 and data.columns.is_unique:
        return dict(zip(data.columns.tolist(), data.to_numpy(object)[0].tolist(), strict=True))
    return (
        data.row(0, named=True)
        if hasattr(data, "row") and getattr(data, "height", 0) == 1
        else None
    )


def _is_record(data: Mapping[Any, Any]) -> bool:
    """Whether it holds a cell for each name, and not a column."""
    kinds = set(map(type, data.values()))
    columns = (x for x in kinds if hasattr(x, "__iter__") or x is Cells)
    return bool(kinds) and all(issubclass(kind, str | bytes) for kind in columns)


def _columns(data: Any) -> tuple[Sequence[Any], Sequence[Any] | None]:
    if hasattr(data, "collect_schema"):
        # Polars' threads hang after a fork, and single columns are handed over without them.
        frame = data.collect() if hasattr(data, "collect") else data
        return frame.get_columns(), frame.columns
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.columns, data.column_names
    if hasattr(data, "iloc") and data.ndim == 2:
        return [cells for _, cells in data.items()], list(data.columns)
    if isinstance(data, Mapping):
        return [[x] for x in data.values()] if _is_record(data) else list(data.values()), list(data)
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


def _spread(name: str, column: Any) -> Iterator[Cells]:
    """The column or, if it holds lists of numbers of one length, a column for each place."""
    cells = as_cells(name, column)
    if cells.kind != "T" and cells.values.ndim == 2:
        yield from (Cells(f"{name}[{at}]", values) for at, values in enumerate(cells.values.T))
    else:
        yield cells


def as_cells(name: str, column: Any) -> Cells:
    """One column of any library. It may mix numbers and text."""
    if isinstance(column, Cells):
        return column
    if hasattr(column, "to_arrow"):
        is_arrow = str(column.dtype) not in ("Object", "Int128", "UInt128")
        column = column.to_arrow() if is_arrow else column.to_list()
    elif hasattr(column, "iloc"):
        if column.dtype.name == "category":
            levels, codes = column.cat.categories.to_series(), column.cat.codes.to_numpy()
            return _nominal(name, levels, codes, column.cat.ordered)
        if zone := getattr(column.dtype, "tz", None):
            cells = as_cells(name, column.dt.tz_convert(None))
            return replace(cells, zone=pa.timestamp("us", zone).tz)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            column = column.to_numpy()
        elif re.match(r"(?i)str|u?int\d|float|bool|.*pyarrow", column.dtype.name):
            column = pa.array(column)
        else:
            column = np.where(column.isna(), None, column.astype(object))
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return _from_arrow(name, column)
    if isinstance(column, str) or not hasattr(column, "__iter__"):
        raise InputError(f"Column {name!r} must be a list of cells. For one row, pass [row].")
    if not isinstance(column, np.ndarray):
        return _from_objects(name, list(column))
    match column.dtype.kind:
        case "c":
            raise InputError(f"Complex data not supported: column {name!r} holds {column.dtype}.")
        case "M" | "m":
            return Cells(name, column.astype(f"{column.dtype.kind}8[us]"))
        case "f" if column.dtype != np.float32:
            return Cells(name, np.asarray(column, np.float64))
        case "b" | "i" | "u" | "f":
            return Cells(name, np.asarray(column))
    return _from_objects(name, column.tolist())


def _nominal(name: str, levels: Any, codes: Any, is_ordered: bool) -> Cells:
    """A code of -1 is a gap."""
    cells = as_cells(name, levels).to_list()
    order = tuple(cells) if is_ordered else ()
    if len(codes) > SAMPLE_SIZE and all(isinstance(cell, str) for cell in cells):
        places = np.where(codes < 0, len(cells), codes.astype(np.int64))
        values = from_strings([*cells, ""]).take(from_numpy(places))
    else:
        values = _objects([*cells, None])[codes]
    return Cells(name, values, is_nominal=True, order=order)


def _from_arrow(name: str, column: Any) -> Cells:
    kind, types = column.type, pa.types
    if types.is_string(kind) or types.is_string_view(kind):
        column = column.cast(pa.large_string())
    elif types.is_time(kind):
        column = column.cast(pa.time32("s"), safe=False)
    elif types.is_date(kind):
        column = column.cast(pa.timestamp("s"))
    elif types.is_integer(kind) and column.null_count:
        with suppress(pa.ArrowInvalid):  # a float would round a long code
            column = column.cast(pa.float64())
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    kind = column.type
    if types.is_large_string(kind):
        return Cells(name, pc.coalesce(column, from_strings([""])[0]))
    if types.is_dictionary(kind):
        codes = filled(column.indices.cast("int64"), -1)
        return _nominal(name, column.dictionary, codes, kind.ordered)
    if types.is_timestamp(kind) or types.is_duration(kind):
        counts = filled(column.view(pa.int64()), np.iinfo(np.int64).min)  # which stands for NaT
        times = counts.view(f"{'M' if types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
        return replace(as_cells(name, times), zone=getattr(kind, "tz", None) or "")
    if types.is_floating(kind):
        return as_cells(name, filled(column, np.nan))
    if (types.is_integer(kind) or types.is_boolean(kind)) and not column.null_count:
        return as_cells(name, to_numpy(column))
    return _from_objects(
        name, np.asarray(column).tolist() if hasattr(kind, "value_type") else column.to_pylist()
    )


def _from_objects(name: str, cells: list[Any]) -> Cells:
    types = set(map(type, cells)) - {type(None)}
    if types == {str} and len(cells) > SAMPLE_SIZE:
        return _from_arrow(name, pa.array(cells, pa.large_string()))
    if types and types <= {int, float}:
        values = np.array(cells, np.float64 if float in types or None in cells else None)
        # A float would round a long code.
        if values.dtype.kind in "iu" or float in types or not (abs(values) >= 2**53).any():
            return Cells(name, values)
    if types and types <= {list, tuple, np.ndarray}:
        lists = [np.asarray(cell, object) for cell in cells if cell is not None]
        shape, are_numbers = (
            lists[0].shape,
            all(isinstance(x, numbers.Real | None) for x in lists[0].flat),
        )
        if are_numbers and len(shape) == 1 and shape[0] and all(x.shape == shape for x in lists):
            with suppress(TypeError, ValueError):
                return Cells(
                    name, np.array([[None] * shape[0] if x is None else x for x in cells], float)
                )
    return Cells(
        name, _objects(cells if types <= {str} and "" not in cells else map(plain_cell, cells))
    )


def _objects(cells: Iterable[Any]) -> Any:
    return np.fromiter(cells, object)


def plain_cell(cell: Any) -> Any:
    """One of Python's own values, or None for a gap."""
    if isinstance(cell, np.generic):
        cell = (cell.astype(f"{cell.dtype.kind}8[us]") if cell.dtype.kind in "Mm" else cell).item()
    if isinstance(cell, _CELL_TYPES):
        return cell if cell == cell and cell != "" else None
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell if cell is None else float(cell) if isinstance(cell, numbers.Real) else str(cell)
