"""Reads the columns that are not inputs as numbers: targets, weights and exposures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fleetnet.data.columns import guessing
from fleetnet.data.columns.cells import Cells, spell
from fleetnet.data.columns.frames import as_table
from fleetnet.data.columns.table import Table, counted
from fleetnet.data.columns.types import Boolean, Column, Number
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.notices import notify


def read_numbers(cells: Cells, table: Table) -> Array:
    """NaN for a cell that is empty, or is not a number."""
    samples = {cells.name: cells.sample()}
    number = guessing.as_number(samples[cells.name])
    columns: list[Column] = [number]
    evidence = number.evidence(samples[cells.name])
    if evidence.doubts and evidence.verdict is None:
        # Whether 1.234 is a thousand is for the other columns to say.
        others = {name: table.column(name).sample() for name in table.names if name != cells.name}
        columns += [c for c in map(guessing.guess_type, others.values()) if isinstance(c, Number)]
        samples |= others
    return np.asarray(guessing.with_conventions(columns, samples, table)[0].parse(cells))


def read_amounts(table: Table, name: str, role: str) -> Array:
    """A column in which every row has a number that is not negative. `role` says what for."""
    values = read_numbers(table.column(name), table).astype(float)
    if lacking := np.count_nonzero(~((values >= 0) & (values < np.inf))):
        raise InputError(
            f"Every row needs {role} of zero or more, but {name!r} has none in {lacking:,} of them."
        )
    return values


def read_several(data: Any, names: Sequence[str] | None = None) -> Array:
    """Some columns as a matrix of targets: yes is 1, no is 0, and a gap is NaN."""
    table = as_table(data)
    return np.column_stack([_numbers_or_truths(table, name) for name in names or table.names])


def _numbers_or_truths(table: Table, name: str) -> Array:
    cells = table.column(name)
    if not len(given := cells.without_gaps()):
        return np.full(len(cells), np.nan)
    column = guessing.guess_type(given.sample())
    is_truth = isinstance(column, Boolean)
    values = np.asarray(column.parse(cells) if is_truth else read_numbers(cells, table), float)
    if np.isnan(values).all() or not (is_truth or isinstance(column, Number) or cells.is_nominal):
        raise InputError(
            f"Each of several targets must hold numbers, or yes and no, which {name!r} does not. "
            "Train a model for it alone."
        )
    if unread := cells[np.isnan(values)].without_gaps().to_list():
        such = f"such as {spell(unread[0])[:40]!r}"
        notify("unreadable", f"{counted(len(unread), 'cell')}, {such}, went in as empty", name)
    return values
