"""Finding the table in a grid of text: under its titles, above its totals, with a header or not."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice, pairwise
from typing import NamedTuple, TypeAlias

import polars as pl

from fleetnet.data.tables.cells import as_text, is_gap
from fleetnet.data.tables.dates import parse_dates, parse_times
from fleetnet.data.tables.numbers import parse_numbers
from fleetnet.data.tables.table import counted, plain_name

Row: TypeAlias = Sequence[str]

ROWS_TO_INSPECT = 120
_MOST_TITLES = 40
_MOST_FOOTERS = 10
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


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


def find_start(rows: Sequence[Row], header: bool | None, names: Collection[str] = ()) -> Start:
    """`rows` are the grid's first, trimmed. `names` are those that a header is expected to hold."""
    grid = _Grid(rows)
    if header is not False:
        expected = set(map(plain_name, names)) - grid.values
        for at in grid.top:
            if 2 * len(expected.intersection(map(plain_name, rows[at]))) > len(expected):
                return Start(at, True)
    at = grid.header_above_numbers()
    if at is not None and header is not False:
        return Start(at, True)
    at = next((at for at in grid.top if not grid.is_title(rows[at])), grid.top[0])
    return Start(at, grid.is_other_header(at) if header is None else header)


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

    def is_title(self, row: Row) -> bool:
        """A title, or a line such as "Exported:, 2024-01-31", stops well short of the last column."""
        if len(row) >= self.width and row[self.width - 1]:
            return False
        starts_as_data = len(row) >= self.width and row[0] not in self.words
        if starts_as_data and self._over_numbers(row, self.values):
            return False
        return sum(map(bool, row)) <= self.fullest / 2 or row[0].endswith(":")

    def header_above_numbers(self) -> int | None:
        """The fullest row that has words where the columns have numbers, and no data above it."""
        candidates, data_above = [], False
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
            # Years, or the 0, 1, 2 that pandas writes, above numbers of another kind.
            start = values[0]
            if not _is_series(values) or not re.fullmatch(r"0|(19|20)\d\d", start):
                return False
            cells = [cell for other in below for cell in self._over_numbers(other, self.values)]
            if start != "0":
                return bool(cells) and not any(re.fullmatch(r"(19|20)\d\d", c) for c in cells[:9])
            is_count = values == [str(number) for number in range(len(values))]
            is_unlike = len(values) > 3 or not any(cell.isdecimal() for cell in cells)
            return is_count and is_unlike and not all(cell.isdecimal() for cell in cells[:9])
        recurring = {
            place for other in below for place, cell in enumerate(other[: len(row)])
            if cell and cell == row[place]
        }  # fmt: skip
        return 2 * len(recurring) < len(row)


def _is_series(cells: Row) -> bool:
    """Whether numbers rise as headings do: by equal steps or, like wavelengths, for long."""
    numbers = pl.Series(cells, dtype=pl.String).cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        numbers = parse_dates(pl.Series(cells), None)
    if numbers.has_nulls() or len(numbers) < 2:
        return False
    steps = {after - before for before, after in pairwise(numbers)}
    return min(steps) > 0 and (steps == {1} or len(numbers) > 7)


def without_filler(frame: pl.DataFrame, header: Row | None) -> pl.DataFrame:
    """Drops empty rows, and the header where files that were joined end to end repeat it."""
    filler = []
    for texts in [[""] * frame.width, *([header] if header else [])]:
        # Column by column, as the first nearly always rules out every row.
        rows = pl.int_range(frame.height, eager=True)
        for cells, text in zip(frame.iter_columns(), texts, strict=False):
            found = as_text(cells.gather(rows)).str.strip_chars_start("\ufeff").fill_null("")
            rows = rows.filter(found == text)
            if rows.is_empty():
                break
        filler += rows.to_list()
    return frame.filter(~pl.int_range(pl.len()).is_in(filler)) if filler else frame


def without_footer(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Drops a row of totals, and remarks in the first column, from the table's end."""
    if frame.width < 2:
        return frame, []
    first = as_text(frame.to_series())
    footers: list[str] = []
    for row in reversed(frame.tail(min(_MOST_FOOTERS, frame.height - 1)).rows()):
        label, *others = ("" if cell is None else str(cell).strip() for cell in row)
        above = first.head(frame.height - len(footers) - 1).tail(ROWS_TO_INSPECT).drop_nulls()
        is_total = _TOTAL.fullmatch(label) and label not in above
        # "Ann Lee" alone in a row is a remark below numbers or codes, but not below other names.
        is_prose = label.count(" ") > max(above.str.count_matches(" "), default=0)
        if not (is_total or (not any(others) and (is_prose or label.startswith("#")))):
            break
        footers.append(label)
    return frame.head(frame.height - len(footers)), skipped(footers[::-1], "below")


def skipped(lines: Sequence[str], where: str) -> list[str]:
    if not lines:
        return []
    return [f"Skipped {counted(len(lines), 'row')} {where} the table, from {lines[0][:40]!r}."]
