"""The metrics of a result: the one that was asked for, and those that its task always gets."""

from typing import Any

from fleetnet.data.tasks import Classification, TaskName
from fleetnet.errors import InputError
from fleetnet.evaluation.metrics import (
    FOR_LABELS,
    FOR_NUMBERS,
    FOR_QUANTILES,
    UNDER_OTHER_NAMES,
    Metric,
)
from fleetnet.evaluation.predictions import Predictions
from fleetnet.evaluation.ranking import ranking_scores
from fleetnet.methods.losses import Loss, quantile_levels


def _average_precision(p: Predictions) -> float:
    """scikit-learn takes the label 1 for the positive one, even if it is the first of two."""
    if isinstance(p.task, Classification) and p.task.classes[:-1].tolist() == [1]:
        return ranking_scores(p.truth[:, :1], p.outputs[:, :1], p.weights).average_precision
    return p.ranking.average_precision


_FOR_LABELS = tuple(
    m._replace(measure=_average_precision) if m.name == "average_precision" else m
    for m in FOR_LABELS
)
_ON_REQUEST = {"classification": UNDER_OTHER_NAMES, "regression": FOR_QUANTILES}


def metrics_for(task: TaskName, metric: Any = None, loss: Loss | None = None) -> list[Metric]:
    """The chosen metric, followed by the task's usual ones."""
    usual = FOR_NUMBERS if task == "regression" else _FOR_LABELS
    usual = (*FOR_QUANTILES, *usual) if quantile_levels(loss) else usual
    known = (*usual, *_ON_REQUEST.get(task, ()))
    chosen = usual[0] if metric is None else next((m for m in known if m.name == metric), None)
    if chosen is None:
        # scikit-learn's r2 takes labels that are numbers.
        if metric != "r2" and any(m.name == metric for m in (*FOR_LABELS, *FOR_NUMBERS)):
            names = ", ".join(m.name for m in usual)
            raise InputError(f"{metric} does not suit {task}: use one such as {names}.")
        from fleetnet.evaluation.scorers import from_scorer  # scikit-learn is slow to load

        chosen = from_scorer(metric, [m.name for m in usual], task)
    return [chosen, *(m for m in usual if m.name != chosen.name)]
