"""CSV and other delimited text, a block at a time.

Polars parses the blocks in which every line is a well-formed row. The rest go to Python's `csv`,
which is slower, but copes with stray quotes and short rows, and knows which line it is on.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TextIO

import polars as pl

from fleetnet.data.columns.table import Table, counted
from fleetnet.data.io import layout
from fleetnet.data.io.grid import assemble
from fleetnet.errors import InputError

_BLOCK_CHARACTERS = 1 << 24
_CELLS_TO_INSPECT = 2_000
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Dialect:
    separator: str
    aligned: bool = False
    """Whether any run of spaces and tabs is one separator."""

    def records(self, lines: Iterable[str], first: int = 1) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the number of its last line."""
        taken: list[str] = []

        def source() -> Iterator[str]:
            for line in lines:
                taken.append(line.replace("\t", " ").strip() + "\n" if self.aligned else line)
                yield taken[-1]

        skips = self.aligned or self.separator != " "
        reader = csv.reader(source(), delimiter=self.separator, skipinitialspace=skips)
        try:
            for row in reader:
                if len(taken) > 1:
                    # A quote left open swallows the lines after it, which only strictness notices.
                    list(csv.reader(taken, reader.dialect, strict=True))
                taken.clear()
                yield first + reader.line_num - 1, row
        except csv.Error:
            raise InputError(
                f"Line {first + reader.line_num - len(taken)} opens a quote that is not closed: "
                f"{taken[0].strip()[:80]!r}. Close it, or remove it."
            ) from None

    def top(self, lines: list[str]) -> list[list[str]]:
        """A row of trimmed cells for each line. NumPy writes its header behind "# "."""
        rows: list[list[str]] = [[] for _ in lines]
        at = 0
        try:
            for end, row in self.records(line.removeprefix("# ") for line in lines):
                rows[at], at = [cell.strip() for cell in row], end
        except InputError:  # the lines may end inside a quoted cell
            pass
        width = layout.usual_width(rows[len(rows) // 2 :])
        pairs = zip(lines, rows, strict=True)
        return [[] if line.startswith("# ") and len(row) != width else row for line, row in pairs]


_DIALECTS = (*map(Dialect, "\t;|,"), Dialect(" ", aligned=True), Dialect(" "))


def read_delimited(file: TextIO, separator: str | None, hints: layout.Hints) -> Table:
    lines = list(islice(file, layout.ROWS_TO_INSPECT))
    dialect = _find_dialect(lines, separator)
    top = dialect.top(lines)
    if not any(map(any, top)):
        list(dialect.records(chain(lines, file)))
        raise InputError("It is empty.")
    start = layout.find_start(top, hints)
    if hints.header is None and dialect.separator == "," and _is_under_names(start, top):
        start = layout.Start(start.row - 1, True)
    first = start.row
    width = len(top[first])
    if start.has_header:
        first, _ = next(dialect.records(lines[first:], first + 1))
        if _has_row_names(lines[start.row], width, top[first:]):
            top[start.row].insert(0, "")
            width += 1
    else:
        width = max(width, layout.usual_width(top[first:]))
    batches = _batches("".join(lines[first:]), file, dialect, width, first + 1)
    return replace(assemble(top, start, batches), separator=dialect.separator)


def _is_under_names(start: layout.Start, top: list[list[str]]) -> bool:
    """Unquoted decimal commas make rows so wide that their header would pass for a title."""
    above = top[start.row - 1] if start.row and not start.has_header else []
    return len(above) > 1 and all(above) and not layout.values_among(above)


def _has_row_names(header: str, width: int, rows: list[list[str]]) -> bool:
    """R writes a quoted header with no heading for its first column."""
    return header.startswith('"') and {len(row) for row in rows if row and row[-1]} == {width + 1}


def _find_dialect(lines: list[str], separator: str | None) -> Dialect:
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise InputError(f"The separator must be one character, or 'tab', not {separator!r}.")
        if separator != " ":
            return Dialect(separator)
    heading, *below = [line.strip() for line in lines if line.strip()] or [""]
    is_one_word = not re.search(r"[,;|\s]", heading)
    if is_one_word and all(re.fullmatch(r"[-+]?[\d.]+(,\d+)?", line) for line in below):
        # One column of numbers, so that any commas are decimal ones.
        return Dialect(";" if any("," in line for line in below) else ",")
    candidates = [dialect for dialect in _DIALECTS if separator in (None, dialect.separator)]
    scores = {dialect: _plausibility(dialect, lines) for dialect in candidates}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] or separator else Dialect(",")


def _plausibility(dialect: Dialect, lines: list[str]) -> float:
    """How even the rows are, and how few of their cells look like several run together."""
    rows = [row for row in dialect.top(lines) if any(row)]
    width = layout.usual_width(rows[len(rows) // 2 :])
    if width < 2:
        return 0
    even = [row for row in rows if len(row) == width]
    cells = list(islice(chain.from_iterable(reversed(even)), _CELLS_TO_INSPECT))
    suspects = [cell for cell in cells if re.search(r'[,;|\t"]|\d +[-\d]', cell)]
    values = layout.values_among(suspects)
    score = len(even) / len(rows) + 1 - sum(cell not in values for cell in suspects) / len(cells)
    if dialect.separator != " ":
        return score
    # Spaces are also just spaces, so they need better evidence.
    is_table = len(even) > len(rows) / 2 and (width > 2 or len(even) == len(rows))
    return score - 0.05 if is_table or layout.values_among(cells) else 0


def _batches(
    opening: str, file: TextIO, dialect: Dialect, width: int, line: int
) -> Iterator[pl.DataFrame]:
    schema = {str(place): pl.String for place in range(width)}
    while block := opening + file.read(_BLOCK_CHARACTERS) + file.readline():
        opening = ""
        content = block.encode()
        lines = pl.read_lines(content).to_series()
        end = line + len(lines) - 1
        if (regular := _regular_text(content, lines, dialect, width)) is not None:
            yield pl.read_csv(regular, has_header=False, separator=dialect.separator, schema=schema)
        else:
            rows = []
            # A quoted cell may run on past the block's end.
            for number, row in dialect.records(chain(io.StringIO(block), file), line):
                if not _is_blank_or_comment(row, width):
                    rows.append(_fitted(row, width, number, dialect))
                if number >= end:
                    end = number
                    break
            yield pl.DataFrame(rows, schema, orient="row")
        line = end + 1


def _regular_text(content: bytes, lines: pl.Series, dialect: Dialect, width: int) -> bytes | None:
    """The lines as Polars can read them, if each is a whole row with only well-placed quotes."""
    if dialect.aligned or "" in lines:
        if dialect.aligned:
            lines = lines.str.strip_chars().str.replace_all(r"[ \t]{2,}|\t", " ")
        lines = lines.filter(lines != "")
        content = (lines.str.join("\n").item() + "\n").encode()
    if b'"' in content:
        mark, quoted = rf"\x{ord(dialect.separator):02x}", '(?:"[^"]*")+'
        cell = f'(?:{quoted}|[^"{mark}]*)'
        if not lines.str.contains(f"^{cell}(?:{mark}{cell})*$").all():
            return None
        lines = lines.str.replace_all(quoted, "")
    separators = lines.str.count_matches(dialect.separator, literal=True)
    return content if len(lines) and (separators == width - 1).all() else None


def _is_blank_or_comment(row: list[str], width: int) -> bool:
    if len(row) == width:
        return False
    return not "".join(row).strip() or row[0].startswith("#")


def _fitted(row: list[str], width: int, line: int, dialect: Dialect) -> list[str | None]:
    is_long = any(cell.strip() for cell in row[width:])
    # Programs leave off empty cells at the end, but between spaces any cell may be the missing one.
    if is_long or (dialect.aligned and len(row) < width):
        fix = (
            f"Put quotes around cells that hold {dialect.separator!r}, or name the `separator=`."
            if is_long
            else "Write ? in the empty cells."
        )
        raise InputError(
            f"Line {line} has {counted(len(row), 'cell')}, but the table has "
            f"{counted(width, 'column')}: {dialect.separator.join(row)[:80]!r}. {fix}"
        )
    return [*(cell or None for cell in row[:width]), *[None] * (width - len(row))]
