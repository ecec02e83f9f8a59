"""The part of a sweep's report that compares its trials."""

from functools import partial
from typing import Any

from fleetnet import plots
from fleetnet.plots.canvas import metric_name
from fleetnet.plots.curves import curves_part
from fleetnet.reports.page import Plot, Section, TableFigure
from fleetnet.studies.results import Sweep, Trial


def trials(sweep: Sweep) -> Section:
    paths = list(sweep.best.settings)
    caption = f"The best are named by rank, and by {', '.join(paths) or 'seed'}."
    curves = [
        Plot(
            f"{curves_part(sweep).title()} {measure}",
            partial(plots.sweep_curves, sweep, measure),
            caption,
            height=3.9,
        )
        for measure in ("loss", "error")
    ]
    varied = [path for path in paths if len({str(t.settings[path]) for t in sweep.trials}) > 1]
    shown = varied or paths[:1] or ["seed"]
    scores = [
        Plot(
            f"Score against {path}",
            partial(plots.sweep_scores, sweep, path),
            wide=len(shown) % 2 == 1 and path == shown[-1],
            height=3,
        )
        for path in shown
    ]
    return Section("Trials", [*curves, *scores, _table(sweep, paths)])


def _table(sweep: Sweep, paths: list[str]) -> TableFigure:
    assert sweep.best.validation is not None
    restarts = any(trial.restart for trial in sweep.trials)
    show = sweep.best.validation.headline.format

    def row(rank: int, trial: Trial) -> list[Any]:
        values = [f"{x:.4g}" if isinstance(x, float) else x for x in trial.settings.values()]
        start = [rank, *values, *[trial.recipe.seed] * restarts]
        if trial.validation is None:
            return [*start, "diverged", "", *[""] * sweep.tested_all]
        interval = " to ".join(map(show, trial.validation.headline.interval or ()))
        tested = [show(trial.test.headline.value)] if sweep.tested_all and trial.test else []
        return [*start, show(trial.score), interval, *tested]

    words = ["Rank", *paths, *["Seed"] * restarts]
    numbers = [metric_name(sweep.best.validation.headline.metric), "95% interval"]
    return TableFigure(
        "Every trial, best first",
        [*words, *numbers, *["On the test rows"] * sweep.tested_all],
        [row(*ranked) for ranked in enumerate(sweep.ranked, 1)],
        f"Scored on {sweep.scored_on}.",
        wide=True,
        words=len(words),
    )
