"""Taking the target out of a table, and guessing the task from it."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fleetnet.data.columns import column_filter, guessing
from fleetnet.data.columns.cells import as_text, is_gap, sample
from fleetnet.data.columns.frames import as_series, as_table
from fleetnet.data.columns.numbers import decimal_evidence
from fleetnet.data.columns.table import Key, Table, counted
from fleetnet.data.columns.types import Boolean, Column, Number
from fleetnet.data.dataset import Dataset, Names
from fleetnet.data.task_rule import guess_task
from fleetnet.errors import InputError
from fleetnet.notices import notify


def split_target(
    data: Any,
    target: Key | None = None,
    *,
    task: str | None = None,
    classes: Any = None,
) -> Dataset:
    """Separates the target, by default the last column, and leaves out the rows that have none.

    Labels that differ from a model's `classes` only in spelling come back as those.
    The targets of a regression are floats, and labels are spelt as the table had them.
    """
    table = as_table(data)
    name = table.find(target) if target is not None else table.target or table.names[-1]
    if table.shape[1] < 2:
        raise InputError(
            f"The table has no column to learn from but its target, {name!r}. "
            "If its columns were not told apart, name the `separator=`."
        )
    if task not in (None, "classification", "regression"):
        raise InputError(f"A table's task is classification or regression, not {task!r}.")

    cells = table.column(name)
    column = guessing.guess_type(sample(cells))
    if task is None and classes is None:
        task = _guess_task(column, cells)
    values = _numbers(cells, table) if task == "regression" else _labels(cells, column, classes)
    present = values.is_not_null()
    if not present.any():
        raise InputError(
            f"The target {name!r} holds no {'numbers' if task == 'regression' else 'labels'}. "
            "Choose another with `target=`, or another `task=`."
        )
    X = replace(table.drop([name]), target=name)
    y = values.drop_nulls().to_numpy(writable=True)
    if values.has_nulls():
        X = X[present.to_numpy()]
        _notify_of(cells.filter(~present))
    return Dataset(
        X,
        y.astype(str) if y.dtype == object else y,
        names=Names(target=name),
        task="regression" if task == "regression" else "classification",
        source_rows=X.rows,
    )


def _guess_task(column: Column, cells: pl.Series) -> str:
    if column.kind == "number":
        values = column.parse(cells).drop_nulls()
        return guess_task(values.to_numpy(), cells.name) if len(values) else "classification"
    if column.kind in ("date", "time"):
        problem = f"a {column.kind}"
    elif column_filter.reason_to_leave_out(column, column.parse(cells)) in (
        "identifier",
        "free text",
    ):
        problem = "text that differs in most rows"
    else:
        return "classification"
    raise InputError(
        f"The target {cells.name!r} holds {problem}. Choose another column with `target=`, "
        "or pass `task='classification'` if these are the classes."
    )


def _numbers(cells: pl.Series, table: Table) -> pl.Series:
    samples = {cells.name: sample(cells)}
    number = guessing.as_number(samples[cells.name])
    columns: list[Column] = [number]
    evidence = decimal_evidence(samples[cells.name], number.unit)
    if evidence.doubts and evidence.verdict is None:
        # Whether 1.234 is a thousand is for the other columns to say.
        others = {name: sample(table.column(name)) for name in table.names if name != cells.name}
        columns += [c for c in map(guessing.guess_type, others.values()) if isinstance(c, Number)]
        samples |= others
    return guessing.with_conventions(columns, samples, table)[0].parse(cells)


def _labels(cells: pl.Series, column: Column, classes: Any) -> pl.Series:
    """Each row's label, in the spelling that `classes` has or else the commonest."""
    known = as_series("label", [] if classes is None else np.asarray(classes))
    text, known_text = as_text(cells), as_text(known)
    model = known_text if len(known) else text
    is_boolean = isinstance(guessing.guess_type(known) if len(known) else column, Boolean)
    reader = Boolean("label") if is_boolean else guessing.as_category(model)
    keys = reader.parse(text).cast(pl.String)
    if is_boolean:
        keys = keys.fill_null(guessing.as_category(model).parse(text))
    elif isinstance(column, Number):
        # A word among numbers is a gap or a slip, unless the model has such a class.
        keys = keys.set(column.parse(cells).is_null() & ~text.is_in(known_text.implode()), None)
    spellings = pl.DataFrame({"key": keys, "label": text}).drop_nulls().group_by(pl.all()).len()
    rarest_first = spellings.sort("len", "label", descending=[False, True])
    names = dict(rarest_first.select("key", "label").rows())
    names |= dict(zip(reader.parse(known_text).cast(pl.String), known_text, strict=True))
    labels = keys.replace_strict(names, default=None, return_dtype=pl.String)
    return _typed(labels, (known if len(known) else cells).dtype, is_strict=len(known) > 0)


def _typed(labels: pl.Series, dtype: pl.DataType, is_strict: bool) -> pl.Series:
    """Labels in their source's type. Unless that is strict, plain integers become integers."""
    if dtype == pl.Boolean:
        options = [labels.replace_strict({"true": True, "false": False}, default=None)]
    else:
        options = [labels.cast(kind, strict=False) for kind in (pl.Int64, pl.Float64)]
        if not dtype.is_numeric():
            options = [] if is_strict else options[:1]
    return next((values for values in options if as_text(values).equals(labels)), labels)


def _notify_of(lost: pl.Series) -> None:
    unread = as_text(lost.filter(~is_gap(lost)))
    such = f" ({len(unread):,} not a number, such as {unread[0][:40]!r})" if len(unread) else ""
    notify("skipped", f"Left out {counted(len(lost), 'row')} without a target{such}.")
