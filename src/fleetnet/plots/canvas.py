"""What the plots share: their axes, their colours, and the treatment of users' text."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from fleetnet.data.tasks import Classification, Task
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.evaluation.estimates import Assessment
from fleetnet.evaluation.predictions import Predictions
from fleetnet.studies.results import CrossValidation

# These stay apart for readers who are colour-blind.
BLUE, ORANGE, GREY, INK = "#2563b8", "#dd6b20", "#a3acb9", "#1c2530"
SERIES = (BLUE, ORANGE, "#0f9678", "#b8569a", "#c9a100", "#56b4e9")

Scored: TypeAlias = Assessment | CrossValidation | Predictions

_MOST_TICKS = 30
_METRIC_NAMES = {"roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}


def axes(ax: Axes | None, *, grid: bool = True) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # late, because a report needs no window

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"] if grid else list(ax.spines)].set_visible(False)
    if grid:
        ax.grid(color=GREY, alpha=0.25, linewidth=0.6)
        ax.set_axisbelow(True)
    return ax


def plain(value: Any, longest: int = 24) -> str:
    """A user's text, cut to fit, and safe from being read as mathematics."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    if len(text) > longest:  # names that are alike tend to differ at one end
        text = f"{text[: longest // 2]}…{text[-((longest - 1) // 2) :]}"
    return text.replace("$", r"\$")


def metric_name(metric: str) -> str:
    return _METRIC_NAMES.get(metric, metric.replace("_", " ").capitalize())


def name_ticks(axis: Axis, names: Sequence[Any] | Array, longest: int = 24, room: int = 40) -> None:
    """Names the places 0, 1, 2, ..., or as many as can be read. `room` is in letters."""
    places = range(0, len(names), -(-len(names) // _MOST_TICKS))
    labels = [plain(names[place], longest) for place in places]
    crowded = axis is axis.axes.xaxis and len(labels) * max(map(len, labels)) > room
    slant: Any = {"rotation": 50, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    small: Any = {"fontsize": "x-small"} if len(labels) > 20 else {}
    axis.set_ticks(places, labels, **(slant if crowded else {}), **small)
    axis.set_tick_params(length=0, pad=6)


def fit_scale(axis: Axis, values: Any, *, percent: bool = False, span: float = 20) -> None:
    """Makes an axis logarithmic if its values are positive, and differ by the factor `span`."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    if finite.size and finite.min() > 0 and (ratio := finite.max() / finite.min()) >= span:
        axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 300 else (1,), numticks=9))
        axis.set_minor_locator(NullLocator())
    elif not percent:
        return
    axis.set_major_formatter(FuncFormatter(lambda x, _: f"{100 * x:g}%" if percent else f"{x:g}"))


def percent_axes(ax: Axes) -> None:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def label_names(task: Task) -> Sequence[Any]:
    """A name for each column of the predictions."""
    return task.classes.tolist() if isinstance(task, Classification) else task.output_names


def legend_above(ax: Axes, *entries: Any, columns: int = 3) -> None:
    place: Any = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    ax.legend(*entries, frameon=False, ncols=columns, columnspacing=1.2, handlelength=1.4, **place)


def predictions_of(scored: Scored, *tasks: type[Task]) -> Predictions:
    if isinstance(scored, Assessment | CrossValidation):
        scored = scored.predictions if isinstance(scored, Assessment) else scored.out_of_fold
    if not isinstance(scored, Predictions):
        raise InputError(
            "This plot takes the result of assess(model, X, y) or of cross_validate, "
            f"not {type(scored).__name__}."
        )
    if tasks and not isinstance(scored.task, tasks):
        raise InputError(f"This plot is for {tasks[0].name}, but the task is {scored.task.name}.")
    return scored
