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
_FINE_SIDE = 16
"""In a coarser image, one pixel is too large a step to skip or to shift by."""
_FEW_ROWS = 10_000


class Outline(NamedTuple):
    """All that a preset may know of the data."""

    kind: Literal["images", "arrays", "table"]
    rows: int
    shape: Shape
    has_classes: bool


def convnet(data: Outline) -> Recipe:
    if data.kind != "images":
        raise InputError("The convnet preset is for images: use --preset dense or table.")
    layers: list[Layer] = []
    shape = data.shape
    while not layers or max(shape[:2]) > _SMALLEST_MAP:
        size, stride = (3, 2) if layers else (5, 1 if max(shape[:2]) < _FINE_SIDE else 2)
        padding: Literal[0, "same"] = 0 if min(shape[:2]) > 2 * size else "same"
        layers.append(Conv2D(min(16 << len(layers), 64), size, "relu", stride, padding))
        shape = layers[-1].output_shape(shape)
    return _tuned([*layers, Dense(128, "relu")], data, rate=0.006, epochs=4, batch_size=64)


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
    is_small = data.rows <= _FEW_ROWS
    is_overconfident = is_small and data.kind == "images" and data.has_classes
    return Recipe(
        (*hidden, Output()),
        optimizer=AdamW(Cosine(rate, warmup=0.5), weight_decay=0.05),
        batch_size=32 if is_small else batch_size,
        epochs=epochs,
        augment=_shifts(data),
        label_smoothing=0.05 if is_overconfident else 0,
    )


def _shifts(data: Outline) -> tuple[Augmentation, ...]:
    """A small shift keeps a picture's class, but may change a number that is measured from it."""
    side = min(data.shape[:2])
    if data.kind == "images" and data.has_classes and side >= _FINE_SIDE:
        return (Shift(round(side / 24)),)
    return ()
