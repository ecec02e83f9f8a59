"""Reads a DATA argument of any kind, and fits it to a model if there is one."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from fleetnet.cli.options import Reading, Ties
from fleetnet.cli.text import say
from fleetnet.data.arrays import as_images
from fleetnet.data.dataset import Dataset, Part, PartName
from fleetnet.data.sources import read_arrays
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.training.model import Model
from fleetnet.training.recipe import TaskName
from fleetnet.training.splits import take_rows

if TYPE_CHECKING:
    from fleetnet.data.tables import Schema

PART_WORDS = {"train": "training", "valid": "validation", "test": "test"}


@dataclass(frozen=True, eq=False)
class Rows:
    X: Any
    y: Array
    origin: str
    """Follows the count when a score says what it rests on: "test rows of mnist"."""
    groups: Array | None = None
    time: Array | None = None
    places: Array | None = None
    """Each row's position in its source, unless these are all of its rows."""
    doubt: str = ""
    """Why these might not be new to the model."""

    def __len__(self) -> int:
        return len(self.y)

    def __str__(self) -> str:
        return f"{len(self):,} {self.origin}" + (f", {self.doubt}" if self.doubt else "")

    @property
    def pair(self) -> Part:
        return Part(self.X, self.y)

    @property
    def ties(self) -> dict[str, Any]:
        return {"groups": self.groups, "time": self.time}

    def place_of(self, numbers: Array) -> Array:
        return numbers if self.places is None else self.places[numbers]

    def take(self, numbers: Array, origin: str) -> Self:
        X, y, groups, time = (
            None if x is None else take_rows(x, numbers)
            for x in (self.X, self.y, self.groups, self.time)
        )
        return replace(
            self,
            X=X,
            y=np.asarray(y),
            origin=origin,
            groups=groups,
            time=time,
            places=self.place_of(numbers),
        )


@dataclass(frozen=True, eq=False)
class Expected:
    """What a model, or the training rows, have fixed about the data that follows."""

    shape: Shape | None = None
    task: TaskName | None = None
    classes: Array | None = None
    schema: "Schema | None" = None

    @classmethod
    def by(cls, model: Model) -> Self:
        schema = None if model.encoder is None else model.encoder.schema
        return cls(None if schema else model.inputs.shape, model.task.name, model.classes, schema)


@dataclass(frozen=True, eq=False)
class Data:
    source: str
    kind: Literal["images", "arrays", "table"]
    parts: dict[PartName, Rows]
    task: TaskName | None = None
    """The one that was asked for, or that a table's target column suggests."""
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The settings of a table's `Encoding` that flags gave."""
    left_out: int = 0

    def part(self, wanted: PartName | None) -> Rows:
        return self.parts[chosen_part(list(self.parts), wanted)]


def chosen_part(present: list[PartName], wanted: PartName | None) -> PartName:
    """By default the last: test rows if there are any, or else validation rows, or else all."""
    if wanted is not None and wanted not in present:
        raise InputError(f"The data has no {wanted} part: use --part {' or '.join(present)}.")
    return wanted or present[-1]


def load_labelled(source: str, reading: Reading, ties: Ties, expected: Expected) -> Data:
    dataset = load_arrays(source, expected, reading.image_size)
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
            parts[name] = Rows(X, spelt_as(expected.classes, y), f"{kind} of {source}")
        elif name == "train":
            raise InputError(
                f"{source} has no targets. Pictures need a subfolder for each class, IDX images "
                "a file of labels beside them, and a NumPy archive an array named y."
            )
        else:
            say(f"The {kind} of {source} have no targets, and are left out.")
    return Data(source, "images" if dataset.is_images else "arrays", parts, expected.task)


def load_arrays(source: str, expected: Expected, side: int | None = None) -> Dataset | None:
    """None for a table."""
    shape = expected.shape
    dataset = read_arrays(source, shape=shape, side=side)
    if dataset is None:
        return None
    if dataset.is_images and expected.schema is not None:
        raise InputError(f"The model takes a table, but {source} holds images.")
    say(*dataset.notes)
    row = dataset.train.X.shape[1:]
    if shape is None or len(shape) == 1 or row != (prod(shape),):
        return dataset
    # Flat rows for a model of images are images, whose bytes must be scaled as usual.
    parts = {
        name: Part(as_images(X.reshape(len(X), *shape)), y)
        for name, (X, y) in dataset.parts.items()
    }
    return Dataset(parts["train"], parts.get("valid"), parts.get("test"), is_images=True)


def spelt_as(classes: Array | None, y: Array) -> Array:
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
