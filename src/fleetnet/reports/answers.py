"""The part of a report that shows how held-out rows were answered."""

from functools import partial
from typing import Any

import numpy as np

from fleetnet import plots
from fleetnet.data.tasks import Classification, MultiLabel
from fleetnet.engine import Array
from fleetnet.evaluation.predictions import Predictions
from fleetnet.plots.classes import confusion_counts
from fleetnet.plots.pictures import worst_rows
from fleetnet.reports.page import Plot, Section, TableFigure

_MANY_CLASSES = 15
_MOST_OUTPUTS = 3
_WORST = 10


def answers(
    title: str, predictions: Predictions, images: Any = None, rows: Array | None = None
) -> Section:
    """`images` are the inputs, if they are pictures. `rows` numbers the predictions' rows."""
    numbers = np.arange(len(predictions)) if rows is None else np.asarray(rows)
    if isinstance(predictions.task, Classification):
        return Section(title, _classes(predictions, predictions.task.classes, images, numbers))
    if isinstance(predictions.task, MultiLabel):
        return Section(title, [_labels(predictions), _reliability(predictions)])
    return Section(title, _numbers(predictions, numbers))


def _classes(
    p: Predictions, classes: Array, images: Any, numbers: Array
) -> list[Plot | TableFigure]:
    counts, many = confusion_counts(p), len(classes) > _MANY_CLASSES
    parts: list[Plot | TableFigure] = [
        Plot(
            "Confusion matrix",
            partial(plots.confusion_matrix, p),
            "Right answers are blue and mistakes orange, by their share of the true class.",
            height=4.4 if len(classes) > 4 else 3.0,
        ),
        _per_class("Class", classes, counts.diagonal(), counts.sum(0), counts.sum(1)),
        _reliability(p),
        _confusions(counts, classes) if many or images is not None else _surest(p, numbers),
    ]
    if images is not None and len(worst_rows(p, 1)):
        caption = "The images whose true class got the least probability, as true → predicted."
        draw = partial(plots.mistakes, p, images)
        parts.append(Plot("Worst mistakes", draw, caption, wide=True, height=5))
    return parts


def _labels(p: Predictions) -> TableFigure:
    true, said = p.targets > 0.5, p.outputs > 0.5
    weights = np.ones(len(p)) if p.weights is None else p.weights
    names = np.arange(true.shape[1])
    return _per_class("Label", names, weights @ (true & said), weights @ said, weights @ true)


def _per_class(kind: str, names: Array, hits: Array, said: Array, true: Array) -> TableFigure:
    with np.errstate(invalid="ignore"):
        scores = np.stack([hits / said, hits / true, 2 * hits / (said + true)], axis=1)
    many = len(names) > _MANY_CLASSES
    rows = [
        [names[i], *("n/a" if np.isnan(x) else f"{x:.1%}" for x in scores[i]), f"{true[i]:,.0f}"]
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
    cells = np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:_WORST], wrong.shape)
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


def _surest(p: Predictions, numbers: Array) -> TableFigure:
    worst = worst_rows(p, _WORST)
    chances = p.outputs[worst, p.scores[worst].argmax(axis=1)]
    found = zip(numbers[worst], p.y[worst], p.predicted[worst], chances, strict=True)
    rows = [[row, true, said, f"{chance:.1%}"] for row, true, said, chance in found]
    caption = "Check their labels. Rows are numbered from 0." if rows else "There were none."
    return TableFigure(
        "Worst mistakes", ["Row", "True", "Predicted", "Probability"], rows, caption, words=3
    )


def _numbers(p: Predictions, numbers: Array) -> list[Plot | TableFigure]:
    count, parts = p.task.outputs, list[Plot | TableFigure]()
    for output in range(min(count, _MOST_OUTPUTS)):
        which = f", output {output + 1} of {count}" if count > 1 else ""
        fit, left = (partial(f, p, output) for f in (plots.predicted_against_true, plots.residuals))
        parts += [
            Plot(f"Predicted against true{which}", fit, "A perfect model would lie on the line."),
            Plot(f"Residuals{which}", left, "A curve is a missed pattern; a funnel, uneven noise."),
        ]
    errors = p.targets.astype(float) - p.outputs
    worst = np.unravel_index(np.argsort(-abs(errors), axis=None)[:_WORST], errors.shape)
    decimals = int(np.clip(3 - np.floor(np.log10(abs(errors).max() or 1)), 0, 12))
    rows = [
        [
            numbers[i],
            *[j + 1] * (count > 1),
            *(f"{x[i, j]:,.{decimals}f}" for x in (p.targets, p.outputs, errors)),
        ]
        for i, j in zip(*worst, strict=True)
    ]
    header = ["Row", *["Output"] * (count > 1), "True", "Predicted", "Residual"]
    caption = "Check their targets. Rows are numbered from 0."
    return [*parts, TableFigure("Worst mistakes", header, rows, caption, wide=True)]
