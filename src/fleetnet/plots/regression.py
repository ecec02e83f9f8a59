"""How a regression errs."""

import numpy as np
from matplotlib.axes import Axes

from fleetnet.data.tasks import Regression
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.plots.canvas import BLUE, INK, Scored, axes, predictions_of

_MOST_POINTS = 5000


def predicted_against_true(scored: Scored, output: int = 0, *, ax: Axes | None = None) -> Axes:
    """Each row's prediction against its target, for one output."""
    true, predicted = _values(scored, output)
    ax = _scatter(axes(ax), true, predicted, np.abs(true - predicted))
    ax.axline((start := true[0] if len(true) else 0, start), slope=1, color=INK, linewidth=0.8)
    ax.set(xlabel="True", ylabel="Predicted")
    return ax


def residuals(scored: Scored, output: int = 0, *, ax: Axes | None = None) -> Axes:
    """Each row's target less its prediction, against that prediction."""
    true, predicted = _values(scored, output)
    ax = _scatter(axes(ax), predicted, true - predicted, np.abs(true - predicted))
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.set(xlabel="Predicted", ylabel="True less predicted")
    return ax


def _values(scored: Scored, output: int) -> tuple[Array, Array]:
    predictions = predictions_of(scored, Regression)
    if not 0 <= output < (count := predictions.task.outputs):
        raise InputError(f"There is no output {output}: choose from 0 to {count - 1}.")
    known = ~np.isnan(predictions.targets[:, output])
    return predictions.targets[known, output].astype(float), predictions.outputs[known, output]


def _scatter(ax: Axes, x: Array, y: Array, errors: Array) -> Axes:
    """Of very many rows it draws a sample, and the worst, which a sample would miss."""
    sample = np.random.default_rng(0).choice(len(x), min(len(x), _MOST_POINTS), replace=False)
    rows = np.union1d(sample, np.argsort(errors)[-20:])
    alpha, size = np.interp(len(rows), [100, 3000], [0.7, 0.25]), 4.5 if len(rows) < 500 else 3
    ax.plot(x[rows], y[rows], "o", c=BLUE, alpha=alpha, ms=size, mew=0, rasterized=len(rows) > 500)
    ax.locator_params(nbins=6)
    return ax
