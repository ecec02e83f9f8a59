"""How a classifier errs, and whether its probabilities can be believed."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from fleetnet.data.tasks import Classification, MultiLabel, class_numbers
from fleetnet.engine import Array
from fleetnet.evaluation.predictions import Predictions
from fleetnet.evaluation.statistics import wilson
from fleetnet.plots.canvas import (
    BLUE,
    GREY,
    INK,
    Scored,
    axes,
    name_ticks,
    percent_axes,
    plain,
    predictions_of,
)
from fleetnet.plots.thresholds import followed

_MOST_NUMBERED_CLASSES = 15
_FEW_ROWS = 10


def confusion_counts(predictions: Predictions) -> Array:
    """How many rows of each true class (down) were given each class (across)."""
    size = predictions.outputs.shape[1]
    cells = class_numbers(predictions.targets) * size + predictions.scores.argmax(axis=1)
    return np.bincount(cells, predictions.weights, size * size).reshape(size, size)


def confusion_matrix(scored: Scored, *, ax: Axes | None = None) -> Axes:
    """Shares of each true class. Mistakes have a colour and a scale of their own, so they show."""
    predictions = predictions_of(scored, Classification)
    assert isinstance(predictions.task, Classification)
    ax, counts = axes(ax, grid=False), confusion_counts(predictions)
    totals, right = counts.sum(axis=1, keepdims=True), np.eye(len(counts), dtype=bool)
    shares = counts / np.where(totals > 0, totals, 1)
    depth = np.where(right, 0.8 * shares, 0.45 * shares / max(shares[~right].max(), 0.02))
    depth = np.where(counts > 0, 0.08 + depth, 0)
    colours = np.where(right[..., None], colormaps["Blues"](depth), colormaps["Oranges"](depth))
    colours[counts == 0] = 0.97, 0.975, 0.98, 1
    ax.imshow(colours, interpolation="none")
    if len(counts) <= _MOST_NUMBERED_CLASSES:
        size = min(11, 430 / len(counts) / max(4, len(f"{counts.max():.0f}") + 1))
        for (row, column), count in np.ndenumerate(counts):
            if count:
                colour = "white" if depth[row, column] > 0.6 else INK
                text = f"{count:.0f}" if count >= 1 else f"{count:.1g}"
                look = {"color": colour, "size": size, "in_layout": False}
                ax.text(column, row, text, look, ha="center", va="center")
    for axis in (ax.xaxis, ax.yaxis):
        name_ticks(axis, predictions.task.classes, longest=16)
    ax.set(xlabel="Predicted", ylabel="True")
    return ax


def reliability(scored: Scored, *, bins: int = 10, ax: Axes | None = None) -> Axes:
    """How often things happen against how likely they were called, with 95% intervals.

    Of two classes it follows the second, unless the first is rare; of more, the one predicted;
    of several labels, all.
    """
    predictions = predictions_of(scored, Classification, MultiLabel)
    ax, (claimed, happened, claim, outcome) = axes(ax), _claims(predictions)
    weights = np.ones(len(predictions)) if predictions.weights is None else predictions.weights
    weights = np.repeat(weights.astype(float), claimed.size // len(weights))
    weights, happened = weights * ~np.isnan(happened).ravel(), np.nan_to_num(happened)
    places = np.minimum((claimed.ravel() * bins).astype(int), bins - 1).clip(0)
    total, squares, claims, events = (
        np.bincount(places, weights * values, bins)
        for values in (1, weights, claimed.ravel(), happened.ravel())
    )
    used = total > 0
    x, y = claims[used] / total[used], events[used] / total[used]
    rows = total[used] ** 2 / squares[used]
    low, high = np.transpose(list(map(wilson, y.clip(0, 1), rows)))
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="Perfectly reliable")
    ax.vlines(x, low, high, color=BLUE, alpha=0.25, linewidth=2.5)
    firm = rows >= _FEW_ROWS  # the others would make the line zigzag
    ax.plot(x[firm], y[firm], "o-", color=BLUE, markersize=4.5, linewidth=1.4, label="Observed")
    ax.plot(x[~firm], y[~firm], "o", color=BLUE, markersize=4, markerfacecolor="white")
    ax.set(xlabel=claim, ylabel=outcome)
    percent_axes(ax)
    ax.legend(frameon=False, loc="lower right")
    return ax


def _claims(predictions: Predictions) -> tuple[Array, Array, str, str]:
    """Probabilities, whether each came true, and a name for both."""
    task, outputs = predictions.task, predictions.outputs
    if not isinstance(task, Classification):
        return outputs, predictions.targets, "Probability of a label", "Share that have it"
    truth = class_numbers(predictions.targets)
    if len(task.classes) == 2:
        (column,) = followed(predictions)
        name, chances = f"“{plain(task.classes[column])}”", outputs[:, column]
        return chances, truth == column, f"Probability of {name}", f"Share that are {name}"
    right = outputs.argmax(axis=1) == truth
    return outputs.max(axis=1), right, "Probability of the likeliest class", "Share that are right"
