"""A data set: rows to train on and, if it comes with them, rows to validate and test on."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

PartName: TypeAlias = Literal["train", "valid", "test"]


class Part(NamedTuple):
    X: Any
    y: Any
    """None if the rows have no targets."""


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Part
    """The training rows, or all rows if the data is not divided."""
    valid: Part | None = None
    test: Part | None = None
    is_images: bool = False
    files: dict[PartName, list[str]] | None = None
    """For pictures, the file that each row came from."""
    notes: tuple[str, ...] = ()
    """What the reader left out or changed, in sentences for the user."""

    @property
    def parts(self) -> dict[PartName, Part]:
        named: dict[PartName, Part | None] = {
            "train": self.train,
            "valid": self.valid,
            "test": self.test,
        }
        return {name: part for name, part in named.items() if part is not None}
