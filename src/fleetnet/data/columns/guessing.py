"""Guessing what each column holds, from a sample of its training rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fleetnet.data.columns import dates, numbers
from fleetnet.data.columns.cells import GAPS, Cells, is_gap, spell
from fleetnet.data.columns.conventions import consensus
from fleetnet.data.columns.orders import guess_order
from fleetnet.data.columns.table import Table, listing
from fleetnet.data.columns.types import TRUTHS, Boolean, Category, Column, Date, Number, Time
from fleetnet.data.columns.zones import choose_zone
from fleetnet.data.task_rule import words_of
from fleetnet.engine import Array
from fleetnet.errors import InputError

_FEW_VALUES = 12
_DATE_WORDS = frozenset({"date", "datetime", "timestamp", "dob"})
_BIRTH_WORDS = frozenset({"dob", "born", "birth", "birthday", "birthdate"})


def guess_type(sample: Cells) -> Column:
    """The type alone: `as_category` and `with_conventions` complete it."""
    name = sample.name
    if sample.kind in "Mm":
        return Date(name) if sample.kind == "M" else Number(name)
    plain = numbers.plain_numbers(sample)
    if len(plain) and not (sample.is_nominal or np.isnan(plain).any()):
        return Date(name) if _are_dates(plain, sample) else Number(name)
    if _are_truths(sample):
        return Boolean(name)
    if sample.is_nominal or not len(cells := sample.without_gaps()):
        return Category(name)
    number = as_number(cells)
    if _fits(values := number.parse(cells), cells):
        is_read = ~np.isnan(values)
        return Date(name) if _are_dates(values[is_read], cells[is_read]) else number
    if cells.map(lambda cell: bool(re.search(r"\d", spell(cell)))).mean() > 0.5:
        if _fits(dates.parse_dates(cells)[0], cells):
            return Date(name)
        if _fits(cells.map(dates.read_time), cells):
            return Time(name, is_local=True)
    return Category(name)


def as_number(sample: Cells) -> Number:
    is_text = sample.kind in "TO"
    return Number(sample.name, unit=numbers.common_unit(sample.without_gaps()) if is_text else "")


def as_category(cells: Cells) -> Category:
    """Give it all the training cells, as a sample may miss that 1.1 and 1.10 both occur."""
    counts = cells.coded().merged(spell).counts()
    values = Counter({text: count for text, count in counts.items() if not is_gap(text)})
    if cells.is_nominal:
        lookalikes = GAPS.intersection(counts) - {""}
        keeps_case = len({text.lower() for text in counts}) < len(counts)
    else:
        codes = [
            x for x in values.keys() - {"YES", "TRUE", "FALSE"} if re.fullmatch("[A-Z]{2,5}", x)
        ]
        are_codes = 2 * len(codes) >= len(values) > 0 and values.keys() != {"YES", "NO"}
        lookalikes = frozenset(["NA"] * are_codes + ["-"] * ("+" in values))
        keeps_case = _case_matters(values)
    category = Category(cells.name, lookalikes=tuple(sorted(lookalikes)), keeps_case=keeps_case)
    if all(re.fullmatch(numbers.PLAIN["."], text) for text in values):
        numeric = replace(category, numeric=True)
        return numeric if len(set(map(numeric.read, values))) == len(values) else category
    return category


def with_order(category: Category, cells: Cells, stated: Sequence[Any] = ()) -> Category:
    """With the order that the user states, or the source declares, or the words make plain."""
    keys = set(category.parse(cells).counts()) - {None}
    order = tuple(dict.fromkeys(filter(None, map(category.read, stated or cells.order))))
    if stated and (unlisted := sorted(keys - set(order))):
        raise InputError(
            f"Column {cells.name!r} also holds {listing(unlisted, 10)}: "
            "give every category its place in `ordered=`."
        )
    order = order or guess_order(keys)
    return replace(category, order=order if len(order) > 2 else ())


def with_conventions(
    columns: list[Column], samples: Mapping[str, Cells], table: Table
) -> list[Column]:
    """Where a column's own cells leave its convention open, the other columns decide."""
    marks = {c.name: c.evidence(samples[c.name]) for c in columns if isinstance(c, Number)}
    orders = {c.name: c.evidence(samples[c.name]) for c in columns if isinstance(c, Date)}
    usual_mark, usual_order = consensus(marks.values()), consensus(orders.values())
    # Fractions that are typed as numbers leave no doubt, and most sources write them with a point.
    typed = (samples[name].values for name in marks if samples[name].kind == "f")
    if any((values != np.floor(values)).any() for values in typed):
        usual_mark = None if any(mark.verdict == "," for mark in marks.values()) else "."

    def complete(column: Column) -> Column:
        name, day_first = column.name, table.day_first
        if isinstance(column, Number):
            mark = table.decimal or numbers.choose_decimal(
                name, marks[name], usual_mark, table.separator
            )
            return replace(column, decimal=mark)
        if not isinstance(column, Date):
            return column
        if day_first is None:
            day_first = dates.choose_order(name, orders[name], usual_order)
        sample, are_past = samples[name], not _BIRTH_WORDS.isdisjoint(words_of(name))
        zone = choose_zone(sample, dates.parse_dates(sample, day_first)[1])
        last_year = dates.choose_last_year(sample, day_first, are_past)
        return replace(column, day_first=day_first, zone=zone, last_year=last_year)

    return [complete(column) for column in columns]


