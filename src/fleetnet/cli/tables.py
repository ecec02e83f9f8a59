"""Tables for the commands. It is imported only for a table, because Polars is slow to load."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from fleetnet.cli.options import Format, Reading, Ties
from fleetnet.cli.rows import Data, Expected, Rows
from fleetnet.cli.text import say
from fleetnet.data.tables import Schema, Table, read_table, split_target
from fleetnet.data.tables.cells import as_text, sample
from fleetnet.data.tables.guessing import guess_type
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.training.inputs import require_finite

_PREVIEW_ROWS = 2000


def load_labelled(source: str, reading: Reading, ties: Ties, expected: Expected) -> Data:
    table = _read(source, reading, expected)
    ignore = _columns(table, reading.ignore)
    group = _columns(table, [ties.group] if ties.group else [])
    target = reading.target
    if target is None and expected.schema is not None:
        target = expected.schema.target
    if target is None:  # the last column, short of those that have another use
        spare = (*ignore, *group, *_columns(table, [ties.time] if ties.time else []))
        target = table.target or next((n for n in table.names[::-1] if n not in spare), None)
    if target is not None and table.find(target) in (*ignore, *group):
        raise InputError(f"{table.find(target)!r} is the target: choose another with --target.")
    split = split_target(table, target, task=expected.task, classes=expected.classes)
    say(f"Target: {split.name!r}, in {source}.", *split.notes)
    X = split.X
    rows = Rows(
        X if expected.shape is None else _numbers(X.drop((*ignore, *group)), expected.shape),
        split.y,
        f"rows of {source}",
        groups=_groups(X, ties.group) if ties.group else None,
        time=_times(X, ties.time) if ties.time else None,
        places=X.rows,
    )
    columns = {
        "ignore": (*ignore, *group),
        "categorical": _columns(X, reading.categorical),
        "numeric": _columns(X, reading.numeric),
    }
    return Data(source, "table", {"train": rows}, split.task, columns, split.left_out)


def load_unlabelled(
    source: str, form: Format, keep: Iterable[str], expected: Expected
) -> tuple[Any, dict[str, Any]]:
    """The inputs, and the columns to keep, as the file spelt them."""
    table = _read(source, form, expected)
    kept = {name: table.column(name) for name in _columns(table, keep)}
    if expected.shape is None:
        return table, kept
    has_spare = table.shape[1] > expected.shape[0]
    return _numbers(table.drop(kept) if has_spare else table, expected.shape), kept


def preview_schema(data: Data) -> Schema:
    """The layout of the training table, for reading others before there is a model."""
    table = data.parts["train"].X
    return Schema.learn(table[:_PREVIEW_ROWS], categorical=table.names)


def _read(source: str, form: Format, expected: Expected) -> Table:
    options = {field.name: getattr(form, field.name) for field in fields(Format)}
    table = read_table(Path(source).expanduser(), like=expected.schema, **options)
    say(*table.notes)
    return table


def _columns(table: Table, given: Iterable[str]) -> tuple[str, ...]:
    """Commas separate names, unless they are part of one."""
    keys = (key for text in given for key in ([text] if table.match(text) else text.split(",")))
    return tuple(table.find(key.strip()) for key in keys)


def _groups(table: Table, key: str) -> Array:
    cells = as_text(table.column(table.find(key))).str.to_lowercase()
    if empty := (cells.fill_null("") == "").sum():
        raise InputError(f"Every row needs a group, but {key!r} is empty in {empty:,} of them.")
    return cells.rank("dense").to_numpy()


def _times(table: Table, key: str) -> Array:
    name = table.find(key)
    alone = table.drop(set(table.names) - {name})
    kind = guess_type(sample(alone.column(name))).kind
    if kind not in ("number", "date", "time"):
        raise InputError(f"--time needs a column of dates or numbers, which {name!r} is not.")
    schema = Schema.learn(alone, numeric=[name] if kind == "number" else [])
    values = next(schema.read(alone)).values
    if unread := values.is_nan().sum():
        raise InputError(f"Every row needs a time, but {name!r} has none in {unread:,} of them.")
    return values.to_numpy()


def _numbers(table: Table, shape: Shape) -> Array:
    """For a model that was trained on an array, and so knows its columns by position alone."""
    if table.shape[1:] != shape:
        takes = f"{shape[0]} numbers" if len(shape) == 1 else f"images shaped {shape}"
        raise InputError(f"The model takes {takes}, not a table of {table.shape[1]} columns.")
    matrix = Schema.learn(table, numeric=table.names).apply(table)[0].to_numpy()
    require_finite(matrix, "The table")
    return matrix
