"""The part of a report that shows how held-out rows were answered."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fleetnet import plots
from fleetnet.data.tasks import Classification, MultiLabel, Regression
from fleetnet.engine import Array
from fleetnet.evaluation.predictions import Predictions
from fleetnet.plots.canvas import label_names
from fleetnet.plots.classes import confusion_counts
from fleetnet.plots.pictures import worst_rows
from fleetnet.plots.thresholds import decided, followed, rates, threshold_of
from fleetnet.reports.mistakes import WORST, CellsOf, worst_mistakes
from fleetnet.reports.page import Plot, TableFigure
from fleetnet.reports.ranges import quantile_coverage

_MANY_CLASSES = 15
_MOST_OUTPUTS = 3
_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


def answers(
    p: Predictions,
    numbers: Array,
    cells: CellsOf | None = None,
    images: Any = None,
    times: Array | None = None,
    intervals: Sequence[TableFigure] = (),
) -> list[Plot | TableFigure]:
    """`numbers` name the predictions' rows. `images` are the inputs, if they are pictures."""
    if isinstance(p.task, Classification):
        parts = _classes(p, p.task.classes, images)
    elif isinstance(p.task, MultiLabel):
        parts = [*_curves(p), _labels(p), _reliability(p)]
    else:
        parts = [*_numbers(p), *quantile_coverage(p), *intervals]
    if images is None or not isinstance(p.task, Classification):
        parts.append(worst_mistakes(p, numbers, cells))
    elif len(worst_rows(p, 1)):
        caption = "The images whose true class got the least probability, as true → predicted."
        draw = partial(plots.mistakes, p, images)
        parts.append(Plot("Worst mistakes", draw, caption, wide=True, height=5))
    if times is None:
        return parts
    caption = "An error that climbs means that the model goes stale, and should be trained often."
    if p.task.name == "regression":
        caption += " A mean residual above zero means that the predictions are too low."
    draw = partial(plots.error_over_time, p, times)
    return [Plot("Error against time", draw, caption, wide=True, height=2.6), *parts]


def _classes(p: Predictions, classes: Array, images: Any) -> list[Plot | TableFigure]:
    counts = confusion_counts(p)
    matrix = Plot(
        "Confusion matrix",
        partial(plots.confusion_matrix, p),
        "Right answers are blue and mistakes orange, by their share of the true class.",
        height=min(4.4, 1.2 + 0.55 * len(classes)),
    )
    scores = _per_class("Class", classes, counts.diagonal(), counts.sum(0), counts.sum(1))
    if len(classes) == 2 and counts.sum(1).all():
        return [*_curves(p), _thresholds(p), _reliability(p), matrix, scores]
    return [matrix, scores, _reliability(p), _confusions(counts, classes)]


def _curves(p: Predictions) -> list[Plot]:
    roc = "A threshold that finds more raises more false alarms. The dashes are chance."
    precision = "How many of the flagged rows are right, against how many are found."
    return [
        Plot("ROC curve", partial(plots.roc_curve, p), roc),
        Plot("Precision and recall", partial(plots.precision_recall_curve, p), precision),
    ]


def _thresholds(p: Predictions) -> TableFigure:
    """A threshold is for the second class, even where the first is the one to be found."""
    (column,), own, names = followed(p), threshold_of(p), label_names(p.task)
    rows = []
    for threshold in sorted({own or 0.0, *(x if column else round(1 - x, 2) for x in _THRESHOLDS)}):
        flagged = (p.outputs[:, 1] >= threshold) == column
        found = rates(p, column, decided(p)[:, column] if threshold == own else flagged)
        rows.append([f"{threshold:.3g}{' (in use)' * (threshold == own)}", *map(_percent, found)])
    caption = (
        f"A row is flagged as “{names[column]}” if the probability of “{names[1]}” "
        f"{'reaches' if column else 'is under'} the threshold."
    )
    header = ["Threshold", "Flagged", "Precision", "Recall", "False alarms"]
    return TableFigure("At each threshold", header, rows, caption)


def _percent(share: Any) -> str:
    return "n/a" if np.isnan(share) else f"{share:.1%}"


def _labels(p: Predictions) -> TableFigure:
    true, said = p.truth, decided(p) & ~np.isnan(p.targets)
    weights = np.ones(len(p)) if p.weights is None else p.weights
    names = label_names(p.task)
    return _per_class("Label", names, weights @ (true & said), weights @ said, weights @ true)


def _per_class(kind: str, names: Any, hits: Array, said: Array, true: Array) -> TableFigure:
    with np.errstate(invalid="ignore"):
        scores = np.stack([hits / said, hits / true, 2 * hits / (said + true)], axis=1)
    many = len(names) > _MANY_CLASSES
    rows = [
        [names[i], *map(_percent, scores[i]), f"{true[i]:,.0f}"]
        for i in (np.argsort(scores[:, 2], kind="stable") if many else range(len(names)))
    ]
    caption = "Precision is the share of its predictions that are right; recall, of its rows found."
    header = [kind, "Precision", "Recall", "F1", "Rows"]
    return TableFigure(f"By {kind.lower()}{', worst first' * many}", header, rows, caption)


def _reliability(p: Predictions) -> Plot:
    caption = "Points below the diagonal promise too much. Hollow ones have under ten rows."
    return Plot("Reliability", partial(plots.reliability, p), caption, height=3.5)


def _confusions(counts: Array, classes: Array) -> TableFigure:
    wrong = counts - np.diag(counts.diagonal())
    cells = np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:WORST], wrong.shape)
    rows = [
        [classes[i], classes[j], f"{wrong[i, j]:,.0f}", f"{wrong[i, j] / counts[i].sum():.1%}"]
        for i, j in zip(*cells, strict=True)
        if wrong[i, j]
    ]
    header, caption = (
        ["True", "Predicted", "Rows", "Of the class"],
        "" if rows else "There were none.",
    )
    return TableFigure("Commonest mistakes", header, rows, caption, words=2)


def _numbers(p: Predictions) -> list[Plot | TableFigure]:
    assert isinstance(p.task, Regression)
    names, parts = label_names(p.task), list[Plot | TableFigure]()
    for output in [p.task.middle] if p.levels else range(min(len(names), _MOST_OUTPUTS)):
        which = f": {names[output]}" if len(names) > 1 else ""
        fit, left = (partial(f, p, output) for f in (plots.predicted_against_true, plots.residuals))
        parts += [
            Plot(f"Predicted against true{which}", fit, "A perfect model would lie on the line."),
            Plot(f"Residuals{which}", left, "A curve is a missed pattern; a funnel, uneven noise."),
        ]
    return parts
