"""The columns of a table in their roles: inputs, target, groups and time."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fleetnet.data.arrays import checked_weights, per_row, require_finite
from fleetnet.data.columns.cells import spell
from fleetnet.data.columns.frames import as_table
from fleetnet.data.columns.guessing import guess_type
from fleetnet.data.columns.schema import Schema
from fleetnet.data.columns.table import Key, Table, listing
from fleetnet.data.columns.target import split_target, split_targets
from fleetnet.data.columns.target_values import read_amounts
from fleetnet.data.columns.types import Date
from fleetnet.data.dataset import Dataset
from fleetnet.data.io.row_filter import without_empty_rows
from fleetnet.data.io.table_files import read_table
from fleetnet.data.tasks import TaskName
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.workflow.messages import log
from fleetnet.workflow.options import FileOptions, ReadOptions, ScoreOptions, options_among

_PREVIEW_ROWS = 2000


def load_table(given: Any, read: FileOptions, like: Schema | None) -> Table:
    if isinstance(given, str | os.PathLike):
        every_row = not isinstance(read, ReadOptions)  # only data with targets has those
        options = vars(options_among(FileOptions, vars(read)))
        table = read_table(given, like=like, every_row=every_row, **options)
        return table if every_row else without_empty_rows(table)
    table = replace(as_table(given), decimal=read.decimal, day_first=read.day_first)
    return table if like is None else like.align(table)


def with_targets(
    table: Table,
    target: Key | Sequence[Key] | None,
    read: ReadOptions,
    scoring: ScoreOptions,
    task: TaskName | None,
    classes: Array | None,
) -> Dataset:
    """By default the target is the last column, short of those that have another use."""
    group, time, weight = _role_columns(table, scoring)
    unused = (*find_columns(table, read.ignore), group, weight)
    if target is None:
        free = (name for name in table.names[::-1] if name not in (*unused, time))
        target = table.target or next(free, table.names[-1])
    names = find_columns(table, target) if isinstance(target, Iterable) else (table.find(target),)
    if not names:
        raise InputError("`target=` is empty: name the column to predict.")
    if taken := [name for name in names if name in unused]:
        raise InputError(f"{taken[0]!r} is the target: choose another with `target=`.")
    log.info(f"Target{'s' * (len(names) > 1)}: {listing(names)}.")
    if len(names) > 1:
        return split_targets(table, names, task=task)
    return split_target(table, names[0], task=task, classes=classes)


def with_roles(
    data: Dataset, height: int, read: ReadOptions, scoring: ScoreOptions
) -> tuple[Dataset, dict[str, tuple[str, ...]]]:
    """The data with its groups, times and weights, and the settings of its `Encoding`.

    `height` counts the table's rows before those without a target were left out.
    """
    table, (group, time, weight) = data.X, _role_columns(data.X, scoring)

    def of_rows(values: Any, name: str, own: Array | None) -> Any:
        if (given := per_row(values, height, name)) is None:
            return own
        return given if data.source_rows is None else given[data.source_rows]

    if weight:
        weights = read_amounts(table, weight, "a weight")
    else:
        weights = of_rows(scoring.weight, "weight", data.weights)
    data = replace(
        data,
        groups=_groups(table, group) if group else of_rows(scoring.group, "group", data.groups),
        time=_times(table, time) if time else of_rows(scoring.time, "time", data.time),
        weights=checked_weights(weights, len(table), "`weight=`"),
        names=data.names._replace(group=group, time=time, weight=weight),
    )
    ignore = (*find_columns(table, read.ignore), *filter(None, [group, weight]))
    kinds = "categorical", "numeric", "text"
    stated = {kind: find_columns(table, getattr(read, kind)) for kind in kinds}
    return Dataset.of(data, None), {"ignore": ignore, **stated}


def _role_columns(table: Table, scoring: ScoreOptions) -> list[str | None]:
    given = scoring.group, scoring.time, scoring.weight
    return [table.find(x) if isinstance(x, str | int) else None for x in given]


def find_columns(table: Table, given: Iterable[Key] | Key) -> tuple[str, ...]:
    """Commas separate names, unless they are part of one."""
    texts = map(str, [given] if isinstance(given, str | int) else given)
    keys = (key for text in texts for key in ([text] if table.match(text) else text.split(",")))
    return tuple(table.find(key.strip()) for key in keys)


def preview_schema(table: Table) -> Schema:
    """The layout of the training table, for reading others before there is a model."""
    return Schema.learn(table[:_PREVIEW_ROWS], categorical=table.names)


def _groups(table: Table, key: Key) -> Array:
    names = table.column(table.find(key)).coded().merged(lambda cell: spell(cell).lower())
    if empty := names.counts()[""]:
        raise InputError(f"Every row needs a group, but {key!r} is empty in {empty:,} of them.")
    ranks = {name: rank for rank, name in enumerate(sorted(names.levels), 1)}
    return names.map(ranks.get, np.uint32)


def _times(table: Table, key: Key) -> Array:
    name = table.find(key)
    alone = table.drop(set(table.names) - {name})
    kind = guess_type(alone.column(name).sample()).kind
    if kind not in ("number", "date", "time"):
        raise InputError(f"`time=` needs a column of dates or numbers, which {name!r} is not.")
    (column,) = Schema.learn(alone, numeric=[name] if kind == "number" else []).columns
    if isinstance(column, Date):  # local clocks go back in autumn, and differ between places
        column = replace(column, zone="UTC")
    values = np.asarray(column.parse(alone.column(name)))
    if unread := np.isnan(values).sum():
        raise InputError(f"Every row needs a time, but {name!r} has none in {unread:,} of them.")
    return values


def as_matrix(table: Table, shape: Shape) -> Array:
    """For a model that was trained on an array, and so knows its columns by position alone."""
    if table.shape[1:] != shape:
        takes = f"{shape[0]} numbers" if len(shape) == 1 else f"images shaped {shape}"
        raise InputError(f"The model takes {takes}, not a table of {table.shape[1]} columns.")
    matrix = np.column_stack([*Schema.learn(table, numeric=table.names).apply(table)[0].values()])
    require_finite(matrix, "The table")
    return matrix
