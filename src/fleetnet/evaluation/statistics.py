"""Intervals at 95%, and the test of a difference."""

from collections.abc import Sequence
from math import inf, sqrt
from statistics import NormalDist
from typing import NamedTuple, TypeAlias

import numpy as np

from fleetnet.engine import Array

Interval: TypeAlias = tuple[float, float]

_UPPER_TAIL = 0.975


class Mean(NamedTuple):
    """An estimate whose error, over its standard error, follows Student's t."""

    value: float
    standard_error: float
    degrees_of_freedom: int

    @property
    def interval(self) -> Interval:
        from scipy.special import stdtrit

        margin = float(stdtrit(self.degrees_of_freedom, _UPPER_TAIL)) * self.standard_error
        return self.value - margin, self.value + margin

    @property
    def t(self) -> float:
        if self.standard_error == 0:
            return self.value and self.value * inf
        return self.value / self.standard_error

    @property
    def p_value(self) -> float:
        """Two-sided, against a true value of zero."""
        from scipy.special import stdtr

        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.t)))


def corrected_mean(scores: Array, held_per_training_row: float) -> Mean:
    """The mean over folds, by Nadeau and Bengio (2003).

    Folds share training rows, so their scores are correlated, and s² / k would be too small.
    """
    variance = (1 / len(scores) + held_per_training_row) * scores.var(ddof=1)
    return Mean(float(scores.mean()), sqrt(variance), len(scores) - 1)


def jackknife(value: float, without_each_block: Sequence[float]) -> Mean:
    """Estimates a score's standard error from how it moves as each block of rows is left out."""
    freedom = len(without_each_block) - 1
    return Mean(value, sqrt(freedom * np.var(without_each_block)), freedom)


def wilson(share: float, rows: float) -> Interval:
    """The interval of a proportion. It keeps its width even when every row is right."""
    pull = NormalDist().inv_cdf(_UPPER_TAIL) ** 2 / rows
    margin = sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * margin) / (1 + pull) for side in (-1, 1))
    return min(max(low, 0), share), max(min(high, 1), share)  # rounding may miss an end
