"""Hinton diagrams: each weight is a square of that area, white if positive and black if not."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap

from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.plots.canvas import axes, name_ticks
from fleetnet.plots.pictures import sheet, strongest, unit_images

_BACKGROUND = "#8b95a3"
_SQUARES_ACROSS = 120
_CORNERS = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) / 2


def hinton(
    weights: Any,
    *,
    units: Sequence[Any] | Array | None = None,
    most: tuple[int, int] = (24, 80),
    ax: Axes | None = None,
) -> Axes:
    """A matrix shaped (inputs, units), with a row of squares for each unit. `units` names them.

    Of more units or inputs than `most`, it draws those with the longest weights, and says so.
    """
    matrix = np.asarray(weights, float).T
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise InputError("hinton takes a matrix of finite numbers, such as model.weights[0][0].")
    rows = strongest(matrix, most[0])
    columns = strongest(matrix[rows].T, most[1])
    ax = _squares(axes(ax, grid=False), matrix[np.ix_(rows, columns)])
    name_ticks(ax.yaxis, rows if units is None else [units[row] for row in rows], longest=16)
    ax.tick_params(labelsize="x-small")
    ax.set_xticks([])
    ax.set_ylabel(_share("Units", len(rows), matrix.shape[0]))
    ax.set_xlabel(_share("Inputs", len(columns), matrix.shape[1]))
    return ax


def hinton_images(
    model: Any, *, count: int | None = None, shape: Shape | None = None, ax: Axes | None = None
) -> Axes:
    """The first layer's strongest units or filters, laid out as images. By default, one row."""
    across = max(1, _SQUARES_ACROSS // (unit_images(model, 1, shape).shape[2] + 1))
    images = unit_images(model, count or across, shape).mean(axis=-1, keepdims=True)
    ax = _squares(axes(ax, grid=False), sheet(images, min(len(images), across))[..., 0])
    ax.set_axis_off()
    return ax


def _share(name: str, shown: int, count: int) -> str:
    return name if shown == count else f"{name}: strongest {shown} of {count:,}"


def _squares(ax: Axes, matrix: Array) -> Axes:
    """NaN leaves a gap."""
    ax.imshow(matrix * 0, ListedColormap([_BACKGROUND]), interpolation="none")
    down, across = np.nonzero(np.nan_to_num(matrix))
    values = matrix[down, across]
    sides = 0.92 * np.sqrt(np.abs(values) / np.abs(values).max(initial=0))
    corners = np.stack([across, down], axis=1)[:, None] + sides[:, None, None] * _CORNERS
    for colour, part in (("white", values > 0), ("black", values < 0)):
        squares = PolyCollection(corners[part], facecolors=colour, linewidths=0, snap=False)
        squares.set_rasterized(len(values) > 1000)
        ax.add_collection(squares, autolim=False)
    return ax
