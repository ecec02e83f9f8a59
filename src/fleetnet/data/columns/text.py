"""Text as a few numbers: a ridge regression's scores, its main directions, and its length.

Words, pairs of words and pieces of words are hashed, so a model holds none of them.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import numpy as np

from fleetnet.data.columns.cells import WORD, Coded
from fleetnet.data.columns.cross_fitting import Folds
from fleetnet.data.columns.features import places_among
from fleetnet.engine import Array

_BUCKETS = 1 << 20
_MOST_WORDS, _LONGEST_WORD, _PIECE = 1000, 30, 4
_LEAST_ROWS, _MOST_TERMS = 2, 50_000
_MOST_TARGETS, _DIRECTIONS, _ROWS_FOR_DIRECTIONS = 16, 8, 10_000
_PENALTY, _MOST_STEPS, _PATIENCE = 0.3, 40, 3
_REACH = 4.0
_CELLS_AT_ONCE = 10_000


@dataclass(frozen=True, eq=False)
class Words:
    """A cell's TF-IDF vector times `projection`, and then its length; all standardised."""

    terms: Array
    """The hash buckets in use, in rising order."""
    rarities: Array
    """The inverse document frequency of each."""
    projection: Array
    scaling: Array
    """Two rows: the centre and the spread of each output."""

    categories = 0
    is_supervised = True

    def __post_init__(self) -> None:
        shapes = self.rarities.shape, self.projection.shape
        if shapes != (self.terms.shape, (len(self.terms), self.width - 1)):
            raise ValueError("the terms of a text column are not valid")

    @classmethod
    def learn(cls, values: Coded, folds: Folds) -> tuple[Self, Array]:
        """Also gives the values for these rows, whose scores come from the other folds."""
        counts, lengths = _count_terms(values.levels)
        rows_of_cell = np.bincount(values.codes, minlength=len(values.levels))
        rows = np.bincount(counts.indices, rows_of_cell.repeat(np.diff(counts.indptr)), _BUCKETS)
        common = np.flatnonzero(rows >= _LEAST_ROWS)
        terms = np.sort(common[np.argsort(-rows[common], kind="stable")[:_MOST_TERMS]])
        rarities = (1 + np.log(len(values.codes) / rows[terms])).astype(np.float32)
        vectors = _tf_idf(counts, terms, rarities)

        coefficients, scores = _ridge(vectors, values.codes, folds.narrowed(_MOST_TARGETS))
        directions = _main_directions(vectors, values.codes)
        own = np.column_stack([scores, (vectors @ directions)[values.codes], lengths[values.codes]])
        scaling = _scaling(own)
        words = cls(terms, rarities, np.hstack([coefficients, directions]), scaling)
        return words, _standardised(own, scaling)

    def cross_fit_again(self, values: Coded, folds: Folds) -> Array:
        """Its values for other training rows."""
        vectors = _tf_idf(_count_terms(values.levels)[0], self.terms, self.rarities)
        _, scores = _ridge(vectors, values.codes, folds.narrowed(_MOST_TARGETS))
        own = self(values)
        own[:, : scores.shape[1]] = _standardised(scores, _scaling(scores))
        return own

    @property
    def width(self) -> int:
        return self.scaling.shape[1]

    def __call__(self, values: Any) -> Array:
        parts = []
        for start in range(0, len(values.levels), _CELLS_AT_ONCE):
            counts, lengths = _count_terms(values.levels[start : start + _CELLS_AT_ONCE])
            vectors = _tf_idf(counts, self.terms, self.rarities)
            parts.append(np.column_stack([vectors @ self.projection, lengths]))
        return _standardised(np.vstack(parts), self.scaling)[values.codes]

    def of_one(self, text: Any) -> Iterable[float]:
        return self(Coded.of([text]))[0].tolist()


