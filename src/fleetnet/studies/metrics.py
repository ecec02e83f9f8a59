"""The metrics that every result reports, and the way to any of scikit-learn's."""

from collections.abc import Callable
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.studies.predictions import Predictions
from fleetnet.studies.statistics import Interval
from fleetnet.training.recipe import TaskName
from fleetnet.training.tasks import Classification
from fleetnet.training.weighting import class_numbers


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


def _accuracy(p: Predictions) -> float:
    if isinstance(p.task, Classification):
        return _mean(p, p.outputs.argmax(axis=1) == class_numbers(p.targets))
    return _mean(p, ((p.outputs > 0.5) == p.truth).all(axis=1))


def _log_loss(p: Predictions) -> float:
    if isinstance(p.task, Classification):
        given = np.take_along_axis(p.outputs, class_numbers(p.targets)[:, None], axis=1)
    else:
        given = np.where(p.truth, p.outputs, 1 - p.outputs)
    return _mean(p, -np.log(np.maximum(given, np.finfo(given.dtype).eps), dtype=float).sum(axis=1))


def _residuals(p: Predictions) -> Array:
    return p.outputs.astype(np.float64) - p.targets


def _r2(p: Predictions) -> float:
    left, total = (
        np.average(_residuals(x) ** 2, axis=0, weights=p.weights)
        for x in (p, p.constant(p.targets, p.weights))
    )
    return float(np.mean(1 - left / total)) if np.ptp(p.targets.astype(float), 0).all() else nan


ACCURACY = Metric("accuracy", _accuracy)
_FOR_LABELS = (
    ACCURACY,
    Metric("log_loss", _log_loss, False, (0, inf)),
    Metric("roc_auc", lambda p: p.ranking.roc_auc, needs_variety=True),
    Metric("average_precision", lambda p: p.ranking.average_precision, needs_variety=True),
)
# scikit-learn's own would refuse a fold that lacks a rare class.
_UNDER_OTHER_NAMES = (
    Metric("neg_log_loss", lambda p: -_log_loss(p), True, (-inf, 0)),
    Metric("roc_auc_ovr", lambda p: p.ranking.roc_auc, needs_variety=True),
)
_FOR_NUMBERS = (
    Metric("rmse", lambda p: _mean(p, (_residuals(p) ** 2).mean(axis=1)) ** 0.5, False, (0, inf)),
    Metric("mae", lambda p: _mean(p, abs(_residuals(p)).mean(axis=1)), False, (0, inf)),
    Metric("r2", _r2, True, (-inf, 1), needs_variety=True),
)


def metrics_for(task: TaskName, metric: Any = None) -> list[Metric]:
    """The chosen metric, followed by the task's usual ones."""
    usual = _FOR_NUMBERS if task == "regression" else _FOR_LABELS
    known = (*usual, *(() if task == "regression" else _UNDER_OTHER_NAMES))
    chosen = usual[0] if metric is None else next((m for m in known if m.name == metric), None)
    if chosen is None:
        if any(m.name == metric for m in (*_FOR_LABELS, *_FOR_NUMBERS)):
            names = ", ".join(m.name for m in usual)
            raise InputError(f"{metric} does not suit {task}: use one such as {names}.")
        from fleetnet.studies.scorers import from_scorer

        chosen = from_scorer(metric, [m.name for m in usual])
    return [chosen, *(m for m in usual if m.name != chosen.name)]
