"""Writes results as CSV, in which no text can run as a spreadsheet's formula."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetnet.engine import Array
from fleetnet.files import write_atomically

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-][\d.,' ]*([eE][+-]?\d+)?%?\s*$"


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
    import polars as pl  # it is slow to load

    def as_text(values: Any) -> pl.Series:
        """A leading apostrophe is how spreadsheets mark text. A label such as -1 needs none."""
        is_objects = getattr(getattr(values, "dtype", None), "hasobject", False)
        column = pl.Series(values=values.tolist() if is_objects else values)
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return column
        text = column.cast(pl.String)
        is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
        return ("'" + text).zip_with(is_formula.fill_null(False), text)

    named = zip(as_text(list(columns)), columns.values(), strict=True)
    content = pl.DataFrame([as_text(values).alias(name) for name, values in named]).write_csv()
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content.encode())
    else:
        write_atomically(path, content)
