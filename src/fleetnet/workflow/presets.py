"""The tuned defaults. Each function is a rule from data, given as for `train`, to a recipe."""

from dataclasses import replace
from math import prod
from typing import Any, Literal

import numpy as np

from fleetnet.data.arrays import is_sparse
from fleetnet.data.dataset import Dataset
from fleetnet.data.traits import are_strokes, mirror_keeps_classes
from fleetnet.errors import InputError
from fleetnet.methods.augmentation import Augmentation, Flip, Shift
from fleetnet.methods.convolution import Conv1D, Conv2D
from fleetnet.methods.layers import Dense, Layer, Output
from fleetnet.methods.normalization import BatchNorm
from fleetnet.methods.optimizers import AdamW, Muon
from fleetnet.methods.pooling import AvgPool, GlobalMaxPool, MaxPool
from fleetnet.methods.schedules import Cosine, LinearDecay
from fleetnet.methods.stopping import EarlyStopping
from fleetnet.methods.whitening import Whitening
from fleetnet.model.encoding import Encoding
from fleetnet.model.portfolio import USUAL_NETWORK, Portfolio
from fleetnet.model.recipe import Recipe
from fleetnet.workflow.pretrained import pretrained as pretrained

_SMALLEST_MAP = 7
"""Convolutions halve an image until its longer side is no more than this."""
_FINE_SIDE = 16
"""In a coarser image, one pixel is too large a step to skip or to shift by."""
_WORKING_SIDE = 32
"""The first convolution strides over a larger photograph, to bring it near this."""
_MOST_COMPONENTS = 16
_ENOUGH_VALID_ROWS = 1000
_FEWEST_STEPS = 16
_TOTAL_DECAY = 6.0
"""The rate times the weight decay, summed over a signal's updates at the highest rate."""
_FEW_ROWS = 10_000
_USUAL_BRIGHTEST = (0.25, 8.0)
"""Images whose largest value is outside this range have not been scaled for a network."""


TABLE = Recipe(**USUAL_NETWORK, encoding=Encoding(), calibrate=True, portfolio=Portfolio())
"""The defaults for any table: a portfolio. Its own network serves where that is set aside."""


def convnet(X: Any, y: Any = None) -> Recipe:
    """For images: `digits` for tiny ones and strokes on a plain ground, or else `photographs`."""
    data = _as_images(X, y)
    is_tiny = min(data.X.shape[1:3]) < _FINE_SIDE
    return digits(data) if is_tiny or are_strokes(data) else photographs(data)


def digits(X: Any, y: Any = None) -> Recipe:
    """For digits, letters and drawings: strided convolutions, and then one dense layer."""
    data = _as_images(X, y)
    layers: list[Layer] = []
    shape = data.X.shape[1:]
    while not layers or max(shape[:2]) > _SMALLEST_MAP:
        size, stride = (3, 2) if layers else (5, 1 if max(shape[:2]) < _FINE_SIDE else 2)
        padding: Literal[0, "same"] = 0 if min(shape[:2]) > 2 * size else "same"
        layers.append(Conv2D(min(16 << len(layers), 64), size, "relu", stride, padding))
        shape = layers[-1].output_shape(shape)
    return _tuned([*layers, Dense(128, "relu")], data, rate=0.006, epochs=4, batch_size=64)