def _hash(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace")) % _BUCKETS


@lru_cache(1 << 16)
def _terms_of(word: str) -> tuple[int, ...]:
    """The word itself, and then its pieces, which it shares with its other forms and spellings."""
    marked = f"<{word[:_LONGEST_WORD]}>"
    pieces = (marked[at : at + _PIECE] for at in range(len(marked) - _PIECE + 1))
    return _hash(word + " "), *map(_hash, pieces)


def _count_terms(cells: Sequence[str | None]) -> tuple[Any, Array]:
    """A sparse row of counts for each cell, and the logarithm of its number of words."""
    from scipy import sparse  # slow to load

    split = [WORD.findall(cell or "")[:_MOST_WORDS] for cell in cells]
    words, lengths = Coded.of(chain.from_iterable(split)), np.fromiter(map(len, split), np.intp)
    terms = list(map(_terms_of, words.levels))

    def ones(rows: Array, columns: Array, *shape: int) -> Any:
        places = rows.astype(np.int32), columns.astype(np.int32)
        return sparse.csr_array((np.ones(len(rows), np.float32), places), shape)

    cell_of = np.arange(len(cells)).repeat(lengths)
    word_of = np.arange(len(terms)).repeat(np.fromiter(map(len, terms), np.intp))
    buckets = np.fromiter(chain.from_iterable(terms), np.int64)
    hashes = np.fromiter((own[0] for own in terms), np.int64)[words.codes]
    is_pair = cell_of[:-1] == cell_of[1:]
    pairs = (hashes[:-1] * 31_337 + hashes[1:])[is_pair] % _BUCKETS
    # The product takes memory for each column, so it is made over the buckets in use alone.
    used, buckets = np.unique(buckets, return_inverse=True)
    singles = ones(cell_of, words.codes, len(cells), len(terms)) @ ones(
        word_of, buckets, len(terms), len(used)
    )
    singles.sort_indices()
    singles = sparse.csr_array(
        (singles.data, used[singles.indices], singles.indptr), (len(cells), _BUCKETS)
    )
    return singles + ones(cell_of[1:][is_pair], pairs, len(cells), _BUCKETS), np.log1p(lengths)


def _tf_idf(counts: Any, terms: Array, rarities: Array) -> Any:
    """Rows of length 1, with a column for each of the terms."""
    places = places_among(terms, counts.indices)
    values = (1 + np.log(counts.data)) * np.append(rarities, np.float32(0))[places]
    cell_of = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
    values /= np.sqrt(np.bincount(cell_of, values**2))[cell_of].clip(1e-9)
    is_known = places < len(terms)
    starts = np.append(0, np.cumsum(is_known))[counts.indptr]
    parts = values[is_known], places[is_known], starts
    return type(counts)(parts, (counts.shape[0], len(terms)))


def _ridge(vectors: Any, codes: Array, folds: Folds) -> tuple[Array, Array]:
    """The coefficients from all the rows, and each row's scores from the other folds.

    Conjugate gradients solve for every fold at once. The penalty is light, and the step with the
    least held-out error is kept, which comes to the same as choosing a heavier one.
    """
    from scipy import sparse

    held, weights = zip(*folds, strict=True)
    weights += (folds.weights,)
    count, width = folds.targets.shape
    to_cells = sparse.csr_array(
        (np.ones(count, np.float32), (codes, np.arange(count))), (vectors.shape[0], count)
    )
    # Rows with the same cell are one row with their total weight. Each fold has its own columns.
    totals = (to_cells @ np.column_stack(weights)).repeat(width, axis=1).astype(np.float32)
    sums = np.hstack([to_cells @ (w[:, None] * folds.centred(w)) for w in weights])
    shares = totals / totals.sum(axis=0).clip(1e-9)
    fold_of = np.zeros(count, np.intp)
    for number, rows in enumerate(held):
        fold_of[rows] = number
    own = codes[:, None], fold_of[:, None] * width + np.arange(width)
    targets = folds.centred(folds.weights)

    residual = vectors.T @ sums.astype(np.float32)
    direction, size = residual.copy(), (residual**2).sum(axis=0)
    coefficients, fitted = np.zeros_like(residual), np.zeros_like(totals)
    least, best_step, best = np.inf, 0, (coefficients, targets)
    for step in range(_MOST_STEPS):
        moved = vectors @ direction
        moved -= (shares * moved).sum(axis=0)  # the intercept
        curvature = vectors.T @ (totals * moved) + _PENALTY * direction
        length = size / (direction * curvature).sum(axis=0).clip(1e-20)
        coefficients += length * direction
        fitted += length * moved
        residual -= length * curvature
        size, last_size = (residual**2).sum(axis=0), size
        direction = residual + size / last_size.clip(1e-20) * direction
        if (error := (folds.weights @ (fitted[own] - targets) ** 2).sum()) < 0.999 * least:
            whole = coefficients[:, -width:].copy()
            # A new cell's score will lack the intercept, so these must lack it too.
            offset = (shares[:, -width:] * (vectors @ whole)).sum(axis=0)
            least, best_step, best = error, step, (whole, fitted[own] + offset)
        elif step >= best_step + _PATIENCE:
            break
    return best


def _main_directions(vectors: Any, codes: Array) -> Array:
    """They tell what a cell is about, which may matter only together with other columns."""
    from sklearn.utils.extmath import randomized_svd

    sample = vectors[codes[:: 1 + len(codes) // _ROWS_FOR_DIRECTIONS]]
    if min(sample.shape) <= _DIRECTIONS:
        return np.zeros((sample.shape[1], 0), np.float32)
    _, sizes, directions = randomized_svd(sample, _DIRECTIONS, n_iter=2, random_state=0)
    return directions[sizes > 1e-3 * sizes[0]].T


def _scaling(values: Array) -> Array:
    spread = values.std(axis=0)
    return np.stack([values.mean(axis=0), np.where(spread > 1e-6, spread, 1)])


def _standardised(values: Array, scaling: Array) -> Array:
    return ((values - scaling[0]) / scaling[1]).clip(-_REACH, _REACH)
