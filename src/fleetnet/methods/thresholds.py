"""The probability from which to say yes: given outright, or the best for a metric or for costs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import inf
from numbers import Real
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError

ThresholdRule: TypeAlias = float | str | dict[str, float]
"""A probability; a metric, such as "f1" or "f1 of churn"; or the cost of missing each class."""


class Task(Protocol):
    """What a rule needs of a task. One of classification also has `classes`."""

    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Task)


class Confusion(NamedTuple):
    """The weight of the true and false positives and negatives, at each of some thresholds."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @property
    def swapped(self) -> "Confusion":
        """With the other class as the positive one."""
        return Confusion(*reversed(self))


Merit: TypeAlias = Callable[[Confusion], Array]


def _f_score(beta: float) -> Merit:
    return lambda c: c.tp / (c.tp + (beta**2 * c.fn + c.fp) / (1 + beta**2))


def _matthews(c: Confusion) -> Array:
    margins = (c.tp + c.fp) * (c.tp + c.fn) * (c.tn + c.fp) * (c.tn + c.fn)
    return (c.tp * c.tn - c.fp * c.fn) / np.sqrt(margins)


_METRICS: dict[str, Merit] = {
    "accuracy": lambda c: (c.tp + c.tn) / sum(c),
    "balanced_accuracy": lambda c: (c.tp / (c.tp + c.fn) + c.tn / (c.tn + c.fp)) / 2,
    "f0.5": _f_score(0.5),
    "f1": _f_score(1),
    "f2": _f_score(2),
    "f1_macro": lambda c: (_f_score(1)(c) + _f_score(1)(c.swapped)) / 2,
    "jaccard": lambda c: c.tp / (c.tp + c.fp + c.fn),
    "matthews_corrcoef": _matthews,
}


def as_rule(given: Any) -> ThresholdRule | None:
    """Checks all that does not depend on the data."""
    if isinstance(given, Mapping):
        costs = given.values()
        if not (costs and all(isinstance(x, Real) and 0 < float(x) < inf for x in costs)):
            raise InputError("The costs in `threshold=` must be numbers above 0.")
        return {str(label): float(cost) for label, cost in given.items()}
    if isinstance(given, str):
        if given.partition(" of ")[0] not in _METRICS:
            raise InputError(
                f"A threshold cannot be chosen for {given!r}. Set `threshold=` to a probability, "
                f"to the cost of missing each class, or to one of {', '.join(_METRICS)}."
            )
        return given
    return None if given is None else as_probability(given)


def as_probability(given: Any) -> float:
    if not isinstance(given, Real) or not 0 < float(given) < 1:
        raise InputError(f"`threshold=` must be a probability between 0 and 1, not {given!r}.")
    return float(given)


def require_suited(rule: ThresholdRule | None, task: Task) -> None:
    if rule is None:
        return
    labels = _labels(task)
    if not isinstance(rule, float):
        _merit(rule, labels)


def deciding_at(task: T, threshold: Any) -> T:
    """The task, with its threshold overruled if one is given."""
    if threshold is None:
        return task
    require_suited(threshold := as_probability(threshold), task)
    return replace(task, threshold=threshold)  # type: ignore[type-var]


def confusions(truth: Array, chances: Array, weights: Array) -> tuple[Array, Confusion]:
    """The distinct chances, and the outcome of each threshold from under them all to over all."""
    levels, places = np.unique(chances.astype(np.float64), return_inverse=True)
    fn, tn = (
        np.append(0, np.cumsum(np.bincount(places, weights * rows))) for rows in (truth, ~truth)
    )
    return levels, Confusion(fn[-1] - fn, tn[-1] - tn, fn, tn)


def best_threshold(
    rule: str | dict[str, float], task: Task, truth: Array, chances: Array, weights: Array
) -> float:
    """Halfway between two of the `chances`. Of equally good thresholds, it is the middle one."""
    levels, confusion = confusions(truth, chances, weights)
    with np.errstate(all="ignore"):
        merits = _merit(rule, _labels(task))(confusion)
    edges = np.concatenate([[0], levels, [1]])
    thresholds = (edges[:-1] + edges[1:]) / 2
    merits = np.where((thresholds > 0) & (thresholds < 1), np.nan_to_num(merits), -inf)
    best = thresholds[merits == merits.max()]
    return float(best[len(best) // 2])


def _labels(task: Task) -> list[str]:
    """The names of no and of yes."""
    classes = getattr(task, "classes", np.arange(2 * (task.name == "multilabel")))
    if len(classes) == 2:
        return [str(label) for label in classes.tolist()]
    kind = f"has {len(classes)} classes" if len(classes) else "is regression"
    raise InputError(f"`threshold=` decides between two classes, but this {kind}: leave it out.")


def _merit(rule: str | dict[str, float], labels: Sequence[str]) -> Merit:
    def place(label: str) -> int:
        for name in (label, f"{label}.0"):  # 1 also means the label 1.0
            if name in labels:
                return labels.index(name)
        raise InputError(f"`threshold=` names {label!r}, but the classes are {labels}.")

    if isinstance(rule, dict):
        costs = {place(label): cost for label, cost in rule.items()}
        return lambda c: -(costs.get(0, 1) * c.fp + costs.get(1, 1) * c.fn)
    name, _, positive = rule.partition(" of ")
    # As in scikit-learn's metrics, the label 1 is the positive one even if it is the first.
    is_first = place(positive) == 0 if positive else labels[0] in ("1", "1.0")
    return (lambda c: _METRICS[name](c.swapped)) if is_first else _METRICS[name]
