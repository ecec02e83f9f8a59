"""Lets any scikit-learn scorer judge predictions that have already been made."""

import re
import warnings
from dataclasses import replace
from inspect import signature
from math import inf
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer, get_scorer_names

from fleetnet.data.gaps import has_gaps
from fleetnet.data.tasks import Classification, MultiLabel, Regression, TaskName
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.evaluation.metrics import Metric, for_each_target
from fleetnet.evaluation.predictions import Predictions
from fleetnet.methods.settings import suggestion

_UNBOUNDED = ("positive_likelihood_ratio", "mutual_info_score")
_MAY_BE_NEGATIVE = ("d2_", "adjusted_", "explained_variance", "matthews_corrcoef", "r2")
_AVERAGES = ("macro", "micro", "weighted", "samples")
_MADE_SCORER = re.compile(r"make_scorer\((<lambda>|\w+)(, greater_is_better=False)?")
"""Its repr is all that a scorer makes public of its function and its sign."""


def from_scorer(metric: Any, usual: list[str], task: TaskName) -> Metric:
    """`metric` is a function of (estimator, X, y), or a name. A loss may drop its `neg_`."""
    found = _plain_metric(metric, usual)
    binary, _, average = found.name.partition("_")
    if task != "multilabel" or callable(metric) or average not in _AVERAGES:
        return found._replace(measure=for_each_target(found.measure))
    of_one_label = _plain_metric(binary, usual).measure

    def measure(p: Predictions) -> float:
        """Of one label alone, f1_macro would count its absence as a second class."""
        if isinstance(p.task, MultiLabel) and not has_gaps(p.targets):
            return found.measure(p)
        if isinstance(p.task, MultiLabel) and average != "macro":
            raise InputError(f"{metric} cannot score labels with gaps: use {binary}_macro.")
        return for_each_target(of_one_label)(p)

    return found._replace(measure=measure)


def _plain_metric(metric: Any, usual: list[str]) -> Metric:
    if callable(metric):
        name = getattr(metric, "__name__", "score")
        if made := _MADE_SCORER.match(repr(metric)):
            name = f"neg_{made[1]}" if made[2] else made[1]
        elif "y_true" in signature(metric).parameters:
            raise InputError(f"{name} is not yet a scorer: give make_scorer({name}).")
        return Metric(name, lambda p: _score(metric, name, p), True, (-inf, inf), True)
    names = get_scorer_names()
    if metric in names:
        scorer = get_scorer(metric)
        return Metric(metric, lambda p: _named_score(scorer, metric, p), True, _bounds(metric))
    if f"neg_{metric}" in names:
        scorer = get_scorer(f"neg_{metric}")
        return Metric(metric, lambda p: -_named_score(scorer, metric, p), False, (0, inf))
    hint = suggestion(str(metric), sorted({*usual, *names}))
    raise InputError(f"There is no metric named {metric!r}. {hint}")


def _bounds(name: str) -> tuple[float, float]:
    if name.startswith("neg_"):
        return -inf, 0
    return -inf if name.startswith(_MAY_BE_NEGATIVE) else 0, inf if name in _UNBOUNDED else 1


def _named_score(scorer: Any, name: str, predictions: Predictions) -> float:
    """If scikit-learn refuses the labels, as f1 does text, the classes go by their numbers."""
    try:
        return _score(scorer, name, predictions)
    except InputError:
        if not isinstance(task := predictions.task, Classification):
            raise
    numbered = replace(task, classes=np.arange(len(task.classes)))
    return _score(scorer, name, replace(predictions, task=numbered))


def _score(scorer: Any, name: str, predictions: Predictions) -> float:
    task, weights = predictions.task, predictions.weights
    estimator = (_Regressor if isinstance(task, Regression) else _Classifier)(predictions)
    options = {} if weights is None else {"sample_weight": weights}
    try:
        with warnings.catch_warnings():
            # A constant predictor never names most classes, and a small fold may lack some.
            warnings.simplefilter("ignore", UndefinedMetricWarning)
            warnings.filterwarnings("ignore", "y_pred contains classes|A single label was found")
            return float(scorer(estimator, predictions.X, predictions.y, **options))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{name} cannot score this {task.name}: {error}") from None


class _Replay(BaseEstimator):  # type: ignore[misc]
    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions

    def predict(self, X: Any) -> Array:
        return self._of(X).predicted

    def _of(self, X: Any) -> Predictions:
        if X is not self.predictions.X:
            raise ValueError("a scorer must predict on the X that it is given, unchanged.")
        return self.predictions


class _Regressor(RegressorMixin, _Replay):  # type: ignore[misc]
    pass


class _Classifier(ClassifierMixin, _Replay):  # type: ignore[misc]
    @property
    def classes_(self) -> Any:
        task = self.predictions.task
        return task.classes if isinstance(task, Classification) else np.arange(task.outputs)

    def predict_proba(self, X: Any) -> Array:
        return self._of(X).outputs
