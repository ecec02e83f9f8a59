"""What each threshold would find, and at what price: ROC and precision-recall curves."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes

from fleetnet.data.tasks import Classification, MultiLabel, class_numbers
from fleetnet.engine import Array
from fleetnet.evaluation.predictions import Predictions
from fleetnet.evaluation.ranking import ranking_scores
from fleetnet.methods.thresholds import Confusion, confusions
from fleetnet.plots.canvas import (
    GREY,
    INK,
    SERIES,
    Scored,
    axes,
    label_names,
    percent_axes,
    plain,
    predictions_of,
)

_RARE = 0.4


class Rates(NamedTuple):
    """Shares of the rows, at one threshold or at each of many."""

    flagged: Array
    precision: Array
    recall: Array
    false_alarms: Array
    """Of the rows that should not be flagged."""

    @classmethod
    def of(cls, c: Confusion) -> Self:
        with np.errstate(invalid="ignore"):
            flagged = c.tp + c.fp
            return cls(flagged / sum(c), c.tp / flagged, c.tp / (c.tp + c.fn), c.fp / (c.fp + c.tn))


def rates(p: Predictions, column: int, flagged: Array) -> Rates:
    """For one class or label, if those rows are flagged as having it."""
    positive, weights = _truth(p, column)
    tn, fn, fp, tp = np.bincount(2 * flagged + positive, weights, minlength=4)
    return Rates.of(Confusion(tp, fp, fn, tn))


def followed(p: Predictions) -> list[int]:
    """The commonest classes or labels. Of two classes, the second, unless the first is rare."""
    shares = np.average(p.truth, axis=0, weights=p.weights)
    if isinstance(p.task, Classification) and len(shares) == 2:
        return [int(shares[0] >= _RARE)]
    return sorted(np.argsort(-shares, kind="stable")[: len(SERIES)].tolist())


def decided(p: Predictions) -> Array:
    """Whether each row is given each class, or each label."""
    if isinstance(p.task, Classification):
        return p.scores.argmax(axis=1)[:, None] == np.arange(p.outputs.shape[1])
    return p.scores > 0.5


def threshold_of(p: Predictions) -> float | None:
    """The probability of the second class, or of a label, from which it is predicted."""
    task = p.task
    if task.threshold is not None or not isinstance(task, Classification):
        return 0.5 if task.threshold is None else task.threshold
    weights = np.ones(len(task.classes)) if task.class_weights is None else task.class_weights
    return float(weights[0] / weights.sum()) if len(weights) == 2 else None


def roc_curve(scored: Scored, *, ax: Axes | None = None) -> Axes:
    """Recall against false alarms, with the model's own threshold marked."""
    p, ax = predictions_of(scored, Classification, MultiLabel), axes(ax)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    _curves(ax, p, lambda found: (found.false_alarms, found.recall), is_roc=True)
    ax.set(xlabel="False alarms, among the other rows", ylabel="Recall")
    ax.legend(frameon=False, loc="lower right")
    return ax


def precision_recall_curve(scored: Scored, *, ax: Axes | None = None) -> Axes:
    """Precision against recall, with the model's own threshold marked."""
    p, ax = predictions_of(scored, Classification, MultiLabel), axes(ax)
    if len(columns := followed(p)) == 1:
        chance = rates(p, columns[0], np.ones(len(p), bool)).precision
        ax.plot([0, 1], [chance, chance], color=GREY, linestyle="--", linewidth=1)
    _curves(ax, p, lambda found: (found.recall, found.precision), is_roc=False)
    ax.set(xlabel="Recall", ylabel="Precision")
    ax.legend(frameon=False, loc="lower left")
    return ax


def _curves(
    ax: Axes, p: Predictions, point: Callable[[Rates], tuple[Array, Array]], *, is_roc: bool
) -> None:
    names, flagged, chosen = label_names(p.task), decided(p), []
    for column, colour in zip(followed(p), SERIES, strict=False):
        positive, weights = _truth(p, column)
        _, outcomes = confusions(positive, p.outputs[:, column], weights)
        x, y = (shares[-2::-1] for shares in point(Rates.of(outcomes)))  # from the surest row on
        areas = ranking_scores(positive[:, None], p.outputs[:, [column]], weights)
        area = areas.roc_auc if is_roc else areas.average_precision
        if np.isnan(area):  # every row has it, or none
            continue
        ax.plot(
            np.append(0, x),
            np.append(0 if is_roc else y[0], y),
            color=colour,
            linewidth=1.6,
            drawstyle="default" if is_roc else "steps-pre",
            label=f" {plain(names[column])}: area {area:.3f}",  # a leading _ would hide it
        )
        chosen.append(point(rates(p, column, flagged[:, column])))
    threshold = threshold_of(p)
    name = " As predicted" if threshold is None else f" Threshold {threshold:.3g}"
    ax.plot(*np.reshape(chosen, (-1, 2)).T, "o", color=INK, mfc="white", mew=1.5, label=name)
    percent_axes(ax)


def _truth(p: Predictions, column: int) -> tuple[Array, Array]:
    """Which rows have a class or a label, and their weights: zero where the label is a gap."""
    weights = np.ones(len(p)) if p.weights is None else p.weights.astype(float)
    if isinstance(p.task, MultiLabel):
        return p.targets[:, column] > 0.5, weights * ~np.isnan(p.targets[:, column])
    return class_numbers(p.targets) == column, weights
