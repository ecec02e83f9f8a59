"""Guessing what each column holds, from a sample of its training rows."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from fleetnet.data.columns import dates, numbers
from fleetnet.data.columns.cells import TRUTHS, as_text, is_declared_category, is_gap, is_text
from fleetnet.data.columns.conventions import consensus
from fleetnet.data.columns.table import Table
from fleetnet.data.columns.types import Boolean, Category, Column, Date, Number, Time
from fleetnet.data.task_rule import words_of

_FEW_VALUES = 12
_DATE_WORDS = frozenset({"date", "datetime", "timestamp", "dob"})


def guess_type(cells: pl.Series) -> Column:
    """The type alone: `with_conventions` completes numbers and dates."""
    name = cells.name
    if cells.dtype in (pl.Date, pl.Datetime):
        return Date(name)
    if cells.dtype == pl.Duration:
        return Number(name)
    if cells.dtype == pl.String or cells.dtype.is_numeric():
        plain = cells.cast(pl.Float64, strict=False)
        if len(plain) and not plain.has_nulls():
            return Date(name) if _are_dates(plain) else Number(name)
    text = as_text(cells.filter(~is_gap(cells)))
    category = as_category(cells)
    if _are_truths(category.parse(cells).drop_nulls()):
        return Boolean(name)
    if is_declared_category(cells) or text.is_empty():
        return category
    number = as_number(cells)
    if _fits(number.parse(text), cells):
        return Date(name) if _are_dates(number.parse(text).drop_nulls()) else number
    if text.str.contains(r"\d").sum() > len(text) / 2:
        if _fits(dates.parse_dates(text, None), cells):
            return Date(name)
        if _fits(dates.parse_times(text), cells):
            return Time(name)
    return category


def as_number(cells: pl.Series) -> Number:
    if not is_text(cells):
        return Number(cells.name)
    return Number(cells.name, unit=numbers.common_unit(as_text(cells.filter(~is_gap(cells)))))


def as_category(cells: pl.Series) -> Category:
    text = as_text(cells)
    values = text.filter(~is_gap(text))
    distinct = values.unique()
    is_code = distinct.str.contains("^[A-Z]{2,5}$") & ~distinct.is_in(["YES", "TRUE", "FALSE"])
    is_code_column = is_code.any() and 2 * is_code.sum() >= len(distinct)
    if set(distinct) == {"YES", "NO"}:
        is_code_column = False
    lookalikes = {"NA": is_code_column, "-": "+" in distinct}
    return Category(
        cells.name,
        lookalikes=tuple(mark for mark, is_value in lookalikes.items() if is_value),
        keeps_case=_case_matters(values),
        numeric=not distinct.cast(pl.Float64, strict=False).has_nulls(),
    )


def with_likely_mark(column: Column, cells: pl.Series) -> Column:
    if isinstance(column, Number) and is_text(cells) and as_text(cells).str.contains(",").any():
        return replace(column, decimal=numbers.decimal_evidence(cells, column.unit).verdict)
    return column


def with_conventions(
    columns: list[Column], samples: Mapping[str, pl.Series], table: Table
) -> list[Column]:
    """Where a column's own cells leave its convention open, the other columns decide."""
    marks = {
        column.name: numbers.decimal_evidence(samples[column.name], column.unit)
        for column in columns
        if isinstance(column, Number)
    }
    orders = {c.name: dates.order_evidence(samples[c.name]) for c in columns if isinstance(c, Date)}
    usual_mark, usual_order = consensus(marks.values()), consensus(orders.values())

    def complete(column: Column) -> Column:
        name = column.name
        if isinstance(column, Number):
            mark = table.decimal or numbers.choose_decimal(
                name, marks[name], usual_mark, table.separator
            )
            return replace(column, decimal=mark)
        if isinstance(column, Date):
            if table.day_first is not None:
                return replace(column, day_first=table.day_first)
            return replace(column, day_first=dates.choose_order(name, orders[name], usual_order))
        return column

    return [complete(column) for column in columns]


def _fits(values: pl.Series, cells: pl.Series) -> bool:
    """Whether the filled cells that gave no value are slips, rather than categories."""
    good, bad = values.count(), values.null_count()
    if bad <= 1:
        return good > bad
    words = as_text(cells.filter(~is_gap(cells))).filter(values.is_null()).n_unique()
    are_rare = bad <= max(0.1 * good, min(3, good / 3))
    if values.drop_nulls().n_unique() <= _FEW_VALUES:
        # A word that recurs among a few numbers is one more level: 1, 2, 3, "4+".
        return are_rare and (bad < 3 * words or bad <= 0.01 * good)
    return are_rare or words <= 3


def _are_truths(keys: pl.Series) -> bool:
    words = set(keys.unique().str.to_lowercase())
    if not words <= TRUTHS.keys() or len({TRUTHS[word] for word in words}) < 2:
        return False
    # A letter needs its opposite: N and T may be normal and tumour.
    opposites = {"y": "n", "n": "y", "t": "f", "f": "t"}
    initials = {word[0] for word in words}
    return all(opposites[word] in initials for word in words if len(word) == 1)


def _are_dates(values: pl.Series) -> bool:
    """Such as 20240131 or, in a column that is named as dates are, a spreadsheet's 45322."""
    if values.is_between(19e6, 21e6).all():
        return not dates.parse_dates(values, None).has_nulls()
    is_named_so = not _DATE_WORDS.isdisjoint(words_of(values.name))
    return is_named_so and not dates.parse_day_numbers(values).has_nulls()


def _case_matters(values: pl.Series) -> bool:
    """It does for short codes that are common in both cases, such as the genotypes AA and Aa."""
    counts = values.alias("value").value_counts()
    clashes = (
        counts.group_by(key=pl.col("value").str.to_lowercase())
        .agg(spellings=pl.len(), rows=pl.sum("count"), commonest=pl.max("count"))
        .filter(pl.col("spellings") > 1)
    )
    keys = clashes["key"]
    if keys.is_empty() or (keys.str.len_chars() > 2).any():
        return False
    if set(counts["value"].str.to_lowercase()) in ({"m", "f"}, {"y", "n"}, {"t", "f"}):
        return False
    return clashes.select(pl.sum("commonest") < 0.75 * pl.sum("rows")).item()
