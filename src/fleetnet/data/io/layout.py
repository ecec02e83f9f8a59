"""Finding the table in a grid of text: under its titles, above its totals, with a header or not."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice, pairwise
from typing import NamedTuple, TypeAlias

import polars as pl

from fleetnet.data.columns.cells import is_gap
from fleetnet.data.columns.dates import parse_dates, parse_times
from fleetnet.data.columns.numbers import parse_numbers
from fleetnet.data.columns.table import plain_name

Row: TypeAlias = Sequence[str]

ROWS_TO_INSPECT = 120
_MOST_TITLES = 40
_YEAR = re.compile(r"(19|20)\d\d")


class Hints(NamedTuple):
    """What is known about the header before the file is opened."""

    header: bool | None = None
    """The user's word on whether there is one."""
    names: Collection[str] = ()
    """The columns that a model needs."""
    is_expected: bool = True
    """False if the model's training file had none."""


class Start(NamedTuple):
    row: int
    """The header or, without one, the first row of data."""
    has_header: bool


def values_among(cells: Collection[str]) -> set[str]:
    """The cells that are numbers, dates or times."""
    text = pl.Series([cell for cell in set(cells) if re.search(r"\d", cell)], dtype=pl.String)
    words = text.filter(parse_numbers(text, None).is_null())
    if len(words):
        words = words.filter(parse_dates(words, None).is_null() & parse_times(words).is_null())
    return set(text) - set(words)


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_start(rows: Sequence[Row], hints: Hints) -> Start:
    """`rows` are the grid's first, trimmed."""
    grid = _Grid(rows)
    if hints.header is not False:
        expected = {plain_name(name) for name in hints.names if not name.isdecimal()}
        for at in grid.top if expected else ():
            if 2 * len(expected.intersection(map(plain_name, rows[at]))) > len(expected):
                return Start(at, True)
        if (found := grid.header_above_numbers()) is not None:
            return Start(found, True)
    at = next((at for at in grid.top if not grid.is_title(rows[at])), grid.top[0])
    if hints.header or (hints.header is None and hints.is_expected and grid.is_other_header(at)):
        return Start(at, True)
    # Files without a header seldom have titles, so a row with many gaps is taken for data.
    return Start(next(row for row in grid.top if row == at or grid.may_be_data(rows[row])), False)


class _Grid:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        filled = [at for at, row in enumerate(rows) if any(row)]
        self.top = filled[:_MOST_TITLES]
        cells = pl.Series(list({cell for row in rows for cell in row}), dtype=pl.String)
        self.values = values_among(cells.to_list())
        self.words = set(cells.filter(~is_gap(cells))) - self.values
        body = [rows[at] for at in filled[min(len(filled) // 2, _MOST_TITLES) :]]
        self.width = usual_width(body)
        self.fullest = max(sum(map(bool, row)) for row in body)
        balance: Counter[int] = Counter()
        for row in body:
            for place, cell in enumerate(row):
                balance[place] += (cell in self.values) - (cell in self.words)
        self.numeric = {place for place, lead in balance.items() if lead > 0}

    def _over_numbers(self, row: Row, kind: set[str]) -> list[str]:
        return [cell for place, cell in enumerate(row) if place in self.numeric and cell in kind]

    def may_be_data(self, row: Row) -> bool:
        return len(row) >= self.width and not self._over_numbers(row, self.words)

    def is_title(self, row: Row) -> bool:
        """A title, or a line such as "Exported:, 2024-01-31", stops short of the last column."""
        if len(row) >= self.width and row[self.width - 1]:
            return False
        if len(row) < self.width and not self.numeric:
            return True
        starts_as_data = len(row) >= self.width and row[0] not in self.words
        if starts_as_data and self._over_numbers(row, self.values):
            return False
        return sum(map(bool, row)) <= self.fullest / 2 or row[0].endswith(":")

    def header_above_numbers(self) -> int | None:
        """The fullest row that has words where the columns have numbers, and no data above it."""
        candidates: list[tuple[bool, int, bool, int]] = []
        data_above = False
        for at in self.top:
            row = self.rows[at]
            if self.is_title(row):
                continue
            words, values = (
                self._over_numbers(row, self.words),
                self._over_numbers(row, self.values),
            )
            is_set_off = at > 0 and not any(self.rows[at - 1])
            if not words or (len(words) < len(values) and not _is_series(values)):
                data_above |= bool(values)
            elif not data_above or (is_set_off and not values and not candidates):
                fits = len(row) == self.width
                candidates.append((fits, len(set(row) - {""}), is_set_off, -at))
        return -max(candidates)[-1] if candidates else None

    def is_other_header(self, at: int) -> bool:
        """Whether a row is a header, though it has no words above numbers."""
        row = self.rows[at]
        below = [other for other in islice(self.rows, at + 1, None) if any(other) and other != row]
        if values := self._over_numbers(row, self.values):
            return _head_columns(
                values, [self._over_numbers(other, self.values) for other in below]
            )
        # A name, unlike a category or a gap, does not come again in its column.
        like_data = sum(
            cell not in self.words or any(cell in other[place : place + 1] for other in below)
            for place, cell in enumerate(row)
            if cell and cell not in self.values
        )
        return 2 * like_data < len(row)


def _head_columns(numbers: Row, below: Sequence[Row]) -> bool:
    """Whether numbers are years, or the 0, 1, 2 that pandas writes, above other numbers."""
    if not below or not _is_series(numbers):
        return False
    if _YEAR.fullmatch(numbers[0]):
        return not any(map(_YEAR.fullmatch, below[0]))
    if list(numbers) != [str(number) for number in range(len(numbers))]:
        return False
    if not any(cell.isdecimal() for row in below for cell in row):
        return True
    # Among small whole numbers, a row of 0, 1, 2, 3 is no surprise.
    are_large = any(len(cell) > 1 for row in below for cell in row)
    return len(numbers) > 3 and are_large and not _is_series(below[0])


def _is_series(cells: Row) -> bool:
    """Whether numbers rise as headings do: by equal steps or, like wavelengths, for long."""
    numbers = pl.Series(cells, dtype=pl.String).cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        numbers = parse_dates(pl.Series(cells), None)
    if numbers.has_nulls() or len(numbers) < 2:
        return False
    steps = {after - before for before, after in pairwise(numbers)}
    return min(steps) > 0 and (steps == {1} or len(numbers) > 7)
