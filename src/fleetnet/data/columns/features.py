"""What a network is given for one column of a table: even scales, parts of dates, categories."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fleetnet.data.columns.cells import Coded
from fleetnet.engine import Array

_KNOTS = 129
_COMMON_CATEGORIES, _LEAST_ROWS, _MOST_CATEGORIES, _MOST_ONE_HOT = 32, 3, 2000, 100
_DAY = 86_400


def _tamed(values: Array) -> Array:
    """Keeps the differences and ratios of any numbers within the range of a float."""
    return np.where(abs(values) < 1e-100, 0, values.clip(-1e100, 1e100))


def _days_into(unit: str) -> Callable[[Array], Array]:
    def days(seconds: Array) -> Array:
        dates = (seconds // _DAY).astype("datetime64[D]")
        return (dates - dates.astype(f"datetime64[{unit}]")) / np.timedelta64(1, "D")

    return days


_PARTS: dict[str, Callable[[Array], Array]] = {
    "value": _tamed,
    "gap": lambda values: np.isnan(values).astype(float),
    "time of day": lambda seconds: seconds % _DAY,
    "day of the week": lambda seconds: (seconds // _DAY + 3) % 7,  # 1970 began on a Thursday
    "day of the month": _days_into("M"),
    "day of the year": _days_into("Y"),
}
_CYCLE_DAYS = {
    "time of day": 1,
    "day of the week": 7,
    "day of the month": 62,
    "day of the year": 366,
}
"""How long dates must span for a part to say more than the date itself."""


@dataclass(frozen=True, eq=False)
class Scale:
    """Maps one part of a column to an even scale, along straight lines between knots.

    Gaps go to the centre, and values beyond those of training stay at the ends.
    """

    part: str
    knots: Array
    """Two rows: some values in rising order, and where each of them goes."""

    categories = 0
    width = 1

    def __post_init__(self) -> None:
        if self.part not in _PARTS or not np.isfinite(np.interp(0, *self.knots) + self.knots).all():
            raise ValueError(f"the scale of a column's {self.part!r} is not valid")

    @classmethod
    def learn(cls, part: str, values: Array) -> Self | None:
        """Halfway between rank, which no outlier can stretch, and size, which keeps distances."""
        values = _PARTS[part](values)
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(distinct) < 2:
            return None
        # By plain rank, a column of mostly zeros would leave its other values no room.
        room = np.sqrt(counts)
        ranks = _from_0_to_1(np.cumsum(room) - room / 2)
        low, median, high = np.interp([0.25, 0.5, 0.75], ranks, distinct)
        sizes = (distinct - median) / max(high - low, np.spacing(abs(median)))
        places = 2 * (ranks + _from_0_to_1(sizes / np.hypot(1, sizes / 3)))
        even = np.linspace(0, 4, _KNOTS)
        centre = np.average(places, weights=counts)
        return cls(part, np.stack([np.interp(even, places, distinct), even - centre]))

    def __call__(self, values: Any) -> Array:
        places = np.interp(_PARTS[self.part](values), *self.knots)
        places[np.isnan(places)] = 0
        return places

    def far_outside(self, values: Array) -> Array:
        """Which values lie beyond training's range by more than half its length."""
        low, high = self.knots[0, 0], self.knots[0, -1]
        return (values < low - (high - low) / 2) | (values > high + (high - low) / 2)


@dataclass(frozen=True, eq=False)
class Categories:
    """Numbers a column's categories, of which a gap is one. Rare and unseen ones get -1."""

    names: tuple[str | None, ...]
    one_hot: bool
    """Whether each gets a column of its own, for a network without an embedding."""

    def __post_init__(self) -> None:
        are_text = all(isinstance(name, str | None) for name in self.names)
        if not (are_text and len(set(self.names)) == len(self.names) > 0):
            raise ValueError("the categories of a column are not valid")

    @classmethod
    def learn(cls, values: Coded, one_hot: bool) -> Self:
        counts = values.counts()
        names = sorted(counts, key=lambda name: (-counts[name], name or ""))
        # A network would learn a category of one or two rows by heart.
        kept = max(_COMMON_CATEGORIES, sum(rows >= _LEAST_ROWS for rows in counts.values()))
        most = _MOST_ONE_HOT if one_hot else _MOST_CATEGORIES
        return cls(tuple(names[: min(kept, most)]), one_hot)

    @cached_property
    def numbers(self) -> dict[str | None, int]:
        return {name: number for number, name in enumerate(self.names)}

    @property
    def categories(self) -> int:
        return 0 if self.one_hot else len(self.names)

    @property
    def width(self) -> int:
        return len(self.names) if self.one_hot else 1

    def __call__(self, values: Any) -> Array:
        numbers = values.map(lambda key: self.numbers.get(key, -1), np.int32)
        return numbers[:, None] == np.arange(len(self.names)) if self.one_hot else numbers


Feature = Scale | Categories


def learn_features(kind: str, values: Any, one_hot: bool) -> list[Feature]:
    """The features of a column that vary over these rows."""
    if kind == "category":
        return [Categories.learn(values, one_hot)]
    parts = ["value", "gap"] if np.isnan(values).any() else ["value"]
    if kind == "date":
        days = (np.fmax.reduce(values) - np.fmin.reduce(values)) / _DAY
        parts += [part for part, least in _CYCLE_DAYS.items() if days > least]
    return [scale for part in parts if (scale := Scale.learn(part, values))]


def _from_0_to_1(rising: Array) -> Array:
    return (rising - rising[0]) / (rising[-1] - rising[0])
