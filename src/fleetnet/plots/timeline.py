"""Whether a model's error grows as time goes by."""

from datetime import date, datetime
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from fleetnet.data.arrays import per_row, rows_with_weight
from fleetnet.data.splits import Splitter
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.evaluation.predictions import Predictions
from fleetnet.plots.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Scored,
    axes,
    fit_scale,
    legend_above,
    predictions_of,
)

_MOST_STRETCHES, _LEAST_ROWS = 24, 30


def error_over_time(scored: Scored, time: Any, *, ax: Axes | None = None) -> Axes:
    """The error in stretches of time with about equal rows and, in regression, its mean sign."""
    p = predictions_of(scored).central
    if (times := per_row(time, len(p), "time")) is None:
        raise InputError("error_over_time needs a time for each row.")
    ax, stretches = axes(ax), _stretches(times, rows_with_weight(np.arange(len(p)), p.weights))
    middles = _for_an_axis(times[[rows[len(rows) // 2] for rows in stretches]])
    parts, is_regression = [p[rows] for rows in stretches], p.task.name == "regression"
    name = "RMSE" if is_regression else "Share that are wrong"
    ax.plot(middles, list(map(_error, parts)), "o-", color=BLUE, markersize=4, label=name)
    ax.axhline(_error(p), color=BLUE, linestyle="--", linewidth=1, label="Over all the rows")
    if is_regression:
        ax.plot(middles, list(map(_bias, parts)), "o-", c=ORANGE, ms=4, label="Mean residual")
        ax.axhline(0, color=GREY, linewidth=0.8)
    else:
        ax.set_ylim(bottom=0)
        fit_scale(ax.yaxis, [0], percent=True)
    if middles.dtype.kind in "MO":
        ax.xaxis.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    legend_above(ax)
    return ax


def _stretches(times: Array, rows: Array) -> list[Array]:
    """Each is in the order of time, and rows with the same time share one."""
    moments = Splitter(time=times).units(rows)
    order = np.argsort(moments, kind="stable")
    count = int(np.clip(len(rows) // _LEAST_ROWS, 2, _MOST_STRETCHES))
    cuts = np.searchsorted(moments[order], moments[order][np.arange(count) * len(rows) // count])
    return np.split(rows[order], np.unique(cuts)[1:])


def _for_an_axis(times: Array) -> Array:
    if isinstance(times[0], str):
        return np.array(list(map(datetime.fromisoformat, times.tolist())))
    if times.dtype.kind == "O" and not isinstance(times[0], date):
        return times.astype(float)
    return times


def _error(p: Predictions) -> float:
    return p.task.error(float(np.average(p.row_errors, weights=p.weights)))


def _bias(p: Predictions) -> float:
    return float(np.average(np.nanmean(p.targets - p.outputs, axis=1), weights=p.weights))
