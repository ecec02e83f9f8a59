"""Telling, without targets, which columns of new rows are plainly unlike those of training."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic.dataclasses import dataclass

from fleetnet.data.columns.cells import Coded
from fleetnet.data.columns.features import Vocabulary
from fleetnet.data.columns.table import listing
from fleetnet.data.columns.types import Column, Values
from fleetnet.engine import Array
from fleetnet.notices import notify

_BINS, _ROWS_SAMPLED, _LEAST_ROWS, _MOST_NOTICES = 10, 5000, 30, 5
_PLAIN_DISTANCE = 0.2
"""The share of rows that would have to change bins. A shift of half a deviation moves so many."""
_CHANCE = 3.3
"""Two samples of one column lie so many times √(1/n + 1/m) apart less than once in a million."""


class Drift(NamedTuple):
    distance: float
    example: str


@dataclass(frozen=True)
class Histogram:
    """How many of a sample of training's rows fell in each of a column's bins."""

    counts: tuple[int, ...]
    """The last is for gaps or, among categories, for all the others."""
    edges: tuple[float, ...] = ()
    names: tuple[str | None, ...] = ()

    def __post_init__(self) -> None:
        if len(self.counts) != (len(self.names) or len(self.edges) + 1) + 1 or sum(self.counts) < 1:
            raise ValueError("the histogram of a column is not valid")

    @classmethod
    def learn(cls, column: Column, values: Values) -> Self | None:
        """Dates get none, since later rows are bound to have later ones; nor does text."""
        if column.kind in ("date", "text"):
            return None
        values = _sample(values)
        if isinstance(values, Coded):
            names = Vocabulary.of(values, _BINS)
            return cls(tuple(_count(values, (), names).tolist()), names=tuple(names))
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        totals = np.cumsum(counts)
        lasts = totals.searchsorted(np.arange(1, _BINS) * counts.sum() / _BINS)
        lasts = np.unique(lasts.clip(max=len(distinct) - 2)) if len(distinct) > 1 else lasts[:0]
        # An edge lies between two values, so that no rounding can take a common one across it.
        edges = tuple((distinct[lasts] / 2 + distinct[lasts + 1] / 2).tolist())
        return cls(tuple(_count(values, edges, ()).tolist()), edges)

    def drift(self, column: Column, values: Values) -> Drift | None:
        counts = _count(_sample(values), self.edges, self.names)
        rows, known_rows = counts.sum(), sum(self.counts)
        now, then = counts / rows, np.divide(self.counts, known_rows)
        distance = abs(now - then).sum() / 2
        by_chance = _CHANCE * np.sqrt(1 / rows + 1 / known_rows)
        if rows < _LEAST_ROWS or distance < max(_PLAIN_DISTANCE, by_chance):
            return None
        if self.names:
            words = ["empty" if name is None else repr(name[:40]) for name in self.names]
            words.append("of its rarer or unseen categories")
        else:
            words = [*(_above(column, edge) for edge in self.edges), "empty"]
            now, then = (np.append(np.cumsum(x[-2:0:-1])[::-1], x[-1]) for x in (now, then))
        at = abs(now - then).argmax()
        return Drift(distance, f"{now[at]:.0%} are {words[at]}, against {then[at]:.0%} in training")


def notify_of_drift(drifts: Mapping[str, Drift]) -> None:
    names = sorted(drifts, key=lambda name: -drifts[name].distance)
    for name in names[:_MOST_NOTICES]:
        notify("drift", f"its cells differ plainly from training's: {drifts[name].example}", name)
    if others := names[_MOST_NOTICES:]:
        notify("drift", f"The cells of {listing(others, 10)} differ plainly from training's too.")


def _sample(values: Any) -> Any:
    rows = len(values.codes if isinstance(values, Coded) else values)
    if rows <= _ROWS_SAMPLED:
        return values
    return values[np.random.default_rng(0).choice(rows, _ROWS_SAMPLED, replace=False)]


def _count(values: Values, edges: tuple[float, ...], names: tuple[str | None, ...]) -> Array:
    if isinstance(values, Coded):
        return np.bincount(Vocabulary(names)(values), minlength=len(names) + 1)
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2)


def _above(column: Column, edge: float) -> str:
    if column.kind == "time":
        return f"after {edge // 3600:02.0f}:{edge % 3600 // 60:02.0f}"
    return "true" if column.kind == "boolean" else f"above {edge:.6g}"
