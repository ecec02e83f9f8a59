"""Columns as CSV, in which no text can run as a spreadsheet's formula.

Arrow spells the numbers and joins the cells. Its own writer would put quotes around all text.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetnet.data.columns.arrow import content_of, from_numpy, from_strings, to_numpy
from fleetnet.data.columns.cells import Cells, Coded, spell
from fleetnet.engine import Array
from fleetnet.threads import map_on_threads

_ROWS_AT_ONCE = 50_000
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"\s*[+-][\d.,' ]*([eE][+-]?\d+)?%?\s*")
_MAY_NEED_ESCAPING = r'^[^\pL\pN]|[",\r\n]'


def csv_bytes(columns: Mapping[str, Any]) -> bytes:
    """A column is an array, a list or `Cells`."""
    comma, newline, nothing, quotes = from_strings([",", "\n", "", '""'])

    def lines(start: int) -> Any:
        rows = slice(start, start + _ROWS_AT_ONCE)
        *cells, last = (_as_text(values, rows) for values in columns.values())
        if not cells:  # an empty line would not count as a row
            last = pc.if_else(pc.equal(last, nothing), quotes, last)
        last = pc.binary_join_element_wise(last, newline, nothing)
        return content_of(pc.binary_join_element_wise(*cells, last, comma))[1]

    starts = range(0, max(map(len, columns.values())), _ROWS_AT_ONCE)
    header = ",".join(map(_escaped, columns)) + "\n"
    return b"".join([header.encode(), *map_on_threads(lines, starts)])


def _as_text(values: Any, rows: slice) -> Any:
    if isinstance(values, Cells):
        return _as_written(Cells(values.name, values.values[rows], values.zone))
    values = values[rows]
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        return from_numpy(values).cast(pa.large_string())
    if not isinstance(values, np.ndarray):
        return from_strings(list(map(_escaped, values)))
    coded = _distinct_texts(values) if values.dtype.kind == "U" else Coded.of(values)
    return from_strings(list(map(_escaped, coded.levels))).take(from_numpy(coded.codes))


def _distinct_texts(texts: Array) -> Coded:
    """Arrow compares their bytes, and so needs no Python object for each."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(texts).view(np.uint8))]
    raw = pa.Array.from_buffers(pa.binary(texts.itemsize), len(texts), buffers).dictionary_encode()
    levels = np.frombuffer(raw.dictionary.buffers()[1], texts.dtype, len(raw.dictionary))
    return Coded(levels.tolist(), to_numpy(raw.indices))


def _as_written(cells: Cells) -> Any:
    """A column that is copied from the data."""
    if cells.kind == "T" and not cells.matches(_MAY_NEED_ESCAPING).any():
        return cells.values
    coded = cells.coded()
    levels = [cell and f"{cell}Z" for cell in coded.levels] if cells.zone else coded.levels
    texts = [_escaped(cell) if isinstance(cell, str) else spell(cell) for cell in levels]
    return from_strings(texts).take(from_numpy(coded.codes))


def _escaped(cell: Any) -> str:
    """A leading apostrophe is how spreadsheets mark text. A label such as -1 needs none."""
    text = "" if cell is None else str(cell)
    if isinstance(cell, str) and _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
        text = f"'{text}"
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return '"' + text.replace('"', '""') + '"' if re.search('[",\n]', text) else text
