"""What the commands make of a DATA argument, whatever its kind: rows, in one part or several."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from fleetnet.data.dataset import Part, PartName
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
    level: float | None = None
    """The size of training's values, if it is known."""

    @classmethod
    def by(cls, model: Model) -> Self:
        if model.encoder is not None:
            return cls(None, model.task.name, model.classes, model.encoder.schema)
        return cls(model.inputs.shape, model.task.name, model.classes, level=model.inputs.level)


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
        fix = f"use --part {' or '.join(present)}" if len(present) > 1 else "leave out --part"
        raise InputError(f"The data has no {wanted} part: {fix}.")
    return wanted or present[-1]
