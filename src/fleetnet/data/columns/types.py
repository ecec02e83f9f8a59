"""The types of column. Each is plain data, and knows how to turn cells into values."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, TypeAlias

import polars as pl
from pydantic import Field
from pydantic.dataclasses import dataclass

from fleetnet.data.columns import dates, numbers
from fleetnet.data.columns.cells import GAPS, LIKELY_GAPS, TRUTHS, as_text, sample, spread, tidy
from fleetnet.data.columns.conventions import Evidence
from fleetnet.data.columns.table import DecimalMark, Table

_ROWS_TO_REPAY_A_JOIN = 500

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

    def parse(self, cells: pl.Series) -> pl.Series:
        """A value for each cell, or null."""
        raise NotImplementedError

    def evidence(self, cells: pl.Series) -> Evidence[Any]:
        """What the spelling of new cells says of their convention."""
        return Evidence()

    def suited_to(self, cells: pl.Series, table: Table, peers: Peers) -> Self:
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

    def parse(self, cells: pl.Series) -> pl.Series:
        return numbers.parse_numbers(cells, self.decimal, self.unit)

    def evidence(self, cells: pl.Series) -> Evidence[DecimalMark]:
        is_parsed = cells.dtype.is_numeric()
        return Evidence() if is_parsed else numbers.decimal_evidence(sample(cells), self.unit)

    def suited_to(self, cells: pl.Series, table: Table, peers: Peers) -> Self:
        if cells.dtype.is_numeric():
            return self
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

    @property
    def convention(self) -> Hashable:
        return self.kind, self.day_first

    def parse(self, cells: pl.Series) -> pl.Series:
        seconds = dates.parse_dates(cells, self.day_first)
        if not seconds.has_nulls():
            return seconds
        return seconds.fill_null(dates.parse_day_numbers(numbers.parse_numbers(cells, None)))

    def evidence(self, cells: pl.Series) -> Evidence[bool]:
        return dates.order_evidence(sample(cells))

    def suited_to(self, cells: pl.Series, table: Table, peers: Peers) -> Self:
        if table.day_first is not None:
            return replace(self, day_first=table.day_first)
        evidence = self.evidence(cells)
        day_first = evidence.revise(self.day_first, peers)
        if day_first is None:
            day_first = dates.choose_order(self.name, evidence, None)
        return replace(self, day_first=day_first)

    def describe(self) -> str:
        return {None: "date", True: "date, day first", False: "date, month first"}[self.day_first]


@dataclass(frozen=True)
class Time(_Column):
    kind: Literal["time"] = "time"

    def parse(self, cells: pl.Series) -> pl.Series:
        return dates.parse_times(cells)

    def describe(self) -> str:
        return "time of day"


@dataclass(frozen=True)
class Boolean(_Column):
    kind: Literal["boolean"] = "boolean"

    def parse(self, cells: pl.Series) -> pl.Series:
        words = as_text(cells).str.to_lowercase().str.strip_suffix(".0")
        return words.replace_strict(TRUTHS | {"1": 1.0, "0": 0.0}, default=None)

    def describe(self) -> str:
        return "boolean"


@dataclass(frozen=True)
class Category(_Column):
    kind: Literal["category"] = "category"
    lookalikes: tuple[str, ...] = ()
    """Marks for a gap elsewhere that are categories here."""
    keeps_case: bool = False
    numeric: bool = False
    """Whether all the categories are numbers, which other programs may respell: 07, 7, 7.0."""

    def parse(self, cells: pl.Series) -> pl.Series:
        text = as_text(cells)
        if len(text) < _ROWS_TO_REPAY_A_JOIN:
            return self._keys(text)
        distinct = text.unique().drop_nulls()
        return spread(distinct, self._keys(distinct), text)

    def _keys(self, text: pl.Series) -> pl.Series:
        is_gap = text.is_in(sorted(GAPS | LIKELY_GAPS.difference(self.lookalikes)))
        keys = tidy(text) if self.keeps_case else tidy(text).str.to_lowercase()
        if self.numeric:
            # Integers go first, as a float would round a long code.
            integers = text.cast(pl.Int128, strict=False).cast(pl.String)
            keys = integers.fill_null(as_text(text.cast(pl.Float64, strict=False))).fill_null(keys)
        return keys.set(is_gap, None)

    def describe(self) -> str:
        return "category"


@dataclass(frozen=True)
class LeftOut(_Column):
    kind: Literal["left out"] = "left out"
    reason: str = ""

    def describe(self) -> str:
        return f"left out: {self.reason}"


Column: TypeAlias = Annotated[
    Number | Date | Time | Boolean | Category | LeftOut, Field(discriminator="kind")
]
