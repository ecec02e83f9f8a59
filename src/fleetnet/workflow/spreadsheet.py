"""Writes results as CSV, in which no text can run as a spreadsheet's formula."""

import csv
import io
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.files import write_atomically

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_ROWS_AT_ONCE = 50_000
_SIGNED_NUMBER = re.compile(r"\s*[+-][\d.,' ]*([eE][+-]?\d+)?%?\s*")


def prediction_columns(
    predicted: Array, probabilities: Array | None, classes: Array | None
) -> dict[str, Any]:
    """Several outputs without labels are numbered from 0."""
    if predicted.dtype == bool:  # spelt as in the names of the probabilities
        predicted = predicted.astype(str)
    if predicted.ndim == 1:
        columns = {"prediction": predicted}
    else:
        columns = {f"prediction_{place}": column for place, column in enumerate(predicted.T)}
    if probabilities is not None:
        labels = range(probabilities.shape[1]) if classes is None else classes.tolist()
        pairs = zip(labels, probabilities.T, strict=True)
        columns |= {f"probability_{label}": column for label, column in pairs}
    return columns


def write_csv(columns: Mapping[str, Any], path: Path | None) -> None:
    """Without a path, to standard output."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_as_text, columns))
    for start in range(0, max(map(len, columns.values())), _ROWS_AT_ONCE):
        cells = (_cells(values, start, start + _ROWS_AT_ONCE) for values in columns.values())
        writer.writerows(zip(*cells, strict=True))
    content = file.getvalue()
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content.encode())
    else:
        write_atomically(path, content)


def _cells(values: Any, start: int, stop: int) -> list[Any]:
    from fleetnet.data.columns.arrow import from_numpy  # PyArrow is slow to load
    from fleetnet.data.columns.cells import Cells, spell

    if isinstance(values, Cells):
        cells = values[np.arange(start, min(stop, len(values)))].to_list()
        if values.zone:
            cells = [cell and f"{cell}Z" for cell in cells]
        return [_as_text(cell) if isinstance(cell, str) else spell(cell) for cell in cells]
    values = values[start:stop]
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        # Arrow gives a float32 the few digits that it needs, ten times as fast as NumPy.
        return (
            from_numpy(values).cast("string").to_pylist()
            if values.dtype == "f4"
            else values.tolist()
        )
    return list(map(_as_text, values))


def _as_text(cell: Any) -> Any:
    """A leading apostrophe is how spreadsheets mark text. A label such as -1 needs none."""
    if not isinstance(cell, str):
        return cell
    cell = "'" * bool(_FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)) + cell
    return cell.replace("\r\n", "\n").replace("\r", "\n")  # which, unlike \r, is always quoted
