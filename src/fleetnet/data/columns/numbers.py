"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 7%, (300), 80 kg."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from functools import partial
from math import nan
from typing import Any

import numpy as np

from fleetnet.data.columns.cells import Cells, spell
from fleetnet.data.columns.conventions import Evidence
from fleetnet.data.columns.table import DecimalMark
from fleetnet.engine import Array
from fleetnet.errors import InputError

_OTHER_MARK: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
PLAIN = {mark: rf"^[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?$" for mark in _OTHER_MARK}
# India groups by twos, but for the last three digits.
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}]\d{{2,3}})*[{other}]\d{{3}}([{mark}]\d*)?")
    for mark, other in _OTHER_MARK.items()
}
_SURE_POINT = re.compile(r"[+-]?(0\.\d+|\d+\.(\d\d?|\d{4,}))", re.ASCII)
_FIRST_CELLS = 10
_SPACING = re.compile(r"[\s'\u2019]")
_SPACED = re.compile(rf"[+-]?\d{{1,3}}({_SPACING.pattern}\d{{3}})+([.,]\d*)?")
_CURRENCIES = "$¢£¤¥֏؋৳฿៛\u20a0-\u20cf"
_ORNAMENT = re.compile(rf"\s*(?:(?:US|R)?[{_CURRENCIES}]|%|\b(?:USD|EUR|GBP|CHF)\b)\s*|^'|\s+$")
_NEGATIVE = re.compile(r"[\u2212\u2013](.*)|\(-?(.*)\)|-?(.*\d)-")
_UNIT = re.compile(r"[\W\d]*\d\s*((?:[^\W\d_]|°)(?:[^\W\d_]|[°/]){0,9}\.?)")


def read_number(cell: Any, decimal: DecimalMark | None = None, unit: str = "") -> float:
    """A cell's value, or NaN. `decimal` matters only to text that could be read both ways."""
    if isinstance(cell, timedelta):
        return cell // timedelta.resolution * 1e-6
    if not isinstance(cell, str):
        return float(Decimal(cell)) if isinstance(cell, int | float | Decimal) else nan
    value = read_strictly(cell, decimal or ".", unit)
    return value if value == value else _written(cell, _OTHER_MARK[decimal or "."], unit)


def read_strictly(text: str, decimal: DecimalMark, unit: str) -> float:
    """NaN for text that only the other decimal mark can read."""
    value = _plain(text, decimal)
    return value if value == value else _written(text, decimal, unit)


def parse_numbers(cells: Cells, decimal: DecimalMark | None = None, unit: str = "") -> Array:
    """Finite floats, and NaN."""
    if cells.kind == "m":
        return cells.values / np.timedelta64(1, "us") * 1e-6
    if cells.kind in "biuf":
        values = cells.values.astype(float)
    else:
        mark = decimal or "."
        values = cells.cast("float64", PLAIN[mark], decimal=mark)
        if cells.kind == "T" and (rest := np.isnan(values) & cells.filled).any():
            digits = rf"(\d+([{mark}]\d+)?|{_GROUPED[mark].pattern.removeprefix('[+-]?')})"
            usual = rf"^ ?(-?[$€£]?|[$€£]-){digits} ?([€%]|{re.escape(unit)}) ?$"
            ornaments = rf"{re.escape(unit)} ?$|[^-\d{mark}]"
            values[rest] = cells[rest].cast("float64", usual, ornaments, mark)
            values[rest] /= np.where(cells[rest].matches("%"), 100, 1)
        if (rest := np.isnan(values) & cells.filled).any():
            values[rest] = cells[rest].map(partial(read_number, decimal=decimal, unit=unit))
    values[np.isinf(values)] = nan
    return values


def plain_numbers(cells: Cells) -> Array:
    """The values of the cells that are numbers with nothing but digits, a sign and a point."""
    if cells.kind == "O":
        return cells.map(lambda cell: _plain(spell(cell), "."))
    return cells.values.astype(float) if cells.kind in "iuf" else cells.cast("float64", PLAIN["."])


def opens_with_a_point(cells: Cells) -> bool:
    """Whether one of the first cells can only be read with a decimal point."""
    first = replace(cells, values=cells.values[:_FIRST_CELLS]).to_list()
    return any(isinstance(cell, str) and _SURE_POINT.fullmatch(cell) for cell in first)


def decimal_evidence(cells: Cells, unit: str = "") -> Evidence[DecimalMark]:
    """Only text has a say: a number that is typed as one keeps its value."""
    if cells.kind not in "TO" or not (has_mark := cells.matches("[.,]")).any():
        return Evidence()
    # Most cells are such as 0.5, 2.25 or 1.125, and need no closer look.
    is_plain = cells.matches(r"^[+-]?\d*\.\d+$")
    doubtful = cells[is_plain & cells.matches(r"^[+-]?[1-9]\d{0,2}\.\d{3}$")]
    example = "".join(doubtful[np.arange(len(doubtful))[:1]].to_list())
    plain = Evidence[DecimalMark](
        Counter({".": int(is_plain.sum()) - len(doubtful)}), len(doubtful), example
    )
    others = cells[has_mark & ~is_plain]
    written = Evidence.weigh(others, lambda text, mark: _written(text, mark, unit), *_OTHER_MARK)
    return Evidence.pool([plain, written])


def choose_decimal(
    name: str, evidence: Evidence[DecimalMark], usual: DecimalMark | None, separator: str | None
) -> DecimalMark | None:
    """The column's decimal mark, or None if nothing shows it and nothing depends on it."""
    if usual is None and evidence.doubts:
        # Semicolons come from the countries that write a decimal comma.
        is_point_usual = separator != ";" if "." in evidence.example else separator == ","
        usual = "." if is_point_usual else None
    decimal = evidence.choose(usual)
    if decimal is None and evidence.doubts:
        raise InputError(
            f"In column {name!r}, the mark in {evidence.example!r} may set off decimals or "
            "thousands. Name the decimal mark with `decimal='.'` or `decimal=','` when the "
            "file is read, or convert the column."
        )
    return decimal


def common_unit(cells: Cells) -> str:
    """The word after the numbers, such as "kg". The k of 900 and 1.2k is not one."""
    if (abs(plain_numbers(cells)) > 0).any():
        return ""
    units = [found[1] for cell in cells.to_list() if (found := _UNIT.fullmatch(spell(cell)))]
    return units[0] if len(units) > len(cells) / 2 and len(set(units)) == 1 else ""


def _plain(text: str, decimal: DecimalMark) -> float:
    try:
        return nan if "_" in text or _OTHER_MARK[decimal] in text else float(text.replace(",", "."))
    except ValueError:
        return nan


def _written(text: str, decimal: DecimalMark, unit: str) -> float:
    bare = unicodedata.normalize("NFKC", text).strip()
    bare = _ORNAMENT.sub("", bare.removesuffix(unicodedata.normalize("NFKC", unit)))
    if negative := _NEGATIVE.fullmatch(bare):
        bare = "-" + "".join(negative.groups(""))
    if _SPACED.fullmatch(bare):
        bare = _SPACING.sub("", bare)
    if _GROUPED[decimal].fullmatch(bare):
        bare = bare.replace(_OTHER_MARK[decimal], "")
    return _plain(bare, decimal) / (100 if "%" in text else 1)
