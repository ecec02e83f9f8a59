"""The commands' tuned defaults. Each is a rule from the size of the data to a plain recipe."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

from fleetnet.engine import Shape
from fleetnet.errors import InputError
from fleetnet.methods.augmentation import Augmentation, Shift
from fleetnet.methods.convolution import Conv2D
from fleetnet.methods.layers import Dense, Layer, Output
from fleetnet.methods.optimizers import AdamW
from fleetnet.methods.schedules import Cosine
from fleetnet.methods.stopping import EarlyStopping
from fleetnet.training.recipe import Recipe

PresetName: TypeAlias = Literal["convnet", "dense", "table", "plain"]

_SMALLEST_MAP = 7
"""Convolutions halve an image until its longer side is no more than this."""
_SHIFTABLE_SIDE = 16


class Outline(NamedTuple):
    """All that a preset may know of the data."""

    kind: Literal["images", "arrays", "table"]
    rows: int
    shape: Shape
    has_classes: bool


def convnet(data: Outline) -> Recipe:
    if data.kind != "images":
        raise InputError("The convnet preset is for images: use --preset dense or table.")
    side = max(data.shape[:2])
    stride = 2 if side >= _SHIFTABLE_SIDE else 1
    layers: list[Layer] = [Conv2D(16, 5, "relu", stride, "same")]
    side = -(-side // stride)
    while side > _SMALLEST_MAP:
        layers.append(Conv2D(min(16 << len(layers), 64), 3, "relu", 2, "same"))
        side = -(-side // 2)
    return _tuned([*layers, Dense(128, "relu")], data, rate=0.006, epochs=5, batch_size=64)


def dense(data: Outline) -> Recipe:
    hidden: list[Layer] = [Dense(256, "relu"), Dense(128, "relu")]
    recipe = _tuned(hidden, data, rate=0.004, epochs=10, batch_size=128)
    # Without shifts to hold back over-training, the best epoch has to be found.
    return recipe if data.kind == "images" else replace(recipe, stop=(EarlyStopping(20),))


def table(data: Outline) -> Recipe:
    from fleetnet.training.presets import TABLE

    if len(data.shape) > 1:
        raise InputError("The table preset is for rows of columns: use --preset convnet or dense.")
    return TABLE


def plain(data: Outline) -> Recipe:
    return Recipe((Dense(100, "relu"), Output()))


PRESETS: dict[PresetName, Callable[[Outline], Recipe]] = {
    "convnet": convnet,
    "dense": dense,
    "table": table,
    "plain": plain,
}


def _tuned(hidden: list[Layer], data: Outline, rate: float, epochs: int, batch_size: int) -> Recipe:
    """`epochs` and `batch_size` are for 50,000 rows. Fewer rows get more epochs, and less work."""
    epochs = min(100, max(3, round(epochs * (50_000 / data.rows) ** 0.6)))
    return Recipe(
        (*hidden, Output()),
        optimizer=AdamW(Cosine(rate, warmup=0.5), weight_decay=0.05),
        batch_size=batch_size if data.rows > 10_000 else 32,
        epochs=epochs,
        augment=_shifts(data),
    )


def _shifts(data: Outline) -> tuple[Augmentation, ...]:
    """A small shift keeps a picture's class, but may change a number that is measured from it."""
    side = min(data.shape[:2])
    if data.kind == "images" and data.has_classes and side >= _SHIFTABLE_SIDE:
        return (Shift(round(side / 24)),)
    return ()
