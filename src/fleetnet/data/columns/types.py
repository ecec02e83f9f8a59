"""The types of column. Each is plain data, and knows how to turn cells into values.

A field's default is how a stored model that lacks the field was trained.
"""

import re
import unicodedata
from collections.abc import Callable, Hashable
from dataclasses import replace
from datetime import datetime
from math import isfinite, nan
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from fleetnet.data.columns import dates, numbers
from fleetnet.data.columns.cells import GAPS, Cells, Coded, spell
from fleetnet.data.columns.conventions import Evidence
from fleetnet.data.columns.table import DecimalMark, Table
from fleetnet.data.columns.zones import on_clock_of
from fleetnet.engine import Array

TRUTHS = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
_TRUTHS_AND_DIGITS = TRUTHS | {"1": 1.0, "0": 0.0}

Values: TypeAlias = Array | Coded
"""Finite floats with NaN for a gap or, for a category or text, its keys with None for a gap."""
Peers: TypeAlias = Callable[[], Evidence[Any]]
"""Weighs the columns that shared a convention in training. It is slow, and seldom needed."""


@dataclass(frozen=True)
class _Column:
    name: str
    has_gaps: bool = False
    """Whether any training row had no value."""

    @property
    def convention(self) -> Hashable:
        """It is equal for columns that would change their spelling together."""
        return None

    def parse(self, cells: Cells) -> Values:
        raise NotImplementedError

    def read_alone(self, cell: Any) -> Any:
        """What `parse` gives for one filled cell, or NaN if that takes a closer look."""
        return nan

    def evidence(self, cells: Cells) -> Evidence[Any]:
        """What the spelling of new cells says of their convention."""
        return Evidence()

    def suited_to(self, cells: Cells, table: Table, peers: Peers) -> Self:
        """This column, with another convention if the new cells demand it or the user states it."""
        return self

    def describe(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Number(_Column):
    kind: Literal["number"] = "number"
    decimal: DecimalMark | None = None
    """The other mark sets off thousands. None if training's table showed neither."""
    unit: str = ""

    @property
    def convention(self) -> Hashable:
        return self.kind, self.decimal

    def parse(self, cells: Cells) -> Array:
        return numbers.parse_numbers(cells, self.decimal, self.unit)

    def read_alone(self, cell: Any) -> float:
        if not isinstance(cell, str):
            value = cell if type(cell) is float else numbers.read_number(cell)
        elif self.decimal or "," not in cell:
            value = numbers.read_strictly(cell, self.decimal or ".", self.unit)
        else:
            return nan
        return value if isfinite(value) else nan

    def evidence(self, cells: Cells) -> Evidence[DecimalMark]:
        return numbers.decimal_evidence(cells.sample(), self.unit)

    def suited_to(self, cells: Cells, table: Table, peers: Peers) -> Self:
        if cells.kind not in "TO":
            return self
        if self.decimal == "." and not table.decimal and numbers.opens_with_a_point(cells):
            return self  # one vote for training's mark is enough to keep it
        evidence = self.evidence(cells)
        decimal = table.decimal or evidence.revise(self.decimal, peers)
        decimal = decimal or numbers.choose_decimal(self.name, evidence, None, table.separator)
        return replace(self, decimal=decimal)

    def describe(self) -> str:
        unit = f" in {self.unit}" if self.unit else ""
        return f"number{unit}{', decimal comma' if self.decimal == ',' else ''}"


@dataclass(frozen=True)
class Date(_Column):
    kind: Literal["date"] = "date"
    day_first: bool | None = None
    """None if training's dates all began with the year, or named the month."""
    zone: str = "UTC"
    """The clock that the times are read on: see `zones`."""
    last_year: int = dates.LAST_YEAR
    """The latest year that two digits stand for."""

    @property
    def convention(self) -> Hashable:
        return self.kind, self.day_first

    def parse(self, cells: Cells) -> Array:
        seconds = on_clock_of(self.zone, *dates.parse_dates(cells, self.day_first, self.last_year))
        if (rest := np.isnan(seconds)).any():
            seconds[rest] = dates.parse_day_numbers(cells[rest])
        return seconds

    def read_alone(self, cell: Any) -> float:
        if self.day_first is None and not spell(cell)[:4].isdigit():
            return nan
        clock, offset = dates.read_date(cell, bool(self.day_first), self.last_year)
        if offset == offset:
            return on_clock_of(self.zone, np.array([clock]), np.array([offset]))[0]
        return clock

    def evidence(self, cells: Cells) -> Evidence[bool]:
        return dates.order_evidence(cells.sample())

    def suited_to(self, cells: Cells, table: Table, peers: Peers) -> Self:
        if table.day_first is not None:
            return replace(self, day_first=table.day_first)
        evidence = self.evidence(cells)
        day_first = evidence.revise(self.day_first, peers)
        if day_first is None:
            day_first = dates.choose_order(self.name, evidence, None)
        return replace(self, day_first=day_first)

    def describe(self) -> str:
        order = {None: "", True: ", day first", False: ", month first"}[self.day_first]
        return f"date{order}{'' if self.zone in ('', 'UTC') else f', on the clock of {self.zone}'}"


@dataclass(frozen=True)
class Time(_Column):
    kind: Literal["time"] = "time"
    is_local: bool = False
    """Whether a time with an offset is read as it is written, and not in UTC."""

    def parse(self, cells: Cells) -> Array:
        return cells.map(lambda cell: dates.read_time(cell, self.is_local))

    def read_alone(self, cell: Any) -> float:
        return dates.read_time(cell, self.is_local) if isinstance(cell, str) else nan

    def describe(self) -> str:
        return "time of day"


@dataclass(frozen=True)
class Boolean(_Column):
    kind: Literal["boolean"] = "boolean"

    @staticmethod
    def read(cell: Any) -> float:
        return _TRUTHS_AND_DIGITS.get(spell(cell).lower().removesuffix(".0"), nan)

    def parse(self, cells: Cells) -> Array:
        return cells.map(self.read)

    def read_alone(self, cell: Any) -> float:
        return self.read(cell)

    def describe(self) -> str:
        return "boolean"


@dataclass(frozen=True)
class Category(_Column):
    kind: Literal["category"] = "category"
    lookalikes: tuple[str, ...] = ()
    """Marks for a gap elsewhere that are categories here."""
    keeps_case: bool = False
    numeric: bool = False
    """Whether the categories are distinct numbers, which other programs may respell: 07, 7, 7.0."""
    order: tuple[str, ...] = ()
    """The keys from the lowest to the highest, if they have an order."""

    def read(self, cell: Any) -> str | None:
        """The key that all the spellings of a category share."""
        text = spell(cell)
        if isinstance(cell, datetime):
            text = cell.isoformat(" ", "microseconds")
        if text in GAPS and text not in self.lookalikes:
            return None
        if self.numeric and re.fullmatch(numbers.PLAIN["."], text):
            # A float would round a long code.
            return str(int(text)) if re.fullmatch(r"[+-]?\d{1,38}", text) else spell(float(text))
        text = " ".join(unicodedata.normalize("NFKC", text).split())
        return text if self.keeps_case else text.lower()

    def parse(self, cells: Cells) -> Coded:
        return cells.coded().merged(self.read)

    def read_alone(self, cell: Any) -> Any:
        # The digits of a fraction depend on the type of its column.
        return nan if isinstance(cell, float) and not cell.is_integer() else self.read(cell)

    def describe(self) -> str:
        return (
            f"category, ordered from {self.order[0]} to {self.order[-1]}"
            if self.order
            else "category"
        )


@dataclass(frozen=True)
class Text(_Column):
    kind: Literal["text"] = "text"

    @staticmethod
    def read(cell: Any) -> str | None:
        text = spell(cell)
        return None if text in GAPS else unicodedata.normalize("NFKC", text).lower()

    def parse(self, cells: Cells) -> Coded:
        return cells.coded().merged(self.read)

    def read_alone(self, cell: Any) -> Any:
        return self.read(cell) if isinstance(cell, str) else nan

    def describe(self) -> str:
        return "text"


@dataclass(frozen=True)
class LeftOut(_Column):
    kind: Literal["left out"] = "left out"
    reason: str = ""
    cell: str | None = None
    """What a constant column held."""

    def describe(self) -> str:
        return f"left out: {self.reason}"


Column: TypeAlias = Annotated[
    Number | Date | Time | Boolean | Category | Text | LeftOut, Field(discriminator="kind")
]
