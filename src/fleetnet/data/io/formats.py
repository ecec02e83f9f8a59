"""The formats that libraries read whole: Excel, Parquet, ARFF and LIBSVM."""

import io
import json
import re
from dataclasses import replace
from typing import Any, BinaryIO, TextIO

import numpy as np
import polars as pl

from fleetnet.data.columns.frames import as_series, as_table, spell
from fleetnet.data.columns.table import Table, listing, plain_name
from fleetnet.data.io import layout
from fleetnet.data.io.grid import assemble
from fleetnet.errors import InputError

_MOST_SPARSE_CELLS = 250_000_000
_MOST_SPARSE_COLUMNS = 20_000


def read_workbook(file: BinaryIO, sheet: str | None, hints: layout.Hints) -> Table:
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(file)
        sheets = {
            about.name: book.get_sheet_by_name(about.name, load_merged_cells=False)
            for about in book.sheets_metadata
            if about.typ == calamine.SheetTypeEnum.WorkSheet
            and (sheet is not None or about.visible == calamine.SheetVisibleEnum.Visible)
        }
    except calamine.CalamineError as error:
        raise InputError(
            f"It is not a workbook that can be opened ({error}). "
            "Unpack it if it is an archive, or save it again without a password."
        ) from None
    sizes = {name: (cells.height, cells.width) for name, cells in sheets.items() if cells.height}
    chosen = _choose_sheet(sizes, sheet)
    rows = sheets[chosen].to_python()
    top = [[(spell(cell) or "").strip() for cell in row] for row in rows[: layout.ROWS_TO_INSPECT]]
    if not any(map(any, top)):
        raise InputError("It is empty.")
    start = layout.find_start(top, hints)
    columns = enumerate(zip(*rows[start.row + start.has_header :], strict=True))
    frame = pl.DataFrame([_sheet_column(str(place), cells) for place, cells in columns])
    table = assemble(top, start, [frame])
    notes = [f"Read the sheet {chosen!r}."] if len(sizes) > 1 else []
    return replace(table, notes=(*notes, *table.notes))


def _choose_sheet(sizes: dict[str, tuple[int, int]], wanted: str | None) -> str:
    """The first sheet that holds a table, unless a later one holds a larger table."""
    if not sizes:
        raise InputError("It is empty.")
    if wanted is not None:
        for name in sizes:
            if plain_name(name) == plain_name(wanted):
                return name
        raise InputError(f"It has no sheet {wanted!r} with cells, only {listing(list(sizes))}.")
    tables = [name for name, size in sizes.items() if min(size) > 1] or list(sizes)
    if max(tables, key=lambda name: np.prod(sizes[name])) != tables[0]:
        raise InputError(
            f"It has tables on the sheets {listing(tables)}. Choose one with `sheet=`."
        )
    return tables[0]


def _sheet_column(name: str, cells: tuple[Any, ...]) -> pl.Series:
    column = as_series(name, [None if cell == "" else cell for cell in cells])
    if not column.dtype.is_float():
        return column
    # A sheet stores every number as a float.
    column = column.fill_nan(None)
    integers = column.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.Float64).equals(column) else column


def read_parquet(file: BinaryIO) -> Table:
    try:
        frame = pl.read_parquet(file)
        file.seek(0)
        about = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"It is damaged or cut short ({error}). Fetch or save it again.") from None
    # pandas stores a frame's index after its columns, where it would pass for the target.
    index = [name for name in about.get("index_columns", ()) if name in frame.columns]
    named = [name for name in index if not name.startswith("__index_level_")]
    return as_table(frame[named + [name for name in frame.columns if name not in index]])


def read_arff(file: TextIO) -> Table:
    import arff

    # The library knows no dates, and would cut the fraction off an "integer" that has one.
    declaration = r"""(?im)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)"""
    text = re.sub(declaration + r"date\b.*", r"\1string", file.read())
    text = re.sub(declaration + r"(?:integer|real|numeric)\b.*", r"\1numeric", text)
    try:
        content = arff.loads(text)
    except (arff.ArffException, ValueError) as error:
        raise InputError(f"It is not valid ARFF. {error}") from None
    if not content["data"]:
        raise InputError("It has no rows after @data.")
    columns = zip(content["attributes"], zip(*content["data"], strict=True), strict=True)
    return Table.of(
        as_series(name, cells).cast(pl.Categorical)
        if isinstance(kind, list)
        else as_series(name, cells)
        for (name, kind), cells in columns
    )


def read_libsvm(file: TextIO) -> Table:
    """The column "label", then one for each index, named after it."""
    from sklearn.datasets import load_svmlight_file

    text = file.read()
    try:
        matrix, _ = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"It is not valid LIBSVM ({error}). Each line must be one label, then index:value "
            "pairs in rising order."
        ) from None
    height, width = matrix.shape
    if width > _MOST_SPARSE_COLUMNS or height * width > _MOST_SPARSE_CELLS:
        raise InputError(
            f"Its {height:,} rows of {width:,} columns are too many for a table. In Python, pass "
            "the sparse matrix from sklearn.datasets.load_svmlight_file to fleetnet.train."
        )
    # The library gives labels as floats, but +1 is to come back as +1.
    labels = pl.Series("label", re.findall(r"(?m)^[^\S\n]*([^\s#]+)", text))
    values = matrix.toarray(order="F")
    first = 0 if (matrix.indices == 0).any() else 1
    features = (pl.Series(str(index), values[:, index]) for index in range(first, width))
    return Table.of([labels, *features], target="label", sparse=True)
