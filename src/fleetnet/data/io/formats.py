"""The formats that libraries read whole: Excel, Parquet and LIBSVM."""

import io
import json
import re
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fleetnet.data.columns.cells import Cells, spell
from fleetnet.data.columns.frames import as_cells, as_table
from fleetnet.data.columns.table import Table, listing, plain_name
from fleetnet.data.io import layout
from fleetnet.data.io.compression import require_modest_expansion
from fleetnet.errors import InputError
from fleetnet.notices import notify

_MOST_SPARSE_CELLS = 250_000_000
_MOST_SPARSE_COLUMNS = 20_000


def read_workbook(content: bytes, sheet: str | None, hints: layout.Hints) -> Table:
    import python_calamine as calamine

    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                require_modest_expansion(len(content), sum(x.file_size for x in archive.filelist))
                if damaged := archive.testzip():  # its sizes may be false
                    raise zipfile.BadZipFile(f"{damaged} is damaged")
        book = calamine.load_workbook(io.BytesIO(content))
        tells_merges = b"opendocument" not in content[:100]
        sheets = {
            about.name: book.get_sheet_by_name(about.name, load_merged_cells=tells_merges)
            for about in book.sheets_metadata
            if about.typ == calamine.SheetTypeEnum.WorkSheet
            and (sheet is not None or about.visible == calamine.SheetVisibleEnum.Visible)
        }
    except (calamine.CalamineError, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(
            f"It is not a workbook that can be opened ({error}). "
            "Unpack it if it is an archive, or save it again without a password."
        ) from None
    sizes = {name: (cells.height, cells.width) for name, cells in sheets.items() if cells.height}
    chosen = _choose_sheet(sizes, sheet)
    if len(sizes) > 1:
        notify("guessed", f"Read the sheet {chosen!r}.")
    grid = np.array(sheets[chosen].to_python(), object)
    # A merged region's value is stored in its first cell alone.
    corners = np.array(sheets[chosen].merged_cell_ranges or (), int).reshape(-1, 2, 2)
    corners -= sheets[chosen].start
    regions = [(a, grid[a : c + 1, b : d + 1]) for (a, b), (c, d) in corners if min(a, b) >= 0]
    for _, region in regions:
        region[:, :1] = region[:1, :1]
    top = [list(map(spell, row)) for row in grid[: layout.ROWS_TO_INSPECT]]
    if not any(map(any, top)):
        raise InputError("It is empty.")
    start = layout.find_start(top, hints)
    for row, region in regions:
        if row >= start.body and region.shape[1] < grid.shape[1]:  # not a title or a remark
            region[:] = region[:, :1]
    grid[grid == ""] = None
    body = grid[start.body :]
    return layout.as_named(top, start, [as_cells("", cells) for cells in body.T], len(body))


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


def read_parquet(content: bytes) -> Table:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.py_buffer(content))
        require_modest_expansion(len(content), file.metadata.num_rows * file.metadata.num_columns)
        frame = file.read()
        about = json.loads((frame.schema.metadata or {}).get(b"pandas", "{}"))
    except (pa.ArrowException, OSError, json.JSONDecodeError) as error:
        raise InputError(f"It is damaged or cut short ({error}). Fetch or save it again.") from None
    declared = {column.get("field_name"): column for column in about.get("columns", ())}
    columns = {}
    for name, column in zip(frame.column_names, frame.columns, strict=True):
        kind = declared.get(name, {})
        if period := re.match(r"period\[\d*(\w+)-?(\w*)", str(kind.get("numpy_type"))):
            column = _periods(column.combine_chunks(), *period.groups())
        cells = as_cells(name, column)
        columns[name] = (
            replace(cells, is_nominal=True) if kind.get("pandas_type") == "categorical" else cells
        )
    # pandas stores a frame's index after its columns, where it would pass for the target.
    index = [name for name in about.get("index_columns", ()) if name in frame.column_names]
    named = [name for name in index if not name.startswith("__index_level_")]
    return as_table(
        {name: columns[name] for name in named + [x for x in columns if x not in index]}
    )


def _periods(column: Any, unit: str, last_day: str) -> list[str | None]:
    """pandas stores counts of the unit since 1970. They are spelt here as a frame spells them."""

    def period(count: int) -> str:
        if unit == "Q":
            return f"{1970 + count // 4}Q{count % 4 + 1}"
        if unit == "W":
            end = np.datetime64(7 * count - 4 + "SUNMONTUEWEDTHUFRISAT".index(last_day) // 3, "D")
            return f"{end - 6}/{end}"
        if unit == "B":
            return str(np.busday_offset(np.datetime64(0, "D"), count))
        moment = np.datetime64(
            count, {"min": "m", "T": "m", "A": "Y", "H": "h", "S": "s"}.get(unit, unit)
        )  # type: ignore[call-overload]
        return f"{moment}{':00' * (unit in 'hH')}".replace("T", " ")

    counts = getattr(column, "storage", column).to_pylist()
    return [None if count is None else period(count) for count in counts]


def read_libsvm(text: str) -> Table:
    """The column "label", then one for each index, named after it. Queries are groups."""
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, _, queries = load_svmlight_file(
            io.BytesIO(text.encode()), zero_based=True, query_id=True
        )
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
    if len(queries) not in (0, height):
        raise InputError("Only some of its lines have a qid. Give one to each, or to none.")
    # The library gives labels as floats, but +1 is to come back as +1.
    labels = as_cells("label", re.findall(r"(?m)^[^\S\n]*([^\s#]+)", text))
    values = matrix.toarray(order="F")
    first = 0 if (matrix.indices == 0).any() else 1
    features = (Cells(str(index), values[:, index]) for index in range(first, width))
    groups = queries if len(set(queries)) > 1 else None
    return Table.of([labels, *features], target="label", sparse=True, groups=groups)
