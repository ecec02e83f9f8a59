"""What the studies hand back. Every interval is at 95%."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.evaluation.estimates import Assessment, Estimate
from fleetnet.evaluation.predictions import Predictions
from fleetnet.model.model import Model, average
from fleetnet.model.recipe import Recipe


@dataclass(frozen=True, eq=False, repr=False)
class Fold:
    model: Model
    train_rows: Array
    rows: Array
    """The rows that it is scored on."""
    assessment: Assessment


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    recipe: Recipe
    folds: list[Fold]
    estimates: dict[str, Estimate]
    """Means over the folds, the chosen metric first. Intervals allow for shared training rows."""
    scored_on: str
    """Such as "10 stratified folds"."""

    @property
    def headline(self) -> Estimate:
        return next(iter(self.estimates.values()))

    @property
    def scores(self) -> Array:
        return np.array([fold.assessment.headline.value for fold in self.folds])

    @property
    def mean(self) -> float:
        return self.headline.value

    @property
    def interval(self) -> tuple[float, float]:
        assert self.headline.interval is not None
        return self.headline.interval

    @cached_property
    def rows(self) -> Array:
        """The rows that were scored, in order: all but, with `time`, the earliest."""
        return np.unique(np.concatenate([fold.rows for fold in self.folds]))

    @cached_property
    def out_of_fold(self) -> Predictions:
        """For each of `rows`, the answer of the first model that did not train on it."""
        parts = [fold.assessment.predictions for fold in self.folds]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("targets", "outputs", "weights")
            if getattr(parts[0], name) is not None
        }
        _, first = np.unique(np.concatenate([f.rows for f in self.folds]), return_index=True)
        return replace(parts[0], **joined)[first]

    @property
    def predictions(self) -> Array:
        return self.out_of_fold.predicted

    @property
    def probabilities(self) -> Array | None:
        return self.out_of_fold.probabilities

    @property
    def models(self) -> list[Model]:
        return [fold.model for fold in self.folds]

    @cached_property
    def model(self) -> Model:
        """The average of the folds' models."""
        return average(self.models)

    def __repr__(self) -> str:
        return f"{self.headline}, over {self.scored_on}"


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """One choice of settings, from one seed."""

    settings: dict[str, Any]
    """The values that the sweep chose, by path. Restarts share them."""
    recipe: Recipe
    restart: int
    validation: Assessment | CrossValidation | None
    """None if it diverged."""
    fitted: Model | None = None
    """By folds or by time, a trial that wins or meets the test rows is trained on all the rest."""
    failure: str = ""
    test: Assessment | None = None
    share_of_epochs: float = 1.0
    """Less than 1 if successive halving left it behind."""

    @property
    def model(self) -> Model | None:
        """The trial's own fit or, failing that, the average of its folds' models."""
        if self.fitted is None and isinstance(self.validation, CrossValidation):
            return self.validation.model
        return self.fitted

    @property
    def diverged(self) -> bool:
        return self.validation is None

    @property
    def score(self) -> float:
        """On the validation rows, or the mean over the folds. NaN if it diverged."""
        return np.nan if self.validation is None else self.validation.headline.value

    @property
    def label(self) -> str:
        parts = [
            f"{path}={value:.4g}" if isinstance(value, float) else f"{path}={value}"
            for path, value in self.settings.items()
        ]
        if self.restart or not parts:
            parts.append(f"seed={self.recipe.seed}")
        return ", ".join(parts)

    def __repr__(self) -> str:
        outcome = self.failure if self.validation is None else self.validation.headline
        return f"{self.label}: {outcome}"


def ranking(trials: list[Trial]) -> list[int]:
    """Their places, the best first. One that was halved away comes after those that went on.

    Of trials with equal scores, the one with the lower log loss, or else the earlier, wins.
    """

    def badness(place: int) -> tuple[float, ...]:
        validation = trials[place].validation
        if validation is None:
            return (np.inf,)
        headline, loss = validation.headline, validation.estimates.get("log_loss")
        sign = -1 if headline.higher_is_better else 1
        return -trials[place].share_of_epochs, sign * headline.value, loss.value if loss else 0

    return sorted(range(len(trials)), key=badness)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    trials: list[Trial]
    """In the order of the grid or the draws."""
    ranked: list[Trial]
    """The best first, and those that diverged last."""
    scored_on: str
    """What chose the winner, such as "10,000 validation rows" or "5 stratified folds"."""
    tested_all: bool = False
    test_rows: Array | None = None
    """The test rows' numbers, if they were held out from X."""
    valid_rows: Array | None = None
    reused: int = 0
    """How many fits were found in `out`."""

    @property
    def best(self) -> Trial:
        return self.ranked[0]

    @property
    def test(self) -> Assessment | None:
        """The winner on the test rows: the figure to quote, since its own score was selected."""
        return self.best.test

    def __repr__(self) -> str:
        text = f"Best of {len(self.trials)} trials, on {self.scored_on}: {self.best}"
        if self.test is None:
            return f"{text}\nChoosing flatters that score: give test rows for one to quote."
        note = ", which every other trial also met" if self.tested_all else ""
        return f"{text}\nTest: {self.test}{note}"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Two recipes on the same folds, by Nadeau and Bengio's corrected paired t-test."""

    first: CrossValidation
    second: CrossValidation
    difference: float
    """The first's mean score, less the second's."""
    interval: tuple[float, float]
    t: float
    p_value: float

    @property
    def verdict(self) -> str:
        if self.p_value >= 0.05:
            return "these folds cannot tell the recipes apart"
        first_wins = (self.difference > 0) == self.first.headline.higher_is_better
        return f"the {'first' if first_wins else 'second'} recipe is better"

    def __repr__(self) -> str:
        headline = self.first.headline
        difference, low, high = map(headline.format, (self.difference, *self.interval))
        return (
            f"{headline.metric} differs by {difference} (95% interval {low} to {high}, "
            f"p = {self.p_value:.2g}): {self.verdict}"
        )


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """Each list has an entry for each size of the training set."""

    sizes: list[int]
    estimates: list[Estimate]
    """On held-out rows, which are the same for every size."""
    train_scores: list[float]
    scored_on: str

    @property
    def scores(self) -> list[float]:
        return [estimate.value for estimate in self.estimates]