def _fits(values: Array, cells: Cells) -> bool:
    """Whether the cells that gave no value are slips, rather than categories."""
    is_bad = np.isnan(values)
    good, bad = int((~is_bad).sum()), int(is_bad.sum())
    if bad <= 1 or not good:
        return good > bad
    words = len(cells[is_bad].coded().merged(spell).levels)
    are_rare = bad <= max(0.1 * good, min(3, good / 3))
    if len(np.unique(values[~is_bad])) <= _FEW_VALUES:
        # A word that recurs among a few numbers is one more level: 1, 2, 3, "4+".
        return are_rare and (bad < 3 * words or bad <= 0.01 * good)
    return are_rare or words <= 3


def _are_truths(sample: Cells) -> bool:
    keys = [key for key in as_category(sample).parse(sample).levels if key is not None]
    words = {key.lower() for key in keys}
    if not words <= TRUTHS.keys() or len({TRUTHS[word] for word in words}) < 2:
        return False
    # A letter needs its opposite: N and T may be normal and tumour.
    opposites = {"y": "n", "n": "y", "t": "f", "f": "t"}
    initials = {word[0] for word in words}
    are_opposed = all(opposites[word] in initials for word in words if len(word) == 1)
    return are_opposed and not (sample.is_nominal and len(keys) > 2)


def _are_dates(values: Array, cells: Cells) -> bool:
    """Such as 20240131 or, in a column that is named as dates are, a spreadsheet's 45322."""
    if any(
        19 * scale <= values.min() and values.max() <= 21 * scale for scale in (1e6, 1e10, 1e12)
    ):
        return not np.isnan(dates.parse_dates(Cells(cells.name, values))[0]).any()
    is_named_so = not _DATE_WORDS.isdisjoint(words_of(cells.name))
    return is_named_so and not np.isnan(dates.parse_day_numbers(cells)).any()


def _case_matters(counts: Counter[str]) -> bool:
    """It does for short codes that are common in both cases, such as the genotypes AA and Aa."""
    spellings = defaultdict(list)
    for text, count in counts.items():
        spellings[text.lower()].append(count)
    clashes = {key: rows for key, rows in spellings.items() if len(rows) > 1}
    if any(len(key) > 2 for key in clashes) or set(spellings) in ({*"mf"}, {*"yn"}, {*"tf"}):
        return False
    return sum(map(max, clashes.values())) < 0.75 * sum(map(sum, clashes.values()))
