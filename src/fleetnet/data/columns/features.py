"""What a network is given for one column of a table: even scales, parts of dates, categories.

Each feature is called with a column's values, and `of_one` gives the same for a single value.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fleetnet.data.columns.cells import Coded
from fleetnet.engine import Array

_KNOTS = 129
_MANY_VALUES, _ROWS_FOR_A_MASS = 20, 100_000
COMMON_CATEGORIES, _LEAST_ROWS, MOST_CATEGORIES, _MOST_ONE_HOT = 32, 3, 2000, 100
_SPAN_OF_RANKS = 3.0
_VALUES_AT_ONCE = 16_384
_DAY, _ONE_DAY = 86_400, np.timedelta64(1, "D")
_RANGES_OF_A_TREND = 2


def _tamed(values: Array) -> Array:
    """Keeps the differences and ratios of any numbers within the range of a float."""
    return np.where(abs(values) < 1e-100, 0, values.clip(-1e100, 1e100))


def _interpolate(x: Array, values: Array, places: Array) -> Array:
    """`np.interp`, whose search is quick for neighbours. A rough sort more than pays for itself."""
    if len(x) < _VALUES_AT_ONCE or len(values) < 16:
        return np.interp(x, values, places)
    found = np.empty(len(x))
    for start in range(0, len(x), _VALUES_AT_ONCE):
        part = slice(start, start + _VALUES_AT_ONCE)
        leading_bits = (x[part] - values[len(values) // 2]).view(np.uint64) >> 48
        order = leading_bits.astype(np.uint16).argsort(kind="stable")
        found[part][order] = np.interp(x[part][order], values, places)
    return found


def _days_into(unit: str) -> Callable[[Array], Array]:
    def days(seconds: Array) -> Array:
        dates = np.floor(seconds / _DAY).astype("datetime64[D]")
        return (dates - dates.astype(f"datetime64[{unit}]")) / _ONE_DAY

    return days


_PARTS: dict[str, Callable[[Array], Array]] = {
    "value": lambda values: values,
    "point mass": lambda values: values,
    "gap": lambda values: 1.0 * (values != values),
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

    Gaps go to the centre, and values beyond those of training stay at the ends, unless the model
    has a trend along them.
    """

    part: str
    knots: Array
    """Two rows: some values in rising order, and where each of them goes."""
    slopes: Array | None = None
    """Two rows: the change in each prediction over one length of the range, below it and above."""

    categories = 0
    width = 1
    is_supervised = False

    def __post_init__(self) -> None:
        if self.part not in _PARTS or not np.isfinite(np.interp(0, *self.knots) + self.knots).all():
            raise ValueError(f"the scale of a column's {self.part!r} is not valid")
        if self.slopes is not None and not (
            len(self.slopes) == 2 and np.isfinite(self.slopes).all()
        ):
            raise ValueError("the trend of a column is not valid")

    @classmethod
    def learn(cls, part: str, values: Array, *, may_be_straight: bool = False) -> Self | None:
        """Halfway between rank, which no outlier can stretch, and size, which keeps distances."""
        values = _tamed(_PARTS[part](values))
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(distinct) < 2:
            return None
        if may_be_straight and (ends := _straight_line(distinct, counts)) is not None:
            return cls(part, np.stack([distinct[[0, -1]], ends]))
        # By plain rank, a column of mostly zeros would leave its other values no room.
        room = np.sqrt(counts)
        ranks = _from_0_to_1(np.cumsum(room) - room / 2)
        low, median, high = np.interp([0.25, 0.5, 0.75], ranks, distinct)
        sizes = (distinct - median) / max(high - low, np.spacing(abs(median)))
        places = 2 * (ranks + _from_0_to_1(sizes / np.hypot(1, sizes / 3)))
        even = np.linspace(0, 4, _KNOTS)
        centre = np.average(places, weights=counts)
        return cls(part, np.stack([np.interp(even, places, distinct), even - centre]))

    @classmethod
    def of_point_mass(cls, values: Array) -> Self | None:
        """A flag for a value amid the others that is far commoner than they are.

        It often means something else, such as a gap that was filled with the mean, and a smooth
        function of the column could not tell it from its neighbours.
        """
        values = values[:: 1 + len(values) // _ROWS_FOR_A_MASS]
        distinct, counts = np.unique(_tamed(values[~np.isnan(values)]), return_counts=True)
        if len(distinct) < _MANY_VALUES:
            return None
        at = 1 + int(counts[1:-1].argmax())
        if counts[at] < max(10, len(values) / 100):
            return None
        # Where most values recur, as the settings of an experiment do, one more is nothing special.
        others = np.delete(counts, [0, at, -1])
        usual = max(np.median(counts[max(0, at - 2) : at + 3]), np.median(others.repeat(others)))
        if counts[at] < 10 * usual:
            return None
        return cls("point mass", np.stack([distinct[at - 1 : at + 2], [0, 4, 0]]))

    @cached_property
    def path(self) -> Array:
        """The knots and, for a trend, one more at each end: each length of the range adds 1."""
        if self.slopes is None:
            return self.knots
        step = _RANGES_OF_A_TREND * np.array([np.ptp(self.knots[0]), 1])
        return np.column_stack([self.knots[:, 0] - step, self.knots, self.knots[:, -1] + step])

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Training's range, with half its length more at each end."""
        low, high = self.knots[0, [0, -1]].tolist()
        return low - (high - low) / 2, high + (high - low) / 2

    def is_near(self, values: Any) -> Any:
        """Whether each value is a gap, or lies within the `limits`."""
        return ((values < self.limits[0]) | (values > self.limits[1])) == 0

    def __call__(self, values: Any) -> Array:
        places = _interpolate(_PARTS[self.part](values), *self.path)
        places[np.isnan(places)] = 0
        return places

    def of_one(self, value: Any) -> Iterable[float]:
        place = np.interp(_PARTS[self.part](value), self.path[0], self.path[1])
        return (place if place == place else 0.0,)


class Vocabulary(tuple[str | None, ...]):
    """The keys of some categories, with None for a gap. Any other key is numbered after them."""

    @classmethod
    def of(cls, values: Coded, most: int) -> Self:
        """The commonest come first."""
        counts = values.counts()
        return cls(sorted(counts, key=lambda name: (-counts[name], name or ""))[:most])

    @cached_property
    def numbers(self) -> dict[str | None, int]:
        return {name: number for number, name in enumerate(self)}

    @property
    def is_valid(self) -> bool:
        are_text = all(isinstance(name, str | None) for name in self)
        return are_text and len(self.numbers) == len(self) > 0

    def number(self, key: str | None) -> int:
        return self.numbers.get(key, len(self))

    def __call__(self, values: Coded) -> Array:
        return values.map(self.number, np.int64)


@dataclass(frozen=True, eq=False)
class Categories:
    """Numbers a column's categories, of which a gap is one. Rare and unseen ones get -1."""

    names: Vocabulary
    one_hot: bool
    """Whether each gets a column of its own, for a network without an embedding."""

    is_supervised = False

    def __post_init__(self) -> None:
        if not self.names.is_valid:
            raise ValueError("the categories of a column are not valid")

    @classmethod
    def learn(cls, values: Coded, one_hot: bool) -> Self:
        # A network would learn a category of one or two rows by heart.
        kept = max(COMMON_CATEGORIES, (np.bincount(values.codes) >= _LEAST_ROWS).sum())
        most = _MOST_ONE_HOT if one_hot else MOST_CATEGORIES
        return cls(Vocabulary.of(values, min(kept, most)), one_hot)

    @property
    def categories(self) -> int:
        return 0 if self.one_hot else len(self.names)

    @property
    def width(self) -> int:
        return len(self.names) if self.one_hot else 1

    def __call__(self, values: Any) -> Array:
        numbers = values.map(lambda key: self.names.numbers.get(key, -1), np.int32)
        return numbers[:, None] == np.arange(len(self.names)) if self.one_hot else numbers

    def of_one(self, key: Any) -> Iterable[float]:
        number = self.names.numbers.get(key, -1)
        return (number == at for at in range(self.width)) if self.one_hot else (number,)


@dataclass(frozen=True, eq=False)
class Lookup:
    """Gives each category a row of numbers: its "rank", its "mean" targets, or its "count"."""

    part: str
    names: Vocabulary
    table: Array
    """A row for each name, and a last one for any other."""

    categories = 0

    def __post_init__(self) -> None:
        if not (self.names.is_valid and self.table.shape == (len(self.names) + 1, self.width)):
            raise ValueError(f"the table of a column's {self.part!r} is not valid")

    @classmethod
    def of_ranks(cls, order: Sequence[str], values: Coded) -> Self:
        """In even steps, around the mean of these rows. A gap goes to that mean."""
        names, steps = Vocabulary(order), np.linspace(0, _SPAN_OF_RANKS, len(order))
        rows = np.bincount(names(values), minlength=len(order) + 1)[:-1]
        ranks = np.append(steps - steps @ rows / max(1, rows.sum()), 0)
        return cls("rank", names, ranks[:, None].astype(np.float32))

    @property
    def width(self) -> int:
        return self.table.shape[1]

    @property
    def is_supervised(self) -> bool:
        return self.part != "rank"

    def rows(self, values: Any) -> Array:
        return self.names(values)

    def __call__(self, values: Any) -> Array:
        return self.table[self.rows(values)]

    def of_one(self, key: Any) -> Iterable[float]:
        return self.table[self.names.number(key)].tolist()


@dataclass(frozen=True, eq=False)
class Pair:
    """The mean targets of a column's category together with that of an `other` column."""

    other: str
    names: Vocabulary
    other_names: Vocabulary
    keys: Array
    """Those of the known pairs, in rising order."""
    table: Array
    """A row for each key, and a last one for any other."""

    part = "mean"
    categories = 0
    is_supervised = True

    def __post_init__(self) -> None:
        are_named = self.names.is_valid and self.other_names.is_valid
        if not (are_named and self.table.shape == (len(self.keys) + 1, self.width)):
            raise ValueError("the table of a pair of columns is not valid")

    @staticmethod
    def keys_of(numbers: Any, other_numbers: Any, other_names: Vocabulary) -> Any:
        return numbers * (len(other_names) + 1) + other_numbers

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def rows(self, values: Any) -> Array:
        """`values` are those of both columns."""
        own, other = values
        keys = self.keys_of(self.names(own), self.other_names(other), self.other_names)
        return places_among(self.keys, keys)

    def __call__(self, values: Any) -> Array:
        return self.table[self.rows(values)]

    def of_one(self, keys: Any) -> Iterable[float]:
        own, other = self.names.number(keys[0]), self.other_names.number(keys[1])
        row = places_among(self.keys, self.keys_of(own, other, self.other_names))
        return self.table[row].tolist()


def learn_scales(kind: str, values: Array, as_in_format_1: bool) -> list[Scale]:
    """The parts of a column of numbers or dates that vary over these rows."""
    parts = ["value", "gap"] if np.isnan(values).any() else ["value"]
    if kind == "date":
        days = (np.fmax.reduce(values) - np.fmin.reduce(values)) / _DAY
        parts += [part for part, least in _CYCLE_DAYS.items() if days > least]
    scales = [Scale.learn(part, values, may_be_straight=not as_in_format_1) for part in parts]
    if kind == "number" and not as_in_format_1:
        scales.append(Scale.of_point_mass(values))
    return [scale for scale in scales if scale]


def _straight_line(distinct: Array, counts: Array) -> Array | None:
    """Where the least and the greatest value go, if the values are plainly uniform or normal.

    Their ranks would only add the wiggles of a sample, which a network would have to undo.
    """
    if len(distinct) < _MANY_VALUES:
        return None
    rows, x = counts.sum(), _from_0_to_1(distinct)
    shares = counts / rows
    ranks, centred = np.cumsum(shares) - shares / 2, x - (x * shares).sum()

    def fits(expected: Array, by_chance: float) -> bool:
        """By the statistic of Kolmogorov and Smirnov."""
        return bool((abs(ranks - expected) + shares / 2).max() < 0.02 + by_chance / np.sqrt(rows))

    if fits(x, 1.7):
        return 4 * centred[[0, -1]]
    z = centred / np.sqrt((centred**2 * shares).sum())
    reach = max(-z[0], z[-1])
    # This curve is within 0.01 of the normal distribution's.
    if reach < np.sqrt(2 * np.log(rows)) + 1 and fits((1 + np.tanh(0.851 * z)) / 2, 1.3):
        return z[[0, -1]] * min(1, 4 / reach)
    return None


def places_among(known: Array, keys: Array) -> Array:
    """Each key's place among the sorted `known` ones. A new key's place is after them all."""
    places = known.searchsorted(keys)
    return (
        np.where(known.take(places, mode="clip") == keys, places, len(known))
        if len(known)
        else places
    )


def _from_0_to_1(rising: Array) -> Array:
    return (rising - rising[0]) / (rising[-1] - rising[0])
