"""The metrics of a result: the one that was asked for, and those that its task always gets."""

from typing import Any

from fleetnet.data.tasks import TaskName
from fleetnet.errors import InputError
from fleetnet.evaluation.metrics import FOR_LABELS, FOR_NUMBERS, UNDER_OTHER_NAMES, Metric


def metrics_for(task: TaskName, metric: Any = None) -> list[Metric]:
    """The chosen metric, followed by the task's usual ones."""
    usual = FOR_NUMBERS if task == "regression" else FOR_LABELS
    known = (*usual, *(() if task == "regression" else UNDER_OTHER_NAMES))
    chosen = usual[0] if metric is None else next((m for m in known if m.name == metric), None)
    if chosen is None:
        if any(m.name == metric for m in (*FOR_LABELS, *FOR_NUMBERS)):
            names = ", ".join(m.name for m in usual)
            raise InputError(f"{metric} does not suit {task}: use one such as {names}.")
        from fleetnet.evaluation.scorers import from_scorer  # scikit-learn is slow to load

        chosen = from_scorer(metric, [m.name for m in usual])
    return [chosen, *(m for m in usual if m.name != chosen.name)]
