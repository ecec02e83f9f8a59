"""A data set: rows to train on and, if it comes with them, rows to validate and test on."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Part(NamedTuple):
    X: Any
    y: Any
    """None if the rows have no targets."""


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Part
    valid: Part | None = None
    test: Part | None = None
    is_images: bool = False
