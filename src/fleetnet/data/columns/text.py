"""Text as a few numbers: a ridge regression's scores, its main directions, and its length.

Words, pairs of words and pieces of words are hashed, so a model holds none of them.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import numpy as np

from fleetnet.data.columns.cells import WORD, Coded
from fleetnet.data.columns.cross_fitting import Folds
from fleetnet.data.columns.features import places_among
from fleetnet.data.columns.ridge import Ridge
from fleetnet.engine import Array

_BUCKETS = 1 << 20
_MOST_WORDS, _LONGEST_WORD, _PIECE = 1000, 30, 4
_LEAST_ROWS, _MOST_TERMS = 2, 50_000
_MOST_TARGETS, _DIRECTIONS, _ROWS_FOR_DIRECTIONS = 16, 8, 10_000
_REACH = 4.0
_CELLS_AT_ONCE, _MOST_CHARACTERS = 2000, 20_000_000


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
        folds = folds.narrowed(_MOST_TARGETS)
        rows, sample = _affordable(values)
        counts = [_count_terms(cells)[0] for cells in _in_pieces(sample.levels)]
        terms, rarities = _choose_terms(counts, sample.codes)
        vectors = _stacked(counts, terms, rarities)
        ridge = Ridge.fit(vectors, sample.codes, folds[rows])
        directions = _main_directions(vectors, sample.codes)

        projection = np.hstack([ridge.coefficients, directions])
        projected = _project(values.levels, terms, rarities, projection)
        scores, others = np.hsplit(projected, [ridge.coefficients.shape[1]])
        own = np.hstack([ridge.cross_fitted(scores, values.codes, folds), others[values.codes]])
        words = cls(terms, rarities, np.hstack([ridge.of_all_rows, directions]), _scaling(own))
        return words, _standardised(own, words.scaling)

    def cross_fit_again(self, values: Coded, folds: Folds) -> Array:
        """Its values for other training rows."""
        folds = folds.narrowed(_MOST_TARGETS)
        rows, sample = _affordable(values)
        counts = (_count_terms(cells)[0] for cells in _in_pieces(sample.levels))
        ridge = Ridge.fit(_stacked(counts, self.terms, self.rarities), sample.codes, folds[rows])
        projected = _project(values.levels, self.terms, self.rarities, ridge.coefficients)
        scores, own = ridge.cross_fitted(projected[:, :-1], values.codes, folds), self(values)
        own[:, : scores.shape[1]] = _standardised(scores, _scaling(scores))
        return own

    @property
    def width(self) -> int:
        return self.scaling.shape[1]

    def __call__(self, values: Any) -> Array:
        projected = _project(values.levels, self.terms, self.rarities, self.projection)
        return _standardised(projected, self.scaling)[values.codes]

    def of_one(self, text: Any) -> Iterable[float]:
        return self(Coded.of([text]))[0].tolist()


def _affordable(values: Coded) -> tuple[Array, Coded]:
    """The rows to learn from, which are all unless the text is vast; and just their cells."""
    rows = np.random.default_rng(0).permutation(len(values.codes))
    _, firsts = np.unique(values.codes[rows], return_index=True)
    lengths = np.zeros(len(rows), np.int64)
    lengths[firsts] = values[rows[firsts]].map(lambda cell: len(cell or ""), np.int64)
    rows = np.sort(rows[np.cumsum(lengths) - lengths < _MOST_CHARACTERS])
    used, codes = np.unique(values.codes[rows], return_inverse=True)
    return rows, Coded([values.levels[code] for code in used.tolist()], codes)


def _in_pieces(cells: Sequence[str | None]) -> Iterator[Sequence[str | None]]:
    return (cells[at : at + _CELLS_AT_ONCE] for at in range(0, len(cells), _CELLS_AT_ONCE))


def _choose_terms(counts: Sequence[Any], codes: Array) -> tuple[Array, Array]:
    """The commonest terms of these rows, and their inverse document frequencies."""
    rows, repeats = np.zeros(_BUCKETS), np.bincount(codes)
    for number, piece in enumerate(counts):
        own = repeats[number * _CELLS_AT_ONCE :][:_CELLS_AT_ONCE]
        rows += np.bincount(piece.indices, own.repeat(np.diff(piece.indptr)), _BUCKETS)
    common = np.flatnonzero(rows >= _LEAST_ROWS)
    terms = np.sort(common[np.argsort(-rows[common], kind="stable")[:_MOST_TERMS]])
    return terms, (1 + np.log(len(codes) / rows[terms])).astype(np.float32)


def _stacked(counts: Iterable[Any], terms: Array, rarities: Array) -> Any:
    from scipy import sparse  # slow to load

    return sparse.vstack([_tf_idf(piece, terms, rarities) for piece in counts], format="csr")


def _project(cells: Sequence[str | None], terms: Array, rarities: Array, onto: Array) -> Array:
    """A row for each cell: its TF-IDF vector times a matrix, and then its length."""
    pieces = map(_count_terms, _in_pieces(cells))
    return np.vstack([np.column_stack([_tf_idf(x, terms, rarities) @ onto, n]) for x, n in pieces])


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
    parts = values[is_known], places[is_known].astype(np.int32), starts.astype(np.int32)
    return type(counts)(parts, (counts.shape[0], len(terms)))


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
