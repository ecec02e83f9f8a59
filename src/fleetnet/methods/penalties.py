"""Penalties on weights, and the constraint on their length."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fleetnet.engine import Array, Plan, Values


class Penalties(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0
    max_norm: float | None = None

    def value(self, weights: Iterable[Array]) -> float:
        total = 0.0
        for w in weights:
            if self.l1:
                total += self.l1 * float(np.abs(w).sum(dtype=np.float64))
            if self.l2:
                total += 0.5 * self.l2 * float(np.square(w).sum(dtype=np.float64))
        return total

    def gradient(self, g: Values, w: Values, l1: Values, l2: Values) -> Values:
        """g with the penalties' gradients. Their strengths are operands, so as to compile once."""
        g = g + l1 * np.sign(w) if self.l1 else g
        return g + l2 * w if self.l2 else g

    def constrain(self, plan: Plan, weights: Array) -> None:
        """Scales each unit's incoming weights back to the length `max_norm`, if they exceed it."""
        if self.max_norm is not None:
            weights = np.atleast_2d(weights)
            squared_lengths = plan.sum_rows(plan.map(lambda w: w * w, weights))
            factors = plan.map(_shrinkage, squared_lengths, self.max_norm)
            plan.map(np.multiply, weights, factors, out=weights)


def _shrinkage(squared_length: Values, limit: Values) -> Values:
    return limit / np.maximum(np.sqrt(squared_length), limit)
