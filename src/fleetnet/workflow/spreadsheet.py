"""Predictions as named columns, and columns as a CSV file."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetnet.engine import Array
from fleetnet.files import write_atomically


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
    from fleetnet.data.io.csv_writer import csv_bytes  # PyArrow is slow to load

    content = csv_bytes(columns)
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
    else:
        write_atomically(path, content)
