"""Reads a DATA argument of any kind, and fits it to a model if there is one."""

from math import prod
from typing import Any

import numpy as np

from fleetnet.cli.brightness import require_same_units
from fleetnet.cli.options import Format, Reading, Ties
from fleetnet.cli.rows import PART_WORDS, Data, Expected, Rows, chosen_part
from fleetnet.cli.text import say
from fleetnet.data.arrays import as_images
from fleetnet.data.dataset import Dataset, Part, PartName
from fleetnet.data.sources import read_arrays
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.training.model import Model


def load_labelled(source: str, reading: Reading, ties: Ties, expected: Expected) -> Data:
    dataset = _load_arrays(source, expected, reading.image_size)
    if dataset is None:
        from fleetnet.cli import tables

        return tables.load_labelled(source, reading, ties, expected)
    for flag, value in (vars(reading) | vars(ties)).items():
        if value and flag in ("target", "ignore", "categorical", "numeric", "group", "time"):
            raise InputError(f"--{flag} names a table's column, but {source} is not a table.")
    parts: dict[PartName, Rows] = {}
    for name, (X, y) in dataset.parts.items():
        kind = f"{PART_WORDS[name]} rows" if len(dataset.parts) > 1 else "rows"
        if y is not None:
            parts[name] = Rows(X, _spelt_as(expected.classes, y), f"{kind} of {source}")
        elif name == "train":
            raise InputError(
                f"{source} has no targets. Pictures need a subfolder for each class, IDX images "
                "a file of labels beside them, and a NumPy archive an array named y."
            )
        else:
            say(f"The {kind} of {source} have no targets, and are left out.")
    return Data(source, "images" if dataset.is_images else "arrays", parts, expected.task)


def load_unlabelled(
    source: str, form: Format, keep: tuple[str, ...], part: PartName | None, expected: Expected
) -> tuple[Any, dict[str, Any]]:
    """The inputs, and the columns that go before their predictions."""
    dataset = _load_arrays(source, expected, labelled=False)
    if dataset is None:
        from fleetnet.cli import tables

        chosen_part(["train"], part)
        return tables.load_unlabelled(source, form, keep, expected)
    if keep:
        raise InputError(f"--keep names a table's columns, but {source} is not a table.")
    name = chosen_part(list(dataset.parts), part)
    if len(dataset.parts) > 1:
        say(f"Predicting the {name} part of {source}.")
    return dataset.parts[name].X, {"file": dataset.files[name]} if dataset.files else {}


def _load_arrays(
    source: str, expected: Expected, side: int | None = None, labelled: bool = True
) -> Dataset | None:
    """None for a table."""
    dataset = read_arrays(source, shape=expected.shape, side=side, labelled=labelled)
    if dataset is None:
        return None
    if dataset.is_images and expected.schema is not None:
        raise InputError(f"The model takes a table, but {source} holds images.")
    say(*dataset.notes)
    if expected.shape is not None:
        dataset = _unflattened(dataset, expected.shape)
        if dataset.is_images and expected.level is not None:
            require_same_units(dataset.train.X, source, expected.level)
    return dataset


def _unflattened(dataset: Dataset, shape: Shape) -> Dataset:
    """Flat rows for a model of images are images, whose bytes must be scaled as usual."""
    if len(shape) == 1 or dataset.train.X.shape[1:] != (prod(shape),):
        return dataset
    parts = {
        name: Part(as_images(X.reshape(len(X), *shape)), y)
        for name, (X, y) in dataset.parts.items()
    }
    return Dataset(parts["train"], parts.get("valid"), parts.get("test"), is_images=True)


def _spelt_as(classes: Array | None, y: Array) -> Array:
    """Makes the folder name "7" the label 7, or the reverse, to suit a model's classes."""
    if classes is None or y.ndim != 1 or (classes.dtype.kind in "UO") == (y.dtype.kind in "UO"):
        return y
    known = {str(label): label for label in classes.tolist()}
    present, numbers = np.unique(y, return_inverse=True)
    return np.array([known.get(str(x), x) for x in present.tolist()], dtype=object)[numbers]


def say_notices(model: Model, X: Any) -> None:
    """What in a table's columns could not be read, was never seen, or is newly empty."""
    if model.encoder is not None:
        say(*model.encoder.notices(X))
