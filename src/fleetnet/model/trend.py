"""A regression's straight, bounded path beyond the range of its training rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fleetnet.data.tasks import Regression, Task
from fleetnet.engine import Array, Values

if TYPE_CHECKING:  # it imports Arrow, which only a table needs
    from fleetnet.data.columns.encoder import Encoder

_SHARE_OF_FALL = 0.9
"""A trend may take a prediction this share of the way down to its floor."""


@dataclass(frozen=True, eq=False)
class Trend:
    """The networks see the matrix clipped to `low` and `high`. What lies beyond adds a line."""

    low: Array
    high: Array
    """These two have an entry for each column of the matrix."""
    places: Array
    """The columns that can go beyond them, by one for each length of training's range."""
    reaches: Array
    """How far each of them can go."""
    slopes: Array
    """Shaped (2, places, outputs), in the targets' units: below the range, and above it."""

    @classmethod
    def of(cls, encoder: "Encoder") -> Self | None:
        scales = {at: x for at, x in encoder.value_scales.items() if x.slopes is not None}
        if not scales:
            return None
        ends = np.outer([-1, 1], np.full(len(encoder.categories), np.finfo(np.float32).max))
        ends[:, list(scales)] = np.transpose([x.knots[1, [0, -1]] for x in scales.values()])
        low, high = ends.astype(np.float32)
        reaches = np.array([x.path[1, -1] - x.knots[1, -1] for x in scales.values()])
        slopes = np.array([x.slopes for x in scales.values()]).swapaxes(0, 1)
        return cls(low, high, np.array(list(scales)), reaches, slopes)

    @property
    def greatest_fall(self) -> Array:
        """For each output, how far it would lower a row that lay beyond every range."""
        return self.reaches @ np.maximum(self.slopes[0], -self.slopes[1]).clip(min=0)

    def beyond(self, matrix: Array) -> Array | None:
        """What it adds to each row's predictions, or None if every row is within range."""
        rows = np.flatnonzero(((matrix < self.low) | (matrix > self.high)).any(axis=1))
        if not len(rows):
            return None
        x, added = matrix[rows], np.zeros((len(matrix), self.slopes.shape[2]))
        excess = (x - clipped(x, self.low, self.high))[:, self.places]
        added[rows] = excess.clip(max=0) @ self.slopes[0] + excess.clip(min=0) @ self.slopes[1]
        return added


def clipped(x: Values, low: Values, high: Values) -> Values:
    return np.minimum(np.maximum(x, low), high)


def with_trend(outputs: Array, added: Any, task: Task) -> Array:
    """`added` is in the targets' units, and the outputs on the task's own scale."""
    assert isinstance(task, Regression)
    spread = 1 if task.scaling is None else task.scaling.spread
    floor = -np.inf if task.floor is None else task.scaled(task.floor)
    return short_of_floor(outputs, added / spread, floor).astype(outputs.dtype)


def short_of_floor(outputs: Values, added: Values, floor: Values) -> Values:
    """A falling line stops above the floor, for an amount of exactly zero is a wild answer."""
    return outputs + np.maximum(added, -_SHARE_OF_FALL * np.maximum(outputs - floor, 0))
