"""A run's path over the error surface, on a plane through its weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap

from fleetnet.data.arrays import require_same_length
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.model.model import Model, as_model
from fleetnet.model.network import Network, Weights
from fleetnet.plots.canvas import BLUE, INK, ORANGE, axes, legend_above
from fleetnet.plots.curves import Measure, check_measure

_POINTS, _LEVELS = 25, 14
_MARGIN = 0.25
_SHADES = LinearSegmentedColormap.from_list("depth", [BLUE, "#e8eef8"])


def error_surface(
    model: Any,
    path: Sequence[Weights],
    X: Any,
    y: Any = None,
    measure: Measure = "loss",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Contours of the loss or the error on these rows, and the path that a run took over them.

    `path` holds the weights after each epoch, as `callbacks=lambda run: path.append(run.weights)`
    collects them. The plane goes through the last of them, and lies as near to the rest as a plane
    can. They are drawn where they fall on it, so their own losses may differ from the contours.
    """
    check_measure(measure)
    model = as_model(model)
    if len(model.networks) > 1:
        raise InputError("A path belongs to one network: train with `bags=1`.")
    if len(path) < 3:
        raise InputError("A plane needs the weights of at least three epochs.")
    network = model.networks[0].clone()
    points = np.array([_as_point(network, weights) for weights in path])
    offsets = points - points[-1]
    _, lengths, directions = np.linalg.svd(offsets, full_matrices=False)
    if len(lengths) < 2 or not lengths[0]:
        raise InputError("A plane needs at least two weights, and a path along which they change.")
    # Turned so that the run starts at the top left.
    plane = directions[:2] * np.copysign(1, directions[:2] @ offsets[0] * [-1, 1])[:, None]
    track = offsets @ plane.T
    margins = _MARGIN * np.maximum(np.ptp(track, axis=0), 0.5 * np.ptp(track[:, 0]))
    across, up = np.linspace(track.min(axis=0) - margins, track.max(axis=0) + margins, _POINTS).T

    data, probe = Dataset.of(X, y).compact(), Model([replace(model.members[0], networks=[network])])
    matrices, targets = probe.matrices(data.X), probe.task.encode(data.y)
    require_same_length(matrices[probe.inputs], targets)

    def height(*place: float) -> float:
        _move(network, points[-1] + np.array(place) @ plane)
        return float(getattr(probe.score(matrices, targets, data.weights), measure))

    ax, heights = axes(ax, grid=False), np.array([[height(a, b) for a in across] for b in up])
    is_share = measure == "error" and model.task.name != "regression"
    name = measure.capitalize() if is_share or measure == "loss" else "Error (RMSE)"
    _contours(ax, across, up, heights, name, "{x:.1%}" if is_share else "{x:.3g}")
    ax.plot(*track.T, ".-", color=ORANGE, linewidth=1.6, label="Path")
    ax.plot(*track[0], "o", color=INK, mfc="white", label="Start")
    ax.plot(*track[-1], "o", color=INK, label="End")
    shares = lengths**2 / (lengths**2).sum()
    ax.set_xlabel(f"First direction in weight space ({shares[0]:.0%} of the path)")
    ax.set_ylabel(f"Second direction ({shares[1]:.0%})")
    legend_above(ax)
    return ax


def _as_point(network: Network, weights: Weights) -> Array:
    """The trained weights as a vector. The network keeps the rest, such as running statistics."""
    network.weights = weights
    return np.concatenate([t.values for t in network.trained], axis=None, dtype=np.float64)


def _move(network: Network, point: Array) -> None:
    ends = np.cumsum([tensor.values.size for tensor in network.trained])
    for tensor, part in zip(network.trained, np.split(point, ends[:-1]), strict=True):
        tensor.values[...] = part.reshape(tensor.values.shape)


def _contours(ax: Axes, across: Array, up: Array, heights: Array, name: str, form: str) -> None:
    # Levels crowd towards the bottom, or the walls would hide the shape of the valley.
    levels = np.unique(np.quantile(heights[np.isfinite(heights)], np.linspace(0, 1, _LEVELS) ** 2))
    levels = levels if len(levels) > 1 else np.r_[levels, levels + 1]
    norm = BoundaryNorm(levels, _SHADES.N)
    filled = ax.contourf(across, up, heights, levels, cmap=_SHADES, norm=norm, alpha=0.75)
    ax.contour(filled, colors=INK, linewidths=0.3, alpha=0.5)
    ax.figure.colorbar(filled, ax=ax, label=name, format=form).outline.set_visible(False)
