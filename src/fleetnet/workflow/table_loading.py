"""The columns of a table in their roles: inputs, target, groups and time."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fleetnet.data.arrays import per_row, require_finite
from fleetnet.data.columns.cells import spell
from fleetnet.data.columns.frames import as_table
from fleetnet.data.columns.guessing import guess_type
from fleetnet.data.columns.schema import Schema
from fleetnet.data.columns.table import Key, Table
from fleetnet.data.columns.target import split_target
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
    y: Any,
    read: ReadOptions,
    scoring: ScoreOptions,
    like: Schema | None,
    task: TaskName | None,
    classes: Array | None,
) -> tuple[Dataset, dict[str, tuple[str, ...]]]:
    """The data set, and the settings of its `Encoding`. Without `y`, a column is the target."""
    group, time = (
        table.find(x) if isinstance(x, str | int) else None for x in (scoring.group, scoring.time)
    )
    ignore = (*find_columns(table, read.ignore), *filter(None, [group]))
    if y is None:
        target = like.target if like and read.target is None else read.target
        if target is None:  # the last column, short of those that have another use
            target = table.target or next(
                (n for n in table.names[::-1] if n not in (*ignore, time)), None
            )
        if target is not None and table.find(target) in ignore:
            raise InputError(
                f"{table.find(target)!r} is the target: choose another with `target=`."
            )
        data = split_target(table, target, task=task, classes=classes)
        log.info(f"Target: {data.names.target!r}.")
    else:
        data = Dataset.of(table, y).converted(is_table=True)

    def of_rows(values: Any, name: str) -> Any:
        given = per_row(values, len(table), name)
        return given if given is None or data.source_rows is None else given[data.source_rows]

    groups = _groups(data.X, group) if group else of_rows(scoring.group, "group")
    data = replace(
        data,
        groups=data.groups if groups is None else groups,
        time=_times(data.X, time) if time else of_rows(scoring.time, "time"),
        names=data.names._replace(group=group, time=time),
    )
    stated = {
        name: find_columns(data.X, getattr(read, name)) for name in ("categorical", "numeric")
    }
    return data, {"ignore": ignore, **stated}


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
