"""Finding the table in a grid of text: under its titles, with a header and units or not."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from math import isfinite
from typing import Any, NamedTuple, TypeAlias

from fleetnet.data.columns.cells import is_gap
from fleetnet.data.columns.dates import read_date, read_time
from fleetnet.data.columns.numbers import read_number
from fleetnet.data.columns.table import Table, counted, plain_name, unique_names
from fleetnet.errors import InputError
from fleetnet.notices import notify

Row: TypeAlias = Sequence[str]

ROWS_TO_INSPECT = 120
_MOST_TITLES = 40
_YEAR = re.compile(r"(19|20)\d\d")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°$€£²³].*|\w{1,4}/\w{1,4}|[kcmnµu]?[mgsl]\^?[23]?|[kmg]?(wh?|pa|hz|j|v|n)"
    r"|h|min|secs?|hours?|days?|years?|yrs?|in|ft|lbs?|mph|ppm|bar|deg ?[cf]?|usd|eur|gbp|chf",
    re.IGNORECASE,
)


class Hints(NamedTuple):
    """What is known about the header before the file is opened."""

    header: bool | None = None
    """The user's word on whether there is one."""
    names: Collection[str] = ()
    """The columns that a model needs."""
    is_expected: bool = True
    """False if the model's training file had none."""
    every_row: bool = False
    """Whether each row is to get a prediction, so that none may be skipped on a hunch."""

    def is_header(self, row: Row) -> bool:
        """Whether it has most of the model's names."""
        expected = {plain_name(name) for name in self.names if not name.isdecimal()}
        return 2 * len(expected.intersection(map(plain_name, row))) > len(expected)


class Start(NamedTuple):
    row: int
    """The header or, without one, the first row of data."""
    has_header: bool
    body: int
    """The first row of data."""


def is_date(cell: str) -> bool:
    return any(isfinite(read_date(cell, day_first)[0]) for day_first in (True, False))


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date or a time."""
    if len(cell) > 100 or not re.search(r"\d", cell):
        return False
    return isfinite(read_number(cell)) or is_date(cell) or isfinite(read_time(cell))


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_start(rows: Sequence[Row], hints: Hints, separator: str | None = None) -> Start:
    """`rows` are the grid's first, trimmed."""
    grid = _Grid(rows)
    at = next((at for at in grid.top if not grid.is_title(rows[at])), grid.top[0])
    header = None
    if hints.header is not False:
        named = (row for row in grid.top if hints.is_header(rows[row]))
        if (header := next(named, None)) is None:
            header = grid.header_above_numbers(is_spaced=separator == " ")
        if header is None and (hints.header or (hints.is_expected and grid.is_other_header(at))):
            header = at
    if header is None:
        # Files without a header seldom have titles, so a row with many gaps is taken for data.
        at = next(row for row in range(at + 1) if row == at or grid.may_be_data(rows[row], hints))
        above = rows[at - 1] if at and hints.header is None and separator == "," else []
        # Unquoted decimal commas make rows so wide that their header would pass for a title.
        if len(above) < 2 or not all(above) or grid.values.intersection(above):
            return Start(at, False, at)
        header = at - 1
    body = header + 1
    while grid.is_units(body, needs_proof=hints.every_row):
        body += 1
    return Start(header, True, body)


def as_named(top: Sequence[Row], start: Start, columns: Sequence[Any], height: int) -> Table:
    """The table of some columns, which begin at `start.body` of the grid."""
    if not height:
        raise InputError("It has a header but no rows. If that is a row, pass `header=False`.")
    for kind, rows in (
        ("above the table", top[: start.row]),
        ("of units", top[start.row + 1 : start.body]),
    ):
        if labels := [next(filter(None, row)) for row in rows if any(row)]:
            notify(
                "skipped", f"Skipped {counted(len(labels), 'row')} {kind}, from {labels[0][:40]!r}."
            )
    positions = [str(place) for place in range(len(columns))]
    headings = [*top[start.row], *[""] * len(columns)][: len(columns)]
    named = start.has_header and headings != positions
    names = unique_names(headings) if named else positions
    table = Table(dict(zip(names, columns, strict=True)), height, tuple(names), named)
    unnamed = (name for name, heading in zip(names, headings, strict=True) if named and not heading)
    table = table.drop(name for name in unnamed if not table.column(name).filled.any())
    return replace(table, layout=tuple(table.names))


class _Grid:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        filled = [at for at, row in enumerate(rows) if any(row)]
        self.top = filled[:_MOST_TITLES]
        cells = {cell for row in rows for cell in row}
        self.values = set(filter(is_value, cells))
        self.words = {cell for cell in cells - self.values if not is_gap(cell)}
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

    def may_be_data(self, row: Row, hints: Hints) -> bool:
        is_filled = any(row) or (hints.every_row and len(row) > 1)
        return is_filled and len(row) >= self.width and not self._over_numbers(row, self.words)

    def is_units(self, at: int, needs_proof: bool) -> bool:
        """Whether a row has words where the columns have numbers, and none of them comes again."""
        row, below = self.rows[at : at + 1], self.rows[at + 1 :]
        words = self._over_numbers(row[0], self.words) if below else []
        if not words or any(self._over_numbers(other, set(words)) for other in below[2:]):
            return False
        values = self._over_numbers(row[0], self.values)
        if (
            2 * sum(bool(_UNIT.fullmatch(x)) and not re.search(r"\d\d", x) for x in words)
            >= len(words)
            > len(values)
        ):
            return True
        recurs = (
            x in other[n : n + 1]
            for n, x in enumerate(row[0])
            if x in self.words
            for other in below[2:]
        )
        return not (needs_proof or values or any(recurs)) and 2 * len(words) > len(self.numeric)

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

    def header_above_numbers(self, is_spaced: bool) -> int | None:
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
                are_units = 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) > len(words)
                # Between spaces, a title may happen to have a word for each column.
                order = at if is_spaced and not are_units else -at
                candidates.append((fits, len(set(row) - {""}), is_set_off, order))
        return abs(max(candidates)[-1]) if candidates else None

    def is_other_header(self, at: int) -> bool:
        """Whether a row is a header, though it has no words above numbers."""
        row = self.rows[at]
        below = [other for other in islice(self.rows, at + 1, None) if any(other) and other != row]
        if list(row) == ["0"] and below and is_date(below[0][0]):  # as pandas writes a series
            return True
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
    numbers = list(map(read_number, cells))
    if not all(map(isfinite, numbers)):
        numbers = [read_date(cell, False)[0] for cell in cells]
    if not all(map(isfinite, numbers)) or len(numbers) < 2:
        return False
    steps = {after - before for before, after in pairwise(numbers)}
    return min(steps) > 0 and (steps == {1} or len(numbers) > 7)
