"""How the cells of a text file are set apart. Arrow does the splitting."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fleetnet.data.columns.arrow import from_strings, holds
from fleetnet.data.columns.table import plain_name
from fleetnet.data.io import layout
from fleetnet.engine import Array
from fleetnet.errors import InputError

_CELLS_TO_INSPECT = 2_000
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Dialect:
    separator: str
    aligned: bool = False
    """Whether any run of spaces and tabs is one separator."""

    def tidied(self, text: str) -> str:
        """Without the spaces that would hide a quote, or make empty cells."""
        if self.aligned:
            text = text.replace("\t", " ")
            while "  " in text:
                text = text.replace("  ", " ")
            return text.replace(" \n", "\n").replace("\n ", "\n").removeprefix(" ")
        if self.separator != " " and '"' in text and f'{self.separator} "' in text:
            return re.sub(rf'(?<![^{re.escape(self.separator)}\n]) *((?:"[^"]*+")++)', r"\1", text)
        return text

    def records(self, text: str) -> Iterator[str]:
        """Each row's text, up to a quote that is left open. Arrow would let that swallow rows."""
        end, at = re.escape(self.separator) + r"\n", 0
        quoted = rf'(?<![^{end}])(?:(?:"[^"]*+")++(?= *[{end}])|(?:"[^"\n]*+")++)'
        pattern = re.compile(rf'(?:[^"\n]++|{quoted}|(?<=[^{end}])")*+\n')
        while found := pattern.match(text, at):
            yield found[0]
            at = found.end()

    def whole_rows(self, text: str) -> str:
        """All that `records` gives. Most text needs only a quick look at its quotes."""
        if '"' not in text:
            return text
        end = rf"\x{ord(self.separator):02x}\n"
        is_plain = holds(from_strings([text]), rf'^(?:(?:(?:"[^"\n]*")+|[^"{end}]*)[{end}])*$')
        return text if is_plain and text.endswith("\n") else "".join(self.records(text))

    def split(self, text: str, width: int, keeps_blanks: bool = True) -> list[tuple[Array, Any]]:
        """The positions and the cells of the rows of each width, beginning with this one."""
        names, content = list(map(str, range(width))), text.encode() or b"\n"
        others: dict[int, dict[int, str]] = defaultdict(dict)

        def set_aside(row: Any) -> str:
            others[row.actual_columns][row.number - 1] = f"{row.text}\n"
            return "skip"

        reading = csv.ReadOptions(use_threads=False, block_size=len(content), column_names=names)
        parsing = csv.ParseOptions(delimiter=self.separator, invalid_row_handler=set_aside)
        parsing.newlines_in_values, parsing.ignore_empty_lines = True, not (keeps_blanks and text)
        types = dict.fromkeys(names, pa.large_string())
        converting = csv.ConvertOptions(check_utf8=False, column_types=types)
        cells = csv.read_csv(pa.py_buffer(content), reading, parsing, converting)
        aside = list(chain.from_iterable(others.values()))
        parts = [(np.delete(np.arange(len(cells) + len(aside)), aside), cells)]
        for own, rows in others.items():
            parts.append((np.array(list(rows)), self.split("".join(rows.values()), own)[0][1]))
        return parts

    def top(self, text: str) -> list[list[str]]:
        """The first rows' cells, trimmed. NumPy writes its header behind "# "."""
        records = list(islice(self.records(text), layout.ROWS_TO_INSPECT))
        rows: list[list[str]] = [[] for _ in records]
        for places, cells in self.split("".join(x.removeprefix("# ") for x in records), 1):
            for place, *row in zip(places, *cells.to_pydict().values(), strict=True):
                rows[place] = [cell.strip() for cell in row]
        width = layout.usual_width(rows[len(rows) // 2 :])
        pairs = zip(records, rows, strict=True)
        return [[] if text.startswith("# ") and len(row) != width else row for text, row in pairs]


_DIALECTS = (*map(Dialect, "\t;|,"), Dialect(" ", aligned=True), Dialect(" "))


def find_dialect(opening: str, separator: str | None, hints: layout.Hints) -> Dialect:
    lines = opening.split("\n", layout.ROWS_TO_INSPECT)[:-1]
    text = "\n".join(lines) + "\n"
    if separator is None:
        if _is_one_column([line.strip() for line in lines if line.strip()] or [""], hints):
            return Dialect(";" if "," in text else ",")
        candidates = [dialect for dialect in _DIALECTS if dialect.separator in text]
    else:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator.encode()) != 1 or separator in '"\r\n\0':
            raise InputError(f"The separator must be one character, or 'tab', not {separator!r}.")
        candidates = list(_DIALECTS[-2:]) if separator == " " else [Dialect(separator)]
    fits = {x: _fit(x.top(x.tidied(text)), x.separator == " ", hints) for x in candidates}
    best = max(fits, key=fits.__getitem__, default=None)
    return best if best and (fits[best] or separator) else Dialect(",")


def _is_one_column(lines: list[str], hints: layout.Hints) -> bool:
    """Then the spaces of a date and the comma of a number separate nothing."""
    heading, *below = lines
    if [plain_name(heading.strip('"'))] == list(map(plain_name, hints.names)):
        return True
    if re.search(r"[,;|\t]", heading):
        return False
    if all(re.fullmatch(r"[-+]?[\d.]+(,\d+)?", line) for line in below):
        return " " not in heading
    return all(re.search("[-/:a-z]", line) and layout.is_date(line) for line in below)


def _fit(rows: list[list[str]], is_spaced: bool, hints: layout.Hints) -> float:
    """How even the rows are, and how few of their cells look like several run together."""
    for at, row in enumerate(rows):
        if hints.is_header(row):
            return 3 - at / len(rows)
    rows = [row for row in rows if any(row)]
    width = layout.usual_width(rows[len(rows) // 2 :])
    if width < 2:
        return 0
    even = [row for row in rows if len(row) == width]
    cells = list(islice(chain.from_iterable(reversed(even)), _CELLS_TO_INSPECT))
    joined = {x for x in cells if re.search(r'[,;|\t"]|\d +[-\d]', x) and not layout.is_value(x)}
    fit = len(even) / len(rows) + 1 - sum(cell in joined for cell in cells) / len(cells)
    if not is_spaced:
        return fit
    # Spaces are also just spaces, so they need better evidence.
    is_table = len(even) > len(rows) / 2 and (width > 2 or len(even) == len(rows))
    is_split = sum(not joined.isdisjoint(row) for row in even) <= len(even) / 2
    return fit - 0.05 if is_split and (is_table or any(map(layout.is_value, cells))) else 0
