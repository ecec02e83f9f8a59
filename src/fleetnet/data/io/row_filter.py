"""The rows below a header that are not data: totals, repeated headings and closing remarks."""

import re

import numpy as np

from fleetnet.data.columns.arrow import holds
from fleetnet.data.columns.cells import Cells, spell
from fleetnet.data.columns.numbers import decimal_evidence, parse_numbers
from fleetnet.data.columns.table import Table, counted, unique_names
from fleetnet.data.io.layout import ROWS_TO_INSPECT, is_value
from fleetnet.engine import Array
from fleetnet.notices import notify

_MOST_FOOTERS = 10
_LABEL_COLUMNS, _SUMMED_COLUMNS = 6, 30
_MEAN = "average|mean"
_TOTAL = rf"(grand |sub[- ]?)?(total[se]?|totaal|sum|summe|gesamt|zwischensumme|{_MEAN})"


def data_rows(table: Table, every_row: bool) -> Table:
    """If `every_row` is to be answered, only the end may go, so that the answers stay in line."""
    if table.shape[1] < 2:
        return table
    is_total = np.zeros(len(table), bool)
    names = table.names[:_LABEL_COLUMNS]
    for rows in table.each(lambda name: _totals(table, table.column(name), every_row), names):
        is_total[rows] = True
    end = _end_of_data(table, is_total, every_row)
    kinds = {"below the table": np.arange(len(table)) >= end}
    if not every_row:
        kinds |= {"of totals": is_total, "of repeated headings": _repeated_headings(table)}
    kept = np.ones(len(table), bool)
    for kind, is_one in kinds.items():
        if len(rows := np.flatnonzero(is_one & kept)):
            labels = (spell(cell) for row in _rows(table, rows[:_MOST_FOOTERS]) for cell in row)
            label = next(filter(None, labels), "")
            notify("skipped", f"Skipped {counted(len(rows), 'row')} {kind}, from {label[:40]!r}.")
        kept &= ~is_one
    return table if kept.all() else table[kept]


def without_empty_rows(table: Table) -> Table:
    rows = np.arange(len(table))
    for name in table.names:  # the first nearly always rules out every row
        cells = table.column(name)[rows]
        rows = rows[cells.matches(r"^\s*$") | ~cells.filled]
        if not len(rows):
            return table
    notify("skipped", f"Skipped {counted(len(rows), 'row')} of empty cells.")
    return table[np.delete(np.arange(len(table)), rows)]


def _rows(table: Table, rows: Array) -> list[tuple[object, ...]]:
    return list(zip(*(table.column(name)[rows].to_list() for name in table.names), strict=True))


def _are_values(cells: list[str]) -> bool:
    return 2 * sum(map(is_value, cells)) > len(cells)


def _repeated_headings(table: Table) -> Array:
    """Files that were joined end to end repeat them."""
    is_heading = np.zeros(len(table), bool)
    names = [name for name in table.names if not name.startswith("Unnamed: ")]
    if not (name := next((name for name in names if not name.isdecimal()), None)):
        return is_heading
    pattern = r"^\W*" + r"\s+".join(map(re.escape, name.split())) + r"\s*$"
    if len(rows := np.flatnonzero(table.column(name).matches(pattern))):
        headings = (
            unique_names(spell(x).lstrip("\ufeff") for x in row) for row in _rows(table, rows)
        )
        is_heading[rows] = [set(names) <= set(row) for row in headings]
    return is_heading


def _totals(table: Table, cells: Cells, needs_proof: bool) -> Array:
    """The rows that these cells label as totals. The word is not enough: Total is also a firm."""
    if cells.kind == "T" and not holds(cells.values, f"(?i){_TOTAL}"):
        return np.empty(0, int)
    is_named = cells.matches(rf"(?i)(^|\s){_TOTAL}($|[\s:])")
    rows = np.flatnonzero(is_named)
    if not 0 < len(rows) <= len(table) / 2:
        return rows[:0]
    labels = cells[rows].coded().merged(spell)
    is_bare, is_mean = (cells[rows].matches(f"(?i){x}") for x in (rf"^\s*{_TOTAL}:?\s*$", _MEAN))
    is_last = (rows[0] >= len(table) - 3) & (len(labels.levels) == len(rows))
    is_among_values = _are_values(list(map(spell, cells[~is_named].sample().to_list())))
    stands_out = is_among_values | (is_last & ~is_mean)
    agreeing, numbers = np.zeros((2, len(rows)))
    for name in table.names[:_SUMMED_COLUMNS] + table.names[_SUMMED_COLUMNS:][-1:]:
        column = table.column(name)
        values = parse_numbers(column, decimal_evidence(column.sample()).verdict).clip(-1e99, 1e99)
        agreeing += _adds_up(values, rows, is_mean)
        numbers += ~np.isnan(values[rows])
        stands_out |= ~column.filled[rows] & (column.filled[~is_named].mean() > 0.95)
        stands_out |= abs(values[rows]) > 2 * np.fmax.reduce(abs(values[~is_named]))
    adds_up = agreeing >= np.maximum(1, np.where(is_bare & ~is_mean, 0, numbers / 2))
    is_total = adds_up | (is_bare & stands_out & (not needs_proof))
    # The rows with one label are totals together, or none is.
    return rows[
        (np.bincount(labels.codes, is_total) > 0.6 * np.bincount(labels.codes))[labels.codes]
    ]


def _adds_up(values: Array, rows: Array, is_mean: Array) -> Array:
    """Whether each row holds the sum or mean of those since the last, up to the next, or of all."""
    is_part = ~np.isnan(values)
    is_part[rows] = False
    running = np.pad(np.cumsum([np.where(is_part, values, 0), is_part], axis=1), ((0, 0), (1, 0)))
    blocks, found = np.diff(running[:, np.r_[0, rows, len(values)]]), np.zeros(len(rows), bool)
    spread = values[is_part].std() if is_part.any() else 0
    for sums, counts in (blocks[:, :-1], blocks[:, 1:], running[:, -1:]):
        expected = np.where(is_mean, sums / np.maximum(counts, 1), sums)
        slack = np.where(is_mean, spread / 100, abs(sums) / 500)
        found |= (counts > 1) & (abs(values[rows] - expected) < slack)
    return found


def _end_of_data(table: Table, is_total: Array, every_row: bool) -> int:
    """Where the totals and the remarks at the end begin. A remark is alone in its row."""
    tail = np.arange(len(table))[-ROWS_TO_INSPECT:]
    first = list(map(spell, table.column(table.names[0])[tail].to_list()))
    above = first[: max(1, len(first) - _MOST_FOOTERS)]
    # "Ann Lee" is a remark below numbers, but not below other names.
    most_spaces = 0 if _are_values(above) else 1 + max(label.count(" ") for label in above)
    end = len(table)
    for row, label in list(zip(tail.tolist(), first, strict=True))[: len(above) - 1 : -1]:
        is_prose = label.count(" ") > most_spaces and not is_value(label)
        is_remark = is_prose or ": " in label or label.startswith("# ")
        if not is_total[row]:
            if (label and not is_remark) or any(map(spell, _rows(table, np.array([row]))[0][1:])):
                break
            if not label or (every_row and row < len(table) - table.loose_lines):
                continue
        end = row
    return end