def photographs(X: Any, y: Any = None) -> Recipe:
    """Whitening, and three blocks of normalised convolutions that each halve the image, by Muon."""
    data = _as_images(X, y)
    sides, has_classes = data.X.shape[1:3], data.guess_task() == "classification"
    stride = max(1, min(round(max(sides) / _WORKING_SIDE), min(sides) // 8))
    size = min(stride + 1, *sides)
    components = min(size**2 * prod(data.X.shape[3:]), _MOST_COMPONENTS)
    layers: list[Layer] = [Whitening(2 * components, size, stride=stride)]
    # The padding brings 15 x 15 to 8 x 8, which wastes no part of a Winograd tile.
    for width, padding in (32, 0), (80, 1), (128, 0):
        convolution = Conv2D(width, 3, padding="same")
        pools = [MaxPool(2, padding=padding)] if min(sides) >= 8 else []
        layers += [convolution, *pools, BatchNorm("silu"), convolution, BatchNorm("silu")]
    mirrors = (Flip(averaged=True),) if has_classes and mirror_keeps_classes(data) else ()
    is_small = data.count <= _FEW_ROWS
    shift = Shift(max(1, round(min(sides) / (16 if is_small else 32))))
    return Recipe(
        (*layers, *_head(has_classes)),
        optimizer=Muon(LinearDecay(0.003), weight_decay=1, momentum=0.8, gain=1, iterations=3),
        batch_size=32 if is_small else 128,
        epochs=min(60, max(3, round(6 * (50_000 / data.count) ** 0.5))),
        augment=(shift, *mirrors) if has_classes else (),
        label_smoothing=0.2 if has_classes else 0,
        calibrate=has_classes,
        validation_fraction=round(min(0.1, max(_ENOUGH_VALID_ROWS / data.count, 0.001)), 3),
        standardize=needs_standardizing(data) or None,
    )


def signals(X: Any, y: Any = None) -> Recipe:
    """For rows of (steps) or (steps, channels): a bank of long filters, and then shorter ones."""
    data = _as_data(X, y)
    if data.is_table or is_sparse(data.X) or data.X.ndim > 3:
        raise InputError(
            "The signals preset is for arrays shaped (rows, steps) or (rows, steps, channels)."
        )
    steps, has_classes = data.X.shape[1], data.guess_task() == "classification"
    layers: list[Layer] = [Conv1D(32, 15, padding="same"), BatchNorm("relu")]
    # A mean of rectified filters is the strength of a frequency, whatever its phase.
    while len(layers) == 2 or steps > _FEWEST_STEPS:
        pool = min(steps, 4 if len(layers) == 2 or steps > 8 * _FEWEST_STEPS else 2)
        layers += [(AvgPool if len(layers) == 2 else MaxPool)(pool)]
        layers += [Conv1D(64, 5, padding="same"), BatchNorm("relu")]
        steps //= pool
    epochs = min(100, max(4, round(25 * (1000 / data.count) ** 0.4)))
    batch_size = 32 if data.count <= _FEW_ROWS else 128
    decay = _TOTAL_DECAY / (0.01 * epochs * max(data.count / batch_size, 5))
    return Recipe(
        (*layers, *_head(has_classes)),
        optimizer=AdamW(Cosine(0.01, warmup=1), weight_decay=float(f"{decay:.2g}")),
        batch_size=batch_size,
        epochs=epochs,
        label_smoothing=0.1 if has_classes else 0,
        standardize=True,
    )


def dense(X: Any, y: Any = None) -> Recipe:
    """For arrays of numbers: two hidden layers."""
    data = _as_data(X, y)
    hidden: list[Layer] = [Dense(256, "relu"), Dense(128, "relu")]
    recipe = _tuned(hidden, data, rate=0.004, epochs=10, batch_size=128)
    # Without shifts to hold back over-training, the best epoch has to be found.
    return recipe if data.is_images else replace(recipe, stop=(EarlyStopping(20),))


def table(X: Any, y: Any = None) -> Recipe:
    """For rows of columns: `TABLE`. Every column of an array of numbers is taken as a number."""
    values = Dataset.of(X, y).X
    if len(getattr(values, "shape", ())) > 2:
        raise InputError(
            "The table preset is for rows of columns: use the convnet or the dense preset."
        )
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and values.ndim == 2:
        return replace(TABLE, encoding=Encoding(numeric=tuple(range(values.shape[1]))))
    return TABLE


def plain(X: Any, y: Any = None) -> Recipe:
    """One hidden layer, with the defaults of `Recipe`."""
    return Recipe((Dense(100, "relu"), Output()))


BY_NAME = {
    rule.__name__: rule for rule in (convnet, digits, photographs, signals, dense, table, plain)
}


def needs_standardizing(data: Dataset) -> bool:
    """Arrays do, unless they are images in the usual units, or sparse and so would become dense."""
    if not data.is_images:
        return not (data.is_table or is_sparse(data.X))
    low, high = _USUAL_BRIGHTEST
    return not low <= data.X.max() / (255 if data.scales_bytes else 1) <= high


def _head(has_classes: bool) -> tuple[Layer, ...]:
    """A class does not depend on where its subject lies, but a number that is measured may."""
    return GlobalMaxPool() if has_classes else Dense(128, "relu"), Output()


def _as_images(X: Any, y: Any) -> Dataset:
    if not (data := _as_data(X, y)).is_images:
        raise InputError(
            "This preset is for images: use the dense, the signals or the table preset."
        )
    return data


def _as_data(X: Any, y: Any) -> Dataset:
    data = Dataset.of(X, y)
    return data if data.is_table else data.converted(is_table=False)


def _tuned(hidden: list[Layer], data: Dataset, rate: float, epochs: int, batch_size: int) -> Recipe:
    """`epochs` and `batch_size` are for 50,000 rows. Fewer rows get more epochs, and less work."""
    epochs = min(100, max(3, round(epochs * (50_000 / data.count) ** 0.6)))
    has_classes = data.guess_task() == "classification"
    is_small = data.count <= _FEW_ROWS
    is_overconfident = is_small and data.is_images and has_classes
    return Recipe(
        (*hidden, Output()),
        optimizer=AdamW(Cosine(rate, warmup=0.5), weight_decay=0.05),
        batch_size=32 if is_small else batch_size,
        epochs=epochs,
        augment=_shifts(data) if has_classes else (),
        label_smoothing=0.05 if is_overconfident else 0,
        standardize=needs_standardizing(data) or None,
    )


def _shifts(data: Dataset) -> tuple[Augmentation, ...]:
    """A small shift keeps a picture's class, but may change a number that is measured from it."""
    side = min(data.X.shape[1:3])
    if data.is_images and side >= _FINE_SIDE:
        return (Shift(round(side / 24)),)
    return ()
