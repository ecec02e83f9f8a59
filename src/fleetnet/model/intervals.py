"""Conformal prediction intervals: quantiles of held-out residuals, times each row's own spread."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeGuard

import numpy as np

from fleetnet.data.arrays import is_sparse
from fleetnet.data.tasks import Regression, Task
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.model.inputs import Inputs
from fleetnet.model.member import Member
from fleetnet.notices import muted

_MOST_KNOTS = 2001
_MOST_FEATURES = 256
_LOWER_SHARES = np.array([0.5, 0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9])
"""The shares of the misses that may fall below an interval."""
_LEAST_GAIN, _FEWEST_MISSES = 0.05, 10
"""Tails stay equal without so much narrowing and so many misses, or chance would choose them."""
_NO_INTERVALS = (
    "This model has no intervals, because they need rows that it never trained on. Either it held "
    "none out, or it was pruned, averaged or trained on since. Train it with `valid=` or with "
    "`bags=4`, or give fresh rows to fleetnet.fit_intervals in Python."
)


@dataclass(frozen=True, eq=False)
class Scores:
    """The distribution of one target's held-out residuals, each divided by its row's spread."""

    quantiles: Array
    """At even steps from 0 to 1."""
    rows: int
    independent_rows: float
    """As many rows of equal weight, in no groups, would tell as much."""

    @classmethod
    def of(cls, scores: Array, weights: Array, units: Array) -> "Scores":
        """Rows that share one of the `units` are not taken to be independent."""
        order, shares = np.argsort(scores), weights / weights.sum()
        places = np.empty(len(scores))
        places[order] = np.cumsum(shares[order]) - shares[order] / 2
        steps = np.linspace(0, 1, min(2 * len(scores) + 1, _MOST_KNOTS))
        # A mean of n independent places, which are uniform, has a variance of 1 / 12n.
        variance = max(
            (np.bincount(units, shares * (x - 0.5)) ** 2).sum()
            for x in (places, abs(2 * places - 1))
        )
        independent = min(1 / max(12 * variance, 1e-30), 1 / (shares**2).sum())
        return cls(np.interp(steps, places[order], scores[order]), len(scores), float(independent))

    def window(self, level: float) -> tuple[float, float]:
        """A narrow range that holds zero, and into which a new score falls with that chance."""
        steps = np.linspace(0, 1, len(self.quantiles))
        # A new score is one more among the n, which is what makes the interval conformal.
        mass = min(1.0, level * (1 + 1 / self.independent_rows))
        zero = np.interp(0, self.quantiles, steps)
        starts = np.clip(_LOWER_SHARES * (1 - mass), zero - mass, zero)
        lows, highs = (np.interp(x, steps, self.quantiles) for x in (starts, starts + mass))
        widths = highs - lows
        is_clear = (1 - mass) * self.independent_rows >= _FEWEST_MISSES
        best = widths.argmin() if is_clear and widths.min() < (1 - _LEAST_GAIN) * widths[0] else 0
        return min(lows[best], 0.0), max(highs[best], 0.0)


@dataclass(frozen=True, eq=False)
class Spread:
    """How large a row's residuals tend to be, from its columns and its predictions."""

    member: Member
    """Small networks, which predict the logarithm of the residuals' size."""
    knots: Array
    """Shaped (knots, targets): quantiles of the predictions, which the networks take by rank."""
    limits: Array
    """Two rows: the least and the greatest logarithm that held-out rows were given."""
    powers: Array
    """For each target, how far to trust the networks: 0 makes the spread constant."""

    def __call__(self, inputs: Inputs, matrix: Any, predicted: Array, threads: int | None) -> Array:
        with muted():
            features = spread_features(inputs, matrix, predicted, self.knots)
            return self.from_outputs(self.member.predictor(features, threads))

    def from_outputs(self, outputs: Array) -> Array:
        return np.exp(self.powers * np.clip(self.member.task.decode(outputs), *self.limits))


@dataclass(frozen=True, eq=False)
class Intervals:
    scores: list[Scores]
    """One for each target."""
    spread: Spread | None = None
    """Without it, every row's interval has the same width."""

    def windows(self, level: float) -> Array:
        """Two rows: for each target, the low and the high end of its scores."""
        if not isinstance(level, Real) or not 0 < level < 1:
            raise InputError(
                f"An interval's level must lie between 0 and 1, such as 0.9, not {level!r}."
            )
        if level > (rows := min(scores.rows for scores in self.scores)) / (rows + 1):
            raise InputError(
                f"The model has {rows:,} held-out rows, which are too few for an interval of "
                f"{level:g}. Ask for a lower level, or train on more rows."
            )
        return np.transpose([scores.window(level) for scores in self.scores])


def suits_intervals(task: Task) -> TypeGuard[Regression]:
    return isinstance(task, Regression) and not task.levels


def require_intervals_suit(task: Task) -> Regression:
    if suits_intervals(task):
        return task
    if isinstance(task, Regression):
        raise InputError("This model predicts quantiles: take an interval's ends from those.")
    raise InputError("Intervals are for regression. Probabilities say how sure a class is.")


def predict_interval(
    intervals: Intervals | None,
    task: Task,
    matrices: Mapping[Inputs, Any],
    outputs: Array,
    level: float,
    threads: int | None,
) -> tuple[Array, Array]:
    """The low and the high ends, in the shape of the predictions that `outputs` stand for."""
    floor = require_intervals_suit(task).floor
    if intervals is None:
        raise InputError(_NO_INTERVALS)
    predicted = task.decode(outputs)
    centres, spreads = predicted.reshape(outputs.shape), np.ones(1)
    if intervals.spread is not None:
        spreads = intervals.spread(*next(iter(matrices.items())), centres, threads)
    low, high = (
        np.clip(centres + ends * spreads, floor, None).reshape(predicted.shape)
        for ends in intervals.windows(level)
    )
    return low, high


def spread_columns(inputs: Inputs) -> Array:
    """The columns of the matrix that a spread reads. Pictures and wide rows give it none."""
    if len(inputs.shape) > 1:
        return np.arange(0)
    # What was learnt from the targets gives away each training row's own residual.
    usable = ~inputs.encoder.supervised if inputs.encoder else np.ones(inputs.shape, bool)
    return np.flatnonzero(usable) if usable.sum() <= _MOST_FEATURES else np.arange(0)


def spread_features(inputs: Inputs, matrix: Any, predicted: Array, knots: Array) -> Array:
    columns, evenly = matrix[:, spread_columns(inputs)], np.linspace(-2, 2, len(knots))
    ranks = [np.interp(x, own, evenly) for x, own in zip(predicted.T, knots.T, strict=True)]
    features = np.column_stack([columns.toarray() if is_sparse(columns) else columns, *ranks])
    return features.astype(np.result_type(matrix.dtype, np.float32), order="C")
