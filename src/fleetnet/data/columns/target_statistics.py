"""Target statistics: the mean target of each of very many categories, and of pairs of them."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fleetnet.data.columns.cells import Coded
from fleetnet.data.columns.cross_fitting import Folds, on_even_scale
from fleetnet.data.columns.features import (
    COMMON_CATEGORIES,
    MOST_CATEGORIES,
    Categories,
    Lookup,
    Pair,
    Vocabulary,
    places_among,
)
from fleetnet.engine import Array

_MANY_CATEGORIES, _ROWS_TO_EMBED = 100, 100
_MOST_TARGETS = 4
_PRIOR_ROWS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
"""A mean is drawn toward that of all rows, as if its category had so many more ordinary ones."""
_MOST_KEYS = 50_000
_MOST_EXTRAS, _MOST_PAIRED_COLUMNS, _ROWS_TO_CHOOSE = 8, 12, 50_000
_LEAST_GAIN = 4.0
"""In standard errors, which chance seldom reaches among a hundred candidates."""


def is_many_valued(values: Coded) -> bool:
    """Whether a network would have too few rows of many a category to learn a vector for it."""
    levels = np.count_nonzero(np.bincount(values.codes))
    are_many = levels > min(_MANY_CATEGORIES, max(COMMON_CATEGORIES, len(values.codes) / 10))
    return bool(levels > MOST_CATEGORIES or (are_many and not _are_mostly_common(values)))


def _are_mostly_common(values: Coded) -> bool:
    rows = np.bincount(values.codes)
    return bool(rows[rows >= _ROWS_TO_EMBED].sum() > 0.8 * rows.sum())


class Learnt(NamedTuple):
    column: str
    feature: Categories | Lookup | Pair
    cross_fitted: Array | None = None
    """Its values for the training rows, each from the other folds."""


def learn_statistics(
    columns: Mapping[str, Coded], many_valued: list[str], folds: Folds, one_hot: bool
) -> Iterator[Learnt]:
    """The features of the many-valued columns: means, and the counts and pairs that add to them."""
    folds = folds.narrowed(_MOST_TARGETS)
    names = {name: Vocabulary.of(values, _MOST_KEYS) for name, values in columns.items()}
    numbers = {name: names[name](values) for name, values in columns.items()}
    for name in many_valued:
        means = _Statistic("mean", numbers[name], len(names[name]), folds)
        table, own = means.scaled()
        # A network that knew the category as well could work out a noisy target from the way
        # that the mean differs between folds.
        if (means.prior_rows < 1 and own.any()) or _are_mostly_common(columns[name]):
            yield Learnt(name, Categories.learn(columns[name], one_hot))
        yield Learnt(name, Lookup("mean", names[name], table), own)
    for name, other in _choose_extras(numbers, many_valued, folds):
        if other is None:
            table, own = _Statistic("count", numbers[name], len(names[name]), folds).scaled()
            yield Learnt(name, Lookup("count", names[name], table), own)
            continue
        keys = Pair.keys_of(numbers[name], numbers[other], names[other])
        distinct, counts = np.unique(keys, return_counts=True)
        kept = np.sort(distinct[np.argsort(-counts, kind="stable")[:_MOST_KEYS]])
        table, own = _Statistic("mean", places_among(kept, keys), len(kept), folds).scaled()
        yield Learnt(name, Pair(other, names[name], names[other], kept, table), own)


def cross_fit_again(feature: Lookup | Pair, numbers: Array, folds: Folds) -> Array:
    """A known feature's values for other training rows. `numbers` are their rows in its table."""
    size = len(feature.table) - 1
    return _Statistic(feature.part, numbers, size, folds.narrowed(_MOST_TARGETS)).scaled()[1]


class _Statistic:
    """The "mean" or the "count" of `size` categories. Rows with the number `size` are in none."""

    def __init__(self, part: str, numbers: Array, size: int, folds: Folds) -> None:
        self._part, self._numbers, self._size, self._folds = part, numbers, size, folds
        totals = np.zeros((len(numbers), 1 + folds.targets.shape[1]))
        for rows, weights in folds:
            totals[rows] = self._totals(weights)[numbers[rows]]
        targets = folds.centred(folds.weights)
        self.prior_rows = min(
            _PRIOR_ROWS, key=lambda x: (folds.weights @ (self._of(totals, x) - targets) ** 2).sum()
        )
        self.cross_fitted = self._of(totals, self.prior_rows)

    def scaled(self) -> tuple[Array, Array]:
        """A table from all the rows, and the rows' cross-fitted values, both on one even scale."""
        table = self._of(self._totals(self._folds.weights), self.prior_rows)
        both, likes = np.vstack([table, self.cross_fitted]), self.cross_fitted.T
        both = np.column_stack(list(map(on_even_scale, both.T, likes))).astype(np.float32)
        return both[: len(table)].copy(), both[len(table) :]

    def _totals(self, weights: Array) -> Array:
        """For each category, the weight of its rows, and then the sums of their targets."""
        terms = 1, *self._folds.centred(weights).T
        totals = np.column_stack(
            [np.bincount(self._numbers, weights * x, self._size + 1) for x in terms]
        )
        totals[-1] = 0
        return totals

    def _of(self, totals: Array, prior_rows: float) -> Array:
        if self._part == "count":  # an exact one would let a network learn a category by heart
            return np.floor(np.log2(1 + totals[:, :1]))
        # On an even scale, even rounding errors would set equal means apart.
        return np.round(totals[:, 1:] / (totals[:, :1] + prior_rows), 6)


def _choose_extras(
    numbers: Mapping[str, Array], many_valued: list[str], folds: Folds
) -> list[tuple[str, str | None]]:
    """Pairs of columns, and single ones for their counts, by forward selection on a sample."""
    sample = np.random.default_rng(0).permutation(len(folds.numbers))[:_ROWS_TO_CHOOSE]
    folds, root = folds[sample], np.sqrt(folds.weights[sample])[:, None]

    def trial(part: str, *names: str) -> Array:
        keys = sum(numbers[x][sample] * (_MOST_KEYS + 1) ** at for at, x in enumerate(names))
        distinct, places = np.unique(keys, return_inverse=True)
        return root * _Statistic(part, places, len(distinct), folds).cross_fitted

    targets = root * folds.centred(folds.weights)
    means = {name: trial("mean", name) for name in numbers}
    strongest = sorted(means, key=lambda name: -_gain(means[name], targets))[:_MOST_PAIRED_COLUMNS]
    strongest.sort(key=lambda name: -numbers[name].max())
    trials: dict[tuple[str, str | None], Array] = {
        (name, None): trial("count", name) for name in strongest if name in many_valued
    }
    trials |= {x: trial("mean", *x) for x in combinations(strongest, 2) if x[0] in many_valued}

    chosen: list[tuple[str, str | None]] = []
    newest = np.hstack([root, *(means[name] for name in strongest)])
    while trials and len(chosen) < _MOST_EXTRAS // targets.shape[1]:
        inverse = np.linalg.pinv(newest, 1e-8)
        targets = targets - newest @ (inverse @ targets)
        trials = {key: x - newest @ (inverse @ x) for key, x in trials.items()}
        best = max(trials, key=lambda key: _gain(trials[key], targets))
        if _gain(trials[best], targets) < _LEAST_GAIN:
            break
        chosen.append(best)
        newest = trials.pop(best)
    return chosen


def _gain(values: Array, targets: Array) -> float:
    """How many standard errors the best correlation of a column with its target is from zero."""
    products = values * targets
    return float(np.max(abs(products.sum(axis=0)) / np.sqrt((products**2).sum(axis=0) + 1e-9)))
