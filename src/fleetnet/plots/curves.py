"""Loss and error, epoch by epoch."""

from statistics import fmean
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fleetnet.errors import InputError
from fleetnet.model.model import Model, as_model
from fleetnet.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    SERIES,
    axes,
    fit_scale,
    legend_above,
    plain,
)
from fleetnet.studies.results import CrossValidation, Sweep, Trial

Measure: TypeAlias = Literal["loss", "error"]


def training_curves(result: Any, measure: Measure = "loss", *, ax: Axes | None = None) -> Axes:
    """Training and validation curves for each network or fold, with the best epoch marked.

    A model of several members gets one curve for each: the mean of its networks' validation.
    """
    check_measure(measure)
    result = result if isinstance(result, CrossValidation) else as_model(result)
    if isinstance(result, Model) and len(result.members) > 1:
        return _member_curves(axes(ax), result, measure)
    ax, models = axes(ax), [result] if isinstance(result, Model) else result.models
    histories = result.histories if isinstance(result, Model) else [m.history for m in models]
    look = {"linewidth": 1.8} if len(histories) == 1 else {"linewidth": 1.1, "alpha": 0.7}
    legend, curves = {}, []
    for history in histories:
        train, valid = (getattr(history, f"{part}_{measure}") for part in ("train", "valid"))
        curves.append(valid or train)
        legend["Training"] = _curve(ax, train, color=BLUE, **look)
        if valid:
            legend["Validation"] = _curve(ax, valid, color=ORANGE, **look)
            best = history.best_epoch
            name = f"Best epoch, {best}" if len(histories) == 1 else "Best epochs"
            (legend[name],) = ax.plot(best, valid[best - 1], "o", c=INK, mfc="white", zorder=3)
    _finish(ax, measure, models[0], "", curves)
    legend_above(ax, legend.values(), legend)
    return ax


def _member_curves(ax: Axes, model: Model, measure: Measure) -> Axes:
    """The heaviest few are in colour, under their numbers."""
    is_validated = all(history.valid_loss for history in model.histories)
    field, curves, legend = f"{'valid' if is_validated else 'train'}_{measure}", [], {}
    heaviest = np.argsort([-member.weight for member in model.members], kind="stable")
    colours = dict(zip(sorted(heaviest[: len(SERIES)]), SERIES, strict=False))
    for number, member in enumerate(model.members):
        # Its networks may have stopped at different epochs, and the mean ends with the first.
        epochs = zip(*(getattr(history, field) for history in member.histories), strict=False)
        curves.append(list(map(fmean, epochs)))
        if number in colours:
            legend[f"{number + 1}"] = _curve(ax, curves[-1], color=colours[number], linewidth=1.5)
        else:
            _curve(ax, curves[-1], color=GREY, linewidth=0.8, zorder=1)
    _finish(ax, measure, model, "validation " if is_validated else "training ", curves)
    legend_above(ax, legend.values(), legend, columns=len(legend))
    return ax


def sweep_curves(sweep: Sweep, measure: Measure = "loss", *, ax: Axes | None = None) -> Axes:
    """Every trial's validation curve: the best few in colour, the rest in grey.

    A trial scored by folds shows its first fold. If any has no validation curve, as some
    recipes' folds do not, the training curves are drawn.
    """
    check_measure(measure)
    ax, trials = axes(ax), [trial for trial in sweep.ranked if not trial.diverged]
    part = curves_part(sweep)
    field = f"{'valid' if part == 'validation' else 'train'}_{measure}"
    curves = [getattr(_validated(trial).history, field) for trial in trials]
    legend = {}
    for rank, (trial, values) in enumerate(zip(trials, curves, strict=True)):
        if rank < len(SERIES):
            line = _curve(ax, values, color=SERIES[rank], linewidth=1.6, zorder=9 - rank)
            legend[plain(f"#{rank + 1}: {_short_label(trial)}", 40)] = line
        else:
            line = _curve(ax, values, color=GREY, linewidth=0.7, alpha=0.5)
            legend[f"{len(trials) - len(SERIES)} more"] = line
    _finish(ax, measure, _validated(trials[0]), f"{part} ", curves[: len(SERIES)])
    # Trials that blew up would flatten the rest, so they run off the top.
    shown = np.concatenate(curves)
    shown = shown[shown <= 1.5 * max(map(max, curves[: len(SERIES)]))]
    if shown.size and shown.max() < max(map(max, curves)):
        ax.dataLim.intervaly = shown.min(), shown.max()
        ax.autoscale_view()
    below: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "fontsize": "small"}
    columns = 2 if max(map(len, legend)) > 18 else 4
    ax.legend(legend.values(), legend, frameon=False, ncols=columns, columnspacing=1, **below)
    return ax


def curves_part(sweep: Sweep) -> Literal["validation", "training"]:
    """The rows for which every trial has a curve."""
    histories = (_validated(trial).history for trial in sweep.trials if not trial.diverged)
    return "validation" if all(history.valid_loss for history in histories) else "training"


def _validated(trial: Trial) -> Model:
    folds = trial.validation
    model = folds.models[0] if isinstance(folds, CrossValidation) else trial.fitted
    assert model is not None
    return model


def _short_label(trial: Trial) -> str:
    parts = [f"{x:.3g}" if isinstance(x, float) else str(x) for x in trial.settings.values()]
    return ", ".join([*parts, f"seed {trial.recipe.seed}"] if trial.restart or not parts else parts)


def check_measure(measure: str) -> None:
    if measure not in ("loss", "error"):
        raise InputError(f"The measure must be 'loss' or 'error', not {measure!r}.")


def _curve(ax: Axes, values: list[float], **look: Any) -> Any:
    marker = "." if len(values) == 1 else ""
    return ax.plot(np.arange(1, len(values) + 1), values, marker=marker, **look)[0]


def _finish(ax: Axes, measure: Measure, model: Model, part: str, curves: list[list[float]]) -> None:
    """The `curves` that matter most choose the scale."""
    is_share = measure == "error" and model.task.name != "regression"
    name = f"{part}{measure}".capitalize()
    ax.set(xlabel="Epoch", ylabel=name if is_share or measure == "loss" else f"{name} (RMSE)")
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    fit_scale(ax.yaxis, np.concatenate(curves), percent=is_share)
