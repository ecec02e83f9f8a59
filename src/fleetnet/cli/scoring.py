"""Scores a model on some rows, and words the result."""

from dataclasses import asdict
from statistics import fmean
from typing import Any

from fleetnet.cli.rows import Rows
from fleetnet.cli.text import print_table
from fleetnet.engine import Array
from fleetnet.studies.assessment import assess
from fleetnet.studies.results import Estimate
from fleetnet.training.model import Model


class Score:
    def __init__(
        self,
        model: Model,
        rows: Rows,
        metric: str | None,
        threads: int | None,
        train_y: Array | None = None,
    ) -> None:
        self.rows = rows
        self.loss = model.evaluate(*rows.pair, threads=threads).loss
        self.assessment = assess(
            model, *rows.pair, metric=metric, train_y=train_y, threads=threads, **rows.ties
        )
        self.estimates = self.assessment.estimates

    def to_data(self) -> dict[str, Any]:
        place = {"rows": len(self.rows), "scored_on": str(self.rows)}
        return {"loss": self.loss, **estimates_data(self.estimates), **place}


def estimates_data(estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Each metric's value, and the details of the first."""
    headline = asdict(next(iter(estimates.values())))
    values = {name: estimate.value for name, estimate in estimates.items()}
    return values | {key: headline[key] for key in ("metric", "interval", "baseline")}


def inner_validation(model: Model) -> dict[str, Any] | None:
    """The mean score of a model's networks on the rows that each held out for itself."""
    if not model.history.valid_loss:
        return None
    kept = [(h, h.best_epoch - 1 if model.recipe.early_stopping else -1) for h in model.histories]
    error = fmean(history.valid_error[epoch] for history, epoch in kept)
    figure = {"rmse": error} if model.task.name == "regression" else {"accuracy": 1 - error}
    return {
        "loss": fmean(history.valid_loss[epoch] for history, epoch in kept),
        **figure,
        "scored_on": "the training rows that each network held out",
    }


def print_estimates(title: str, estimates: dict[str, Estimate], basis: object) -> None:
    headline, *others = estimates.values()
    print(f"{title} {headline}, on {basis}.")
    if others:
        rows = ([f"  {e.metric}", e.format(e.value), e.format(e.baseline)] for e in others)
        print_table(["", "model", "a constant"], rows)


def print_scores(valid: Score | None, test: Score | None) -> None:
    if test is not None:
        basis = test.rows if test.rows.doubt else f"{test.rows}, which training never saw"
        print_estimates("Test", test.estimates, basis)
    if valid is not None:
        headline = next(iter(valid.estimates.values()))
        print(f"Validation {headline.metric} {headline.format(headline.value)}, on {valid.rows}.")
    if test is None:
        print("No rows were kept for a test, so there is no figure to quote for new data.")
