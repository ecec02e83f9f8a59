"""Predictions as named columns, and columns as a CSV file."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fleetnet.engine import Array
from fleetnet.files import write_atomically


def prediction_columns(
    predicted: Array, probabilities: Array | None, classes: Array | None, names: Sequence[str] = ()
) -> dict[str, Any]:
    """`names` are those of several outputs, which are otherwise numbered from 0."""
    if predicted.dtype == bool:  # spelt as in the names of the probabilities
        predicted = predicted.astype(str)
    if predicted.ndim == 1:
        columns = {"prediction": predicted}
    else:
        pairs = zip(names or range(predicted.shape[1]), predicted.T, strict=True)
        columns = {f"prediction_{name}": column for name, column in pairs}
    if probabilities is not None:
        labels = (names or range(probabilities.shape[1])) if classes is None else classes.tolist()
        pairs = zip(labels, probabilities.T, strict=True)
        columns |= {f"probability_{label}": column for label, column in pairs}
    return columns


def write_csv(columns: Mapping[str, Any], path: Path | None) -> None:
    """Without a path, to standard output."""
    from fleetnet.data.io.csv_writer import csv_bytes  # PyArrow is slow to load

    content = csv_bytes(columns)
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
    else:
        write_atomically(path, content)
