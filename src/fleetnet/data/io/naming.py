"""Reads names such as `x_train`, `val_labels` or `t10k-images-idx3-ubyte` for what they hold."""

import re
from collections.abc import Mapping
from typing import Literal, TypeAlias, TypeVar

from fleetnet.data.dataset import PartName

Role: TypeAlias = Literal["X", "y"]
T = TypeVar("T")

_PARTS: dict[PartName, set[str]] = {
    "train": {"train", "training"},
    "valid": {"valid", "val", "validation"},
    "test": {"test", "testing", "t10k"},
}
_ROLES: dict[Role, set[str]] = {  # targets first, since `data_labels` holds labels
    "y": {"y", "label", "labels", "target", "targets"},
    "X": {"x", "image", "images", "data", "features", "input", "inputs"},
}


def words(name: str) -> list[str]:
    """`xTrain`, `X_train` and `x-train` all give x and train."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())


def part_of(name: str) -> PartName | None:
    return next((part for part, known in _PARTS.items() if known & set(words(name))), None)


def role_of(name: str) -> Role | None:
    return next((role for role, known in _ROLES.items() if known & set(words(name))), None)


def other_words(name: str) -> set[str]:
    """The words that say neither the part nor the role."""
    return set(words(name)).difference(*_PARTS.values(), *_ROLES.values())


def with_training_part(parts: Mapping[PartName, T]) -> dict[PartName, T]:
    """A part that stands alone is the whole data set, whatever its name."""
    return {"train": next(iter(parts.values()))} if len(parts) == 1 else dict(parts)
