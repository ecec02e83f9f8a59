"""The tables that say how far a regression's intervals, or its quantiles, can be trusted."""

from contextlib import suppress

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.errors import InputError
from fleetnet.evaluation.predictions import Predictions
from fleetnet.model.intervals import predict_interval
from fleetnet.model.model import Model
from fleetnet.reports.page import TableFigure

_LEVELS = (0.8, 0.9, 0.95)


def interval_coverage(model: Model, data: Dataset, p: Predictions) -> list[TableFigure]:
    if model.intervals is None:
        return []
    matrices = model.matrices(data.compact().X)
    outputs, names, rows = model.mean_outputs(matrices), p.task.output_names, []
    weights = np.isfinite(p.targets) * (1 if p.weights is None else p.weights[:, None])
    for level in _LEVELS:
        with suppress(InputError):  # the model has too few held-out rows for this level
            ends = predict_interval(model.intervals, model.task, matrices, outputs, level, None)
            low, high = np.reshape(ends, (2, *p.targets.shape))
            figures = np.stack([p.targets < low, p.targets > high, high - low])
            for place in np.flatnonzero(weights.any(axis=0)):
                below, above, width = np.average(figures[..., place], 1, weights[:, place])
                shares = (f"{share:.1%}" for share in (1 - below - above, below, above))
                which = f" for {names[place]}" if len(names) > 1 else ""
                rows.append([f"{level:.0%}{which}", *shares, _number(width)])
    header = ["Interval", "Rows inside", "Below", "Above", "Mean width"]
    caption = "An honest interval holds about as many of the rows as it promises."
    return [TableFigure("Prediction intervals", header, rows, caption, wide=True)] if rows else []


def quantile_coverage(p: Predictions) -> list[TableFigure]:
    if not p.levels:
        return []
    shares, means = (np.average(x, 0, p.weights) for x in (p.targets <= p.outputs, p.outputs))
    rows = [
        [f"{100 * level:g}%", f"{share:.1%}", _number(mean)]
        for level, share, mean in zip(p.levels, shares, means, strict=True)
    ]
    caption = "An honest quantile has about its own share of the rows at or below it."
    header = ["Quantile", "Rows at or below", "Mean prediction"]
    return [TableFigure("Quantiles", header, rows, caption, wide=True)]


def _number(number: float) -> str:
    return f"{number:,.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:.4g}"
