"""Scores set side by side: of folds, of settings, of training-set sizes and of columns."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from fleetnet.errors import InputError
from fleetnet.evaluation.estimates import Estimate
from fleetnet.methods.settings import suggestion
from fleetnet.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    axes,
    fit_scale,
    legend_above,
    metric_name,
    name_ticks,
    plain,
)
from fleetnet.studies.results import CrossValidation, LearningCurve, Sweep


def fold_scores(result: CrossValidation, *, ax: Axes | None = None) -> Axes:
    """Each fold's score, over their mean and its interval."""
    ax, scores = axes(ax), result.scores
    ax.axhspan(*result.interval, color=BLUE, alpha=0.1, linewidth=0, label="95% interval")
    ax.axhline(result.mean, color=BLUE, linewidth=1.2, label="Mean")
    ax.plot(np.arange(1, len(scores) + 1), scores, "o", color=INK, markersize=5)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    ax.set(xlabel="Fold", xlim=(0.5, len(scores) + 0.5))
    _score_axis(ax.yaxis, result.headline, scores)
    legend_above(ax)
    return ax


def sweep_scores(sweep: Sweep, setting: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each trial's validation score against one of the varied settings: by default, the first."""
    varied = list(sweep.best.settings) or ["seed"]
    setting = setting or varied[0]
    if setting not in varied:
        raise InputError(f"The sweep did not vary {setting!r}. {suggestion(setting, varied)}")
    ax, trials = axes(ax), sweep.trials
    values = [trial.settings.get(setting, trial.recipe.seed) for trial in trials]
    scores = np.array([trial.score for trial in trials])
    numeric = all(isinstance(x, Real) and not isinstance(x, bool) for x in values)
    along, other = (ax.xaxis, ax.yaxis) if numeric else (ax.yaxis, ax.xaxis)
    if numeric:
        places = np.array(values, float)
        if all(isinstance(x, int) for x in values):
            along.set_major_locator(MaxNLocator(7, integer=True))
        fit_scale(along, places, span=8)
        if len(steps := np.unique(places)) <= 7 and len(steps) < len(places):
            along.set_ticks(steps, [f"{x:.4g}" for x in steps])
    else:  # words read better down the side
        names = list(dict.fromkeys(map(str, values)))
        places = np.array([names.index(str(x)) for x in values])
        name_ticks(along, names, longest=32)
        ax.set_ylim(len(names) - 0.5, -0.5)

    def draw(at: Any, score: Any, *style: str, **look: Any) -> None:
        ax.plot(*((at, score) if numeric else (score, at)), *style, **look)

    best, failed = trials.index(sweep.best), np.isnan(scores)
    if numeric and len(varied) == 1:
        steps = np.unique(places[~failed])
        draw(steps, [np.nanmean(scores[places == x]) for x in steps], color=BLUE, alpha=0.4)
    draw(places, scores, "o", color=BLUE, alpha=0.65, markersize=5.5, markeredgewidth=0)
    draw(places[best], scores[best], "o", color=ORANGE, markersize=8, label="Winner")
    if failed.any():
        edge = ax.get_xaxis_transform() if numeric else ax.get_yaxis_transform()
        look = {"color": INK, "transform": edge, "clip_on": False, "label": "Diverged"}
        draw(places[failed], np.zeros(failed.sum()), "x", **look)
    along.set_label_text(plain(setting, 44))
    assert sweep.best.validation is not None
    _score_axis(other, sweep.best.validation.headline, scores)
    legend_above(ax)
    return ax


def learning_curve(result: LearningCurve, *, ax: Axes | None = None) -> Axes:
    """Training and held-out scores against the number of training rows."""
    ax = axes(ax)
    ax.plot(result.sizes, result.train_scores, "o-", color=BLUE, label="Training")
    ax.plot(result.sizes, result.scores, "o-", color=ORANGE, label="Held out")
    low, high = np.transpose([e.interval or (e.value, e.value) for e in result.estimates])
    ax.fill_between(result.sizes, low, high, color=ORANGE, alpha=0.15, linewidth=0)
    ax.set_xlabel("Training rows")
    fit_scale(ax.xaxis, result.sizes, span=8)
    _score_axis(ax.yaxis, result.estimates[0], result.scores)
    ax.legend(frameon=False)
    return ax


def importance(rises: Mapping[str, Any], *, count: int = 25, ax: Axes | None = None) -> Axes:
    """The largest results of `permutation_importance`: each column's mean, and its range."""
    ax = axes(ax)
    names = sorted(rises, key=lambda name: -np.mean(rises[name]))[:count]
    low, mean, high = ([f(rises[name]) for name in names] for f in (np.min, np.mean, np.max))
    ax.barh(range(len(names)), mean, height=0.68, color=BLUE, alpha=0.85)
    ax.hlines(range(len(names)), low, high, color=INK, linewidth=1)
    ax.axvline(0, color=GREY, linewidth=0.8)
    name_ticks(ax.yaxis, names, longest=36)
    ax.set(xlabel="Rise when the column is shuffled", ylim=(len(names) - 0.4, -0.6))
    ax.grid(False, axis="y")
    ax.spines["left"].set_visible(False)
    return ax


def _score_axis(axis: Axis, estimate: Estimate, scores: Any) -> None:
    axis.set_label_text(plain(metric_name(estimate.metric), 40))
    fit_scale(axis, scores, percent=estimate.format(0).endswith("%"))
