"""Sheets of small images: weights, filters, and the rows that a model got most wrong."""

from math import ceil, sqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fleetnet.data.tasks import Classification, class_numbers
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.evaluation.predictions import Predictions
from fleetnet.model.model import as_model
from fleetnet.plots.canvas import INK, Scored, axes, plain, predictions_of


def weight_images(
    model: Any, *, count: int = 48, shape: Shape | None = None, ax: Axes | None = None
) -> Axes:
    """The first layer's strongest units or filters, each drawn as the image of its weights.

    Red is positive and blue negative. Give the images' `shape` if the model took them flat.
    """
    images = unit_images(model, count, shape)
    peaks = np.abs(images).max(axis=(1, 2, 3), keepdims=True)
    images = 0.5 + 0.5 * images / np.where(peaks > 0, peaks, 1)
    columns = len(images) if len(images) <= 16 else max(12, ceil(sqrt(3 * len(images))))
    return _show(axes(ax, grid=False), sheet(_enlarged(images), columns), "RdBu_r")


def mistakes(scored: Scored, images: Any, *, count: int = 24, ax: Axes | None = None) -> Axes:
    """The misclassified images whose true class got the least probability."""
    predictions, images = predictions_of(scored, Classification), np.asarray(images)
    if not is_picture(images.shape[1:]) or len(images) != len(predictions):
        raise InputError(
            f"mistakes needs the {len(predictions)} images that were scored, "
            f"not an array of the shape {images.shape}."
        )
    ax, rows = axes(ax, grid=False), worst_rows(predictions, count)
    if not len(rows):
        ax.text(0.5, 0.5, "No mistakes", ha="center", transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    worst = predictions[rows]
    pairs = [
        f"{plain(a, 16)} → {plain(b, 16)}" for a, b in zip(worst.y, worst.predicted, strict=True)
    ]
    wordy = max(map(len, pairs)) > 12
    if wordy:
        pairs = [pair.replace(" → ", "\n→ ", 1) for pair in pairs]
    tiles = images[rows].reshape(len(rows), *images.shape[1:3], -1).astype(float)
    tiles = _enlarged((tiles - tiles.min()) / (np.ptp(tiles) or 1))
    (height, width), columns = tiles.shape[1:3], min(8 if wordy else 12, count)
    below, beside = ceil(width * (0.6 if wordy else 0.4)), ceil(width * (0.45 if wordy else 0.1))
    _show(ax, sheet(tiles, columns, (below, beside), trim=False), "gray")
    for place, pair in enumerate(pairs):
        down, across = divmod(place, columns)
        x, y = across * (width + beside) + width / 2, down * (height + below) + height + width / 20
        ax.text(x - 0.5, y - 0.5, pair, ha="center", va="top", size="small", color=INK)
    return ax


def worst_rows(predictions: Predictions, count: int) -> Array:
    truth, outputs = class_numbers(predictions.targets), predictions.outputs
    wrong = np.flatnonzero(predictions.scores.argmax(axis=1) != truth)
    return wrong[np.argsort(outputs[wrong, truth[wrong]], kind="stable")[:count]]


def is_picture(shape: Shape) -> bool:
    return len(shape) in (2, 3) and min(shape[:2]) > 1 and shape[2:] in ((), (1,), (3,))


def unit_images(model: Any, count: int, shape: Shape | None) -> Array:
    """The first layer's longest weight vectors, shaped (units, height, width, channels)."""
    model = as_model(model)
    weighted, shape = model.networks[0].weighted_layers(), shape or model.inputs.shape
    W = weighted[0][1] if weighted else model.weights[0][0]
    if W.ndim == 2 and is_picture(shape) and len(W) == np.prod(shape):
        W = W.reshape(*shape[:2], -1, W.shape[1])
    if W.ndim != 4:
        raise InputError(
            f"Weights of the shape {W.shape} are not images. Give shape=(height, width) "
            "if the rows were flattened images, or else use hinton."
        )
    images = np.moveaxis(W, -1, 0)[strongest(W.reshape(-1, W.shape[-1]).T, count)]
    return images if images.shape[-1] in (1, 3) else images.mean(axis=-1, keepdims=True)


def strongest(matrix: Array, count: int) -> Array:
    """The numbers of the `count` longest rows, in their own order."""
    return np.sort(np.argsort(-np.linalg.norm(matrix, axis=1), kind="stable")[:count])


def sheet(tiles: Array, columns: int, gap: Shape | None = None, trim: bool = True) -> Array:
    """Tiles laid out in rows, with NaN between them."""
    count, height, width, channels = tiles.shape
    below, beside = gap or (ceil(width / 9),) * 2
    rows = -(-count // columns)
    cells = np.full((rows * columns, height + below, width + beside, channels), np.nan)
    cells[:count, :height, :width] = tiles
    grid = cells.reshape(rows, columns, *cells.shape[1:]).swapaxes(1, 2)
    whole = grid.reshape(rows * (height + below), -1, channels)
    return whole[: -below if trim else None, :-beside]


def _enlarged(tiles: Array) -> Array:
    """Repeats the pixels of tiny images, so that the gaps between them can be thin."""
    times = max(1, 24 // tiles.shape[2])
    return tiles.repeat(times, axis=1).repeat(times, axis=2)


def _show(ax: Axes, picture: Array, colours: str) -> Axes:
    if picture.shape[-1] == 3:
        picture = np.nan_to_num(picture, nan=1)
    ax.imshow(picture, colours, vmin=0, vmax=1, interpolation="none")
    ax.set_axis_off()
    return ax
