"""The metrics that every result reports."""

from collections.abc import Callable
from math import inf, nan
from typing import NamedTuple

import numpy as np

from fleetnet.data.gaps import column_means, has_gaps
from fleetnet.data.tasks import Classification, class_numbers
from fleetnet.engine import Array
from fleetnet.evaluation.predictions import Predictions
from fleetnet.evaluation.statistics import Interval
from fleetnet.methods.losses import Quantile


class Metric(NamedTuple):
    name: str
    measure: Callable[[Predictions], float]
    """NaN where these rows do not define it."""
    higher_is_better: bool = True
    bounds: Interval = (0, 1)
    reads_inputs: bool = False
    needs_variety: bool = False
    """Whether it is undefined on rows that all have one target."""

    def clip(self, interval: Interval) -> Interval:
        return max(interval[0], self.bounds[0]), min(interval[1], self.bounds[1])


def _mean(p: Predictions, values: Array) -> float:
    return float(np.average(values, weights=p.weights))


def _log_loss(p: Predictions) -> float:
    if isinstance(p.task, Classification):
        given = np.take_along_axis(p.outputs, class_numbers(p.targets)[:, None], axis=1)
    else:
        given = np.where(p.truth, p.outputs, 1 - p.outputs)
        given[np.isnan(p.targets)] = 1  # a gap costs nothing
    return _mean(p, -np.log(np.maximum(given, np.finfo(given.dtype).eps), dtype=float).sum(axis=1))


def _residuals(p: Predictions) -> Array:
    return p.outputs.astype(np.float64) - p.targets


def for_each_target(measure: Callable[[Predictions], float]) -> Callable[[Predictions], float]:
    """Lets a measure of plain outputs take quantiles, and targets that have gaps."""

    def measure_all(p: Predictions) -> float:
        if not has_gaps(p.targets):
            return measure(p.central)
        return float(np.mean([measure(each) for each in p.by_target]))

    return measure_all


def _mae(p: Predictions) -> float:
    return _mean(p, abs(_residuals(p)).mean(axis=1))


def _r2(p: Predictions) -> float:
    return float(r2_by_output(p).mean())


def _pinball(p: Predictions) -> float:
    if not p.levels:
        return nan
    return _mean(p, Quantile(p.levels).value(p.outputs, p.targets).mean(axis=1))


def _coverage(p: Predictions) -> float:
    """The share of targets between the lowest quantile and the highest."""
    if len(p.levels) < 2:
        return nan
    return _mean(p, (p.outputs[:, 0] <= p.y) & (p.y <= p.outputs[:, -1]))


def r2_by_output(p: Predictions) -> Array:
    """NaN for an output whose targets are all the same."""
    targets = p.targets.astype(np.float64)
    offsets = targets - column_means(targets, p.weights)
    left, total = (column_means(x**2, p.weights) for x in (_residuals(p), offsets))
    return 1 - left / np.where(np.fmax.reduce(targets) > np.fmin.reduce(targets), total, nan)


ACCURACY = Metric("accuracy", lambda p: _mean(p, p.row_errors == 0))
FOR_LABELS = (
    ACCURACY,
    Metric("log_loss", _log_loss, False, (0, inf)),
    Metric("roc_auc", lambda p: p.ranking.roc_auc, needs_variety=True),
    Metric("average_precision", lambda p: p.ranking.average_precision, needs_variety=True),
)
# scikit-learn's own would refuse a fold that lacks a rare class.
UNDER_OTHER_NAMES = (
    Metric("neg_log_loss", lambda p: -_log_loss(p), True, (-inf, 0)),
    Metric("roc_auc_ovr", lambda p: p.ranking.roc_auc, needs_variety=True),
)
FOR_NUMBERS = (
    Metric("rmse", lambda p: p.task.error(_mean(p, p.row_errors)), False, (0, inf)),
    Metric("mae", for_each_target(_mae), False, (0, inf)),
    Metric("r2", for_each_target(_r2), True, (-inf, 1), needs_variety=True),
)
FOR_QUANTILES = Metric("pinball", _pinball, False, (0, inf)), Metric("coverage", _coverage)
