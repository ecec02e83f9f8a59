"""The cells of one column, as their source gave them.

Every type of column is defined by a plain function of one cell, which `Cells.map` calls once for
each distinct cell. Arrow and NumPy only hurry the common forms along.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetnet.data.columns.arrow import from_numpy, to_numpy
from fleetnet.engine import Array

SAMPLE_SIZE = 5_000
_FIRST_CELLS = 20

GAPS = frozenset(
    {"", "?", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", r"\N"}
    | {"#N/A", "#NA", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "NA", "-"}
)
"""Marks for a gap in any column, unless its other categories make them Namibia or a minus."""
_GAPS_AMONG_NUMBERS = (
    {mark.lower() for mark in GAPS}
    | {"none", "nil", "missing", "unknown", "n.a.", "n.a", "-nan", ".", "..", "...", "--", "---"}
    | {"\N{EN DASH}", "\N{EM DASH}"}
)

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, Japanese and Chinese put no spaces between words, so each character counts as one."""
WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}!-/:-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f]+")


def spell(cell: Any) -> str:
    """A cell as trimmed text. 3.0 is "3", since a gap makes pandas turn integers into floats."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float):
        text = f"{Decimal(repr(cell)):f}" if 1e-5 <= abs(cell) < 1 else repr(cell)
        return "" if cell != cell else text.replace("e-0", "e-").removesuffix(".0")
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


def is_gap(cell: Any) -> bool:
    """Whether a cell is a gap, in a column of numbers, dates or booleans."""
    return spell(cell).lower() in _GAPS_AMONG_NUMBERS


@dataclass(frozen=True, eq=False)
class Coded:
    """A column as its distinct values, and each row's position among them."""

    levels: list[Any]
    codes: Array

    @classmethod
    def of(cls, values: Iterable[Any]) -> Self:
        places: dict[Any, int] = {}
        codes = [places.setdefault(value, len(places)) for value in values]
        return cls(list(places), np.array(codes, np.intp))

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, codes=self.codes[rows])

    def map(self, read: Callable[[Any], Any], dtype: Any = float) -> Array:
        return np.array([read(level) for level in self.levels], dtype)[self.codes]

    def merged(self, key: Callable[[Any], Any]) -> Self:
        """With the keys for levels, so that levels with the same key become one."""
        return self.of(map(key, self.levels))[self.codes]

    def counts(self) -> Counter[Any]:
        counts = np.bincount(self.codes, minlength=len(self.levels)).tolist()
        return +Counter(dict(zip(self.levels, counts, strict=True)))


@dataclass(frozen=True, eq=False)
class Cells:
    name: str
    values: Any
    """Arrow's text, with "" for a gap; or a NumPy array, of one type or of Python's objects."""
    zone: str = ""
    """If it is given, the values are times in UTC that belong to this time zone."""
    is_nominal: bool = False
    """Whether the source declares that these are categories."""
    order: tuple[Any, ...] = ()
    """The categories from the lowest to the highest, if the source declares that too."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> Self:
        """The cells at an array of positions, or of a mask."""
        if self.kind != "T":
            return replace(self, values=self.values[rows])
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, values=self.values.take(from_numpy(positions)))

    @property
    def kind(self) -> str:
        """NumPy's letter for the type: T for text, O for objects, f for floats and so on."""
        return self.values.dtype.kind if isinstance(self.values, np.ndarray) else "T"

    @property
    def filled(self) -> Array:
        if self.kind == "T":
            return to_numpy(pc.binary_length(self.values)) > 0
        return self.values != np.array(None) if self.kind == "O" else self.values == self.values

    def to_list(self) -> list[Any]:
        """Python's objects, with None for an empty cell."""
        if self.kind == "T":
            return [cell or None for cell in self.values.to_pylist()]
        values = self.values
        if values.dtype == np.float32:  # 0.1 is to stay 0.1
            values = values.astype(str).astype(float)
        return [cell if cell == cell else None for cell in values.tolist()]

    def coded(self) -> Coded:
        if self.kind == "O":
            return Coded.of(self.values.tolist())
        if self.kind == "T":
            encoded = self.values.dictionary_encode()
            levels, codes = encoded.dictionary, to_numpy(encoded.indices)
        else:
            levels, codes = np.unique(self.values, return_inverse=True)
        return Coded(replace(self, values=levels).to_list(), codes)

    def map(self, read: Callable[[Any], Any], dtype: Any = float) -> Array:
        return self.coded().map(read, dtype)

    def matches(self, pattern: str) -> Array:
        """Which cells are text that holds the pattern."""
        if self.kind == "T":
            return to_numpy(pc.match_substring_regex(self.values, pattern))
        if self.kind != "O":
            return np.zeros(len(self), bool)
        search = re.compile(pattern).search
        return self.map(lambda cell: isinstance(cell, str) and bool(search(cell)), bool)

    def cast(self, to: str, pattern: str, drop: str = "", decimal: str = ".") -> Array:
        """The fast way, for text that fits `pattern`, less what fits `drop`. The rest gives NaN."""
        values = np.full(len(self), np.nan)

        def read(chosen: Array) -> Array:
            text = (self if chosen.all() else self[chosen]).values
            text = pc.replace_substring_regex(text, drop, "") if drop else text
            text = pc.replace_substring(text, ",", ".") if decimal == "," else text
            values[chosen] = to_numpy(text.cast(to))
            return values

        if self.kind == "T":
            # Most columns hold nothing else, and then the first cells spare a search of them all.
            first = replace(self, values=self.values[:_FIRST_CELLS])
            if not drop and decimal == "." and (first.matches(pattern) == first.filled).all():
                with suppress(pa.ArrowInvalid):
                    return read(self.filled)
            with suppress(pa.ArrowInvalid):
                read(self.matches(pattern))
        return values

    def parts(self, pattern: str) -> list[Self]:
        """Text, divided among the named groups of a pattern that fits anything."""
        groups = pc.extract_regex(self.values, pattern).flatten()
        return [replace(self, values=group) for group in groups]

    def sample(self) -> Self:
        """Enough of the filled cells to judge a column by, drawn from its whole length."""
        rows = np.flatnonzero(self.filled)
        if len(rows) > SAMPLE_SIZE:
            drawn = np.random.default_rng(0).choice(len(rows), SAMPLE_SIZE, replace=False)
            rows = rows[np.sort(drawn)]
        return self[rows]

    def without_gaps(self) -> Self:
        return self[~self.map(is_gap, bool)]


def missing(values: Array | Coded) -> Array:
    """Which rows of a parsed column have no value."""
    return (
        values.map(lambda key: key is None, bool) if isinstance(values, Coded) else np.isnan(values)
    )
