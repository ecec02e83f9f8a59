"""Taking the target out of a table, and guessing the task from it."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from fleetnet.data.tables import guessing, screening
from fleetnet.data.tables.cells import as_text, is_gap, sample
from fleetnet.data.tables.columns import Boolean, Column, Number
from fleetnet.data.tables.frames import as_series, as_table
from fleetnet.data.tables.numbers import decimal_evidence
from fleetnet.data.tables.table import Key, Table, counted
from fleetnet.errors import InputError

_FEW_CLASSES = 10
_NUMBERED_CLASSES = 100


class Labelled(NamedTuple):
    X: Table
    y: np.ndarray
    """Floats for regression. Labels are spelt as the table had them."""
    name: str
    task: Literal["classification", "regression"]
    left_out: int
    """How many rows had no target."""
    notes: list[str]


def split_target(
    data: Any,
    target: Key | None = None,
    *,
    task: str | None = None,
    classes: Any = None,
) -> Labelled:
    """Separates the target, by default the last column, and leaves out the rows that have none.

    Labels that differ from a model's `classes` only in spelling come back as those.
    """
    table = as_table(data)
    name = table.find(target) if target is not None else table.target or table.names[-1]
    if table.shape[1] < 2:
        raise InputError(
            f"The table has no column to learn from but its target, {name!r}. "
            "If its columns were not told apart, name the --separator."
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
            "Choose another with --target, or another --task."
        )
    X = replace(table.drop([name]), target=name)
    y = values.drop_nulls().to_numpy(writable=True)
    return Labelled(
        X[present.to_numpy()] if values.has_nulls() else X,
        y.astype(str) if y.dtype == object else y,
        name,
        "regression" if task == "regression" else "classification",
        values.null_count(),
        _notes(cells.filter(~present)),
    )


def _guess_task(column: Column, cells: pl.Series) -> str:
    if column.kind == "number":
        values = column.parse(cells).drop_nulls()
        return "classification" if _are_classes(values) else "regression"
    if column.kind in ("date", "time"):
        problem = f"a {column.kind}"
    elif screening.reason_to_leave_out(column, column.parse(cells)) in ("identifier", "free text"):
        problem = "text that differs in most rows"
    else:
        return "classification"
    raise InputError(
        f"The target {cells.name!r} holds {problem}. Choose another column with --target, "
        "or pass --task classification if these are the classes."
    )


def _are_classes(values: pl.Series) -> bool:
    levels, counts = np.unique(values.to_numpy(), return_counts=True)
    if len(levels) <= 2:
        return True
    if (levels % 1).any() or len(values) < 2 * len(levels):
        return False
    if len(levels) <= _FEW_CLASSES:
        return bool(np.ptp(levels) < _NUMBERED_CLASSES)
    # Many classes are numbered from 0 or 1 and are about equally common. Counts and marks are not.
    is_numbering = levels[0] in (0, 1) and np.ptp(levels) + 1 == len(levels) <= _NUMBERED_CLASSES
    return bool(is_numbering and counts.min() >= max(5, counts.max() / 2))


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


def _notes(lost: pl.Series) -> list[str]:
    if lost.is_empty():
        return []
    unread = as_text(lost.filter(~is_gap(lost)))
    such = f" ({len(unread):,} not a number, such as {unread[0][:40]!r})" if len(unread) else ""
    return [f"Left out {counted(len(lost), 'row')} without a target{such}."]
