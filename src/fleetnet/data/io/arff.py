"""Weka's ARFF, whose header declares each column's type, categories and form of date."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np

from fleetnet.data.columns.frames import as_cells
from fleetnet.data.columns.table import Table, counted
from fleetnet.errors import InputError

_TOKEN = re.compile(r"""%.*|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[{}'"]|[^\s,{}%'"]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_FIELDS = {"yy": "%y", "y": "%Y", "M": "%m", "MM": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d"}
_DATE_FIELDS |= {"D": "%j", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"}
_DATE_FIELDS |= {"E": "%a", "EEEE": "%A", "z": "%Z", "Z": "%z", "X": "%z"}


class _Attribute(NamedTuple):
    name: str
    read: Callable[[str], Any]
    zero: Any = 0.0
    """The value that a sparse row leaves out."""
    is_nominal: bool = False


def read_arff(lines: Iterable[str]) -> Table:
    attributes: list[_Attribute] = []
    rows, weights, is_data = [], [], False
    for number, line in enumerate(lines, 1):
        tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
        try:
            if "'" in tokens or '"' in tokens:
                raise ValueError("a quote is not closed")
            if is_data and tokens:
                has_weight = len(tokens) > 3 and tokens[-3::2] == ["{", "}"]
                weights.append(float(tokens[-2]) if has_weight else 1)
                rows.append(list(_row(tokens[:-3] if has_weight else tokens, attributes)))
            elif tokens and tokens[0].lower() == "@attribute":
                attributes.append(_attribute(tokens[1:]))
            is_data = is_data or (bool(tokens) and tokens[0].lower() == "@data")
        except ValueError as error:
            raise InputError(f"It is not valid ARFF: {error}, on line {number}.") from None
    if not rows:
        raise InputError("It has no rows after @data.")
    columns = (
        replace(as_cells(attribute.name, cells), is_nominal=attribute.is_nominal)
        for attribute, cells in zip(attributes, zip(*rows, strict=True), strict=True)
    )
    return Table.of(columns, weights=None if set(weights) == {1} else np.array(weights, float))


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])


def _attribute(tokens: list[str]) -> _Attribute:
    match [*map(_unquoted, tokens)]:
        case [name, "{", *levels, "}"] if levels:
            declared = {level: level for level in levels}
            return _Attribute(name, declared.__getitem__, levels[0], is_nominal=True)
        case [name, kind, *_] if kind.lower() in ("numeric", "real", "integer"):
            return _Attribute(name, float)
        case [name, kind] if kind.lower() == "string":
            return _Attribute(name, str, None)
        case [name, kind, *form] if kind.lower() == "date":
            read = _date_reader(" ".join(form)) if form else datetime.fromisoformat
            return _Attribute(name, read, datetime(1970, 1, 1))
    raise ValueError("an attribute must be numeric, a string, a date or a {list of values}")


def _date_reader(java_form: str) -> Callable[[str], datetime]:
    def translate(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0][1:-1].replace("%", "%%") or "'"
        if not (field := _DATE_FIELDS.get(found[0][:4]) or _DATE_FIELDS.get(found[1])):
            raise ValueError(f"{found[0]!r} in a date's format cannot be read")
        return field

    form = re.sub(r"'[^']*'|([a-zA-Z])\1*", translate, java_form)
    last_year = date.today().year + 19  # as Java reads a year of two digits

    def read(text: str) -> datetime:
        moment = datetime.strptime(text, form)
        year = last_year - (last_year - moment.year) % 100
        return moment.replace(year=year) if "%y" in form else moment

    return read


def _row(tokens: list[str], attributes: list[_Attribute]) -> Iterator[Any]:
    cells: list[str | None] = [*tokens]
    if tokens[0] == "{":
        given = dict(zip(map(int, tokens[1:-1:2]), tokens[2:-1:2], strict=False))
        if tokens[-1] != "}" or len(tokens) % 2 or not given.keys() <= set(range(len(attributes))):
            raise ValueError("a sparse row must hold pairs of an attribute's number and a value")
        cells = list(map(given.get, range(len(attributes))))
    if len(cells) != len(attributes):
        raise ValueError(
            f"{counted(len(cells), 'value')} for {counted(len(attributes), 'attribute')}"
        )
    for cell, attribute in zip(cells, attributes, strict=True):
        try:
            yield (
                attribute.zero
                if cell is None
                else None
                if cell == "?"
                else attribute.read(_unquoted(cell))
            )
        except (KeyError, ValueError):
            raise ValueError(f"{cell!s:.40} is not what {attribute.name!r} declares") from None
