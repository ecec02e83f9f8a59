"""Scores as users get them. Every interval is at 95%."""

from dataclasses import dataclass

from fleetnet.evaluation.predictions import Predictions


@dataclass(frozen=True)
class Estimate:
    """One metric, beside what a constant predictor scores on the same rows."""

    metric: str
    value: float
    baseline: float
    higher_is_better: bool
    interval: tuple[float, float] | None = None

    @property
    def beats_constant(self) -> bool:
        return self.value > self.baseline if self.higher_is_better else self.value < self.baseline

    def format(self, number: float) -> str:
        """Four figures, or more where they would round a near miss up to a perfect score."""
        if self.metric.partition("[")[0].endswith(("accuracy", "coverage")):
            return f"{number:.4%}" if 0.9999 < number < 1 else f"{number:.2%}"
        if 0.9999 < number < 1:
            return f"{number:.6f}"
        return f"{number:,.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:.4g}"

    def __str__(self) -> str:
        notes = f"a constant scores {self.format(self.baseline)}"
        if self.interval is not None:
            notes = f"95% interval {' to '.join(map(self.format, self.interval))}; {notes}"
        return f"{self.metric} {self.format(self.value)} ({notes})"


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """One model on one set of rows."""

    estimates: dict[str, Estimate]
    """The chosen metric first, then the task's usual ones, where these rows define them.

    Those of each named target follow, under keys such as "rmse[price]".
    """
    predictions: Predictions
    scored_on: str = ""
    """Such as "10,000 test rows of mnist"."""
    loss: float | None = None
    """The recipe's own, which `autofit` and the commands add."""

    @property
    def headline(self) -> Estimate:
        return next(iter(self.estimates.values()))

    def __str__(self) -> str:
        return f"{self.headline}, on {self.scored_on}"

    __repr__ = __str__
